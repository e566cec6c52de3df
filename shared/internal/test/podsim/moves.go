package podsim

import (
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/decide/consolidation"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const coolDown = 5 * time.Minute

// move is one under way.
type move struct {
	consolidation.Move
	id                string
	old, replacements []*Machine
	evicting, drained bool
}

// ConsolidationInput returns what the product consolidates from.
func (w *World) ConsolidationInput() consolidation.Input {
	in := consolidation.Input{Cluster: w.Cluster, Machines: w.SchedulingInput().Machines, Busy: map[string]string{}}
	for _, m := range w.Machines {
		in.Claims = append(in.Claims, m.NodeClaim)
		if m.move != nil {
			in.Busy[m.ID] = m.move.id
		} else if w.Now.Before(w.cooling[m.ID]) {
			in.Busy[m.ID] = consolidation.CoolingDown
		}
	}
	return in
}

// Decide returns the product's moves without starting them.
func (w *World) Decide() consolidation.Plan {
	return consolidation.Decide(w.Planner, w.Txn, w.ConsolidationInput())
}

func (w *World) consolidate() {
	plan := w.Decide()
	w.Looks++
	w.nextLook = plan.NextLook
	for _, at := range w.cooling {
		if at.After(w.Now) && at.Before(w.nextLook) {
			w.nextLook = at
		}
	}
	for _, decided := range plan.Moves {
		w.Start(decided)
	}
}

// Start taints a move's machines, and launches its replacements.
func (w *World) Start(decided consolidation.Move) {
	mv := &move{Move: decided, id: w.newName("move")}
	for _, m := range w.Machines {
		if slices.Contains(mv.Claims, m.ID) {
			m.move, mv.old = mv, append(mv.old, m)
			w.setTaint(m, taintDisrupted)
		}
	}
	for _, d := range mv.Replacements {
		mv.replacements = append(mv.replacements, w.Launch(d, mv.id)...)
	}
	w.moves = append(w.moves, mv)
	w.Moves++
}

// followMoves keeps a move's replacements closed until its last pod has been evicted, and has had its turn to be bound.
func (w *World) followMoves() {
	for _, mv := range w.moves {
		switch {
		case slices.ContainsFunc(mv.replacements, func(m *Machine) bool { return m.node == nil && m.Active() }):
		case !mv.evicting:
			w.evictOrUndo(mv)
		case !mv.drained:
			mv.drained = !slices.ContainsFunc(mv.old, func(m *Machine) bool { return slices.Contains(w.Machines, m) })
		default:
			w.moves = without(w.moves, mv)
		}
	}
}

func (w *World) evictOrUndo(mv *move) {
	why := consolidation.Recheck(w.Planner, w.Txn, w.ConsolidationInput(), mv.Reason, mv.Claims)
	if why == "" {
		mv.evicting = true
		for _, m := range mv.old {
			if m.Active() {
				w.end(m, state.Replaced)
			}
		}
		return
	}
	for _, m := range mv.old {
		m.move, w.cooling[m.ID] = nil, w.Now.Add(coolDown)
		if m.Active() {
			w.setTaint(m, "")
		}
	}
	for _, m := range mv.replacements {
		if m.Active() {
			w.end(m, state.Unwanted)
		}
	}
	w.moves = without(w.moves, mv)
	w.Undone++
}
