package conformance

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"
)

// definition is a function as the template has it.
type definition struct {
	Type       string
	Properties struct {
		FunctionName any
		Handler      string
		Timeout      int
		Environment  struct{ Variables map[string]string }
	}
	Metadata struct {
		Path     string `json:"aws:asset:path"`
		Property string `json:"aws:asset:property"`
	}
}

// define finds a function and its code by what SAM needs of a template.
func define(template, name string) (d definition, err error) {
	var parsed struct{ Resources map[string]definition }
	data, err := os.ReadFile(template)
	if err := errors.Join(err, json.Unmarshal(data, &parsed)); err != nil {
		return d, err
	}
	for _, d := range parsed.Resources {
		if d.Type == "AWS::Lambda::Function" && d.Properties.FunctionName == name && d.Metadata.Property == "Code" {
			d.Metadata.Path = filepath.Join(filepath.Dir(template), d.Metadata.Path)
			return d, nil
		}
	}
	return d, fmt.Errorf("the template has no function %s with local code", name)
}

// lambda is a binary under the Runtime Interface Emulator, which takes one invocation at a time.
type lambda struct {
	address string
	stop    func()
}

// startLambda gives the function the template's variables and Lambda's own. Like SAM, it overrides only what is declared.
func startLambda(ctx context.Context, emulator, binary string, d definition, overrides map[string]string, log io.Writer) (*lambda, error) {
	variables := maps.Clone(d.Properties.Environment.Variables)
	for name, value := range overrides {
		if _, declared := variables[name]; declared {
			variables[name] = value
		}
	}
	if variables["AWS_ENDPOINT_URL"] == "" {
		return nil, errors.New("AWS_ENDPOINT_URL was not overridden, so the function would call AWS")
	}
	front, err := freeAddress()
	back, backErr := freeAddress()
	if err := errors.Join(err, backErr); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	// Without both addresses it listens on every interface.
	cmd := command(ctx, "", emulator, "--runtime-interface-emulator-address", front, "--runtime-api-address", back, "--log-level", "error", binary)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.Env = []string{
		"AWS_REGION=us-east-1", "AWS_ACCESS_KEY_ID=testing", "AWS_SECRET_ACCESS_KEY=testing", "AWS_EC2_METADATA_DISABLED=true",
		fmt.Sprint("AWS_LAMBDA_FUNCTION_NAME=", d.Properties.FunctionName), fmt.Sprint("AWS_LAMBDA_FUNCTION_TIMEOUT=", d.Properties.Timeout),
	}
	for name, value := range variables {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	if err := cmd.Start(); err != nil {
		cancel()
		return nil, err
	}
	return &lambda{address: front, stop: func() { cancel(); _ = cmd.Wait() }}, nil
}

func (l *lambda) invoke(payload []byte) ([]byte, error) {
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		response, err := http.Post("http://"+l.address+"/2015-03-31/functions/function/invocations", "application/json", bytes.NewReader(payload))
		if errors.Is(err, syscall.ECONNREFUSED) && time.Since(start) < time.Minute {
			continue // it is starting
		} else if err != nil {
			return nil, err
		}
		answer, err := io.ReadAll(response.Body)
		return answer, errors.Join(err, response.Body.Close())
	}
}

var ports struct {
	sync.Mutex
	given []string
}

// freeAddress never gives an address twice, since its first taker may not have bound it yet.
func freeAddress() (string, error) {
	ports.Lock()
	defer ports.Unlock()
	for {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return "", err
		}
		if address := listener.Addr().String(); listener.Close() == nil && !slices.Contains(ports.given, address) {
			ports.given = append(ports.given, address)
			return address, nil
		}
	}
}
