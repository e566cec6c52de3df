package provisioning_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
)

// plan returns a Pricing's spec with one commitment, which covers an amount of list price.
func plan(covers float64, requirements string) string {
	return fmt.Sprintf("commitments: [{name: plan, hourlyCommitment: %g, discount: 50%%, %s}]", covers/2, requirements)
}

// fill launches all of a request's machines.
func fill(w *fixture.World, r *state.Request) (claims []*state.NodeClaim) {
	var sequence provisioning.LaunchSequence
	for r.Missing() > 0 {
		l, why := sequence.Next(w.Planner, w.Txn, []*state.Request{r}, provisioning.History{})
		if l != nil {
			sequence.Opened(l)
		}
		claims = append(claims, w.Fill(l, why)...)
	}
	return claims
}

// tally describes machines, as in "2 on-demand m1.small, 1 spot m1.small".
func tally(claims []*state.NodeClaim) string {
	counts := map[string]int{}
	for _, c := range claims {
		counts[fmt.Sprint(c.CapacityType(), " ", c.Labels[requirement.InstanceType])]++
	}
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(counts[kind], " ", kind))
	}
	return strings.Join(parts, ", ")
}

func TestCommitmentsAreFilledBeforeSpot(t *testing.T) {
	for _, test := range []struct{ name, pricing, limits, request, want string }{
		{name: "no commitment", request: "count: 5", want: "5 spot m1.small"},
		{name: "more than enough", pricing: plan(10, ""), request: "count: 5", want: "5 on-demand m1.small"},
		{name: "then spot", pricing: plan(0.3, ""), request: "count: 5", want: "3 on-demand m1.small, 2 spot m1.small"},
		{name: "a rest that makes one more cheaper than spot", pricing: plan(0.37, ""), request: "count: 5", want: "4 on-demand m1.small, 1 spot m1.small"},
		{name: "a rest that does not", pricing: plan(0.35, ""), request: "count: 5", want: "3 on-demand m1.small, 2 spot m1.small"},
		{name: "a larger type that is paid for", pricing: plan(0.42, named("m1.medium")), request: "count: 3", want: "2 on-demand m1.medium, 1 spot m1.small"},
		{name: "never a GPU that nobody asked for", pricing: plan(5, named("g1.medium")), request: "count: 1", want: "1 spot m1.small"},
		{name: "a request for spot gets spot", pricing: plan(10, ""), request: spotOnly, want: "1 spot m1.small"},
		{name: "limits count the list price", pricing: plan(10, ""), limits: "limits: {hourlyPrice: 0.09}", request: "count: 2", want: "2 spot m1.small"},
		{name: "a fee does not hide it", pricing: "perNode: 0.5, " + plan(0.2, ""), request: "count: 3", want: "2 on-demand m1.small, 1 spot m1.small"},
		{
			name: "all or nothing goes by the whole price", pricing: plan(0.35, ""),
			request: "count: 4, allOrNothing: true, " + spotOrNot, want: "4 on-demand m1.small",
		},
		{name: "and is never split", pricing: plan(0.1, ""), request: "count: 4, allOrNothing: true, " + spotOrNot, want: "4 spot m1.small"},
		{
			name: "workloads are packed for it", pricing: plan(0.9, named("m1.large")),
			request: "workloads: [{name: w, count: 10, resources: {cpu: 1900m}}]", want: "1 on-demand m1.large, 2 spot m1.small",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			w := fixture.New(t)
			w.AddPool("default", test.limits, spotOrNot)
			w.Add(api.KindPricing, "default", test.pricing)
			if got := tally(fill(w, w.AddRequest("r", test.request))); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestACommitmentIsSharedByAllPools(t *testing.T) {
	w := fixture.New(t)
	w.AddPool("a", "", "")
	w.AddPool("b", "", spotOrNot)
	w.Add(api.KindPricing, "default", plan(0.3, ""))
	running := fill(w, w.AddRequest("running", "nodePool: a"))
	inFlight, _ := w.Plan(w.AddRequest("in-flight", "nodePool: a"))
	w.OpenLaunch(inFlight, "token")
	if got := tally(fill(w, w.AddRequest("third", "nodePool: b, count: 2"))); got != "1 on-demand m1.small, 1 spot m1.small" {
		t.Errorf("beside a machine and a launch in flight: got %s", got)
	}
	w.Drain(running[0], state.Deleted, "")
	if got := tally(fill(w, w.AddRequest("fourth", "nodePool: b, count: 2"))); got != "1 on-demand m1.small, 1 spot m1.small" {
		t.Errorf("once that machine is ending: got %s", got)
	}
}

func TestPoolsOfEqualWeightFillCommitmentsFirst(t *testing.T) {
	for _, request := range []string{"count: 3", "workloads: [{name: w, count: 3, resources: {cpu: 1900m}}]"} {
		for weight, want := range map[string]string{"": "2 on-demand m1.small, 1 spot m1.small", "weight: 10": "3 spot m1.small"} {
			w := fixture.New(t)
			w.AddPool("on-demand", "", "")
			w.AddPool("spot", weight, spotOnly)
			w.Add(api.KindPricing, "default", plan(0.2, ""))
			if got := tally(fill(w, w.AddRequest("r", request))); got != want {
				t.Errorf("%s with %q: got %s", request, weight, got)
			}
		}
	}
}

func TestMachinesOfAnEarlierReleaseAreCounted(t *testing.T) {
	w := fixture.New(t)
	w.AddPool("default", "", "")
	claims := fill(w, w.AddRequest("r", "count: 3"))
	w.UsageOf("default").OnDemand = state.OnDemandIndex{}
	w.Drain(claims[0], state.Deleted, "")
	w.Add(api.KindPricing, "default", plan(1, ""))
	if got := w.PoolsToCount(); len(got) != 1 || w.PricingReadiness().Status == api.True {
		t.Fatalf("the pools to count are %v", got)
	}
	w.RebuildOnDemandIndex("default", claims)
	if got := w.Planner.Appraiser(w.Txn).Coverage().Covered(); got != 200_000 || w.PricingReadiness().Status != api.True {
		t.Errorf("%d is covered", got)
	}
}

func TestAStaticPoolsReplacementTakesOverACommitment(t *testing.T) {
	w := fixture.New(t)
	w.Add(api.KindPricing, api.PricingName, plan(0.1, ""))
	pool := w.AddPool("static", "replicas: 1", "requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}]")
	old := w.Fill(w.Planner.NextStatic(w.Txn, pool, provisioning.History{}))
	w.StartMove(&state.Move{ID: "m", Pool: pool.Name, Reason: state.Drifted, Claims: []string{old[0].ID}, Room: state.RoomInReplicas}, old)
	replacement := w.Fill(w.Planner.NextStatic(w.Txn, pool, provisioning.History{}))
	if got := tally(append(old, replacement...)); got != "2 on-demand m1.small" {
		t.Errorf("the machine and its replacement are %s", got)
	}
}
