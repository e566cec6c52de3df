package disruption

import (
	"cmp"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/budget"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Candidate is an active machine, with what an evaluation has worked out about it.
type Candidate struct {
	*state.NodeClaim
	// Node is nil for a machine that has none.
	Node  *Node
	Price api.Price
	// Chosen is set once it is in a new move. Blocked is the first thing that kept it out of one.
	Chosen  bool
	Blocked state.Reason

	// move is the one that is already ending it. cooling is set while one that was undone keeps it out of the next.
	move    *state.Move
	cooling bool
}

// Block notes what keeps the machine, unless something else already has.
func (c *Candidate) Block(why state.Reason) { c.Blocked = cmp.Or(c.Blocked, why) }

func (c *Candidate) hasPods() bool { return c.Node != nil && c.Node.Pods > 0 }

func (c *Candidate) nodeNotReady() bool { return c.Node != nil && !c.Node.Ready }

// Group is one owner's machines in one pool.
type Group struct {
	*state.Pool
	// Candidates is ordered by ID. Of a static pool it has only the ClaimsNeeded.
	Candidates []*Candidate
	// SpareRoomTaken is set while a move counts on the room that the group's Nodes have free.
	SpareRoomTaken bool

	owner state.OwnerKind
	policy
	// size is what budgets take their percentages of. leaving counts the machines that are draining or in a move, and unready the others that are out of service.
	size, leaving, unready int
	// stuck counts the drains that have taken too long to be waited for. forcedDrains counts the others that have a forced reason.
	stuck, forcedDrains int
	// launching holds the moves that wait for room.
	launching []*state.Move
}

// admit sorts the input into groups.
func (e *Evaluation) admit() {
	inMove, cooling := map[string]*state.Move{}, map[string]bool{}
	for _, m := range e.Moves {
		for _, id := range m.Claims {
			if m.Stage != state.Undone {
				inMove[id] = m
			} else if e.RequeueAt(m.CooldownEnd()) {
				cooling[id] = true
			}
		}
	}
	for _, claim := range slices.SortedFunc(slices.Values(e.Claims), func(x, y *state.NodeClaim) int { return cmp.Compare(x.ID, y.ID) }) {
		p := e.tx.Pool(claim.Pool)
		if p == nil {
			continue
		}
		c := &Candidate{NodeClaim: claim, Price: api.Price(claim.ListPrice()), move: inMove[claim.ID], cooling: cooling[claim.ID]}
		if e.Cluster != nil {
			c.Node, c.Price = e.Cluster.Node(claim), e.Cluster.Price(claim)
		}
		e.group(p, claim.Owner).add(c, e.tx.Now)
	}
	slices.SortStableFunc(e.groups, func(x, y *Group) int { return cmp.Compare(x.Name, y.Name) })
}

func (e *Evaluation) group(p *state.Pool, owner state.OwnerKind) *Group {
	if i := slices.IndexFunc(e.groups, func(g *Group) bool { return g.Pool == p && g.owner == owner }); i >= 0 {
		return e.groups[i]
	}
	g := &Group{Pool: p, owner: owner, policy: policyOf(p, owner, e.Cluster != nil)}
	if !e.tx.Serves(p) {
		g.reasons = nil
	}
	for _, m := range e.Moves {
		if m.Pool == p.Name && m.Stage == state.Launching {
			g.launching = append(g.launching, m)
		}
	}
	for _, at := range budget.Changes(p.Spec.Disruption.Budgets, e.tx.Now) {
		e.RequeueAt(at)
	}
	e.RequeueAt(e.tx.UsageOf(p.Name).BootFailures.Resume)
	e.groups = append(e.groups, g)
	return g
}

func (g *Group) add(c *Candidate, now time.Time) {
	if c.Node != nil && !c.NodeClaim.Node.Initialized.IsZero() {
		g.size++
		if !c.Active() || c.move != nil || c.Node.Deleting {
			g.leaving++
		} else if !c.Node.Ready {
			g.unready++
		}
	}
	switch {
	case c.Active():
		g.Candidates = append(g.Candidates, c)
		g.SpareRoomTaken = g.SpareRoomTaken || c.move != nil
	case now.Sub(c.Termination.At) >= state.SlowDrain:
		g.stuck++
	case c.Termination.Reason.Forced() || c.Expired:
		g.forcedDrains++
	}
}

// Candidates returns the machines that are wanted, and that nothing keeps from going for a reason. It notes what keeps the others.
func (e *Evaluation) Candidates(g *Group, reason state.TerminationReason, wanted func(*Candidate) bool) []*Candidate {
	return slices.DeleteFunc(slices.Clone(g.Candidates), func(c *Candidate) bool {
		if c.Chosen {
			return true
		}
		why := g.whyBusy(c, reason)
		if why.Code == "" && !wanted(c) {
			return true
		}
		if why.Code == "" {
			why, _ = e.blocker(g, c, reason)
		}
		c.Block(why)
		return why.Code != ""
	})
}
