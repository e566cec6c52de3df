package consolidation

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/model/budget"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// pool is a NodePool with its machines for pods.
type pool struct {
	*state.Pool
	// machines are the active ones, by ID.
	machines []*machine
	// nodes counts the initialized Nodes, and disrupted those of them that are leaving, chosen to, or not Ready.
	nodes, disrupted int
	// spareRoomTaken is set while a move has yet to start evicting.
	spareRoomTaken bool
}

// machine is a claim, and what a look has made of it.
type machine struct {
	*state.NodeClaim
	// node is nil for a machine that no move may take.
	node *scheduling.Node
	// pods need room elsewhere if the machine goes.
	pods []*scheduling.Pod
	// effective is its price today.
	effective price.Effective
	// worth is about the least that new machines for the pods could cost.
	worth api.Price
	// chosen is set once it is in a move. blocked is the first thing that kept it out of one.
	chosen  bool
	blocked state.Reason
}

func (m *machine) price() api.Price { return api.Price(m.effective) }

func (m *machine) block(why state.Reason) { m.blocked = cmp.Or(m.blocked, why) }

func (m *machine) isReady() bool { return isReady(m.node) }

func isReady(n *scheduling.Node) bool {
	return n.Condition(corev1.NodeReady).Status == corev1.ConditionTrue
}

// admit adds a claim to its pool.
func (l *look) admit(c *state.NodeClaim) {
	p := l.poolOf(c.Pool)
	if p == nil {
		return
	}
	m, n := &machine{NodeClaim: c, effective: l.planner.Appraiser(l.tx).PriceOf(c).Price()}, l.Cluster.NodeOf(c.ID)
	if n != nil && !c.Node.Initialized.IsZero() {
		p.nodes++
		if l.isLeaving(c, n) || !isReady(n) {
			p.disrupted++
		}
	}
	if !c.Active() {
		return
	}
	p.machines = append(p.machines, m)
	switch move, busy := l.Busy[c.ID]; {
	case move != CoolingDown:
		p.spareRoomTaken = true
		m.block(state.Reasonf(Busy, "move %s is ending it", move))
	case busy:
		m.block(state.Reasonf(Busy, "its last move was undone, and it is left alone for a while"))
	case n == nil || c.Joining():
		m.block(state.Reasonf(NotOpen, "its Node is not open to pods yet"))
	case n.DeletionTimestamp != nil:
		m.block(state.Reasonf(Busy, "its Node is being deleted"))
	default:
		m.node, m.pods = n, n.ReschedulablePods()
	}
}

// poolOf returns nil for a pool that is gone.
func (l *look) poolOf(name string) *pool {
	if stored := l.tx.Pool(name); stored != nil && l.pools[name] == nil {
		l.pools[name] = &pool{Pool: stored}
		for _, at := range budget.Changes(stored.Spec.Disruption.Budgets, l.tx.Now) {
			l.lookAgainAt(at)
		}
		l.lookAgainAt(l.tx.UsageOf(name).BootFailures.Resume)
	}
	return l.pools[name]
}

// candidates returns the machines that are wanted, and that nothing keeps from going for a reason. It notes what keeps the others.
func (l *look) candidates(p *pool, reason Reason, wanted func(*machine) bool) []*machine {
	return slices.DeleteFunc(slices.Clone(p.machines), func(m *machine) bool {
		if m.node == nil || m.chosen || !wanted(m) {
			return true
		}
		why := l.blocker(p, m, reason)
		m.block(why)
		return why.Code != ""
	})
}

// allowed returns how many more machines the pool's budgets let go for a reason.
func (l *look) allowed(p *pool, reason Reason) int {
	if reason.isForced() || l.Preview {
		return math.MaxInt
	}
	if reason == DaemonSetDoesNotFit {
		reason = Drifted
	}
	return budget.AllowedFor(string(reason), p.Spec.Disruption.Budgets, p.nodes, l.tx.Now) - p.disrupted
}

func (p *pool) budgetClosed(reason Reason) state.Reason {
	return state.Reasonf(BudgetClosed, "spec.disruption.budgets let no more machines go as %s, with %d of %d leaving or not Ready: wait, or raise them",
		reason, p.disrupted, p.nodes)
}

// isForced reports whether a move starts whatever budgets and annotations say. The drain still heeds those of pods.
func (r Reason) isForced() bool { return r == Expired || r == Unhealthy }
