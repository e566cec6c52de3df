package disruption

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/decide/consolidation"
	"github.com/fleetwright/fleetwright/shared/internal/decide/drain"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// settleTime lets the pods that kube-scheduler was binding as a Node was tainted show up before the move is checked again.
	settleTime = 5 * time.Second
	// maxPreparation is longer than a launch and a boot should take. The machines take no new pods meanwhile.
	maxPreparation = 30 * time.Minute
)

// startMoves stores moves, taints their Nodes and launches their replacements. If the worker dies before the last, the next undoes the move.
func (r reconciler) startMoves(ctx context.Context, planned []consolidation.Move) error {
	var demands []*cycle.Demand
	for _, plan := range planned {
		m := moveOf(plan)
		m.ID, m.InVain = r.Run.NewID(), r.movesInVain(plan.Claims)
		for _, d := range plan.Replacements {
			demands = append(demands, &cycle.Demand{Demand: d, Move: m.ID})
		}
		r.Moves = append(r.Moves, &m)
		if err := r.updateMove(ctx, &m, func(tx *state.Txn, m *state.Move) error { tx.StartMove(m); return nil }); err != nil {
			return err
		}
		if err := r.ReadClaims(ctx, m.Claims); err != nil {
			return err
		}
		r.RequeueAfter(settleTime)
		r.NoteProgress()
	}
	if err := r.taintNodes(ctx); err != nil {
		return err
	}
	r.Launch(ctx, demands)
	for _, d := range demands {
		if m := r.Move(d.Move); d.Why.Code != "" && m.Preparing() {
			if err := r.undo(ctx, m, "a replacement could not be launched: "+d.Why.Message); err != nil {
				return err
			}
		}
	}
	return nil
}

// movesInVain returns the most moves in a row that were in vain for one of some machines.
func (r reconciler) movesInVain(claims []string) (most int) {
	for _, m := range r.Moves {
		if slices.ContainsFunc(m.Claims, func(id string) bool { return slices.Contains(claims, id) }) {
			most = max(most, m.InVain)
		}
	}
	return most
}

func moveOf(plan consolidation.Move) state.Move {
	m := state.Move{
		Pool: plan.Pool, Reason: state.TerminationReason(plan.Reason), Message: plan.Message,
		Claims: plan.Claims, Before: int64(plan.Before), After: int64(plan.After),
	}
	for _, d := range plan.Replacements {
		m.Replacements += d.Count
	}
	return m
}

// updateMove changes a move in a fenced transaction, and in the inventory once that is committed.
func (r reconciler) updateMove(ctx context.Context, m *state.Move, change func(*state.Txn, *state.Move) error) error {
	var changed state.Move
	err := r.Update(ctx, state.Scope{Pools: []string{m.Pool}}, func(tx *state.Txn) error {
		// It is read again, since a commit whose reply was lost counts as a conflict.
		changed = state.Move{ID: m.ID}
		if err := r.Run.Store.Fill(ctx, &changed); err != nil || changed.Version != m.Version {
			return err
		}
		changed = *m
		return change(tx, &changed)
	})
	if err == nil {
		*m = changed
	}
	return err
}

func (r reconciler) undo(ctx context.Context, m *state.Move, cause string) error {
	r.RequeueAfter(0)
	return r.updateMove(ctx, m, func(tx *state.Txn, m *state.Move) error { tx.UndoMove(m, cause); return nil })
}

// advanceMoves takes each move to its next stage, if it is ready for that.
func (r reconciler) advanceMoves(ctx context.Context) error {
	for _, m := range r.Moves {
		if m.Preparing() {
			if err := r.prepare(ctx, m); err != nil {
				return err
			}
		}
		if err := r.clearAway(ctx, m); err != nil {
			return err
		}
	}
	return r.taintNodes(ctx)
}

func (r reconciler) replacementsOf(m *state.Move) []*state.NodeClaim {
	return r.ClaimsWhere(func(c *state.NodeClaim) bool { return c.Move == m.ID && c.Joining() })
}

