package command_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
)

// signalling gives a pool the settings that make it wait for its machines' Signals.
func signalling(pool string) string {
	return strings.Replace(pool, "      requirements:", "      readyTimeout: 1h\n      terminationGracePeriod: 1h\n      requirements:", 1)
}

func TestRolloutStatusFollowsARollToItsEndOrItsHalt(t *testing.T) {
	s, _ := start(t, sandbox.Options{Boot: sandbox.BootReady})
	ok(t, apply, class, signalling(pool("system", "replicas: 3\n  disruption: {onDrift: Replace, budgets: [{nodes: 100%}]}")))
	ok(t, "rollout status system")

	// A new image changes no hash. Applying the class again only has it resolved sooner.
	images, err := s.Cloud.PublishImages("al2023", "v20990101")
	check(t, err)
	ok(t, apply, class)
	eventually(t, "the new image", func() bool {
		return slices.Contains(images, decode[api.EC2NodeClass](t, "get nodeclass default").Status.AMIs[0].ID)
	})
	ok(t, "rollout status nodepool/system")
	claims := items[api.NodeClaim](t, "get nodeclaims")
	for _, c := range claims {
		if len(claims) != 3 || !slices.Contains(images, c.Status.ImageID) {
			t.Errorf("one of %d machines has image %s", len(claims), c.Status.ImageID)
		}
	}

	ok(t, "sandbox boot fail")
	ok(t, apply, strings.Replace(class, "hunter2", "hunter3", 1))
	has(t, fails(t, "rollout status nodepool system"), "RollHalted", "3 ready, 3 drifted", "failed to boot")

	ok(t, "sandbox boot ready")
	ok(t, apply, signalling(pool("system", "replicas: 3")))
	has(t, fails(t, "rollout status system"), "set spec.disruption.onDrift")
	has(t, fails(t, "rollout status absent --timeout 200ms"), "timed out", "NotFound")
}

func TestWait(t *testing.T) {
	start(t, sandbox.Options{})
	ok(t, "apply -f -", class, signalling(pool("default", "")), signalling(pool("system", "replicas: 1")), request("name: job", ""))
	ok(t, "wait class/default pool/default")
	eventually(t, "the machines", func() bool { return len(items[api.NodeClaim](t, "get nodeclaims")) == 2 })
	has(t, ok(t, "get pool system")+ok(t, "get request job"), "default     0/1", "Booting   default    0/1")
	has(t, fails(t, "wait request/job pool/system --timeout 500ms"), "timed out", "job: Booting", "0 of 1 ready")

	id := decode[api.CapacityRequest](t, "get request job").Status.Nodes[0]
	signal := func(state string) {
		ok(t, "apply -f -", "{kind: Signal, spec: {state: "+state+", instanceID: "+id+"}}")
	}
	signal("ready")
	ok(t, "wait request/job claim/"+id)
	ok(t, "wait --for condition=drifted=false claim "+id)
	ok(t, "delete claim "+id)
	ok(t, "wait --for condition=Draining claim "+id)
	has(t, fails(t, "wait claim "+id), "will not be ready")
	signal("drained")
	ok(t, "wait --for phase=Ended request job")

	ok(t, "apply -f -", request("name: late", "nodePool: missing, deadline: 1s"))
	has(t, fails(t, "wait request late"), "is Failed, and will never be Fulfilled")
	has(t, fails(t, "wait --for condition=Ready request job"), "a request takes")
	has(t, fails(t, "wait --timeout -1s request job"), "negative")
}

func TestRenew(t *testing.T) {
	start(t, sandbox.Options{})
	job := request("name: job", "lease: 1h, onLoss: End")
	ok(t, apply, class, pool("default", ""), job, request("name: endless", ""))
	wantEnd := func(line string, lease time.Duration) {
		t.Helper()
		asked := time.Now().Truncate(time.Second)
		if end := items[api.CapacityRequest](t, line)[0].Status.LeaseEnd; end.Before(asked.Add(lease)) || end.After(time.Now().Add(lease)) {
			t.Errorf("%s: the lease ends at %s", line, end)
		}
	}
	wantEnd("renew job", time.Hour)
	wantEnd("renew request/job --lease 3d", 72*time.Hour)
	has(t, ok(t, "get requests -o wide"), "LEASE-END", decode[api.CapacityRequest](t, "get request job").Status.LeaseEnd.Format(time.RFC3339))
	_, notes := run(t, 0, apply, job)
	has(t, notes, "shortens its lease from 72h to 1h")

	stdout, stderr := run(t, 1, "renew endless jbo job", "")
	has(t, stdout, "CapacityRequest/job renewed until")
	has(t, stderr, "endless has no lease", "did you mean job?")
	has(t, fails(t, "renew job --lease soon"), "not a duration")
	ok(t, "renew job --lease 1s")
	ok(t, "wait request job --for phase=Ended")
	has(t, fails(t, "renew job"), "was not renewed: it has ended")
	has(t, ok(t, "events --since 3d --type Renewed"), "job")
}

func TestWatchShowsEachChange(t *testing.T) {
	s, _ := start(t, sandbox.Options{})
	ok(t, apply, class, pool("default", ""))
	table, stopTable := background(t, "get nodeclaims -w -o wide")
	defer stopTable()
	lines, stopLines := background(t, "get request job --watch -o json")
	defer stopLines()
	ok(t, apply, request("name: job", ""))
	m := s.Cloud.EC2.Instances()[0]
	eventually(t, "the machine", func() bool {
		return strings.Contains(table.String(), m.PrivateIP.String()) && strings.Contains(lines.String(), "Fulfilled")
	})
	ok(t, "delete request job --wait")
	eventually(t, "its end", func() bool {
		return strings.Contains(table.String(), "Gone") && strings.Contains(lines.String(), `"deleted":true`)
	})
	has(t, table.String(), "PRIVATE-IP", m.Image)
	var previous string
	for line := range strings.Lines(lines.String()) {
		if !json.Valid([]byte(line)) || line == previous {
			t.Errorf("this is repeated, or not an object: %s", line)
		}
		previous = line
	}
}
