package scheduling

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/model/commitment"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

// Options narrow what a Scheduler may use.
type Options struct {
	// NoLaunch allows no new machine.
	NoLaunch bool
	// Scatter counts only on the spare room that pods would find however kube-scheduler placed them.
	Scatter bool
	// NoSpareRoom leaves the room on open Nodes unused.
	NoSpareRoom bool
	// Avoid names Nodes whose room is left unused.
	Avoid map[string]bool
	// MinWeight keeps lighter pools from launching.
	MinWeight int
	// Surcharge is added to the price of each machine while packing, so that there are fewer.
	Surcharge int64
	// Machines, if set, tells which of the machines in flight are room.
	Machines func(*Machine) bool
	// Replaces holds what the machines that are about to go take from commitments, which new ones may have instead.
	Replaces []commitment.Use
	// Quick trades a few percent of price for a tenth of the time.
	Quick bool

	// contest has Scatter give scarce room to the pods that need it least.
	contest bool
}

// reservations is what the plans that were given to Reserve have taken.
type reservations struct {
	leaving map[string]bool
	// pods is by the name of their host. planned holds the machines that the plans would launch.
	pods    map[string][]*Pod
	planned []*host
	// placeholders are on open Nodes, which buffered names. Their room is not taken, as each plan places them again.
	placeholders []*Pod
	buffered     map[string]bool
	// released holds what was given to Release.
	released []commitment.Use
}

// Without plans for the pods of some Nodes, were they to leave too.
func (s *Scheduler) Without(nodes []*Node, options Options) Plan {
	options.Replaces = slices.Concat(s.reserved.released, options.Replaces)
	pods := append(podsOf(nodes), s.reserved.placeholders...)
	plan := s.schedule(slices.Clone(pods), nodes, options)
	// If a pod were stranded after all, it would get a machine like the one that went, and the move could repeat without end.
	if options.contest = options.Scatter; options.contest && plan.HasAllItsRoom() && slices.ContainsFunc(pods, func(p *Pod) bool { return s.hasRules(p.shape) }) {
		if contested := s.schedule(pods, nodes, options); !contested.HasAllItsRoom() {
			plan = contested
		}
	}
	plan.vacated = nodes
	return plan
}

func podsOf(nodes []*Node) (pods []*Pod) {
	for _, n := range nodes {
		pods = append(pods, n.ReschedulablePods()...)
	}
	return pods
}

// Reserve makes later plans take one as done: its Nodes are gone, and its room is taken.
// The plan must have been made since the last call.
func (s *Scheduler) Reserve(plan *Plan) {
	for _, n := range plan.vacated {
		s.reserved.leaving[n.Name] = true
	}
	s.reserveBuffers(plan)
	for _, h := range plan.hosts {
		name := h.labelled.Name
		s.reserved.pods[name] = slices.DeleteFunc(append(s.reserved.pods[name], h.added...), func(p *Pod) bool { return p.isPlaceholder() && h.isOpen() })
		if h.planned != nil {
			s.reserved.planned = append(s.reserved.planned, h)
		}
	}
}

// Expects reports whether a reserved plan has put a pod on a Node, or kube-scheduler has nominated one to it.
func (s *Scheduler) Expects(n *Node) bool {
	return len(s.reserved.pods[n.Name]) > 0 || n.HasNominatedPods()
}

// applyReservations brings a new simulation up to the reserved plans.
func (r *run) applyReservations() {
	for _, h := range r.reserved.planned {
		r.hosts = append(r.hosts, &host{labelled: h.labelled, taints: h.taints, daemons: h.daemons, machine: &Machine{}})
		r.charge(h.planned, 1)
	}
	if len(r.reserved.pods) == 0 {
		return
	}
	for _, h := range r.hosts {
		h.reserved = r.reserved.pods[h.labelled.Name]
		for _, p := range h.reserved {
			h.free = h.free.Minus(p.shape.requests)
			inner(r.placed, p.shape)[h]++
		}
	}
}

// isRoom reports whether pods may be placed on a host. A Node that has our taint is room only as one of the input's machines.
func (r *run) isRoom(h *host) bool {
	switch {
	case h.node != nil && (h.node.DeletionTimestamp != nil || r.Avoid[h.node.Name]):
		return false
	case r.isShifted(h):
		return false
	case h.machine != nil:
		return r.Machines == nil || r.Machines(h.machine)
	}
	return h.node == nil || !h.node.unschedulable && !r.NoSpareRoom
}

// isShifted does not wait for EKS's cordon, which a machine that is still booting cannot have.
func (s *Scheduler) isShifted(h *host) bool {
	return len(s.unavailable.Shifts) > 0 && s.unavailable.IsShifted(h.labelled.Labels[requirement.ZoneID], s.tx.Now)
}

// ReschedulablePods returns the pods that need room elsewhere if the Node goes, oldest first. It includes those that are
// nominated to it. Each has the shape and the requests of its successor, which may be larger than its own.
func (n *Node) ReschedulablePods() []*Pod {
	return successorsOf(n.residents.all())
}
