package e2e

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

// rolling returns a static pool that replaces drifted machines.
func rolling(replicas, budgets string, more ...string) string {
	return pool(append(more, "replicas: "+replicas, "disruption: {onDrift: Replace, budgets: "+budgets+"}", readyTimeout, grace, fewTypes)...)
}

func (w world) claimsWhere(conditionType string, status api.ConditionStatus) (ids []string) {
	for _, c := range w.claims() {
		if c.Status.Conditions.Get(conditionType).Status == status {
			ids = append(ids, c.Metadata.Name)
		}
	}
	return ids
}

func (w world) booting() []string  { return w.claimsWhere(api.Ready, api.Unknown) }
func (w world) draining() []string { return w.claimsWhere(api.Draining, api.True) }
func (w world) drifted() []string  { return w.claimsWhere(api.Drifted, api.True) }

func (w world) signalAll(ids []string, s api.SignalState) {
	for _, id := range ids {
		w.send(signal(id, s))
	}
	w.Settle()
}

// cooperate plays machines that boot and drain, until none is left to.
func (w world) cooperate() {
	for len(w.booting())+len(w.draining()) > 0 {
		w.signalAll(w.booting(), api.SignalReady)
		w.signalAll(w.draining(), api.SignalDrained)
	}
}

func (w world) wantSpread(counts ...int) {
	w.T.Helper()
	zones := map[string]int{}
	for _, machine := range w.live() {
		zones[machine.Zone]++
	}
	if got := slices.Sorted(maps.Values(zones)); !slices.Equal(got, counts) {
		w.T.Errorf("the zones hold %v, want %v", zones, counts)
	}
}

func TestAStaticPoolIsSpreadKeptAndScaled(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool("replicas: 7", fewTypes))
		w.wantSpread(2, 2, 3)
		want(t, "the capacity type, with spot not named", w.live()[0].CapacityType, ec2sim.OnDemand)

		w.Cloud.EC2.FailBoots(1, ec2sim.InternalFailure)
		w.Cloud.EC2.Terminate(w.live()[3].ID)
		w.Settle()
		w.wantMachines(7, 9)
		w.wantSpread(2, 2, 3)

		w.apply(pool("replicas: 3", fewTypes))
		w.wantSpread(1, 1, 1)
		w.apply(pool("replicas: 0", fewTypes))
		w.wantMachines(0, 9)
		w.apply(pool("replicas: 2", fewTypes))
		w.apply(deletion(api.KindNodePool, "default"))
		w.wantMachines(0, 11)
		want(t, "whether the pool exists", w.config().Pool("default") != nil, false)
	})
}

func TestAStaticPoolUsesOtherZonesWhenOneIsShort(t *testing.T) {
	scenario(t, func(_ *testing.T, w world) {
		w.Cloud.EC2.SetCapacity(ec2sim.Pool{Zone: w.Cloud.Zones[0]}, 0)
		w.apply(class(), pool("replicas: 6", fewTypes))
		w.wantSpread(3, 3)
	})
}

func TestAnInterruptedStaticMachineIsReplacedWhileItDrains(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool("replicas: 2", "."+spotOnly, grace))
		w.Cloud.EC2.InterruptSpot(w.live()[0].ID)
		w.Settle()
		w.wantMachines(3, 3)
		want(t, "the number draining", len(w.draining()), 1)
	})
}

func TestByDefaultDriftIsOnlyReported(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool("replicas: 2"))
		w.apply(class(disk("50Gi")))
		w.Advance(20 * time.Minute)
		want(t, "the number drifted", len(w.drifted()), 2)
		w.wantMachines(2, 2)
	})
}

func TestARollReadiesEachReplacementFirstWithinItsBudget(t *testing.T) {
	for budgets, atOnce := range map[string]int{
		`[{nodes: "2"}]`: 2, `[]`: 1, `[{nodes: 50%}]`: 3,
		`[{nodes: "2"}, {nodes: "0", reasons: [Underutilized]}]`: 2,
	} {
		t.Run(budgets, func(t *testing.T) {
			scenario(t, func(t *testing.T, w world) {
				w.apply(class(), rolling("6", budgets))
				w.cooperate()
				w.apply(class(disk("50Gi")))
				for range 6 / atOnce {
					want(t, "the number booting", len(w.booting()), atOnce)
					want(t, "the number draining before they are ready", len(w.draining()), 0)
					w.signalAll(w.booting(), api.SignalReady)
					want(t, "the number draining", len(w.draining()), atOnce)
					want(t, "the number booting meanwhile", len(w.booting()), 0)
					w.signalAll(w.draining(), api.SignalDrained)
				}
				want(t, "the number drifted", len(w.drifted()), 0)
				w.wantMachines(6, 12)
				w.wantSpread(2, 2, 2)
			})
		})
	}
}

