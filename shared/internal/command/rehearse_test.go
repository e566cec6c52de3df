package command_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

func TestAShortageAndAnInterruptionCanBeRehearsed(t *testing.T) {
	s, _ := start(t, sandbox.Options{Boot: sandbox.BootReady})
	ok(t, apply, class, pool("default", ""))
	ok(t, "sandbox shortage --capacity-type spot")
	ok(t, "sandbox shortage --clear --capacity-type spot --zone us-east-1b")
	ok(t, apply, request("name: spot", "count: 2"))
	spot := s.Cloud.EC2.Instances()[0]
	if spot.Zone != "us-east-1b" || spot.CapacityType != ec2sim.Spot {
		t.Errorf("got %s in %s", spot.CapacityType, spot.Zone)
	}
	ok(t, "sandbox shortage --capacity-type spot")
	ok(t, apply, request("name: fallback", ""))
	has(t, fails(t, "sandbox interrupt "+s.Cloud.EC2.Instances()[2].ID), "is on-demand")

	ok(t, "sandbox interrupt "+spot.ID)
	ok(t, "wait --for delete nodeclaim "+spot.ID)
	has(t, ok(t, "get request spot"), "SpotInterrupted", "1/2")
	_, warning := run(t, 0, "apply -f -", request("name: spot", "count: 2"))
	has(t, warning, "only 1 of its 2 machines are left")

	ok(t, "sandbox shortage")
	ok(t, "apply -f -", request("name: starved", ""))
	eventually(t, "the shortage", func() bool { return strings.Contains(ok(t, "get requests"), "InsufficientCapacity") })

	for line, says := range map[string]string{
		"shortage --type q9.*": "no instance type matches", "shortage --zone mars-1a": "us-east-1a", "shortage --capacity-type sopt": "use spot",
		"interrupt " + spot.ID: "no machine", "boot slowly": "use ready, fail or silent", "sortage": "unexpected argument",
	} {
		has(t, fails(t, "sandbox "+line), says)
	}
	t.Setenv("AWS_ENDPOINT_URL", "")
	has(t, fails(t, "sandbox shortage"), "AWS_ENDPOINT_URL is not set")
}

func TestAUsersOwnManifestsLaunchUnedited(t *testing.T) {
	const network = "subnetSelectorTerms: [{tags: {Name: 'prod-private-*'}}], securityGroupSelectorTerms: [{name: 'nodes-*'}, {id: sg-0abc}]"
	const arm = "{key: kubernetes.io/arch, operator: In, values: [arm64]}"
	cases := map[string]struct{ class, requirements string }{
		"pinned":    {"role: ProdNode, amiSelectorTerms: [{alias: al2023@v20231010}], amiMinimumAge: 30d, " + network, ""},
		"by-name":   {"instanceProfile: prod, amiFamily: AL2023, amiSelectorTerms: [{name: 'golden-*', owner: '111122223333'}], " + network, arm},
		"by-tags":   {"role: ProdNode, amiFamily: Bottlerocket, amiSelectorTerms: [{tags: {approved: '*'}, owner: self}], " + network, ""},
		"parameter": {"role: ProdNode, amiFamily: Custom, amiSelectorTerms: [{ssmParameter: /golden/arm64}], " + network, arm},
		"template":  {"launchTemplate: legacy, subnetSelectorTerms: [{tags: {Name: 'prod-private-*'}}]", ""},
		"by-id": {"role: ProdNode, amiFamily: Custom, amiSelectorTerms: [{id: ami-0abc}], subnetSelectorTerms: [{id: subnet-0a}, {id: subnet-0b}], " +
			"securityGroupSelectorTerms: [{tags: {cluster: prod}}]", "{key: topology.kubernetes.io/zone, operator: In, values: [eu-west-1a]}"},
		"rare-type": {"role: ProdNode, amiSelectorTerms: [{alias: al2023@latest}], " + network,
			"{key: node.kubernetes.io/instance-type, operator: In, values: [x2gd.medium, z1d.3xlarge]}"},
		"reserved": {"role: ProdNode, amiSelectorTerms: [{alias: bottlerocket@v1.30.0}], capacityReservationSelectorTerms: [{tags: {team: ml}}], " +
			"placementGroupSelector: {name: tight}, " + network,
			"{key: karpenter.sh/capacity-type, operator: In, values: [reserved]}, {key: karpenter.k8s.aws/instance-family, operator: In, values: [p4d]}"},
	}
	files := map[string]string{}
	for name, c := range cases {
		files[name+"/all.yaml"] = fmt.Sprintf(`{kind: EC2NodeClass, metadata: {name: %[1]s}, spec: {%[2]s}}
---
{kind: NodePool, metadata: {name: %[1]s}, spec: {template: {spec: {nodeClassRef: {name: %[1]s}, requirements: [%[3]s], readyTimeout: 5m}}}}
---
{kind: CapacityRequest, metadata: {name: %[1]s}, spec: {nodePool: %[1]s}}`, name, c.class, c.requirements)
	}
	dir := folder(t, files)
	isolate(t)
	exports, interrupt := background(t, "sandbox --listen 127.0.0.1:0 --boot ready --from "+dir)
	defer interrupt()
	eventually(t, "the sandbox", func() bool { return strings.Contains(exports.String(), "sandbox ready") })
	for line := range strings.Lines(exports.String()) {
		if name, value, found := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "="); found {
			t.Setenv(name, value)
		}
	}
	ok(t, "plan --strict -R -f "+dir)
	ok(t, "apply --wait -R -f "+dir)
	if claims := items[api.NodeClaim](t, "get nodeclaims"); len(claims) != len(cases) {
		t.Errorf("%d machines were launched", len(claims))
	}
}

// folder writes files, by their paths, into a new directory.
func folder(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, text := range files {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return dir
}
