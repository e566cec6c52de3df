package command_test

import (
	"slices"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
)

func TestClusterRolePrintsWhatGivesTheGroupItsRights(t *testing.T) {
	isolate(t)
	for line, lacking := range map[string][]string{"cluster-role": nil, "cluster-role --bind=false": {"create pods/binding"}, "cluster-role --patch=false": {"patch pods"}} {
		stdout, _ := run(t, 0, line, "")
		cluster := kubesim.New()
		if err := cluster.Apply(stdout); err != nil {
			t.Fatal(err)
		}
		rules, err := cluster.Client().GroupRules(t.Context())
		if got := kube.Lacking(rules, kube.WithBinding); err != nil || !slices.Equal(got, lacking) {
			t.Errorf("after %s, the group may not %v (%v)", line, got, err)
		}
	}
}
