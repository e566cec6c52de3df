package scheduling_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

func TestWhichPodWithoutAPlaceAnotherDependsOn(t *testing.T) {
	for _, row := range []struct {
		name, rules, waiting string
		awaits               bool
	}{
		{name: "a replica that its spread counts", rules: podsim.Spread("web", corev1.LabelTopologyZone), waiting: "web", awaits: true},
		{name: "a pod that it must join", rules: podsim.Affinity("podAffinity", "cache", corev1.LabelTopologyZone), waiting: "cache", awaits: true},
		{name: "not a pod that its spread leaves out", rules: podsim.Spread("web", corev1.LabelTopologyZone), waiting: "cache"},
		{name: "not a pod that it must avoid", rules: podsim.Affinity("podAntiAffinity", "web", corev1.LabelHostname), waiting: "web"},
		{name: "none, if it has no rule", waiting: "web"},
	} {
		t.Run(row.name, func(t *testing.T) {
			w := podsim.New(t, fixture.Catalog())
			w.AddPool("default", "", "")
			apps := map[string]*podsim.App{
				"web":   w.Deploy("web", 0, podsim.Spec("cpu: 1500m", row.rules)),
				"cache": w.Deploy("cache", 0, podsim.Spec("cpu: 1500m", "")),
			}
			machine := w.AddNode("default", "m1.small", "a")
			w.Place(apps["web"], machine, 1)
			apps[row.waiting].Replicas++
			w.Schedule()
			waiting, running := w.Cluster.Pending(), w.Cluster.NodeOf(machine.ID).ReschedulablePods()[0]
			if len(waiting) != 1 {
				t.Fatalf("%d pods are pending, want 1", len(waiting))
			}
			if got := w.Cluster.Awaited(waiting)(running); (got == waiting[0]) != row.awaits {
				t.Errorf("it awaits %v, want the pending pod: %t", got, row.awaits)
			}
		})
	}
}

// The replacement is bought in zone a while zone c has two replicas. If the other one there goes, only zone c will do.
func TestAReplacementIsNoRoomOnceASpreadRulesItsZoneOut(t *testing.T) {
	for name, otherGoes := range map[string]bool{"as it was planned": false, "after a replica has gone": true} {
		t.Run(name, func(t *testing.T) {
			w := podsim.New(t, fixture.Catalog())
			w.AddPool("default", "", "")
			web := w.Deploy("web", 0, podsim.Spec("cpu: 1500m", podsim.Spread("web", corev1.LabelTopologyZone)))
			var machines []*podsim.Machine
			for _, zone := range []string{"a", "b", "c", "c"} {
				machines = append(machines, w.AddNode("default", "m1.small", zone))
				w.Place(web, machines[len(machines)-1], 1)
			}
			schedule := func() scheduling.Plan {
				in := w.SchedulingInput()
				in.Leaving = map[string]bool{w.Cluster.NodeOf(machines[3].ID).Name: true}
				return scheduling.Schedule(w.Planner, w.Txn, in)
			}
			if zone := w.Launch(schedule().Demands[0], "")[0].Zone(); !strings.HasSuffix(zone, "a") {
				t.Fatalf("the replacement is in %s, want zone a", zone)
			}
			if otherGoes {
				w.Cluster.Delete(w.Cluster.NodeOf(machines[2].ID).ReschedulablePods()[0].Pod)
			}
			plan := schedule()
			if len(plan.Placed) != 1 || (plan.Placed[0].Machine == "") != otherGoes || len(plan.Demands) > 0 {
				t.Errorf("placed %+v, with the demands %+v", plan.Placed, plan.Demands)
			}
		})
	}
}