func (r reconciler) prepare(ctx context.Context, m *state.Move) error {
	replacements := r.replacementsOf(m)
	nodes := r.NodesWhere(func(c *state.NodeClaim) bool { return c.Active() && slices.Contains(m.Claims, c.ID) })
	switch {
	case len(nodes) == 0:
		return r.undo(ctx, m, "its machines have ended for another reason")
	case len(r.Machines(func(t *state.ClaimTemplate) bool { return t.Move == m.ID })) < m.Replacements:
		return r.undo(ctx, m, "a replacement was not launched, or ended before it had joined")
	case time.Since(m.Started) > maxPreparation:
		return r.undo(ctx, m, fmt.Sprintf("room was not ready within %s", maxPreparation))
	case len(replacements) < m.Replacements || slices.ContainsFunc(replacements, func(c *state.NodeClaim) bool { return c.Node.Initialized.IsZero() }):
		return nil
	}
	settled := time.Since(m.Started) >= settleTime
	for _, n := range nodes {
		settled = settled && drain.IsTainted(n.Node)
	}
	if !settled || slices.ContainsFunc(replacements, func(c *state.NodeClaim) bool { return !r.IsReadyForPods(c) }) {
		r.RequeueAfter(max(time.Until(m.Started.Add(settleTime)), time.Second))
		return nil
	}
	if err := r.updateMove(ctx, m, func(tx *state.Txn, m *state.Move) error { return r.commitOrUndo(ctx, tx, m) }); err != nil {
		return err
	}
	r.NoteProgress()
	for _, n := range nodes {
		if !m.Draining.IsZero() {
			r.Announce(ctx, cycle.EventAbout(n.Node, "Node", corev1.EventTypeNormal, "Disrupting", string(m.Reason)+": "+m.Describe()))
		}
		delete(r.Claims, n.InstanceID())
	}
	return r.ReadClaims(ctx, m.Claims)
}

// commitOrUndo checks a move again, against the table as the transaction has it.
func (r reconciler) commitOrUndo(ctx context.Context, tx *state.Txn, m *state.Move) error {
	planner, err := r.Run.Planner(ctx, tx.Catalog())
	if err != nil {
		return err
	}
	fresh, err := r.Run.Store.ClaimsByID(ctx, slices.Concat(m.Claims, cycle.IDs(r.replacementsOf(m))))
	if err != nil {
		return err
	}
	in, err := r.consolidationInput(ctx, fresh...)
	if err != nil {
		return err
	}
	var ending []*state.NodeClaim
	var price int64
	replacements := 0
	for _, c := range fresh {
		if c.Move != m.ID {
			ending = append(ending, c)
		} else if c.Active() {
			price += int64(planner.Appraiser(tx).PriceOf(c).Price())
			replacements++
			tx.Check(c)
		}
	}
	why := consolidation.Recheck(planner, tx, in, consolidation.Reason(m.Reason), m.Claims)
	switch {
	case replacements < m.Replacements:
		why = "a replacement has ended"
	case why == "" && m.Reason == state.Underutilized && price >= m.Before:
		why = fmt.Sprintf("the replacements that EC2 chose cost $%s an hour, which saves nothing", api.Price(price))
	}
	if why == "" {
		tx.CommitMove(m, ending, price)
		return nil
	}
	if m.Replacements > 0 {
		m.InVain++
	}
	tx.UndoMove(m, why)
	return nil
}

// clearAway ends the replacements of a move that was undone, and deletes a move that nothing refers to any more.
func (r reconciler) clearAway(ctx context.Context, m *state.Move) error {
	replacements := r.replacementsOf(m)
	if !m.Undone.IsZero() {
		err := r.UpdateClaims(ctx, cycle.IDs(replacements), func(tx *state.Txn, c *state.NodeClaim) {
			tx.Drain(c, state.Unwanted, "its move was undone: "+m.Cause)
		})
		if err != nil {
			return err
		}
	}
	drained := !m.Draining.IsZero() && len(replacements) == 0 && !slices.ContainsFunc(m.Claims, func(id string) bool { return r.Claims[id] != nil })
	// Without its move, a replacement that is recorded late would keep room for pods that are not coming.
	launching := slices.ContainsFunc(r.Launches, func(l *state.Launch) bool { return l.ClaimTemplate.Move == m.ID })
	if launching || !drained && !m.CanBeForgotten(time.Now()) {
		return nil
	}
	return r.updateMove(ctx, new(*m), func(tx *state.Txn, m *state.Move) error { tx.Delete(m); return nil })
}

// taintNodes keeps new pods off the Nodes of the moves that are launching, and lets them back onto those of moves that were undone.
func (r reconciler) taintNodes(ctx context.Context) error {
	edits := map[*scheduling.Node]func(*corev1.Node){}
	for _, c := range r.ClaimsWhere((*state.NodeClaim).Active) {
		if n := r.NodeOf(c); n != nil && r.IsChosen(c) {
			edits[n] = drain.Taint
		} else if n != nil {
			edits[n] = drain.Untaint
		}
	}
	return r.EditNodes(ctx, edits)
}
