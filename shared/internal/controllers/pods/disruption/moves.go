package disruption

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/decide/drain"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// settleTime lets the pods that kube-scheduler was binding as a Node was tainted show up before the move is checked again.
const settleTime = 5 * time.Second

// maxPodExit bounds the wait for a terminating pod on a replacement.
const maxPodExit = time.Minute

// maxRechecking bounds the time that one cycle spends on rechecks. The remaining moves wait for the next cycle.
const maxRechecking = 2 * time.Second

// start stores moves, taints their Nodes and launches their replacements. If the worker dies before the last, the next gives the move up.
func (r reconciler) start(ctx context.Context, commands []disruption.Command) error {
	var demands []*cycle.Demand
	for _, c := range commands {
		m := *c.Move
		m.ID = r.Run.NewID()
		if err := r.update(ctx, &m, func(tx *state.Txn, m *state.Move) error { tx.StartMove(m, c.Machines); return nil }); err != nil {
			return err
		}
		r.Moves = append(r.Moves, &m)
		for _, d := range c.Demands {
			demands = append(demands, &cycle.Demand{Demand: d, Move: m.ID})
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
		if m := r.Move(d.Move); d.Why.Code != "" && m.Stage == state.Launching {
			if err := r.recheck(ctx, m, "a replacement could not be launched: "+d.Why.Message); err != nil {
				return err
			}
		}
	}
	return nil
}

// update changes a move in a fenced transaction, and in the inventory once that is committed.
func (r reconciler) update(ctx context.Context, m *state.Move, change func(*state.Txn, *state.Move) error) error {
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

// Advance takes each move to its next stage, if it is ready for that. One move's error does not hold up the others.
func (ctl *Controller) Advance(ctx context.Context, c *cycle.Cycle) error {
	r := reconciler{ctl, c}
	var errs []error
	// A recheck plans on the whole cluster, so pending pods are served between those of many moves.
	yields, spent := r.ShouldYield(), time.Duration(0)
	for _, m := range r.roundRobin() {
		switch setback, waits := r.progress(m); {
		case waits:
		case yields, spent > maxRechecking:
			r.RequeueAfter(0)
		default:
			if err := r.Confirm(ctx); err != nil {
				return err
			}
			began := time.Now()
			errs = append(errs, r.recheck(ctx, m, setback))
			r.rechecked, spent = m.ID, spent+time.Since(began)
		}
		errs = append(errs, r.clearAway(ctx, m))
	}
	return errors.Join(append(errs, r.taintNodes(ctx))...)
}

// roundRobin returns the moves, beginning after the last that was checked again.
func (r reconciler) roundRobin() []*state.Move {
	next := slices.IndexFunc(r.Moves, func(m *state.Move) bool { return m.ID == r.rechecked }) + 1
	return slices.Concat(r.Moves[next:], r.Moves[:next])
}

func (r reconciler) lacksTaint(m *state.Move) bool {
	nodes := r.NodesWhere(func(c *state.NodeClaim) bool { return c.Active() && slices.Contains(m.Claims, c.ID) })
	return slices.ContainsFunc(nodes, func(n *scheduling.Node) bool { return !drain.IsTainted(n.Node) })
}

func (r reconciler) replacementsOf(m *state.Move) []*state.NodeClaim {
	return r.ClaimsWhere(func(c *state.NodeClaim) bool { return c.Move == m.ID && c.Joining() })
}

// progress reports whether a move still waits for its replacements or its taints. If not, it says whether they have failed to come.
func (r reconciler) progress(m *state.Move) (setback string, waits bool) {
	if m.Stage != state.Launching {
		return "", true
	}
	replacements := r.replacementsOf(m)
	ending := r.ClaimsWhere(func(c *state.NodeClaim) bool { return c.Active() && slices.Contains(m.Claims, c.ID) })
	switch {
	case len(ending) == 0 || r.Config.PoolRecord(m.Pool).DrainNow:
		return "", false
	case len(r.Machines(func(t *state.ClaimTemplate) bool { return t.Move == m.ID })) < m.Replacements:
		return "a replacement was not launched, or ended before it had joined", false
	case time.Since(m.Started) > state.MaxLaunching:
		return fmt.Sprintf("room was not ready within %s", state.MaxLaunching), false
	case len(replacements) < m.Replacements || slices.ContainsFunc(replacements, func(c *state.NodeClaim) bool { return c.Node.Initialized.IsZero() }):
		return "", true
	}
	waits = time.Since(m.Since) < settleTime || r.lacksTaint(m) ||
		slices.ContainsFunc(replacements, func(c *state.NodeClaim) bool { return !r.IsReadyForPods(c) || r.awaitsPodExit(c) })
	if waits {
		r.RequeueAfter(max(time.Until(m.Since.Add(settleTime)), time.Second))
	}
	return "", waits
}

// awaitsPodExit reports whether a terminating pod still takes some of a new replacement's room. It may be left
// from an earlier Node of the same name, and undoing the move would free that name for the next replacement.
func (r reconciler) awaitsPodExit(c *state.NodeClaim) bool {
	return time.Since(c.Node.Initialized) < maxPodExit && slices.ContainsFunc(r.NodeOf(c).Pods(), func(p *scheduling.Pod) bool { return p.DeletionTimestamp != nil })
}

// recheck drains a move's machines, undoes the move, or leaves it waiting.
func (r reconciler) recheck(ctx context.Context, m *state.Move, setback string) error {
	err := r.update(ctx, m, func(tx *state.Txn, changed *state.Move) error {
		c, err := r.decideAgain(ctx, tx, m, setback)
		if err == nil {
			*changed = *c.Move
			c.Move = changed
			c.Apply(tx, r.Run.NewID)
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case m.Stage == state.Launching:
		r.RequeueAfter(settleTime)
		return nil
	}
	r.NoteProgress()
	for _, id := range m.Claims {
		delete(r.Claims, id)
	}
	r.RequeueAfter(0)
	return r.ReadClaims(ctx, m.Claims)
}

// decideAgain checks a move against the table as a transaction has it.
func (r reconciler) decideAgain(ctx context.Context, tx *state.Txn, m *state.Move, setback string) (c disruption.Command, _ error) {
	fresh, err := r.Run.Store.ClaimsByID(ctx, slices.Concat(m.Claims, cycle.IDs(r.replacementsOf(m))))
	if err != nil {
		return c, err
	}
	sim, err := r.simulator(ctx, tx, fresh...)
	if err != nil {
		return c, err
	}
	replacements := slices.DeleteFunc(fresh, func(c *state.NodeClaim) bool { return c.Move != m.ID || !c.Active() })
	if len(replacements) < m.Replacements {
		setback = cmp.Or(setback, "a replacement has ended")
	}
	c = disruption.Recheck(tx, sim.Disruption(), m, disruption.Replacements{Setback: setback, Price: sim.PriceAfter(m, replacements)})
	if c.Next == state.Draining { // the drain itself checks each pod's room too, so one machine's many replacements need not all be
		for _, claim := range replacements[:min(len(replacements), disruption.MaxReplacements)] {
			tx.Check(claim)
		}
	}
	return c, nil
}

// clearAway ends the unused replacements of a move that was undone, and deletes a move that nothing refers to any more.
func (r reconciler) clearAway(ctx context.Context, m *state.Move) error {
	replacements := r.replacementsOf(m)
	if m.Stage == state.Undone {
		err := r.UpdateClaims(ctx, cycle.IDs(replacements), func(tx *state.Txn, c *state.NodeClaim) {
			if n := r.NodeOf(c); n != nil && len(n.ReschedulablePods()) > 0 { // it has filled a vacancy, so it becomes a machine like any other
				c.Move = ""
				tx.Put(c)
			} else {
				tx.Drain(c, state.Unwanted, "its move was undone: "+m.Cause)
			}
		})
		if err != nil {
			return err
		}
	}
	drained := m.Stage == state.Draining && len(replacements) == 0 && !slices.ContainsFunc(m.Claims, func(id string) bool { return r.Claims[id] != nil })
	// Without its move, a replacement that is recorded late would keep room for pods that are not coming.
	launching := slices.ContainsFunc(r.Launches, func(l *state.Launch) bool { return l.ClaimTemplate.Move == m.ID })
	if launching || !drained && !m.CanDelete(time.Now()) {
		return nil
	}
	return r.update(ctx, new(*m), func(tx *state.Txn, m *state.Move) error { tx.Delete(m); return nil })
}
