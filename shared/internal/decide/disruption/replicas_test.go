package disruption_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
)

// machine describes one claim. A test's machines are launched in order, and named by their position.
type machine struct {
	zone                                          string
	booting, drifted, expired, impaired, draining bool
	// moving is set if a move waits for its replacement.
	moving state.TerminationReason
	node   *disruption.Node
}

// nodes is a cluster in which no pod blocks a move.
type nodes struct {
	disruption.Cluster
	byID map[string]*disruption.Node
}

func (n nodes) Node(c *state.NodeClaim) *disruption.Node { return n.byID[c.ID] }
func (n nodes) Nodes(string) map[string]*disruption.Node { return n.byID }
func (nodes) Price(*state.NodeClaim) api.Price           { return 0 }
func (nodes) PodBlocker(string) (state.Reason, bool)     { return state.Reason{}, false }
func (nodes) NextChange() time.Time                      { return time.Time{} }

func TestTheNextCommandsOfAStaticPool(t *testing.T) {
	roll := func(replicas int, budget string) string {
		return fmt.Sprintf("replicas: %d, disruption: {onDrift: Replace, budgets: [{nodes: %q}]}", replicas, budget)
	}
	ready, drifted, booting, expired := machine{}, machine{drifted: true}, machine{booting: true}, machine{expired: true}
	rolling, expiring := machine{drifted: true, moving: state.Drifted}, machine{expired: true, moving: state.Expired}
	on := func(m machine, n disruption.Node) machine {
		n.Ready, m.node = n.Fault.What == "", &n
		return m
	}
	busy, protected := disruption.Node{Pods: 3}, disruption.Node{Protected: true}
	atLimit := func(w *fixture.World) {
		w.SetBlocked(w.Pool("static"), state.Reason{Code: provisioning.LimitReached, Limits: state.Queues{"static"}})
	}
	failBoots := func(pause time.Duration) func(*fixture.World) {
		return func(w *fixture.World) {
			w.UsageOf("static").BootFailures = state.BootFailures{Failed: 3, Config: w.ConfigVersionOf(w.Pool("static")), Resume: w.Now.Add(pause)}
		}
	}
	for _, row := range []struct {
		name, pool string
		machines   []machine
		given      func(*fixture.World)
		want       string
	}{
		{"at its count", "replicas: 2", []machine{ready, booting}, nil, ""},
		{"below its count", "replicas: 3", []machine{ready}, nil, "launch 2"},
		{"a draining machine does not count", "replicas: 1", []machine{{draining: true}}, nil, "launch 1"},

		{"scaling down ends booting, then drifted machines", "replicas: 2", []machine{ready, drifted, booting, ready}, nil, "drain #2 #3 ScaledDown"},
		{"then the newest in the fullest zone", "replicas: 2", []machine{{zone: "b"}, {zone: "b"}, {zone: "a"}}, nil, "drain #2 ScaledDown"},
		{"an empty Node before a busy one", "replicas: 1", []machine{on(ready, disruption.Node{}), on(drifted, busy)}, nil, "drain #1 ScaledDown"},
		{"a protected Node last", "replicas: 1", []machine{on(ready, busy), on(drifted, protected)}, nil, "drain #1 ScaledDown"},

		{"drift is only reported by default", "replicas: 1", []machine{drifted}, nil, ""},
		{"a roll starts within its budget", roll(3, "2"), []machine{drifted, drifted, drifted}, nil, "replace #1 Drifted, replace #2 Drifted"},
		{"a booting member uses the budget", roll(2, "1"), []machine{drifted, booting}, nil, ""},
		{"a draining machine uses the budget", roll(1, "1"), []machine{drifted, {draining: true}}, nil, ""},
		{"a closed budget says so", roll(1, "0"), []machine{drifted}, nil, "stalled: BudgetClosed"},
		{"so does a protected Node", roll(1, "1"), []machine{on(drifted, protected)}, nil, "stalled: DoNotDisrupt"},
		{"which does not hold up the others", roll(2, "1"), []machine{on(drifted, protected), on(drifted, busy)}, nil, "replace #2 Drifted"},
		{"the pool launches the replacement", roll(1, "1"), []machine{rolling}, nil, "launch 1"},
		{"the old machine waits for it", roll(1, "1"), []machine{rolling, booting}, nil, ""},
		{"and goes once that is ready", roll(1, "1"), []machine{rolling, ready}, nil, "drain #1 Drifted"},
		{"unless that would leave too few ready", roll(2, "2"), []machine{rolling, booting, ready}, nil, ""},
		{"or the budget has closed", roll(1, "0"), []machine{rolling, ready}, nil, "stalled: BudgetClosed"},
		{"the move is undone if the pool is scaled to nothing", roll(0, "10%"), []machine{rolling}, nil, "undo #1 Drifted"},
		{"the move is undone if the drift clears", roll(1, "1"), []machine{{moving: state.Drifted}, booting}, nil, "undo #1 Drifted"},
		{"or if the Node has been protected", roll(1, "1"), []machine{on(rolling, protected), ready}, nil, "undo #1 Drifted"},
		{"a replacement goes if it drifts before it is ready", roll(1, "1"), []machine{rolling, {booting: true, drifted: true}}, nil, "drain #2 Unwanted"},
		{"a spare machine that is booting becomes a replacement", roll(1, "1"), []machine{drifted, booting}, nil, "replace #1 Drifted"},
		{"failed boots undo the move", roll(1, "1"), []machine{rolling}, failBoots(time.Minute), "undo #1 Drifted"},
		{"and halt the roll", roll(1, "1"), []machine{drifted}, failBoots(time.Minute), "stalled: RollHalted"},
		{"after the pause one machine is tried", roll(2, "2"), []machine{drifted, drifted}, failBoots(0), "replace #1 Drifted, stalled: RollHalted"},

		{"expiry needs no onDrift", "replicas: 1", []machine{expired}, nil, "replace #1 Expired"},
		{"a closed budget slows it to one at a time", roll(2, "0"), []machine{expired, expired}, nil, "replace #1 Expired"},
		{"at a limit it drains first, one at a time", roll(2, "2"), []machine{expiring, expiring}, atLimit, "drain #1 Expired"},
		{"a roll that waits there does not hold expiry up", roll(2, "1"), []machine{rolling, expired}, atLimit, "replace #2 Expired"},
		{"nor keeps a machine that expires", roll(1, "1"), []machine{{drifted: true, expired: true, moving: state.Drifted}}, atLimit, "drain #1 Expired"},
		{"a roll does not drain first", roll(1, "1"), []machine{rolling}, atLimit, "launch 1"},

		{"failed status checks get ten minutes", "replicas: 1", []machine{{impaired: true}}, nil, ""},
		{"and then a replacement", "replicas: 1", []machine{{impaired: true}}, func(w *fixture.World) { w.Advance(10 * time.Minute) }, "replace #1 Unhealthy"},
		{"so does a Node with a fault", "replicas: 1", []machine{on(ready, disruption.Node{Fault: disruption.Fault{What: "NotReady"}})}, nil, "replace #1 Unhealthy"},
	} {
		t.Run(row.name, func(t *testing.T) {
			w := fixture.New(t)
			pool := w.AddPool("static", row.pool, "readyTimeout: 10m, terminationGracePeriod: 5m")
			in := launch(w, row.machines)
			if row.given != nil {
				row.given(w)
			}
			got := describe(disruption.DecideReplicas(w.Txn, in, pool, state.OwnedByStaticPool), in.Claims)
			if missing := pool.Replicas() - w.UsageOf("static").Staying(); got == "" && missing > 0 {
				got = fmt.Sprint("launch ", missing)
			}
			if got != row.want {
				t.Errorf("got %q, want %q", got, row.want)
			}
		})
	}
}

