package conformance

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"

	"github.com/fleetwright/fleetwright/shared/api"
	manifests "github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
)

func claim(happened, request, reason string) string {
	return fmt.Sprintf(`event: NodeClaim %s i-\w+ of request %s%s\n`, happened, request, reason)
}

func launched(n int) string { return fmt.Sprintf(`sandbox:\n(  ec2: launched .*\n){%d}  event`, n) }

func terminated(request string) string { return `ec2: terminated i-\w+ of request ` + request }

// samples has, for each file of events/lambda, patterns that the invocation's output must match.
var samples = map[string][]string{
	"nodeclass-class-and-pool": {"EC2NodeClass Ready builds", "NodePool Ready builds"},
	"nodeclass-static-pool":    {"NodePool Ready system", "wake for capacity: staticPools system"},
	"nodeclass-bus-pool":       {"NodePool Ready batch"},
	"nodeclass-delete-class":   {"EC2NodeClass Deleted spare"},
	"nodeclass-delete-pool":    {"NodePool Deleted spare"},
	"nodeclass-delete-claim":   {claim("Draining", "ready", ": Deleted")},
	"nodeclass-wake":           {"table: class default resolved"},
	"nodeclass-rejected":       {"Message Rejected", "dead letter: forbidden: .* send it to the capacity queue"},

	"capacity-request":        {launched(2), "CapacityRequest Accepted build-4812", claim("Launched", "build-4812", "")},
	"capacity-workloads":      {"ec2: launched", claim("Launched", "web-and-workers", "")},
	"capacity-bus-request":    {launched(1), claim("Launched", "build-4813", "")},
	"capacity-delete-request": {terminated("launched"), claim("Draining", "launched", ": Deleted")},
	"capacity-delete-claim":   {claim("Draining", "ready", ": Deleted")},
	"capacity-signal-done":    {terminated("ready")},
	"capacity-wake":           {launched(1), "NodeClaim Launched"},
	"capacity-rejected":       {"Message Rejected", "dead letter: .*memory"},

	"instance-signal-ready":             {claim("Ready", "booting", ""), "CapacityRequest Fulfilled booting"},
	"instance-signal-drained":           {terminated("draining")},
	"instance-signal-done":              {terminated("ready")},
	"instance-state-running":            {claim("Ready", "launched", ""), "CapacityRequest Fulfilled launched"},
	"instance-state-stopping":           {terminated("ready"), "CapacityRequest Degraded ready"},
	"instance-state-stopped":            {terminated("ready"), "CapacityRequest Degraded ready"},
	"instance-state-shutting-down":      {"CapacityRequest Degraded ready"},
	"instance-state-terminated":         {claim("Terminated", "terminated", ": Lost"), "CapacityRequest Ended terminated"},
	"instance-spot-interruption":        {claim("Draining", "ready", ": SpotInterrupted")},
	"instance-reservation-interruption": {claim("Draining", "ready", ": ReservationInterrupted")},
	"instance-health":                   {claim("MaintenanceScheduled", "ready", "")},
	"instance-rebalance":                {claim("RebalanceRecommended", "ready", "")},
	"instance-wake":                     {claim("Terminated", "terminated", ": Lost")},
	"instance-rejected":                 {"Message Rejected", "dead letter: forbidden: .* may only send a Signal about itself"},

	"pods-wake":     {"ec2: launched", "NodeClaim Launched", "table: cluster read, with pending pods: 1"},
	"pods-rejected": {"Message Rejected", "dead letter: forbidden: .* send it to the capacity queue"},
	"watcher-brief": {"wake for pods: cluster"},

	"webhook-job-queued":        {`"statusCode":202`, "message for github: job 4812 of demo/app is Queued"},
	"webhook-signature-refused": {`"statusCode":401`, "nothing changed"},
	"github-job-queued":         {"message for capacity: CapacityRequest gh-4812-"},
	"github-schedule":           {`github: \d+ calls`},
	"github-rejected":           {"dead letter: .*send manifests to the nodeclass or capacity queue"},

	"sweep-schedule":   {"table: sweep recorded", "wake for capacity: staticPools standby", "wake for instance: claimsToVerify"},
	"catalog-schedule": {"table: catalog refreshed"},
	"catalog-create":   {"table: catalog refreshed", "SUCCESS fleetwright-demo-catalog"},
	"catalog-update":   {"table: catalog refreshed", "SUCCESS fleetwright-demo-catalog"},
	"catalog-delete":   {`sandbox:\n  cloudformation: SUCCESS fleetwright-demo-catalog\n$`},

	"teardown-create":         {`sandbox:\n  cloudformation: SUCCESS fleetwright-demo-teardown\n$`},
	"teardown-update":         {`sandbox:\n  cloudformation: SUCCESS fleetwright-demo-teardown\n$`},
	"teardown-delete":         {`(  ec2: terminated .*\n){4}`, "SUCCESS fleetwright-demo-teardown"},
	"teardown-delete-refused": {"FAILED fleetwright-demo-teardown machines are running: i-"},
}

