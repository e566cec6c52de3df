package drain_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/drain"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func TestAProtectedPodNeedsNoRoomUntilItsMachineMustGo(t *testing.T) {
	drains := func(deadline time.Time) *state.Termination { return &state.Termination{At: now, Deadline: deadline} }
	for name, row := range map[string]struct {
		claim    state.NodeClaim
		notReady bool
		held     bool
	}{
		"on a sound machine":             {claim: state.NodeClaim{Phase: api.ClaimReady}, held: true},
		"on one that awaits repair":      {claim: state.NodeClaim{Phase: api.ClaimReady, Impaired: now}},
		"on a Node that is not Ready":    {claim: state.NodeClaim{Phase: api.ClaimReady}, notReady: true},
		"in a drain with no deadline":    {claim: state.NodeClaim{Phase: api.ClaimDraining, Termination: drains(time.Time{})}, held: true},
		"even of an impaired machine":    {claim: state.NodeClaim{Phase: api.ClaimDraining, Termination: drains(time.Time{}), Impaired: now}, held: true},
		"in a drain that ends in a day":  {claim: state.NodeClaim{Phase: api.ClaimDraining, Termination: drains(now.Add(24 * time.Hour))}, held: true},
		"in a drain that ends very soon": {claim: state.NodeClaim{Phase: api.ClaimDraining, Termination: drains(now.Add(5 * time.Minute))}},
	} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}, Spec: corev1.NodeSpec{ProviderID: "aws:///us-east-1a/i-1"}}
		if !row.notReady {
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		}
		job := pod("job", protected("true"))
		job.Spec.NodeName = node.Name
		cluster := scheduling.NewCluster()
		cluster.Set(node)
		cluster.Set(job)
		isHeld := drain.Held(cluster, nil, map[string]*state.NodeClaim{"i-1": &row.claim}, now)
		if held := isHeld(cluster.Pod(job.Namespace, job.Name)); held != row.held {
			t.Errorf("%s: held is %v", name, held)
		}
	}
}