func launch(w *fixture.World, machines []machine) (in disruption.Input) {
	cluster := nodes{byID: map[string]*disruption.Node{}}
	for _, m := range machines {
		w.Advance(time.Second)
		c := w.AddStaticClaim("static", cmp.Or(m.zone, "a"))
		if !m.booting {
			w.Boot(c)
		}
		if m.drifted {
			w.SetDrift(c, state.Drift{Reason: "AMIDrift"})
		}
		if m.expired {
			c.Spec.ExpireAfter = "1s"
			w.Advance(time.Second)
			w.ApplyClaimTimeouts(c)
		}
		w.SetImpaired(c, m.impaired)
		if m.draining {
			w.Drain(c, state.Deleted, "")
		}
		if m.moving != "" {
			in.Moves = append(in.Moves, &state.Move{ID: c.ID, Pool: "static", Reason: m.moving, Claims: []string{c.ID}, Room: state.RoomInReplicas, Replacements: 1})
			w.StartMove(in.Moves[len(in.Moves)-1], []*state.NodeClaim{c})
		}
		if m.node != nil {
			cluster.byID[c.ID], in.Cluster = m.node, cluster
		}
		in.Claims = append(in.Claims, c)
	}
	return in
}

func describe(plan disruption.Plan, claims []*state.NodeClaim) string {
	var parts []string
	for _, c := range plan.Commands {
		text := map[state.MoveStage]string{state.Launching: "replace", state.Draining: "drain", state.Undone: "undo"}[c.Next]
		for i, claim := range claims {
			if slices.Contains(c.Claims, claim.ID) {
				text += fmt.Sprint(" #", i+1)
			}
		}
		parts = append(parts, text+" "+string(c.Reason))
	}
	for _, why := range plan.Stalled {
		if why.Code != "" {
			parts = append(parts, "stalled: "+why.Code)
		}
	}
	return strings.Join(parts, ", ")
}

