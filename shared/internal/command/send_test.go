package command_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
)

const apply = "apply -f - --wait"

func TestApplyThenDeleteLeavesNothing(t *testing.T) {
	start(t, sandbox.Options{})
	all := request("name: build", "count: 2") + pool("default", "") + class
	_, progress := run(t, 0, apply, all)
	has(t, progress, "EC2NodeClass/default: Ready", "NodePool/default: Ready", "CapacityRequest/build: Fulfilled")
	ok(t, apply, all)
	if r := decode[api.CapacityRequest](t, "get request build"); len(r.Status.Nodes) != 2 || len(items[api.NodeClaim](t, "get nodeclaims")) != 2 {
		t.Errorf("applying twice gave %v", r.Status.Nodes)
	}
	has(t, fails(t, "apply -f -", request("name: build", "count: 3")), "name is taken")
	has(t, fails(t, "apply -f -", pool("default", "replicas: 1")), "spec.replicas cannot be added")

	ok(t, "delete -f - --wait", all)
	for _, kind := range []string{"nodeclasses", "nodepools", "requests", "nodeclaims"} {
		has(t, ok(t, "get -o json "+kind), `"items": []`)
	}
	has(t, fails(t, "get request build"), "not found", "stays taken")
	has(t, fails(t, apply, request("name: build", "count: 2")), "stays taken")
	ok(t, "delete --wait nodeclass/never pool/never request/never nodeclaim/i-0123456789abcdef0")
	has(t, fails(t, apply, request("name: never", "")), "it was deleted")
}

func TestWaitSaysWhyItFails(t *testing.T) {
	start(t, sandbox.Options{})
	ok(t, apply, class)
	broken := strings.Replace(class, "subnetSelectorTerms: [{tags: {karpenter.sh/discovery: demo", "subnetSelectorTerms: [{tags: {a: b", 1)
	has(t, fails(t, apply+" --timeout 1s", broken), "timed out after 1s", "EC2NodeClass/default")
	eventually(t, "the cause", func() bool { return strings.Contains(ok(t, "status"), "SubnetsNotFound") })
	ok(t, apply, class)
	has(t, fails(t, apply, request("name: twin", "count: 1"), request("name: twin", "count: 2")), "rejected", "name is taken")
	has(t, fails(t, apply, request("name: late", "nodePool: missing, deadline: 1s")), "CapacityRequest/late failed")
}

func TestGeneratedNamesCountPositionsInTheirOwnMessage(t *testing.T) {
	start(t, sandbox.Options{})
	job := request("generateName: job-", "")
	sent := items[api.Ref](t, apply, class, job, pool("default", ""), job)
	for _, ref := range []api.Ref{sent[1], sent[3]} {
		if r := decode[api.CapacityRequest](t, "get "+ref.String()); r.Status.Phase != api.Fulfilled || sent[1] == sent[3] {
			t.Errorf("%v is %s", ref, r.Status.Phase)
		}
	}
	has(t, fails(t, "delete -f -", job), "generateName")
}

func TestMessagesAboutMachinesFindTheirQueue(t *testing.T) {
	s, _ := start(t, sandbox.Options{})
	ok(t, apply, class, pool("system", "replicas: 3"), pool("default", ""), request("name: job", "count: 2"))
	static, held := items[api.NodeClaim](t, "get nodeclaims --nodepool system"), items[api.NodeClaim](t, "get nodeclaims --request job")
	if len(static) != 3 || !static[2].Status.Conditions.IsTrue(api.Ready) {
		t.Fatalf("the wait ended with %+v", static)
	}
	done := func(c api.NodeClaim) string {
		return "{apiVersion: fleetwright/v1, kind: Signal, spec: {state: done, instanceID: " + c.Metadata.Name + "}}\n---\n"
	}
	ok(t, apply, done(static[0]), done(held[0]))
	ok(t, "delete --wait nodeclaim "+static[1].Metadata.Name)
	withoutRightTo(t, s, nil, func() { ok(t, "delete nodeclaim "+static[2].Metadata.Name) })
	withoutRightTo(t, s, []string{"nodeclass", "instance"}, func() {
		ok(t, "apply -f -", done(held[1]), request("name: blind", ""))
		has(t, fails(t, "get requests"), "GrantRead")
	})
	eventually(t, "the machines go", func() bool {
		left := ok(t, "get nodeclaims")
		return !strings.Contains(left, static[2].Metadata.Name) && !strings.Contains(left, held[1].Metadata.Name) && strings.Contains(left, "blind")
	})
	if dead := s.Cloud.SQS.List("fleetwright-demo-dead"); len(dead) > 0 {
		t.Errorf("misrouted: %+v", dead)
	}
}

func TestADirectoryIsSplitWithinTheMessageLimits(t *testing.T) {
	s, _ := start(t, sandbox.Options{NoWorkers: true})
	dir, total := t.TempDir(), 150
	for i := range total {
		padding := ""
		if i >= 110 {
			padding = strings.Repeat("x", 15_000)
		}
		text := request(fmt.Sprintf("name: r%d, annotations: {note: '%s'}", i, padding), "")
		check(t, os.WriteFile(filepath.Join(dir, fmt.Sprintf("%03d.yaml", i)), []byte(text), 0o600))
	}
	ok(t, "apply -f "+dir)
	for _, m := range s.Cloud.SQS.List("fleetwright-demo-capacity") {
		if strings.HasPrefix(m.Body, "[") {
			docs, err := manifest.Read("message", []byte(m.Body))
			check(t, err)
			total -= len(docs)
		}
	}
	if total != 0 {
		t.Errorf("%d manifests were not sent", total)
	}
}
