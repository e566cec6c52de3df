package command_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/fleetwright/fleetwright/shared/internal/command"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
)

const class = `
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  role: demo-node
  amiSelectorTerms: [{alias: al2023@latest}]
  subnetSelectorTerms: [{tags: {karpenter.sh/discovery: demo}}]
  securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: demo}}]
  userData: "#!/bin/sh\necho hunter2\n"
---
`

func pool(name, more string) string {
	return fmt.Sprintf(`
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: %s}
spec:
  template:
    spec:
      nodeClassRef: {name: default}
      requirements: [{key: team, operator: In, values: [ml]}]
  %s
---
`, name, more)
}

func request(metadata, spec string) string {
	return fmt.Sprintf("{apiVersion: fleetwright/v1, kind: CapacityRequest, metadata: {%s}, spec: {%s}}\n---\n", metadata, spec)
}

// isolate cuts a test off from the AWS settings of whoever runs it.
func isolate(t *testing.T) {
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); strings.HasPrefix(name, "AWS_") || strings.HasPrefix(name, "FLEETWRIGHT_") {
			t.Setenv(name, "")
			check(t, os.Unsetenv(name))
		}
	}
	none := filepath.Join(t.TempDir(), "none")
	t.Setenv("AWS_CONFIG_FILE", none)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", none)
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
}

// start points the command at a new sandbox.
func start(t *testing.T, o sandbox.Options) (*sandbox.Sandbox, aws.Config) {
	isolate(t)
	o.Listen = "127.0.0.1:0"
	s, err := sandbox.Start(t.Context(), o)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	for _, setting := range s.Environment() {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
	return s, aws.Config{Region: sandbox.Demo.Region, BaseEndpoint: &s.Endpoint, Credentials: credentials.NewStaticCredentialsProvider("user", "user", "")}
}

// withoutRightTo runs do as a caller whom a service refuses: DynamoDB wholly, SQS for the queues named.
func withoutRightTo(t *testing.T, s *sandbox.Sandbox, queues []string, do func()) {
	refusing(t, s, do, func(r *http.Request, body []byte) bool {
		return strings.HasPrefix(r.Header.Get("X-Amz-Target"), "DynamoDB") ||
			slices.ContainsFunc(queues, func(q string) bool { return bytes.Contains(body, []byte("fleetwright-demo-"+q)) })
	})
}

// refusing runs do against a sandbox that denies some calls.
func refusing(t *testing.T, s *sandbox.Sandbox, do func(), denied func(r *http.Request, body []byte) bool) {
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(body)); denied(r, body) {
			http.Error(w, `{"__type":"AccessDeniedException","message":"not authorized"}`, http.StatusBadRequest)
		} else {
			s.Cloud.ServeHTTP(w, r)
		}
	}))
	defer front.Close()
	t.Setenv("AWS_ENDPOINT_URL", front.URL)
	defer t.Setenv("AWS_ENDPOINT_URL", s.Endpoint)
	do()
}

// transcript is a stream that can be read while a command writes to it.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func run(t *testing.T, want int, line, stdin string) (stdout, stderr string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var out, errs transcript
	if status := command.Run(ctx, strings.Fields(line), strings.NewReader(stdin), &out, &errs); status != want {
		t.Fatalf("%s: exit %d, want %d\n%s%s", line, status, want, &out, &errs)
	}
	t.Logf("$ fleetwright %s\n%.2500s%.1500s", line, &out, &errs)
	return out.String(), errs.String()
}

// ok returns the stdout of a command that must succeed.
func ok(t *testing.T, line string, stdin ...string) string {
	t.Helper()
	stdout, _ := run(t, 0, line, strings.Join(stdin, ""))
	return stdout
}

// fails returns the stderr of a command that must fail.
func fails(t *testing.T, line string, stdin ...string) string {
	t.Helper()
	_, stderr := run(t, 1, line, strings.Join(stdin, ""))
	return stderr
}

// background starts a command that runs until it is interrupted.
func background(t *testing.T, line string) (stdout *transcript, interrupt func()) {
	ctx, cancel := context.WithCancel(t.Context())
	stdout, status := &transcript{}, make(chan int, 1)
	var stderr transcript
	go func() { status <- command.Run(ctx, strings.Fields(line), nil, stdout, &stderr) }()
	return stdout, func() {
		if cancel(); <-status != 0 {
			t.Errorf("%s did not stop cleanly: %s", line, &stderr)
		}
	}
}

func decode[T any](t *testing.T, line string, stdin ...string) (v T) {
	t.Helper()
	check(t, json.Unmarshal([]byte(ok(t, line+" -o json", stdin...)), &v))
	return v
}

func items[T any](t *testing.T, line string, stdin ...string) []T {
	t.Helper()
	return decode[struct{ Items []T }](t, line, stdin...).Items
}

func has(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never saw " + what)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