func TestTheNextCommandsOfStandbys(t *testing.T) {
	for name, row := range map[string]struct {
		given func(*fixture.World, *state.NodeClaim)
		want  string
	}{
		"none is needed":                {func(*fixture.World, *state.NodeClaim) {}, ""},
		"an impaired one goes at once":  {func(w *fixture.World, c *state.NodeClaim) { w.SetImpaired(c, true) }, "drain #1 Unhealthy"},
		"a drifted one heeds no budget": {func(w *fixture.World, c *state.NodeClaim) { w.SetDrift(c, state.Drift{Reason: "AMIDrift"}) }, "drain #1 Drifted"},
		"one with maintenance weeks ahead": {func(w *fixture.World, c *state.NodeClaim) {
			w.ScheduleMaintenance(c, state.MaintenanceNotice{Code: "reboot", Start: w.Now.Add(500 * time.Hour)})
		}, "drain #1 ScheduledMaintenance"},
		"too many": {func(w *fixture.World, _ *state.NodeClaim) { w.Pool("default").Spec.Standby.Count = 0 }, "drain #1 ScaledDown"},
	} {
		t.Run(name, func(t *testing.T) {
			w := fixture.New(t)
			pool := w.AddPool("default", `standby: {count: 1}, disruption: {budgets: [{nodes: "0"}]}`, "terminationGracePeriod: 1h")
			claims := w.Fill(w.Planner.NextStandby(w.Txn, pool, provisioning.History{}))
			w.Boot(claims...)
			row.given(w, claims[0])
			plan := disruption.DecideReplicas(w.Txn, disruption.Input{Claims: claims}, pool, state.OwnedByStandby)
			for _, c := range plan.Commands {
				c.Apply(w.Txn, func() string { return "move" })
			}
			if got := describe(plan, claims); got != row.want || claims[0].Terminating() != (row.want != "") {
				t.Errorf("got %q and a machine that is %s, want %q", got, claims[0].Phase, row.want)
			}
		})
	}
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
			claims := launch(w, row.machines).Claims
			*pool.Spec.Replicas = w.UsageOf("static").Active - row.by

			read := claims
			if ids, all := disruption.ClaimsNeeded(w.Txn, pool, nil); !all {
				read = slices.DeleteFunc(slices.Clone(claims), func(c *state.NodeClaim) bool { return !slices.Contains(ids, c.ID) })
			}
			decide := func(claims []*state.NodeClaim) disruption.Plan {
				return disruption.DecideReplicas(w.Txn, disruption.Input{Claims: claims}, pool, state.OwnedByStaticPool)
			}
			got, want := decide(read), decide(claims)
			if len(read) != row.reads || len(got.Commands[0].Claims) != row.by || describe(got, claims) != describe(want, claims) {
				t.Errorf("%d claims gave %q; want %d, and %q", len(read), describe(got, claims), row.reads, describe(want, claims))
			}
		})
	}
}

func TestALargeRollReadsOnlyItsNextMachines(t *testing.T) {
	w := fixture.New(t)
	pool := w.AddPool("static", "replicas: 5000, disruption: {onDrift: Replace}", "readyTimeout: 10m, terminationGracePeriod: 5m")
	u := w.UsageOf("static")
	u.Machines, u.Active, u.Ready, u.Static.Zones, u.Static.Moves = 5000, 5000, 5000, map[string]int{"a": 5000}, map[string]state.IndexedMove{}
	u.Static.Drifted.Truncated = true
	for i := range state.MaxShortlist {
		u.Static.Drifted.IDs = append(u.Static.Drifted.IDs, fmt.Sprint("i-", i))
	}
	for _, id := range u.Static.Drifted.IDs[:250] {
		u.Static.Moves[id] = state.IndexedMove{ID: id, Zone: "a"}
	}
	if ids, all := disruption.ClaimsNeeded(w.Txn, pool, nil); all || len(ids) != 251 {
		t.Errorf("it needs %d claims, or all: %t", len(ids), all)
	}
}

func TestWhenAStaticRollCordonsItsOtherNodes(t *testing.T) {
	drifted, rolling := machine{drifted: true}, machine{drifted: true, moving: state.Drifted}
	for name, row := range map[string]struct {
		budget   string
		machines []machine
		want     int
	}{
		"not before it has begun":      {"1", []machine{drifted, drifted}, 0},
		"while a replacement boots":    {"1", []machine{rolling, drifted, {booting: true}}, 2},
		"while a machine drains":       {"0", []machine{{draining: true}, drifted, {}}, 1},
		"not while it has been paused": {"0", []machine{rolling, drifted, {}}, 0},
	} {
		w := fixture.New(t)
		w.AddPool("static", fmt.Sprintf("replicas: 9, disruption: {onDrift: Replace, budgets: [{nodes: %q}]}", row.budget), "readyTimeout: 10m, terminationGracePeriod: 5m")
		in := launch(w, row.machines)
		if got := disruption.ToCordon(w.Txn, in.Claims, nil); len(got) != row.want {
			t.Errorf("%s: it cordons %v", name, got)
		}
	}
}
