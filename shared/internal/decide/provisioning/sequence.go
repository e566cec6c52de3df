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

// LaunchSequence plans one launch after another for requests with one BatchKey. It follows a
// packing for as long as each launch turns out as planned. Its zero value is ready to use.
type LaunchSequence struct {
	groups []nodeGroup
	// missing is the replicas that the request should lack when Next is called again.
	missing int
}

// nodeGroup is machines that carry the same share of a request's workloads.
type nodeGroup struct {
	Demand
	// uses is what one machine of the packer's choice counts against limits.
	uses resources.Vector
}

// Next returns the requests' next launch, or why there can be none now.
func (c *LaunchSequence) Next(p *Planner, tx *state.Txn, requests []*state.Request, history History) (*state.Launch, state.Reason) {
	d, r := demandOf(requests), requests[0]
	d.History = history
	if len(r.Spec.Workloads) == 0 {
		return p.Next(tx, d)
	}
	if len(c.groups) > 0 && c.missing == r.Missing() {
		if l, _ := c.planNext(p, tx, r, history); l != nil {
			return l, state.Reason{}
		}
	}
	var why state.Reason
	c.groups, why = p.packRemainder(tx, d, r)
	for len(c.groups) > 0 {
		l, refused := c.planNext(p, tx, r, history)
		if l != nil {
			return l, state.Reason{}
		}
		why, c.groups = cmp.Or(why, refused), c.groups[1:]
	}
	return nil, why
}

// planNext plans the first group. It keeps back pool headroom for later groups, so that a larger fallback type cannot use it up.
func (c *LaunchSequence) planNext(p *Planner, tx *state.Txn, r *state.Request, history History) (*state.Launch, state.Reason) {
	first := &c.groups[0]
	d := first.Demand
	d.History, d.ReservedHeadroom = history, first.uses.Times(max(first.Count-state.MaxLaunch, 0))
	for _, later := range c.groups[1:] {
		d.ReservedHeadroom = d.ReservedHeadroom.Plus(later.uses.Times(later.Count))
	}
	l, why := p.Next(tx, d)
	if l == nil {
		return nil, why
	}
	c.missing = r.Missing()
	for _, replicas := range d.Replicas {
		c.missing -= replicas * l.Call.Count
	}
	first.Count -= l.Call.Count
	if first.Count == 0 {
		c.groups = c.groups[1:]
	}
	return l, why
}

// packRemainder packs what a request still lacks into the first pool that takes any of it.
func (p *Planner) packRemainder(tx *state.Txn, d Demand, r *state.Request) ([]nodeGroup, state.Reason) {
	var work []api.Workload
	for _, w := range r.Spec.Workloads {
		w.Count -= r.PlacedReplicas[w.Name]
		if w.Count > 0 {
			work = append(work, w)
		}
	}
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
