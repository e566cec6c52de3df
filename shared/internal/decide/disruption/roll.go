package disruption

import (
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// completeReplacements ends the members whose replacement is ready, and the replacements that are no longer wanted.
func (r *poolNodes) completeReplacements(replace bool, allowed int) []Candidate {
	var candidates []Candidate
	end := func(c *state.NodeClaim, reason state.TerminationReason, message string) {
		if c.IsReady() && r.ready <= r.replicas {
			return // something else has gone missing, and this one is needed
		}
		if c.IsReady() {
			r.ready--
		}
		r.draining++
		candidates = append(candidates, Candidate{c, reason, message})
	}
	for _, old := range r.members {
		switch next := r.replacements[old.ID]; {
		case next == nil:
		case !replace || !old.Drifted():
			end(next, state.Unwanted, old.ID+" no longer needs replacing")
		case next.Drifted() && !next.IsReady():
			end(next, state.Unwanted, "it drifted before it was ready")
		case next.IsReady() && r.draining < allowed:
			end(old, state.Replaced, "it has drifted, and "+next.ID+" is ready in its place")
		}
	}
	return candidates
}

// startReplacements picks the longest drifted members, as many as the budget has left.
func (r *poolNodes) startReplacements(allowed int) []state.Allocation {
	// A machine that is not ready uses the budget, but a replacement and its member use it once between them.
	allowed -= r.draining + r.notReady + len(r.replacements)
	var drifted []*state.NodeClaim
	for _, c := range r.members {
		if next := r.replacements[c.ID]; next != nil {
			allowed += count(!c.IsReady()) + count(!next.IsReady())
		} else if c.Drifted() {
			drifted = append(drifted, c)
		}
	}
	allowed = min(allowed, maxReplacing-len(r.replacements))
	slices.SortStableFunc(drifted, func(x, y *state.NodeClaim) int { return x.DriftedSince().Compare(y.DriftedSince()) })
	var allocations []state.Allocation
	for _, c := range drifted[:min(max(allowed, 0), len(drifted))] {
		allocations = append(allocations, state.Allocation{Replaces: c.ID, Count: 1})
	}
	return allocations
}

// zonesAfter counts the machines that stay once all replacements, these too, are complete.
func (r *poolNodes) zonesAfter(u *state.Usage, allocations []state.Allocation) map[string]int {
	zones := map[string]int{}
	maps.Copy(zones, u.Static.Zones)
	for _, c := range r.members {
		if r.replacements[c.ID] != nil || slices.ContainsFunc(allocations, func(a state.Allocation) bool { return a.Replaces == c.ID }) {
			zones[c.Zone()]--
		}
	}
	return zones
}