func samplePath(name string) string { return filepath.Join(root, "events", "lambda", name+".json") }

// Each event goes through all of `make invoke` to the real binary, under the Runtime Interface Emulator.
func TestEveryEventHasItsEffect(t *testing.T) {
	must(t, prepare())
	standIns(t, map[string]string{"sam": "emulator", "docker": dockerOn("aarch64 Linux")})
	var group errgroup.Group // they mostly wait, so t.Parallel's one for each core is too few
	group.SetLimit(6)
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(samples))) {
		group.Go(func() error {
			t.Run(name, func(t *testing.T) { checkSample(t, name) })
			return nil
		})
	}
	must(t, group.Wait())
}

func checkSample(t *testing.T, name string) {
	var out, log bytes.Buffer
	function, _, _ := strings.Cut(name, "-")
	err := Invocation{Function: function, Event: samplePath(name), Assembly: assembly(), Out: &out, Log: &log}.Run(t.Context())
	if (err != nil) != strings.HasSuffix(name, "-refused") {
		t.Errorf("the invocation's error is %v", err)
	}
	for _, pattern := range samples[name] {
		if !regexp.MustCompile(pattern).Match(out.Bytes()) {
			t.Errorf("nothing matches %q", pattern)
		}
	}
	if strings.Contains(out.String(), "dead letter") != strings.HasSuffix(name, "-rejected") || strings.Contains(log.String(), `"level":"ERROR"`) {
		t.Error("a message was rejected, or an error logged")
	}
	if t.Log(out.String()); t.Failed() {
		t.Log(log.String())
	}
}

func TestEventsCoverEveryFunctionAndKind(t *testing.T) {
	paths, err := filepath.Glob(samplePath("*"))
	must(t, err)
	var names []string
	var all string
	for _, path := range paths {
		data, err := os.ReadFile(path)
		var e struct {
			ResponseURL string
			Records     []struct{ Body string }
		}
		must(t, err)
		must(t, json.Unmarshal(data, &e))
		if e.ResponseURL != "" && e.ResponseURL != "http://"+sandbox.DefaultListen+sandbox.ResponsePath {
			t.Errorf("%s answers to %s, which is not the sandbox", path, e.ResponseURL)
		}
		for _, record := range e.Records {
			all += record.Body
			// A message is ordered by these, and a lease counted from them.
			if bytes.Contains(data, []byte("SentTimestamp")) || strings.Contains(record.Body, `"time"`) && !strings.Contains(record.Body, `"source":"aws.`) {
				t.Errorf("%s has a date, which will go stale", path)
			}
		}
		names = append(names, strings.TrimSuffix(filepath.Base(path), ".json"))
	}
	slices.Sort(names)
	if diff := cmp.Diff(names, slices.Sorted(maps.Keys(samples))); diff != "" {
		t.Errorf("-only in events/lambda +only in samples:\n%s", diff)
	}
	for _, f := range deployment.Functions(deployment.Features()...) {
		if !slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, f.Name+"-") }) {
			t.Errorf("function %s has no event", f.Name)
		}
	}
	kinds := []string{string(api.KindNodeClass), string(api.KindNodePool), string(api.KindRequest), string(api.KindDelete), string(api.KindSignal)}
	for _, rule := range deployment.Rules() {
		kinds = slices.Concat(kinds, rule.Pattern.DetailType, rule.Pattern.Detail["state"])
	}
	for _, kind := range kinds {
		if !strings.Contains(all, kind) {
			t.Errorf("no event has %q", kind)
		}
	}
}

// Someone who wants a message to send must not pick a Lambda event, nor the reverse.
func TestOnlyMessageBodiesLieAtTheTopOfEvents(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(root, "events", "*.*"))
	must(t, err)
	paths = slices.DeleteFunc(paths, func(path string) bool { return filepath.Ext(path) == ".md" })
	if len(paths) == 0 {
		t.Error("there is no message body")
	}
	for _, path := range paths {
		body, err := os.ReadFile(path)
		must(t, err)
		if _, err := manifests.Read(path, body); err != nil {
			t.Error(err)
		}
	}
	for name := range samples {
		event, err := os.ReadFile(samplePath(name))
		must(t, err)
		_, err = manifests.Read(name, event)
		if queued := bytes.Contains(event, []byte(`"Records"`)); err == nil || queued && !strings.Contains(err.Error(), "this is a Lambda event") {
			t.Errorf("as a message body, %s gives %v", name, err)
		}
	}
}
