package conformance

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/aws/aws-lambda-go/cfn"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
)

// Invocation is one run of a function under `sam local invoke`.
type Invocation struct {
	// Function is a name such as "capacity", and Event a file, or the name of a sample.
	Function, Event string
	// Root is the repository, as an absolute path.
	Root string
	// Assembly, if set, is a directory that has deployment demo synthesized already.
	Assembly string
	// Out gets the handler's answer and its effects, and Log the rest.
	Out, Log io.Writer
}

// Run invokes the function against a sandbox of its own. Unlike SAM, it fails if the handler does.
func (in Invocation) Run(ctx context.Context) error {
	f, err := findFunction(in.Function)
	if err != nil {
		return err
	}
	e, err := readEvent(findEvent(in.Root, in.Event), f)
	if err != nil {
		return err
	}
	if _, err := exec.LookPath("sam"); err != nil {
		return errors.New("sam is not on PATH\n  install the AWS SAM CLI, or run `make test`, which invokes every function without it")
	}
	engine, err := findEngine(ctx)
	if err != nil {
		return err
	}
	if engine.emulates {
		fmt.Fprintln(in.Log, `The functions are arm64 and Docker's host is not. On "exec format error", install qemu-user-static.`)
	}
	if in.Assembly == "" {
		fmt.Fprintln(in.Log, "Synthesizing deployment demo. The first build takes minutes.")
		in.Assembly = filepath.Join(in.Root, "build", "invoke")
		pods, github := fmt.Sprint("pods=", f.Feature == deployment.Pods), fmt.Sprint("github=", f.Feature == deployment.GitHub)
		if err := synthesize(ctx, in.Root, in.Assembly, "cluster="+sandbox.Demo.Cluster, pods, github); err != nil {
			return err
		}
	}
	s, err := newStage(ctx, net.JoinHostPort(engine.listen, "0"), f.Feature)
	if refusal, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("%w\n  use Docker Desktop, or a Docker on this machine that is not rootless", refusal)
	} else if err != nil {
		return err
	}
	defer s.Close()
	return in.perform(ctx, s, f, e, strings.Replace(s.Endpoint, engine.listen, engine.host, 1))
}

func findFunction(name string) (deployment.Function, error) {
	var names []string
	for _, f := range deployment.Functions(deployment.Features()...) {
		names = append(names, f.Name)
		if f.Name == name {
			return f, nil
		}
	}
	return deployment.Function{}, fmt.Errorf("FUNCTION is %q, and must be one of %s\n"+
		"  as in: make invoke FUNCTION=capacity EVENT=events/lambda/capacity-request.json", name, strings.Join(names, ", "))
}

// perform takes the sandbox's endpoint as the container knows it.
func (in Invocation) perform(ctx context.Context, s *stage, f deployment.Function, e event, endpoint string) error {
	dir, err := os.MkdirTemp("", "fleetwright-invoke")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if s.cluster != nil {
		stop, err := s.exposeCluster(endpoint)
		if err != nil {
			return err
		}
		defer stop()
	}
	eventFile, variablesFile := filepath.Join(dir, "event.json"), filepath.Join(dir, "variables.json")
	payload, fillErr := s.fill(e, endpoint)
	variables, err := json.Marshal(map[string]map[string]string{"Parameters": {
		"AWS_ENDPOINT_URL": endpoint, deployment.PodsVariable: strconv.FormatBool(s.cluster != nil),
	}})
	if err := errors.Join(fillErr, err, os.WriteFile(eventFile, payload, 0o600), os.WriteFile(variablesFile, variables, 0o600)); err != nil {
		return err
	}

	var answer bytes.Buffer
	sam := command(ctx, s.Endpoint, "sam", "local", "invoke", sandbox.Demo.Prefix()+"-"+f.Name, "--region", sandbox.Demo.Region,
		"--template", filepath.Join(in.Assembly, templateFile), "--event", eventFile, "--env-vars", variablesFile)
	sam.Stdout, sam.Stderr = &answer, in.Log
	var samErr error
	effects, err := s.watch(ctx, func() { samErr = sam.Run() })
	if samErr != nil {
		return fmt.Errorf("sam local invoke: %w", samErr)
	} else if err != nil {
		return err
	}
	if len(effects) == 0 {
		effects = []string{"nothing changed"}
	}
	fmt.Fprintf(in.Out, "%s\n\nIn the sandbox:\n  %s\n", bytes.TrimSpace(answer.Bytes()), strings.Join(effects, "\n  "))
	if err := judge(e, answer.Bytes()); err != nil || !e.customResource() {
		return err
	}
	switch responses := s.Responses(); {
	case len(responses) == 0:
		return errors.New("the handler never answered CloudFormation")
	case responses[0].Status != cfn.StatusSuccess:
		return fmt.Errorf("the handler answered %s to CloudFormation: %s", responses[0].Status, responses[0].Reason)
	}
	return nil
}
