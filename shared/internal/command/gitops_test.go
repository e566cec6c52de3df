package command_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
)

const kustomization = "{apiVersion: kustomize.config.k8s.io/v1beta1, kind: Kustomization, resources: [class.yaml]}"

// teamPool is a pool with a team's label.
func teamPool(name, team, more string) string {
	return strings.Replace(pool(name, more), "{name: "+name+"}", "{name: "+name+", labels: {team: "+team+"}}", 1)
}

func TestAFolderSaysWhatItSkipped(t *testing.T) {
	dir := folder(t, map[string]string{
		"class.yaml": class, "kustomization.yaml": kustomization, "event.json": `{"Records": []}`,
		"pools/eu/a.yaml": pool("a", ""), "docs/README.md": "", ".git/x.yaml": "[",
	})
	_, notes := run(t, 0, "validate -f "+dir, "")
	has(t, notes, "1 manifest valid", "event.json", "kustomization.yaml", "which -R reads: "+dir+"/pools\n")
	_, notes = run(t, 0, "validate -R -f "+dir, "")
	has(t, notes, "2 manifests valid")
	has(t, fails(t, "validate -f "+dir+"/kustomization.yaml"), "not a kind")
	has(t, fails(t, "validate -f "+dir+"/pools"), "which -R reads", "has no .yaml")
}

func TestValidateAsJSON(t *testing.T) {
	type report struct {
		Valid            bool
		Manifests        []api.Ref
		Errors, Warnings []manifest.Problem
	}
	if got := decode[report](t, "validate -f -", pool("a", "")); !got.Valid || len(got.Manifests) != 1 || got.Warnings[0].Field != "spec.limits" {
		t.Errorf("got %+v", got)
	}
	var got report
	stdout, _ := run(t, 1, "validate -o json -f - -f missing.yaml", request("name: a", "cuont: 2"))
	check(t, json.Unmarshal([]byte(stdout), &got))
	if got.Valid || len(got.Errors) != 2 || got.Errors[0].Line != 1 || got.Errors[0].Fix != "did you mean count?" {
		t.Errorf("got %+v", got)
	}
}

func TestPruneDeletesOnlyTheSelectedConfigurationThatTheFilesLack(t *testing.T) {
	start(t, sandbox.Options{})
	kept := class + teamPool("kept", "ci", "")
	ok(t, apply, kept, teamPool("dropped", "ci", "replicas: 2"), teamPool("theirs", "ml", ""), request("name: job, labels: {team: ci}", ""))
	for line, says := range map[string]string{
		"--prune -f -":                 "needs either",
		"--prune --selector= -f -":     "needs either",
		"--prune --all -l team -f -":   "needs either",
		"-l team=ci -f -":              "add --prune",
		"--prune --all -f - -f absent": "no such file",
		"--prune --all -f " + folder(t, map[string]string{"k.yaml": kustomization}):                   "has no .yaml",
		"--prune --all -f " + folder(t, map[string]string{"r.yaml": request("name: r", "")}):          "no configuration",
		"--prune --all -f " + folder(t, map[string]string{"c.yaml": class, "p.yaml": "spec: {a: b}"}): "kind: is required",
		"--prune --all -f " + folder(t, map[string]string{"c.yaml": class, "sub/p.yaml": kept}):       "add -R",
	} {
		has(t, fails(t, "apply "+line, kept), says)
	}
	plan, _ := run(t, 2, "plan --prune -l team=ci --strict --detailed-exitcode -f -", kept)
	has(t, plan, "- NodePool/dropped", "2 machines of pool dropped would be ended", "1 to delete")
	has(t, ok(t, "delete --dry-run pool/dropped request/job"), "2 to delete", "3 to end")
	if pools, claims := items[api.NodePool](t, "get pools"), items[api.NodeClaim](t, "get claims"); len(pools) != 3 || len(claims) != 3 {
		t.Fatalf("%d pools and %d machines are left before any pruning", len(pools), len(claims))
	}

	has(t, ok(t, apply+" --prune -l team=ci", kept), "NodePool/dropped deletion sent")
	if pools := items[api.NodePool](t, "get pools"); len(pools) != 2 || pools[1].Metadata.Name != "theirs" {
		t.Errorf("the pools are %v", pools)
	}
	has(t, ok(t, "get request job"), "Fulfilled")
	has(t, ok(t, "apply --prune --all -f -", kept), "NodePool/theirs deletion sent")
}

func TestPruneCoversQuotasAndProfiles(t *testing.T) {
	start(t, sandbox.Options{})
	kept := class + teamPool("kept", "ci", "limits: {cpu: 8}")
	ok(t, "apply -f -", kept, `{kind: Quota, metadata: {name: ci, labels: {team: ci}}, spec: {limits: {cpu: 4}}}
---
{kind: RunnerProfile, metadata: {name: linux, labels: {team: ci}}, spec: {nodePool: kept, repositories: [demo/app]}}`)
	left := func() int {
		return len(items[api.Quota](t, "get quotas")) + len(items[api.RunnerProfile](t, "get runnerprofiles"))
	}
	eventually(t, "both objects", func() bool { return left() == 2 })
	has(t, ok(t, "plan --prune -l team=ci -f -", kept), "- Quota/ci", "- RunnerProfile/linux", "2 to delete")
	has(t, ok(t, apply+" --prune -l team=ci", kept), "Quota/ci deletion sent", "RunnerProfile/linux deletion sent")
	if left() != 0 {
		t.Error("the wait ended before both were gone")
	}
}

func TestStrictFailsAPlanThatBreaksSomething(t *testing.T) {
	start(t, sandbox.Options{})
	ok(t, apply, class, pool("default", ""))
	broken := strings.Replace(class, "subnetSelectorTerms: [{tags: {karpenter.sh/discovery: demo", "subnetSelectorTerms: [{tags: {a: b", 1)
	has(t, ok(t, "plan -f -", broken), "NodePool/default would not be ready")
	has(t, fails(t, "plan --strict --detailed-exitcode -f -", broken), "EC2NodeClass/default, NodePool/default")
	has(t, fails(t, "plan --strict --prune --all -f -", pool("default", "")), "NodePool/default")
	has(t, fails(t, "plan --strict -f -", request("name: whale", "resources: {cpu: 9999}")), "CapacityRequest/whale")
}

func TestDeleteSaysWhatItDidNotFind(t *testing.T) {
	start(t, sandbox.Options{})
	ok(t, apply, class, pool("default", ""), request("name: build-12", ""))
	_, notes := run(t, 0, "delete --wait request/biuld-12 pool/defauld", "")
	has(t, notes, "CapacityRequest/biuld-12 not found; did you mean build-12?", "did you mean default?", "biuld-12: NotFound")
	if strings.Contains(notes, "Deleted") {
		t.Errorf("nothing was there to delete, but:\n%s", notes)
	}
}

func TestApplyingADeletedPoolAgainSaysWhatIsLost(t *testing.T) {
	start(t, sandbox.Options{})
	static := strings.Replace(pool("system", "replicas: 2"), "      requirements:", "      terminationGracePeriod: 1h\n      requirements:", 1)
	ok(t, apply, class, static)
	ok(t, "delete pool system")
	eventually(t, "the machines drain", func() bool { return strings.Count(ok(t, "get claims"), "Draining") == 2 })
	has(t, ok(t, "plan -f -", static), "not the end of its 2 draining machines", "2 to launch")
	_, notes := run(t, 0, apply, static)
	has(t, notes, "not the end of its 2 draining machines")
}
