package userdata

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/pelletier/go-toml/v2"

	"github.com/fleetwright/fleetwright/shared/api"
)

const userTOML = `[settings.kubernetes]
log-level = 2
max-pods = 58
cluster-dns-ip = "169.254.20.10"
node-labels = {"example.com/team" = "search"}
node-taints = {own = ["x:NoSchedule"]}
kube-reserved = {pid = "10"}

[[settings.container-registry.mirrors]]
registry = "registry.example"
`

func readTOML(t *testing.T, text string) table {
	t.Helper()
	root := table{}
	if err := toml.Unmarshal([]byte(text), &root); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return root
}

// checkKept requires every value of user in merged, but for the cluster's own.
func checkKept(t *testing.T, user, merged table) {
	t.Helper()
	for key, value := range user {
		inner, isTable := value.(table)
		mergedInner, stillTable := merged[key].(table)
		switch {
		case slices.Contains([]string{"cluster-name", "api-server", "cluster-certificate"}, key):
		case isTable && stillTable:
			checkKept(t, inner, mergedInner)
		case fmt.Sprint(value) != fmt.Sprint(merged[key]):
			t.Fatalf("%q was %#v and is %#v", key, value, merged[key])
		}
	}
}

func TestBottlerocketKeepsEveryUserKey(t *testing.T) {
	spec := class(api.Bottlerocket, userTOML)
	spec.Kubelet.KubeReserved = api.Resources{"cpu": "1"}
	got := mustRender(t, Input{Spec: spec, Labels: map[string]string{"a": "b"}, Taints: []api.Taint{{Key: "k", Effect: "NoExecute"}}})
	checkKept(t, readTOML(t, userTOML), readTOML(t, got))
	if warnings, err := Check(spec); warnings != nil || err != nil {
		t.Errorf("Check = %q, %v", warnings, err)
	}
}

func TestBottlerocketSettings(t *testing.T) {
	spec := class(api.Bottlerocket, "settings.kubernetes.max-pods = 58")
	spec.Kubelet = fullKubelet()
	got := mustRender(t, Input{
		Spec: spec, Labels: map[string]string{"example.com/a": "b"},
		Taints: []api.Taint{{Key: "k", Value: "v", Effect: "NoSchedule"}, {Key: "k", Effect: "NoExecute"}},
	})
	want := `[settings.kubernetes]
cluster-name = "demo"
api-server = "https://demo.example"
cluster-certificate = "Q0E="
cluster-dns-ip = "10.0.0.2"
max-pods = 40
node-labels = {"example.com/a" = "b"}
node-taints = {k = [":NoExecute", "v:NoSchedule"]}
kube-reserved = {cpu = "1", memory = "1Gi"}
system-reserved = {pid = "100"}
eviction-hard = {"memory.available" = "5%"}
eviction-soft = {"nodefs.available" = "2Gi"}
eviction-soft-grace-period = {"nodefs.available" = "1m"}
eviction-max-pod-grace-period = 60
image-gc-high-threshold-percent = "80"
image-gc-low-threshold-percent = "0"
cpu-cfs-quota-enforced = false`
	if diff := cmp.Diff(readTOML(t, want), readTOML(t, got)); diff != "" {
		t.Error(diff)
	}
}

func TestBottlerocketNamesDirectoriesBefore146(t *testing.T) {
	for alias, want := range map[string]bool{"": true, "bottlerocket@v1.45.9": true, "bottlerocket@v1.46.0": false, "bottlerocket@2.0.0": false, "bottlerocket@latest": false} {
		spec := class(api.Bottlerocket, "")
		spec.InstanceStorePolicy, spec.AMISelectorTerms = "RAID0", []api.AMISelectorTerm{{Alias: alias}}
		got := mustRender(t, Input{Spec: spec})
		if !strings.Contains(got, "000-mount-instance-storage") || strings.Contains(got, "--dirs") != want {
			t.Errorf("alias %q:\n%s", alias, got)
		}
	}
}

func TestTextStaysTextInTOML(t *testing.T) {
	for _, s := range awkward {
		got := mustRender(t, Input{
			Spec: class(api.Bottlerocket, ""), Cluster: &Cluster{Name: s},
			Labels: map[string]string{s: s}, Taints: []api.Taint{{Key: s, Value: s, Effect: "NoSchedule"}},
		})
		want := table{"settings": table{"kubernetes": table{
			"cluster-name": s, "api-server": "", "cluster-certificate": "",
			"node-labels": table{s: s}, "node-taints": table{s: []any{s + ":NoSchedule"}},
		}}}
		if diff := cmp.Diff(want, readTOML(t, got)); diff != "" {
			t.Errorf("%q: %s", s, diff)
		}
	}
}
