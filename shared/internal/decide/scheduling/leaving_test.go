package scheduling_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

// Without the leaving pod, zone a would take the pending one. While that stays, only zone c will, and it has no room.
func TestAPodThatALeavingOneKeepsOutOfItsZoneGetsRoomInAnother(t *testing.T) {
	for _, row := range []struct {
		name     string
		pending  time.Duration
		cordoned bool
		launched bool
		want     int
	}{
		{name: "not while the drain may yet free the zone", pending: 10 * time.Second},
		{name: "at once if the drain has begun, and cannot evict that pod", cordoned: true, want: 1},
		{name: "after a minute", pending: time.Minute, want: 1},
		{name: "and only once", pending: time.Minute, launched: true},
	} {
		t.Run(row.name, func(t *testing.T) {
			w := podsim.New(t, fixture.Catalog())
			w.AddPool("default", "", "")
			web := w.Deploy("web", 0, podsim.Spec("cpu: 1500m", podsim.Spread("web", corev1.LabelTopologyZone)))
			leaving := w.AddNode("default", "m1.small", "a")
			w.Place(web, leaving, 1)
			w.Place(web, w.AddNode("default", "m1.small", "b"), 1)
			w.AddNode("default", "m1.small", "a")
			w.EditNode(leaving, func(n *corev1.Node) { n.Spec.Unschedulable = row.cordoned })
			web.Replicas = 3
			w.Schedule()
			w.Advance(row.pending)
			schedule := func() scheduling.Plan {
				in := w.SchedulingInput()
				in.Leaving = map[string]bool{w.Cluster.NodeOf(leaving.ID).Name: true}
				in.Held = func(p *scheduling.Pod) bool { return p.Spec.NodeName != "" }
				return scheduling.Schedule(w.Planner, w.Txn, in)
			}
			plan := schedule()
			if row.launched {
				w.Launch(plan.Demands[0], "")
				plan = schedule()
			}
			if plan.Machines() != row.want {
				t.Fatalf("%d machines are planned, want %d", plan.Machines(), row.want)
			}
			if row.want > 0 {
				if zone := w.Launch(plan.Demands[0], "")[0].Zone(); zone[len(zone)-1] != 'c' {
					t.Errorf("the machine is in %s, want zone c", zone)
				}
			}
		})
	}
}
