package provisioning_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
)

// describe returns a launch as "2 spot in default: m1.small m1.medium", or else the reason's code.
func describe(l *state.Launch, why state.Reason) string {
	if l == nil {
		return why.Code
	}
	var types []string
	for _, c := range l.Candidates {
		types = append(types, c.Name)
	}
	return fmt.Sprintf("%d %s in %s: %s", l.Call.Count, l.CapacityType(), l.ClaimTemplate.Pool, strings.Join(types, " "))
}

func markUnavailable(capacity compute.CapacityType, types ...string) func(*fixture.World) {
	return func(w *fixture.World) {
		entries := map[state.UnavailableKey]state.Unavailable{}
		for _, name := range types {
			for _, zone := range fixture.Zones {
				entries[state.OfferingKey(capacity, name, zone, "")] = state.Unavailable{Cause: compute.InsufficientCapacity}
			}
		}
		w.MarkUnavailable(entries)
	}
}

func TestTheNextLaunchOfARequest(t *testing.T) {
	const anyCapacity = "requirements: []"
	const twoTypes = "requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}, " +
		"{key: node.kubernetes.io/instance-type, operator: Exists, minValues: 2}]"
	for _, row := range []struct {
		name, pool, template, request string
		given                         func(*fixture.World)
		want                          string
	}{
		{name: "the plain types that fit, cheapest first", request: "resources: {cpu: 4}", want: "1 on-demand in default: m1.medium m1.large"},
		{name: "a GPU when it is asked for", request: "resources: {nvidia.com/gpu: 1}", want: "1 on-demand in default: g1.medium"},
		{name: "the price cap", request: "maxHourlyPrice: 0.25", want: "1 on-demand in default: m1.small m1.medium"},
		{name: "nothing fits", request: "resources: {cpu: 64}", want: "NoInstanceTypeFits"},
		{name: "an unknown pool", request: "nodePool: other", want: "NodePoolNotFound"},
		{name: "a static pool takes no requests", pool: "replicas: 1", request: "nodePool: default", want: "NodePoolIsStatic"},
		{name: "a tainted pool must be named", template: "taints: [{key: k, effect: NoSchedule}]", want: "NodePoolNotFound"},
		{name: "one call takes 500 at most", request: "count: 600, maxHourlyPrice: 0.1", want: "500 on-demand in default: m1.small"},
		{name: "spot first, up to the cheapest on-demand price", template: anyCapacity, want: "1 spot in default: m1.small m1.medium"},
		{
			name: "on-demand when spot is unavailable", template: anyCapacity, given: markUnavailable(compute.Spot, "m1.small", "m1.medium"),
			want: "1 on-demand in default: m1.small m1.medium m1.large",
		},
		{
			name: "a shortage never buys a GPU", given: markUnavailable(compute.OnDemand, "m1.small", "m1.medium", "m1.large"),
			want: "InsufficientCapacity",
		},
		{name: "a limit drops the largest types first", pool: "limits: {cpu: 8}", request: "count: 2", want: "2 on-demand in default: m1.small m1.medium"},
		{name: "and then lowers the count", pool: "limits: {cpu: 8}", request: "count: 9", want: "4 on-demand in default: m1.small"},
		{name: "all or nothing takes one type", template: anyCapacity, request: "count: 3, allOrNothing: true", want: "3 on-demand in default: m1.small"},
		{
			name: "a limit lowers the count before it breaks minValues", pool: "limits: {cpu: 16}", template: twoTypes, request: "count: 8",
			want: "4 on-demand in default: m1.small m1.medium",
		},
		{name: "a limit that leaves one type can never meet it", pool: "limits: {cpu: 3}", template: twoTypes, want: "MinValuesNotMet"},
		{
			name: "but it waits for room that is only in use", pool: "limits: {cpu: 19}", template: twoTypes, want: "LimitReached",
			given: func(w *fixture.World) {
				l, _ := w.Plan(w.AddRequest("earlier", ""))
				w.Open(l, 1)
			},
		},
		{name: "all or nothing is not lowered", pool: "limits: {cpu: 4}", request: "count: 3, allOrNothing: true", want: "LimitReached"},
		{
			name: "a launch in flight counts at its worst", pool: "limits: {cpu: 17}", want: "LimitReached",
			given: func(w *fixture.World) {
				l, _ := w.Plan(w.AddRequest("earlier", ""))
				w.Open(l, 1)
			},
		},
		{
			name: "the heavier pool first", request: "resources: {cpu: 16}", want: "1 on-demand in heavy: m1.large",
			given: func(w *fixture.World) { w.AddPool("heavy", "weight: 10", "") },
		},
		{
			name: "the next pool when that is full", request: "resources: {cpu: 16}", want: "1 on-demand in default: m1.large",
			given: func(w *fixture.World) { w.AddPool("heavy", "weight: 10, limits: {cpu: 8}", "") },
		},
		{name: "a class that is being deleted", given: func(w *fixture.World) { w.DeleteClass("default", w.Options().Sent) }, want: "NodePoolNotReady"},
	} {
		t.Run(row.name, func(t *testing.T) {
			w := fixture.New(t)
			w.AddPool("default", row.pool, row.template)
			if row.given != nil {
				row.given(w)
			}
			if got := describe(w.Plan(w.AddRequest("job", row.request))); got != row.want {
				t.Errorf("got %q, want %q", got, row.want)
			}
		})
	}
}