func TestABrokenImageHaltsTheRollAndKeepsTheOldMachines(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), rolling("3", `[{nodes: "1"}]`))
		w.cooperate()
		old := w.live()
		for _, image := range must(w.Cloud.PublishImages("al2023", "v20270101")) {
			w.Cloud.EC2.FailImage(image, ec2sim.InternalFailure)
		}
		w.Advance(time.Hour)
		wantCondition(t, w.pool("default").Status.Conditions, api.Progressing, api.False, "RollHalted", "machines in a row", "Server.InternalError")
		w.wantMachines(3, 3+2+len(w.Events(api.NodePoolPaused))) // after the first three, one is tried for each pause
		want(t, "the first machine", w.live()[0].ID, old[0].ID)

		must(w.Cloud.PublishImages("al2023", "v20270102"))
		w.Advance(6 * time.Minute)
		w.cooperate()
		want(t, "the number drifted", len(w.drifted()), 0)
	})
}

func TestARollWithNoRoomSaysSo(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), rolling("2", "[]", "limits: {nodes: 2}"))
		w.cooperate()
		w.apply(class(disk("50Gi")))
		wantCondition(t, w.pool("default").Status.Conditions, api.Progressing, api.False, "LimitReached", "limits.nodes")
		w.wantMachines(2, 2)
		w.apply(rolling("2", "[]", "limits: {nodes: 3}"))
		w.cooperate()
		w.wantMachines(2, 4)
		wantCondition(t, w.pool("default").Status.Conditions, api.Progressing, api.True, api.Progressing)
	})
}

func TestUndoingAnEditEndsTheReplacementAndNotTheOriginal(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), rolling("1", "[]"))
		w.cooperate()
		original := w.live()[0].ID
		w.apply(class(disk("50Gi")))
		w.apply(class())
		w.cooperate()
		w.wantMachines(1, 2)
		want(t, "the machine", w.live()[0].ID, original)
	})
}

func TestStaticMachinesExpireAtTheirBudgetsPace(t *testing.T) {
	for name, row := range map[string]struct {
		more            []string
		atOnce, minLive int
	}{
		"room first":                            {[]string{`disruption: {budgets: [{nodes: "2"}]}`}, 2, 4},
		"one at a time if the budget is closed": {[]string{`disruption: {budgets: [{nodes: "0"}]}`}, 1, 4},
		"and at a limit, with no room first":    {[]string{`disruption: {budgets: [{nodes: "2"}]}`, "limits: {nodes: 4}"}, 1, 3},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, w world) {
				w.apply(class(), pool(append(row.more, "replicas: 4", readyTimeout, grace, fewTypes, ".expireAfter: 40m")...))
				w.cooperate()
				w.Advance(41 * time.Minute)
				want(t, "the number booting or draining", len(w.booting())+len(w.draining()), row.atOnce)
				for len(w.booting())+len(w.draining()) > 0 {
					if ready := w.pool("default").Status.ReadyNodes; ready < row.minLive {
						t.Fatalf("only %d machines are ready", ready)
					}
					w.signalAll(slices.Concat(w.draining(), w.booting())[:1], map[bool]api.SignalState{true: api.SignalDrained, false: api.SignalReady}[len(w.draining()) > 0])
				}
				w.wantMachines(4, 8)
			})
		})
	}
}

func TestMachinesThatFailTheirStatusChecksAreReplacedUnlessARequestHoldsThem(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), namedPool("static", "replicas: 1", fewTypes), pool(fewTypes), request("job"))
		w.apply(pool(fewTypes, standby(1)))
		idle := w.standbys()
		for _, m := range w.live() {
			w.Cloud.EC2.SetImpaired(m.ID, ec2sim.SystemCheck, true)
		}
		w.Advance(2 * time.Minute)
		w.wantMachines(3, 4)
		want(t, "whether the standby is live", w.instance(idle[0]).Live(), false)
		w.Advance(11 * time.Minute)
		w.wantMachines(3, 5)
		w.wantFilled("job")
	})
}

func TestAPoolsFirstRollDrainsMachinesThatWereLaunchedWithNoGrace(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool("replicas: 1", fewTypes))
		w.apply(class(disk("50Gi")), rolling("1", "[]"))
		w.signalAll(w.booting(), api.SignalReady)
		w.Advance(9 * time.Minute)
		want(t, "the number draining", len(w.draining()), 1)
		w.wantMachines(2, 2)
	})
}
