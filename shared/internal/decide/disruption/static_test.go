package disruption_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
)

// machine describes one claim. A test's machines are launched in order, and named by their position.
type machine struct {
	zone                       string
	booting, drifted, draining bool
	// replaces is a position, from 1.
	replaces int
}

func TestTheNextCommandOfAStaticPool(t *testing.T) {
	roll := func(replicas int, budget string) string {
		return fmt.Sprintf("replicas: %d, disruption: {onDrift: Replace, budgets: [{nodes: %q}]}", replicas, budget)
	}
	ready, drifted, booting := machine{}, machine{drifted: true}, machine{booting: true}
	for _, row := range []struct {
		name, pool string
		machines   []machine
		want       string
	}{
		{"at its count", "replicas: 2", []machine{ready, booting}, ""},
		{"below its count", "replicas: 3", []machine{ready}, "launch 2"},
		{"a draining machine does not count", "replicas: 1", []machine{{draining: true}}, "launch 1"},

		{"scaling down ends booting, then drifted machines", "replicas: 2", []machine{ready, drifted, booting, ready}, "drain #3 ScaledDown, drain #2 ScaledDown"},
		{"then the newest in the fullest zone", "replicas: 2", []machine{{zone: "b"}, {zone: "b"}, {zone: "a"}}, "drain #2 ScaledDown"},

		{"drift is only reported by default", "replicas: 1", []machine{drifted}, ""},
		{"a roll launches within its budget", roll(3, "2"), []machine{drifted, drifted, drifted}, "replace #1, replace #2"},
		{"a booting member uses the budget", roll(2, "1"), []machine{drifted, booting}, ""},
		{"a draining machine uses the budget", roll(1, "1"), []machine{drifted, {draining: true}}, ""},
		{"a closed budget says so", roll(1, "0"), []machine{drifted}, "blocked: BudgetClosed"},
		{"the old machine waits for its replacement", roll(1, "1"), []machine{drifted, {replaces: 1, booting: true}}, ""},
		{"and goes once that is ready", roll(1, "1"), []machine{drifted, {replaces: 1}}, "drain #1 Replaced"},
		{"unless that would leave too few ready", roll(2, "2"), []machine{drifted, booting, {replaces: 1}}, ""},
		{"a replacement goes if the drift clears", roll(1, "1"), []machine{ready, {replaces: 1, booting: true}}, "drain #2 Unwanted"},
		{"or if it drifts before it is ready", roll(1, "1"), []machine{drifted, {replaces: 1, booting: true, drifted: true}}, "drain #2 Unwanted"},
	} {
		t.Run(row.name, func(t *testing.T) {
			w := fixture.New(t)
			pool := w.AddPool("static", row.pool, "readyTimeout: 10m, terminationGracePeriod: 5m")
			claims := launch(w, row.machines)
			if got := describe(disruption.PlanStaticPool(w.Txn, pool, claims), claims); got != row.want {
				t.Errorf("got %q, want %q", got, row.want)
			}
		})
	}
}

func launch(w *fixture.World, machines []machine) (claims []*state.NodeClaim) {
	for _, m := range machines {
		w.Advance(time.Second)
		replaces := ""
		if m.replaces > 0 {
			replaces = claims[m.replaces-1].ID
		}
		c := w.AddStaticClaim("static", cmp.Or(m.zone, "a"), replaces)
		if !m.booting {
			w.Boot(c)
		}
		if m.drifted {
			w.SetDrift(c, state.Drift{Reason: "AMIDrift"})
		}
		if m.draining {
			w.Drain(c, state.Deleted, "")
		}
		claims = append(claims, c)
	}
	return claims
}

func describe(command disruption.Command, claims []*state.NodeClaim) string {
	position := map[string]int{}
	for i, c := range claims {
		position[c.ID] = i + 1
	}
	var parts []string
	for _, c := range command.Drain {
		parts = append(parts, fmt.Sprintf("drain #%d %s", position[c.Claim.ID], c.Reason))
	}
	for _, a := range command.Launch {
		if a.Replaces != "" {
			parts = append(parts, fmt.Sprintf("replace #%d", position[a.Replaces]))
		} else {
			parts = append(parts, fmt.Sprint("launch ", a.Count))
		}
	}
	if command.Blocked.Code != "" {
		parts = append(parts, "blocked: "+command.Blocked.Code)
	}
	return strings.Join(parts, ", ")
}

func TestScalingDownFromTheIndexEndsWhatReadingEveryClaimWould(t *testing.T) {
	spread := slices.Repeat([]machine{{zone: "a"}, {zone: "b"}, {zone: "a"}}, 20)
	for _, row := range []struct {
		name      string
		machines  []machine
		by, reads int
	}{
		{"by one", spread, 1, 2},
		{"by a few", spread, 4, 8},
		{"by more than the index holds", spread, 11, 60},
		{"past a draining machine", append(slices.Clone(spread), machine{draining: true}), 2, 4},
		{"with an old machine that is not ready", append([]machine{{booting: true}}, spread...), 1, 61},
		{"with an old machine that has drifted", append([]machine{{drifted: true}}, spread...), 1, 61},
		{"with all of them drifted", slices.Repeat([]machine{{drifted: true}}, 30), 1, 1},
	} {
		t.Run(row.name, func(t *testing.T) {
			w := fixture.New(t)
			pool := w.AddPool("static", "replicas: 100", "readyTimeout: 10m, terminationGracePeriod: 5m")
			claims := launch(w, row.machines)
			*pool.Spec.Replicas = w.UsageOf("static").Active - row.by

			read := claims
			if ids, all := disruption.ClaimsNeeded(w.Txn, pool); !all {
				read = slices.DeleteFunc(slices.Clone(claims), func(c *state.NodeClaim) bool { return !slices.Contains(ids, c.ID) })
			}
			got, want := disruption.PlanStaticPool(w.Txn, pool, read), disruption.PlanStaticPool(w.Txn, pool, claims)
			if len(read) != row.reads || len(got.Drain) != row.by || describe(got, claims) != describe(want, claims) {
				t.Errorf("%d claims gave %q; want %d, and %q", len(read), describe(got, claims), row.reads, describe(want, claims))
			}
		})
	}
}
