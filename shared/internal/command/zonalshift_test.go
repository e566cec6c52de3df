package command_test

import (
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
)

func TestASandboxsZonalShiftCordonsNodesAndShowsInStatus(t *testing.T) {
	cluster := kubesim.New()
	server := httptest.NewServer(cluster)
	t.Cleanup(server.Close)
	s, cfg := start(t, sandbox.Options{Cluster: &rest.Config{Host: server.URL}, NoWorkers: true})
	check(t, cluster.Put(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: map[string]string{requirement.ZoneID: "use1-az1"}}}))
	sweep := sandbox.Process{Function: sandbox.Function("sweep"), Config: cfg, Deployment: sandbox.Demo}
	sweep.Deployment.Pods = true
	statusAfterSweep := func() string {
		check(t, sweep.Run(t.Context()))
		return ok(t, "status")
	}
	awaitCordon := func(want bool) {
		for end := time.Now().Add(time.Minute); cluster.Nodes()[0].Spec.Unschedulable != want; time.Sleep(10 * time.Millisecond) {
			if time.Now().After(end) {
				t.Fatalf("whether the Node is cordoned did not become %t", want)
			}
		}
	}
	has(t, fails(t, "sandbox zonal-shift"), "give one zone")
	has(t, fails(t, "sandbox zonal-shift us-east-9z"), `no zone "us-east-9z"`, "us-east-1a")
	has(t, fails(t, "sandbox zonal-shift us-east-1a --for 73h"), "72 hours")

	ok(t, "sandbox zonal-shift us-east-1a --for 30m")
	has(t, statusAfterSweep(), "Zonal shift:", "away from use1-az1 until")
	awaitCordon(true)

	s.Cloud.ARC.Deny("GetManagedResource") // which fails no sweep
	has(t, statusAfterSweep(), "away from use1-az1", "zonal shifts cannot be read")
	s.Cloud.ARC.Allow("GetManagedResource")

	ok(t, "sandbox zonal-shift --clear")
	if status := statusAfterSweep(); strings.Contains(strings.ToLower(status), "zonal shift") {
		t.Errorf("the shift has not ended:\n%s", status)
	}
	awaitCordon(false)
}
