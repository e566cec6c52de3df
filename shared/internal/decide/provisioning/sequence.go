package provisioning

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// LaunchSequence plans one launch after another for requests with one BatchKey. It packs workloads once, and then
// checks only that the next group is still needed and still has room. Its zero value is ready to use.
type LaunchSequence struct {
	// HeadOf names a pool in whose pending queue nothing is ahead of the requests.
	HeadOf string
	// Packings counts how often the workloads were packed.
	Packings int

	groups []nodeGroup
}

// nodeGroup is machines that carry the same part of a request's workloads.
type nodeGroup struct {
	Demand
	// uses is what one machine of the packer's choice counts against limits.
	uses resources.Vector
}

// Next returns the requests' next launch, or why there can be none now. It returns the same group again until Opened is called.
func (c *LaunchSequence) Next(p *Planner, tx *state.Txn, requests []*state.Request, history History) (*state.Launch, state.Reason) {
	d, r := demandOf(requests), requests[0]
	d.History, d.HeadOf = history, c.HeadOf
	if len(r.Spec.Workloads) == 0 {
		return p.Next(tx, d)
	}
	if len(c.groups) > 0 && c.groups[0].neededBy(r) {
		c.groups[0].Allocations = d.Allocations // a request that is not stored yet gets another UID after a conflict
		// While the request has open launches the final headroom is unknown, so a refusal now is no reason to pack again.
		if l, why := c.planNext(p, tx, history); l != nil || r.Launching() {
			return l, why
		}
	} else if r.Launching() {
		return nil, state.Reason{}
	}
	var why state.Reason
	c.groups, why = p.packRemainder(tx, d, r)
	c.Packings++
	for len(c.groups) > 0 {
		l, refused := c.planNext(p, tx, history)
		if l != nil {
			return l, state.Reason{}
		}
		why, c.groups = cmp.Or(why, refused), c.groups[1:]
	}
	return nil, why
}

// Opened moves on from the launch that Next returned, once its Intent is committed.
func (c *LaunchSequence) Opened(l *state.Launch) {
	if len(c.groups) == 0 {
		return
	}
	c.groups[0].Count -= l.Call.Count
	if c.groups[0].Count == 0 {
		c.groups = c.groups[1:]
	}
}

// neededBy reports whether the request still lacks all of the group's replicas. Another worker may have launched some.
func (g *nodeGroup) neededBy(r *state.Request) bool {
	lacking := 0
	for _, w := range r.UnplannedWorkloads() {
		if each := g.Replicas[w.Name]; each > 0 && each*g.Count <= w.Count {
			lacking++
		}
	}
	return lacking == len(g.Replicas)
}

// planNext plans the first group. It keeps back pool headroom for later groups, so that a larger fallback type cannot use it up.
func (c *LaunchSequence) planNext(p *Planner, tx *state.Txn, history History) (*state.Launch, state.Reason) {
	first := &c.groups[0]
	d := first.Demand
	d.History, d.ReservedHeadroom = history, first.uses.Times(max(first.Count-state.MaxLaunch, 0))
	for _, later := range c.groups[1:] {
		d.ReservedHeadroom = d.ReservedHeadroom.Plus(later.uses.Times(later.Count))
	}
	return p.Next(tx, d)
}

// packRemainder packs what a request still lacks into the first pool that takes any of it.
func (p *Planner) packRemainder(tx *state.Txn, d Demand, r *state.Request) ([]nodeGroup, state.Reason) {
	work := r.UnplannedWorkloads()
	d.Replicas = map[string]int{}
	groups, why := inFirstPool(p, tx, d, func(s *search) ([]nodeGroup, state.Reason) { return s.pack(work, compute.MaxMachines-r.Active) })
	if len(groups) == 0 {
		return nil, why
	}
	// A request that can never be filled should not pay for most of its machines until its deadline.
	for _, w := range work {
		if slices.ContainsFunc(groups, func(l nodeGroup) bool { return l.Replicas[w.Name] > 0 }) {
			continue
		}
		if _, why := inFirstPool(p, tx, d.replicaOf(w), (*search).options); why.Code == NothingFits {
			return nil, forWorkload(w, why)
		}
	}
	return groups, state.Reason{}
}

// replicaOf returns the demand for a machine that holds one replica.
func (d Demand) replicaOf(w api.Workload) Demand {
	d.Count, d.Need, d.Replicas = 1, sizeOf(w), map[string]int{w.Name: 1}
	d.Extended = resources.ExtendedOf(w.Resources)
	return d
}

func sizeOf(w api.Workload) resources.Vector {
	size := resources.Of(w.Resources)
	size[resources.Pods] = max(size[resources.Pods], 1)
	return size
}

func forWorkload(w api.Workload, why state.Reason) state.Reason {
	why.Message = fmt.Sprintf("workload %q: %s", w.Name, why.Message)
	return why
}
