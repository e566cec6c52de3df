package provisioning_test

import (
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
)

// fillStandby launches and boots all that a pool lacks.
func fillStandby(w *fixture.World, pool *state.Pool) (claims []*state.NodeClaim) {
	for w.StandbyMissing(pool) > 0 {
		claims = append(claims, w.Fill(w.Planner.NextStandby(w.Txn, pool, provisioning.History{}))...)
	}
	w.Boot(claims...)
	return claims
}

func TestHowManyStandbysARequestAdopts(t *testing.T) {
	const spec = "standby: {count: 2, resources: {cpu: 4}, maxAge: 1h}"
	for _, row := range []struct {
		name, request string
		given         func(*fixture.World, *state.NodeClaim)
		want          int
	}{
		{name: "as many as it lacks", want: 1},
		{name: "as many as there are", request: "count: 5", want: 2},
		{name: "of its own size", request: "resources: {cpu: 4, memory: 16Gi}", want: 1},
		{name: "none that is too small", request: "resources: {cpu: 5}"},
		{name: "none without its GPU", request: "resources: {nvidia.com/gpu: 1}"},
		{name: "none above its price cap", request: "maxHourlyPrice: 0.2"},
		{name: "none of another capacity type", request: "requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}]"},
		{name: "none of another family", request: "requirements: [{key: karpenter.k8s.aws/instance-family, operator: In, values: [g1]}]"},
		{name: "none for all or nothing", request: "count: 2, allOrNothing: true"},
		{name: "as many as its workloads fill", request: "workloads: [{name: w, count: 3, resources: {cpu: 1}}]", want: 1},
		{name: "more for more workloads", request: "workloads: [{name: w, count: 9, resources: {cpu: 1}}]", want: 2},
		{name: "none past its maxAge", given: func(w *fixture.World, _ *state.NodeClaim) { w.Advance(time.Hour) }},
		{
			name: "none that has drifted", request: "count: 2", want: 1,
			given: func(w *fixture.World, c *state.NodeClaim) { w.SetDrift(c, state.Drift{Reason: "NodeClassDrifted"}) },
		},
		{
			name: "none that is impaired", request: "count: 2", want: 1,
			given: func(w *fixture.World, c *state.NodeClaim) { w.SetImpaired(c, true) },
		},
		{
			name: "none that is ending", request: "count: 2", want: 1,
			given: func(w *fixture.World, c *state.NodeClaim) { w.Interrupt(c, state.SpotInterrupted, "") },
		},
		{name: "none until an edit has been compared", given: func(w *fixture.World, _ *state.NodeClaim) { w.AddClass("default", "userData: edited") }},
		{name: "none of another pool", request: "nodePool: other", given: func(w *fixture.World, _ *state.NodeClaim) { w.AddPool("other", "", "") }},
		{name: "none if a heavier pool would launch", given: func(w *fixture.World, _ *state.NodeClaim) { w.AddPool("other", "weight: 9", "") }},
		{
			name: "one if the heavier pool is full", want: 1,
			given: func(w *fixture.World, _ *state.NodeClaim) { w.AddPool("other", "weight: 9, limits: {nodes: 0}", "") },
		},
		{name: "none ahead of those that wait", given: func(w *fixture.World, _ *state.NodeClaim) { w.SetContention("default", state.Contended) }},
	} {
		t.Run(row.name, func(t *testing.T) {
			w := fixture.New(t)
			claims := fillStandby(w, w.AddPool("default", spec, ""))
			if row.given != nil {
				row.given(w, claims[0])
			}
			got := new(provisioning.LaunchSequence).Adoptions(w.Planner, w.Txn, []*state.Request{w.AddRequest("job", row.request)})
			if len(got) != row.want {
				t.Errorf("it adopts %d, want %d", len(got), row.want)
			}
		})
	}
}

func TestHowManyStandbysGiveWay(t *testing.T) {
	for _, row := range []struct {
		name, limits, request string
		want                  int
	}{
		{"just enough", "cpu: 8", "resources: {cpu: 4}", 2},
		{"counting the room that is left", "cpu: 10", "resources: {cpu: 4}", 1},
		{"for every machine that would then fit", "cpu: 8", "count: 9, resources: {cpu: 4}", 4},
		{"none for what can never fit", "cpu: 8", "resources: {cpu: 16}", 0},
		{"none for a group that can never fit", "cpu: 8", "count: 3, allOrNothing: true, resources: {cpu: 4}", 0},
		{"none that does not use the scarce resource", "nvidia.com/gpu: 0", "resources: {nvidia.com/gpu: 1}", 0},
	} {
		t.Run(row.name, func(t *testing.T) {
			w := fixture.New(t)
			fillStandby(w, w.AddPool("default", "standby: {count: 4}, limits: {"+row.limits+"}", ""))
			r := w.AddRequest("job", row.request)
			l, why := w.Plan(r)
			if got := w.GiveWay(why); l != nil || len(got) != row.want {
				t.Errorf("%s, and %d give way, want %d", describe(l, why), len(got), row.want)
			}
			if _, again := w.Plan(r); again.InTheWay != nil {
				t.Errorf("while they end, %v would give way too", again.InTheWay)
			}
		})
	}
}
