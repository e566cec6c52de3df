package disruption_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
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

// The first machine could be replaced for half its price. The others, which may not move, make the pool more or less wasteful.
func TestAMoveMustSaveThePriceOfItsEvictions(t *testing.T) {
	for _, row := range []struct {
		name, first, others, pool string
		age                       time.Duration
		want                      string
	}{
		{name: "nineteen evictions are too many", first: strings.Repeat(" 100m", 19), others: "small 950m 950m", want: "0 EvictsTooMany"},
		{name: "one is not", first: " 1900m", others: "small 950m 950m", want: "Underutilized 0 "},
		{name: "nor are nineteen in a wasteful pool", first: strings.Repeat(" 100m", 19), others: "medium 950m 950m", want: "Underutilized 0"},
		{name: "a day does not earn them back", first: strings.Repeat(" 100m", 19), others: "small 950m 950m", age: 24 * time.Hour, want: "0 EvictsTooMany"},
		{name: "three weeks do", first: strings.Repeat(" 100m", 19), others: "small 950m 950m", age: 21 * 24 * time.Hour, want: "Underutilized 0 "},
		{name: "they are free with no minimumSavings", first: strings.Repeat(" 100m", 19), others: "small 950m 950m", pool: "minimumSavings: 0%", want: "Underutilized 0 "},
	} {
		w := newWorld(t, "disruption: {"+row.pool+"}", "", append([]string{"medium" + row.first}, slices.Repeat([]string{row.others}, 15)...)...)
		for _, m := range w.Machines[1:] {
			w.EditNode(m, func(n *corev1.Node) { n.Annotations = map[string]string{scheduling.DoNotDisrupt: "true"} })
		}
		w.Advance(row.age)
		if got := w.describe(w.Decide()); !strings.HasPrefix(got, row.want) {
			t.Errorf("%s: %.60s", row.name, got)
		}
	}
}

// A new machine for each of these would evict every pod, and leave many small machines to be merged.
func TestHalfEmptyMachinesAreEmptiedIntoEachOtherWhateverTheBudget(t *testing.T) {
	const machines = 60
	w := world{podsim.New(t, podsim.Catalog(1))}
	w.AddPool("default", "disruption: {"+anyNumber+"}", "")
	web := w.Deploy("web", 0, podsim.Spec("cpu: 1, memory: 1Gi", ""))
	for range machines {
		w.Place(web, w.AddNode("default", "c3.x16", "a"), 8)
	}
	w.Advance(time.Hour)
	ended, launched := 0, 0
	for _, c := range w.Decide().Commands {
		ended, launched = ended+len(c.Claims), launched+c.Replacements
	}
	if ended != disruption.MaxClaims || launched > 0 {
		t.Errorf("%d of %d machines end, and %d are launched", ended, machines, launched)
	}
}

func TestNoMachineIsBoughtToHoldMostOfAPool(t *testing.T) {
	for _, row := range []struct{ pods, wantCPUs int }{{15, 16}, {61, 32}, {3000, 64}} {
		w := podsim.New(t, podsim.Catalog(1))
		w.AddPool("default", "", "")
		w.AddDaemonSet("agent", podsim.Spec("cpu: 500m", ""))
		w.Deploy("web", row.pods, podsim.Spec("cpu: 1, memory: 1Gi", ""))
		var largest int64
		for _, o := range w.Schedule().Offerings {
			largest = max(largest, o.Capacity[resources.CPU]/1000)
		}
		if largest != int64(row.wantCPUs) {
			t.Errorf("for %d pods, the largest machine has %d CPUs, want %d", row.pods, largest, row.wantCPUs)
		}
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
		{"a rise with a job that has ended", grown("", 52_000, 54_000, 70_000, 56_000), "m1.medium"},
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
	w.Apps[len(w.Apps)-1].Replicas = 7
	w.Schedule()
	in := w.SchedulingInput()
	in.Growth = w.Txn.Cluster().Growth
	if ahead, plain := scheduling.Schedule(w.Planner, w.Txn, in), w.Schedule(); ahead.HourlyPrice() != plain.HourlyPrice() || ahead.Requested["default"][resources.CPU] != 64_000 {
		t.Errorf("a step of over a tenth costs %d and not %d, and is noted as %v", ahead.HourlyPrice(), plain.HourlyPrice(), ahead.Requested)
	}

	w = grown("", 52_000, 54_000, 56_000)
	w.Place(w.Apps[len(w.Apps)-1], w.AddNode("default", "m1.medium", "a"), 1)
	w.Txn.Cluster().NoteGrowth("default", resources.Vector{resources.CPU: 58_000}, w.Now)
	w.Advance(10 * time.Minute)
	if got := w.describe(w.Decide()); !strings.HasSuffix(got, "30 KeptForGrowth") {
		t.Errorf("while it grows: %s", got)
	}
	w.Advance(time.Hour)
	if got := w.describe(w.Decide()); strings.Contains(got, "KeptForGrowth") {
		t.Errorf("once it has stopped: %s", got)
	}
}

// The first machine alone saves most for each pod. But the second would then need a machine of its own, and a merger.
func TestMachinesThatAreEachWorthMovingGoInOneMove(t *testing.T) {
	w := newWorld(t, "disruption: {"+anyNumber+"}", "", "large 1500m", "large 700m 700m", "small 1900m", "small 1900m")
	if got := w.describe(w.Decide()); !strings.HasPrefix(got, "Underutilized 0 1 for") {
		t.Errorf("the plan is %q", got)
	}
}
