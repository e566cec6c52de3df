package disruption_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/state/view"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

func sold(capacityTypes string) string {
	return "requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [" + capacityTypes + "]}]"
}

// commit applies a commitment that covers an amount of list price.
func commit(list float64) func(world) {
	return func(w world) {
		w.World.World.Add(api.KindPricing, api.PricingName, fmt.Sprintf("commitments: [{name: plan, hourlyCommitment: %g, discount: 50%%}]", list/2))
	}
}

// addFullLight adds an m1.small to the pool "light", with a pod that fills it.
func (w world) addFullLight() *podsim.Machine {
	m := w.AddNode("light", "m1.small", "a")
	w.Place(w.Deploy(fmt.Sprint("app-", len(w.Apps)), 0, podsim.Spec("cpu: 1500m", "")), m, 1)
	w.Advance(time.Minute)
	return m
}

// startAll starts the next moves, and describes them as in "Drifted saves $0.06 with default/spot/m1.small".
func (w world) startAll() string {
	var moves []string
	for _, move := range w.Decide().Commands {
		text, before := string(move.Reason), len(w.Machines)
		if saves := view.Move(move.Move).HourlySavings; saves > 0 {
			text += " saves $" + saves.String()
		}
		w.Start(move)
		for _, m := range w.Machines[before:] {
			text += fmt.Sprintf(" with %s/%s/%s", m.Pool, m.CapacityType(), m.Labels[requirement.InstanceType])
			if m.DisplacedFrom() != "" {
				text += " displaced from " + m.DisplacedFrom()
			}
		}
		moves = append(moves, text)
	}
	return strings.Join(moves, "; ")
}

// Spot costs 40% of on-demand.
func TestMovesUnderACommitment(t *testing.T) {
	for _, row := range []struct {
		name, capacity, machines string
		given                    func(world)
		want                     string
	}{
		{name: "with none, spot is cheaper", machines: "small 1500m", given: all(), want: "Underutilized saves $0.06 with default/spot/m1.small"},
		{name: "a covered machine stays", machines: "small 1500m", given: commit(0.1)},
		{name: "even if it is too large", machines: "large 1", given: commit(0.9)},
		{name: "only the excess goes to spot", machines: "small 1500m, small 1500m, small 1500m", given: commit(0.2),
			want: "Underutilized saves $0.06 with default/spot/m1.small"},
		{name: "a machine that is partly covered shrinks into the commitment", machines: "large 1", given: commit(0.1),
			want: "Underutilized saves $0.8 with default/on-demand/m1.small"},
		{name: "spot moves under an idle one, as far as it has room", capacity: "spot", machines: "small 1500m, small 1500m", given: commit(0.1),
			want: "Underutilized saves $0.04 with default/on-demand/m1.small"},
		{name: "a replacement takes over its machine's coverage", machines: "small 1500m", given: all(commit(0.1), drift), want: "Drifted with default/on-demand/m1.small"},
		{name: "an empty machine goes, and no saving is claimed", machines: "small", given: commit(0.1), want: "Empty"},
	} {
		t.Run(row.name, func(t *testing.T) {
			w := newWorld(t, "", sold(cmp.Or(row.capacity, "on-demand")), strings.Split(row.machines, ",")...)
			w.AddPool("default", "disruption: {"+anyNumber+"}", sold("spot, on-demand"))
			row.given(w)
			if got := w.startAll(); got != row.want {
				t.Errorf("got %q, want %q", got, row.want)
			}
			if again := w.startAll(); again != "" {
				t.Errorf("while those are under way, it starts %q", again)
			}
		})
	}
}

func TestAMoveShowsTheListPriceOfItsMachines(t *testing.T) {
	w := newWorld(t, "", "", "small")
	w.World.World.Add(api.KindPricing, api.PricingName, "perNode: 0.03")
	if m := view.Move(w.Decide().Commands[0].Move); m.HourlyPrice != 100_000 || m.HourlySavings != 130_000 {
		t.Errorf("it saves $%s of $%s", m.HourlySavings, m.HourlyPrice)
	}
}

