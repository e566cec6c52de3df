package conformance

import (
	"bytes"
	"cmp"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestInvokeFailsWithTheCause(t *testing.T) {
	const absent = "absent"
	for name, c := range map[string]struct{ function, event, sam, docker, want string }{
		"an unknown function":       {function: "launch", want: "must be one of nodeclass, capacity"},
		"a missing event":           {event: "nothing.json", want: "set EVENT to one of events/lambda/capacity-"},
		"a manifest as the event":   {event: "request.yaml", want: "a manifest goes in a record's body"},
		"another function's event":  {event: "sweep-schedule.json", want: "not the kind of event that function capacity takes"},
		"a queue's event at a URL":  {function: "webhook", want: "not the kind of event that function webhook takes"},
		"no sam":                    {sam: absent, want: "install the AWS SAM CLI"},
		"no docker":                 {docker: absent, want: "install Docker"},
		"a docker that is down":     {docker: "echo no daemon >&2; exit 1", want: "no daemon\n  start Docker"},
		"a sam that fails":          {sam: "exit 3", want: "sam local invoke: exit status 3"},
		"silence":                   {sam: "true", want: "never answered"},
		"a timeout":                 {sam: "echo Task timed out after 90.00 seconds", want: "never answered: Task timed out"},
		"no report on the batch":    {sam: "echo null", want: "never answered for its batch"},
		"an error":                  {sam: `echo '{"errorMessage":"boom","errorType":"wrapError"}'`, want: "failed: wrapError: boom"},
		"a failed message":          {sam: `echo a log; echo '{"batchItemFailures":[{"itemIdentifier":"m1"}]}'`, want: "says why: m1"},
		"no word to CloudFormation": {function: "teardown", event: "teardown-create.json", sam: "echo null", want: "never answered CloudFormation"},
	} {
		t.Run(name, func(t *testing.T) {
			scripts := map[string]string{"sam": cmp.Or(c.sam, "exit 9"), "docker": cmp.Or(c.docker, dockerOn("aarch64 Linux"))}
			for program, script := range scripts {
				if script == absent {
					delete(scripts, program)
				}
			}
			standIns(t, scripts)
			err := Invocation{
				Function: cmp.Or(c.function, "capacity"), Event: filepath.Join(root, "events", cmp.Or(c.event, "capacity-request.json")),
				Root: root, Assembly: "unused", Out: io.Discard, Log: io.Discard,
			}.Run(t.Context())
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

func TestSAMIsGivenOnlyTheSandbox(t *testing.T) {
	// It prints its credentials, the event and the variables.
	const sam = `echo "key=$AWS_ACCESS_KEY_ID profile=$AWS_PROFILE name=$FLEETWRIGHT_NAME." >&2
for arg; do if [ -f "$arg" ]; then read -r line <"$arg"; echo "$line" >&2; fi; done; echo null`
	event := filepath.Join(t.TempDir(), "event.json")
	must(t, os.WriteFile(event, []byte(`{"responseUrl": "elsewhere"}`), 0o600))
	for _, name := range []string{"AWS_ACCESS_KEY_ID", "AWS_PROFILE", "FLEETWRIGHT_NAME"} {
		t.Setenv(name, "mine")
	}
	for info, host := range map[string]string{"x86_64 Docker Desktop": "host.docker.internal", "x86_64 Linux": "127.0.0.1"} {
		standIns(t, map[string]string{"sam": sam, "docker": dockerOn(info)})
		var log bytes.Buffer
		must(t, Invocation{Function: "sweep", Event: event, Assembly: "unused", Out: io.Discard, Log: &log}.Run(t.Context()))
		endpoint := `"http://` + host + `:\d+`
		want := `key=testing profile= name=\.\n{"responseUrl":` + endpoint + `/cloudformation/response"}\n.*"AWS_ENDPOINT_URL":` + endpoint
		if !regexp.MustCompile(want).Match(log.Bytes()) || strings.Contains(log.String(), "qemu") != (host == "127.0.0.1") {
			t.Errorf("on %s, got:\n%s", info, &log)
		}
	}
}

func TestOnlyAPrivateBridgeIsListenedOn(t *testing.T) {
	for gateways, want := range map[string]string{
		"172.17.0.1": "172.17.0.1", "fd00::1 10.1.0.1": "10.1.0.1", "": "", "0.0.0.0": "", "::": "", "203.0.113.1": "", "<no value>": "",
	} {
		if got, err := bridgeAddress(gateways); got != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q and %v, want %q", gateways, got, err, want)
		}
	}
}
