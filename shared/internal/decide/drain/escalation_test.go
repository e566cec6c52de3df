package drain_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/internal/decide/drain"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
)

func TestWhenAConsolidationsDrainGainsAnotherReason(t *testing.T) {
	for name, row := range map[string]struct {
		stuck, expired, deadline, postponed, stranded bool
		nodeDeleted, poolDeleted, deletedNow          bool
		want                                          state.TerminationReason
		roomFirst                                     bool
	}{
		"a stuck drain goes on waiting":      {stuck: true},
		"until its machine expires":          {stuck: true, expired: true, want: state.Expired, roomFirst: true},
		"or its pool is deleted":             {stuck: true, poolDeleted: true, want: state.Deleted, roomFirst: true},
		"but not just after another has":     {stuck: true, expired: true, stranded: true},
		"one that makes progress is left":    {expired: true, poolDeleted: true},
		"as is one that a deadline will end": {stuck: true, expired: true, deadline: true},
		"unless that is being put off":       {stuck: true, expired: true, deadline: true, postponed: true, want: state.Expired, roomFirst: true},
		"a pool that is deleted now":         {poolDeleted: true, deletedNow: true, want: state.Deleted},
		"a Node that is deleted":             {nodeDeleted: true, want: state.NodeDeleted},
	} {
		timeIf := func(set bool) time.Time { return map[bool]time.Time{true: now}[set] }
		w, node := fixture.New(t), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}}
		pool := w.AddPool("p", "", "")
		pool.Deleted, pool.DrainNow = timeIf(row.poolDeleted), row.deletedNow
		w.UsageOf("p").Stranded = timeIf(row.stranded)
		if row.nodeDeleted {
			node.DeletionTimestamp = &metav1.Time{Time: now}
		}
		cluster := scheduling.NewCluster()
		cluster.Set(node)
		claim := &state.NodeClaim{
			ClaimTemplate: state.ClaimTemplate{Pool: "p"}, Launched: now.Add(-time.Hour), Node: state.NodeStatus{Name: "node", Stuck: row.stuck},
			Termination: &state.Termination{Reason: state.Underutilized, RoomFirst: true, Deadline: timeIf(row.deadline)},
		}
		if row.expired {
			claim.Spec.ExpireAfter = "1h"
		}
		got := drain.Escalation(drain.Input{Claim: claim, Cluster: cluster, Config: w.Txn, Now: now}, drain.Step{Postpone: timeIf(row.postponed)})
		if got.Reason != row.want || got.RoomFirst != row.roomFirst {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
