package disruption_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption/consolidation"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

func TestAMoveWaitsUntilItIsLikelyToPayForItsOverlap(t *testing.T) {
	w := newWorld(t, "disruption: {minimumSavings: 4%}", "", "medium 1900m 1900m")
	plan := w.Decide()
	if got := w.describe(plan); got != "0 PaysTooLate" {
		t.Fatalf("at first: %s", got)
	}
	for range 3 { // the estimate and the packer each have a time
		if len(plan.Commands) == 0 {
			w.Now = plan.RequeueAt
			plan = w.Decide()
		}
	}
	if got, age := w.describe(plan), w.Now.Sub(w.Machines[0].Launched); got != "Underutilized 0 for $0.2" || age != 20*45*time.Second {
		t.Errorf("after %s: %s", age, got)
	}
}

// Ten machines have one pod each, so moving one disrupts a tenth of the pool, and must save a twentieth of its price.
func TestBalancedWeighsSavingsAgainstDisruption(t *testing.T) {
	for _, row := range []struct{ policy, first, want string }{
		{"WhenEmptyOrUnderutilized", "medium 1900m 1900m", "Underutilized 0"},
		{"Balanced", "medium 1900m 1900m", "0 EvictsTooMany"},
		{"Balanced", "medium 1900m", "Underutilized 0"},
	} {
		machines := append([]string{row.first}, slices.Repeat([]string{"small 1900m"}, 9)...)
		w := newWorld(t, "disruption: {minimumSavings: 0%, consolidationPolicy: "+row.policy+"}", "", machines...)
		if got := w.describe(w.Decide()); !strings.HasPrefix(got, row.want) {
			t.Errorf("%s with %q: %.60s", row.policy, row.first, got)
		}
	}
}

func TestAClusterIsChangingWhilePodsComeOrGoOnAQuarterOfItsNodes(t *testing.T) {
	w := newWorld(t, "", "", slices.Repeat([]string{"small 500m"}, 8)...)
	for i, want := range []bool{false, true} {
		w.Place(w.Deploy(fmt.Sprint("new-", i), 0, podsim.Spec("cpu: 100m", "")), w.Machines[i], 1)
		if got := w.Now.Before(consolidation.ChangingUntil(w.Cluster)); got != want {
			t.Errorf("with new pods on %d Nodes, changing is %t", i+1, got)
		}
	}
}

func TestAGrowingPoolBuysRoomForTheNextPodsAndKeepsIt(t *testing.T) {
	grown := func(spec string, millicores ...int64) world {
		w := newWorld(t, spec, "", slices.Repeat([]string{"small 1900m"}, 30)...)
		for _, m := range millicores {
			w.Txn.Cluster().NoteGrowth("default", resources.Vector{resources.CPU: m}, w.Now)
			w.Advance(5 * time.Minute)
		}
		w.Deploy("new", 0, podsim.Spec("cpu: 1", ""))
		return w
	}
	for _, row := range []struct {
		name string
		w    world
		want string
	}{
		{"no history", grown(""), "m1.small"},
		{"a steady rise", grown("", 52_000, 54_000, 56_000), "m1.medium"},
		{"one spike", grown("", 20_000, 57_900), "m1.small"},
		{"a rise that has fallen back", grown("", 60_000, 62_000, 64_000), "m1.small"},
		{"a limit", grown("limits: {cpu: 62}", 52_000, 54_000, 56_000), "m1.small"},
	} {
		row.w.Apps[len(row.w.Apps)-1].Replicas++
		row.w.Schedule() // makes the pod
		in := row.w.SchedulingInput()
		in.Growth = row.w.Txn.Cluster().Growth
		plan := scheduling.Schedule(row.w.Planner, row.w.Txn, in)
		if got := plan.Offerings[0].Name; got != row.want {
			t.Errorf("with %s, it launches %s", row.name, got)
		}
	}

	w := grown("", 52_000, 54_000, 56_000)
	w.Place(w.Apps[len(w.Apps)-1], w.AddNode("default", "m1.medium", "a"), 1)
	w.Txn.Cluster().NoteGrowth("default", resources.Vector{resources.CPU: 58_000}, w.Now)
	w.Advance(10 * time.Minute)
	if got := w.describe(w.Decide()); !strings.HasSuffix(got, "30 KeptForGrowth") {
		t.Errorf("while it grows: %s", got)
	}
	w.Advance(time.Hour)
	if got := w.describe(w.Decide()); !strings.HasPrefix(got, "Underutilized 30") {
		t.Errorf("once it has stopped: %s", got)
	}
}
