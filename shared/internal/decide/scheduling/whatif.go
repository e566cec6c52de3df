package scheduling

import "github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"

// Options narrow what a Scheduler may use.
type Options struct {
	// NoLaunch allows no new machine.
	NoLaunch bool
	// Offers, if set, tells which offerings may be launched.
	Offers func(*provisioning.Offering) bool
	// Quick trades a few percent of price for a tenth of the time.
	Quick bool
}

// Without plans for the pods of some Nodes, were they to leave too.
func (s *Scheduler) Without(nodes []*Node, options Options) Plan {
	leaving := overlay(s.input.Leaving)
	for _, n := range nodes {
		leaving[n.Name] = true
	}
	return s.schedule(leaving, options)
}

// isRoom reports whether pods may be placed on a host.
func (r *run) isRoom(h *host) bool { return h.node == nil || h.node.DeletionTimestamp == nil }
