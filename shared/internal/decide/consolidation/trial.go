package consolidation

import (
	"fmt"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// trial is where the pods of some machines would go.
type trial struct {
	machines []*machine
	nodes    []*scheduling.Node
	scheduling.Plan
	pods          int
	before, after api.Price
}

// noMachine keeps a move from counting on machines in flight, which may never join.
func noMachine(*scheduling.Machine) bool { return false }

func trialOf(machines []*machine) *trial {
	t := &trial{machines: machines}
	for _, m := range machines {
		t.nodes = append(t.nodes, m.node)
		t.pods += len(m.pods)
		t.before += m.price()
	}
	return t
}

// yield returns what the trial saves for each pod that it evicts.
func (t *trial) yield() float64 { return float64(t.before-t.after) / float64(max(t.pods, 1)) }

// refuse notes why a machine stays. Why a larger set does says little about any one of them.
func (t *trial) refuse(why state.Reason) {
	if len(t.machines) == 1 {
		t.machines[0].block(why)
	}
}

func (l *look) try(machines []*machine, options scheduling.Options) *trial {
	t := trialOf(machines)
	options.Machines = noMachine
	scattered := options
	scattered.Scatter = true
	t.Plan = l.scheduler.Without(t.nodes, scattered)
	if t.pods > 0 && len(t.Demands)+len(t.Unplaced) == 0 {
		// Recheck and the drain place the largest first. If that strands a pod, the move would be undone each time.
		if packed := l.scheduler.Without(t.nodes, options); len(packed.Demands)+len(packed.Unplaced) > 0 {
			t.Plan = packed
		}
	}
	t.after = api.Price(t.HourlyPrice())
	return t
}

// expectation keeps the machines on which other pods are about to land.
func (l *look) expectation(machines []*machine) state.Reason {
	if slices.ContainsFunc(machines, func(m *machine) bool { return l.scheduler.Expects(m.node) }) {
		return state.Reasonf(ExpectsPods, "pods that are pending or moving are counting on its room")
	}
	return state.Reason{}
}

// obstacle says why a trial cannot be carried out, whatever it would save.
func (l *look) obstacle(t *trial) state.Reason {
	if why := l.expectation(t.machines); why.Code != "" {
		return why
	}
	pool := l.tx.Pool(t.machines[0].Pool)
	if boots := l.tx.UsageOf(pool.Name).BootFailures; len(t.Demands)+len(t.Unplaced) > 0 && boots.Failing(l.tx.ConfigVersionOf(pool)) {
		return state.Reasonf(RollHalted, "its replacement would not join: %s", boots.Describe())
	}
	if len(t.Unplaced) > 0 {
		return state.Reasonf(NoRoom, "%s", describeUnplaced(t.Unplaced[0]))
	}
	return state.Reason{}
}

func describeUnplaced(u scheduling.Unplaced) string {
	return fmt.Sprintf("pod %s/%s would have no place: %s", u.Pod.Namespace, u.Pod.Name, u.Reason.Message)
}

// start adds a trial to the plan as a move.
func (l *look) start(p *pool, reason Reason, t *trial, message string) {
	move := Move{Pool: p.Name, Reason: reason, Message: message, Pods: t.pods, Replacements: t.Demands, Before: t.before, After: t.after}
	for _, m := range t.machines {
		move.Claims, m.chosen = append(move.Claims, m.ID), true
		if m.isReady() {
			p.disrupted++
		}
	}
	slices.Sort(move.Claims)
	p.spareRoomTaken = p.spareRoomTaken || t.pods > 0 && !l.Preview
	l.scheduler.Reserve(&t.Plan)
	l.plan.Moves = append(l.plan.Moves, move)
}