func TestMovesKeepToAHeavierPool(t *testing.T) {
	const displaced = "Drifted with light/spot/m1.small displaced from default"
	for _, row := range []struct {
		name, limits, machines string
		given                  func(world)
		want                   string
	}{
		{name: "spot in a lighter pool is no saving", machines: "small 1500m", given: all()},
		{name: "nor is its spare room", machines: "small 100m", given: func(w world) { w.addFullLight() }},
		{name: "a smaller machine of its own is", machines: "large 1", given: all(), want: "Underutilized saves $0.8 with default/on-demand/m1.small"},
		{name: "a roll stays in the pool", machines: "small 1", given: drift, want: "Drifted with default/on-demand/m1.small"},
		{name: "at its limits, pods are displaced", limits: "cpu: 2", machines: "small 1", given: drift, want: displaced},
		{name: "to a machine of their own", limits: "cpu: 2", machines: "small 100m", want: displaced, given: func(w world) {
			drift(w)
			w.addFullLight()
		}},
		{name: "but not while a machine that is leaving will make room", limits: "cpu: 4", machines: "small 1500m, small 1500m", given: func(w world) {
			drift(w)
			w.Interrupt(w.Machines[1])
		}},
		{name: "a deleted pool has no weight", machines: "small 1", given: deletePool(false), want: "Deleted saves $0.06 with light/spot/m1.small"},
	} {
		t.Run(row.name, func(t *testing.T) {
			w := newWorld(t, fmt.Sprintf("weight: 10, limits: {%s}, disruption: {%s}", row.limits, anyNumber), "", strings.Split(row.machines, ",")...)
			w.AddPool("light", "disruption: {consolidateAfter: Never}", sold("spot"))
			row.given(w)
			if got := w.startAll(); got != row.want {
				t.Errorf("got %q, want %q", got, row.want)
			}
		})
	}
}

func TestDisplacedPodsReturn(t *testing.T) {
	for _, row := range []struct {
		name, limits string
		given        func(world)
		want, kept   string
	}{
		{name: "once their pool has room", limits: "cpu: 4", given: all(), want: "Displaced with default/on-demand/m1.small"},
		{name: "after its roll", limits: "cpu: 6", given: drift, want: "Drifted with default/on-demand/m1.small", kept: disruption.Busy},
		{name: "not while it is full", limits: "cpu: 2", given: all(), kept: "SavesTooLittle"},
		{name: "nor if it is no longer heavier", given: func(w world) { w.AddPool("default", "disruption: {consolidateAfter: Never}", "") }, kept: "SavesTooLittle"},
	} {
		t.Run(row.name, func(t *testing.T) {
			w := newWorld(t, "weight: 10, limits: {"+row.limits+"}", "", "small 1500m")
			w.AddPool("light", "", sold("spot"))
			standIn := w.addFullLight()
			standIn.Annotations = map[string]string{api.AnnotationDisplacedFrom: "default"}
			row.given(w)
			var kept state.Reason
			for _, b := range w.Decide().Blocked {
				if b.Claim == standIn.NodeClaim {
					kept = b.Reason
				}
			}
			if got := w.startAll(); got != row.want || kept.Code != row.kept {
				t.Errorf("got %q and %v, want %q and %s", got, kept, row.want, row.kept)
			}
		})
	}
}

// Nothing is wrong with the machine, so a terminationGracePeriod is no license to end its work, as it is for drift.
func TestDisplacedPodsThatAskToStayDoSo(t *testing.T) {
	for want, given := range map[string]func(world){disruption.DoNotDisrupt: protect, disruption.PodBudget: closeBudget} {
		w := newWorld(t, "weight: 10", "")
		w.AddPool("light", "", "terminationGracePeriod: 1h, "+sold("spot"))
		w.addFullLight().Annotations = map[string]string{api.AnnotationDisplacedFrom: "default"}
		given(w)
		if got := w.describe(w.Decide()); got != "0 "+want {
			t.Errorf("got %q, want %s", got, want)
		}
	}
}
