// Package disruption decides which machines to end by our own choice, whoever owns them. It is pure.
//
// An owner supplies only a policy (policy.go): the reasons that apply to its machines, and the room that their work needs.
// Each reason has a method (methods.go), which picks candidates. Blockers and budgets hold some back, and the rest become
// moves (start.go). A move that waits for room is checked again before it drains (recheck.go).
//
// The package links no Kubernetes code. Package simulation says what a cluster knows, and package consolidation searches for savings.
package disruption

import (
	"cmp"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Input is what a decision is made from.
type Input struct {
	// Claims holds the machines to decide about, and those of their pools that are ending.
	Claims []*state.NodeClaim
	Moves  []*state.Move
	// Cluster is nil for machines that have no Nodes.
	Cluster Cluster
	// Consolidate is the method for the reason Underutilized.
	Consolidate Method
	// Preview has budgets and the wait of consolidateAfter ignored. The plan is then to be shown, not carried out.
	Preview bool
	// Steady takes demand never to change, so that any saving earns its move back in the end.
	Steady bool
	// Exhaustive has a move planned for every machine that is due to go, however long that takes. The search for savings stays bounded.
	Exhaustive bool
}

// Plan is the commands to carry out now.
type Plan struct {
	Commands []Command
	// Blocked says why each other active machine stays, in the order of their IDs.
	Blocked []Blocked
	// Stalled holds, by pool, why its roll or its deletion stands still.
	Stalled map[string]state.Reason
	// RequeueAt is when the passing of time could first change the plan. It is at most an hour away, as prices change.
	RequeueAt time.Time
}

// Blocked is a machine that stays.
type Blocked struct {
	Claim  *state.NodeClaim
	Reason state.Reason
}

// Command takes a move to a stage. One that has no ID yet starts it.
type Command struct {
	*state.Move
	Next     state.MoveStage
	Machines []*state.NodeClaim
	// Demands launch its replacements for pods, perhaps in other pools. They are ready for Planner.Next.
	Demands []provisioning.Demand
	// Stranded names the pods that will have no place, as "namespace/name".
	Stranded []string
}

// Apply adds the command to a transaction.
func (c Command) Apply(tx *state.Txn, newID func() string) {
	if c.ID == "" {
		c.ID = newID()
		tx.StartMove(c.Move, c.Machines)
	}
	switch c.Next {
	case state.Draining:
		tx.CommitMove(c.Move, c.Machines)
	case state.Undone:
		tx.UndoMove(c.Move, c.Cause)
	case state.Launching:
	}
}

// Evaluation is one decision under way.
type Evaluation struct {
	Input
	tx     *state.Txn
	groups []*Group
	plan   Plan
}

// Decide returns the moves to start for machines whose pods need room. Each move takes the ones before it as done.
func Decide(tx *state.Txn, in Input) Plan {
	e := newEvaluation(tx, in)
	e.runMethods()
	return e.finish()
}

func newEvaluation(tx *state.Txn, in Input) *Evaluation {
	e := &Evaluation{Input: in, tx: tx, plan: Plan{Stalled: map[string]state.Reason{}, RequeueAt: tx.Now.Add(time.Hour)}}
	e.admit()
	return e
}

func (e *Evaluation) runMethods() {
	for _, m := range methods {
		for _, g := range e.groups {
			if slices.Contains(g.reasons, m.reason) {
				m.run(e, g)
			}
		}
	}
}

func (e *Evaluation) finish() Plan {
	for _, g := range e.groups {
		for _, c := range g.Candidates {
			if !c.Chosen {
				e.plan.Blocked = append(e.plan.Blocked, Blocked{c.NodeClaim, c.Blocked})
			}
		}
		if !g.idle {
			e.plan.Stalled[g.Name] = e.whyStalled(g)
		}
	}
	if e.Cluster != nil {
		e.RequeueAt(e.Cluster.NextChange())
	}
	slices.SortFunc(e.plan.Blocked, func(x, y Blocked) int { return cmp.Compare(x.Claim.ID, y.Claim.ID) })
	return e.plan
}

// RequeueAt brings the plan's RequeueAt forward to a time, and reports whether that is still to come.
func (e *Evaluation) RequeueAt(t time.Time) (inFuture bool) {
	if t.After(e.tx.Now) && t.Before(e.plan.RequeueAt) {
		e.plan.RequeueAt = t
	}
	return t.After(e.tx.Now)
}

// Started counts the moves that the evaluation has started so far.
func (e *Evaluation) Started() int { return len(e.plan.Commands) }