func TestAReplacementsRoomIsNotForAPodThatWasPendingBefore(t *testing.T) {
	w := podsim.New(t, fixture.Catalog())
	w.AddPool("default", "", "")
	web := w.Deploy("web", 0, podsim.Spec("cpu: 1500m", ""))
	old := w.AddNode("default", "m1.small", "a")
	w.Place(web, old, 1)
	web.Replicas = 2
	w.Schedule()
	w.Advance(time.Minute)
	node, pending := w.Cluster.NodeOf(w.AddNode("default", "m1.small", "a").ID), w.Cluster.Pending()[0]
	replacement := scheduling.Machine{Name: "replacement", InstanceID: node.InstanceID(), Pool: "default", Initialized: true, Planned: map[string]int{pending.Shape: 1}}
	for began, want := range map[time.Time]int{{}: 1, w.Now: 0} {
		replacement.DrainBegan = began
		if got := scheduling.Bindable(w.Cluster, node, replacement.Planned, []scheduling.Machine{replacement}); len(got) != want {
			t.Errorf("with a drain since %s, %d pods would be bound, want %d", began, len(got), want)
		}
	}
	in := w.SchedulingInput()
	replacement.DrainBegan = w.Now
	in.Machines, in.Leaving = []scheduling.Machine{replacement}, map[string]bool{w.Cluster.NodeOf(old.ID).Name: true}
	placed := scheduling.Schedule(w.Planner, w.Txn, in).Placed
	if len(placed) != 2 {
		t.Fatalf("placed %+v, want both pods", placed)
	}
	for _, where := range placed {
		if (where.Machine == replacement.Name) != (where.Pod != pending) {
			t.Errorf("pod %s is placed on %q", where.Pod.Name, where.Machine)
		}
	}
}

// replacementOf returns the input of a drain whose one replacement has joined with some planned pods.
func replacementOf(w *podsim.World, old, replacement *podsim.Machine, planned map[*podsim.App]int) scheduling.Input {
	machine := scheduling.MachineOf(replacement.NodeClaim)
	machine.Planned = map[string]int{}
	for a, count := range planned {
		machine.Planned[w.Cluster.Pod("default", a.Pods[0].Name).Shape] = count
	}
	in := w.SchedulingInput()
	in.Machines, in.Leaving = []scheduling.Machine{machine}, map[string]bool{w.Cluster.NodeOf(old.ID).Name: true}
	return in
}

func TestAMovingPodIsNeverLeftWaitingForAReplacementThatCannotTakeIt(t *testing.T) {
	for name, row := range map[string]struct {
		rules string
		// taken is how many other pods the replacement has got, and kept how many of its three planned pods it can still take.
		taken, kept int
	}{
		"as it was planned":               {kept: 3},
		"other pods have taken some room": {taken: 2, kept: 2},
		"their spread needs another zone": {rules: podsim.Spread("web", corev1.LabelTopologyZone), kept: 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := podsim.New(t, fixture.Catalog())
			w.AddPool("default", "", "")
			web, old, replacement := w.Deploy("web", 0, podsim.Spec("cpu: 900m", row.rules)), w.AddNode("default", "m1.medium", "a"), w.AddNode("default", "m1.medium", "a")
			w.Place(web, old, 3)
			for _, zone := range []string{"b", "c"} {
				w.AddNode("default", "m1.small", zone)
			}
			w.Place(w.Deploy("other", 0, podsim.Spec("cpu: 900m", "")), replacement, row.taken)
			plan, kept := scheduling.Schedule(w.Planner, w.Txn, replacementOf(w, old, replacement, map[*podsim.App]int{web: 3})), 0
			for _, where := range plan.Placed {
				if where.Machine == replacement.ID {
					kept++
				}
				if where.Misfit {
					t.Errorf("%s would wait for it", where.Pod.Name)
				}
			}
			if kept != row.kept || len(plan.Placed) != 3 {
				t.Errorf("of %d pods that have a place, %d are on the replacement, want %d", len(plan.Placed), kept, row.kept)
			}
		})
	}
}

// Were the larger pod placed first, it would take the only room in zone a.
func TestADrainFindsTheSpareRoomThatItsMoveCountedOn(t *testing.T) {
	w := podsim.New(t, fixture.Catalog())
	w.AddPool("default", "", "")
	old, planned := w.AddNode("default", "m1.medium", "a"), w.Deploy("planned", 0, podsim.Spec("cpu: 1900m", ""))
	w.Place(planned, old, 1)
	w.Place(w.Deploy("larger", 0, podsim.Spec("cpu: 1", "")), old, 1)
	w.Place(w.Deploy("zonal", 0, podsim.Spec("cpu: 500m", "nodeSelector: {topology.kubernetes.io/zone: a}")), old, 1)
	for _, zone := range []string{"a", "b"} {
		w.Place(w.Deploy("resident-"+zone, 0, podsim.Spec("cpu: 800m", "")), w.AddNode("default", "m1.small", zone), 1)
	}
	in := replacementOf(w, old, w.AddNode("default", "m1.small", "b"), map[*podsim.App]int{planned: 1})
	if plan := scheduling.Schedule(w.Planner, w.Txn, in); !plan.HasAllItsRoom() || len(plan.Placed) != 3 {
		t.Errorf("it places %d pods, and launches %+v", len(plan.Placed), plan.Demands)
	}
}
