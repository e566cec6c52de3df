package command_test

import (
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
)

func TestTakeoverAndHandbackWithNoKarpenter(t *testing.T) {
	cluster := kubesim.New()
	server := httptest.NewServer(cluster)
	t.Cleanup(server.Close)
	start(t, sandbox.Options{Cluster: &rest.Config{Host: server.URL}})
	has(t, fails(t, "takeover --yes"), "nothing was changed", "fleetwright crds")

	ours := strings.Replace(pool("web", ""), "{name: default}", "{group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}", 1)
	check(t, cluster.Apply(ok(t, "crds")+"\n---"+class+ours))
	untouched := cluster.Version()
	has(t, fails(t, "takeover"), "--yes")
	if cluster.Version() != untouched {
		t.Error("the cluster was changed without consent")
	}
	has(t, ok(t, "takeover --yes"), "NodePools (1)", "Fleetwright serves")
	has(t, ok(t, "takeover --yes"), "Fleetwright serves")
	has(t, fails(t, "delete nodepool web"), "kubectl delete nodepool web")
	has(t, ok(t, "handback --yes"), "No Karpenter runs", "does not serve")
	has(t, ok(t, "handback"), "does not serve")
}
