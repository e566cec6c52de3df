package provisioning

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Course plans one launch after another for requests of one Group. It follows a
// packing for as long as each launch turns out as planned. Its zero value is ready to use.
type Course struct {
	lots []lot
	// missing is the replicas that the request should lack when Next is called again.
	missing int
}

// lot is machines that carry the same share of a request's workloads.
type lot struct {
	Demand
	// uses is what one machine of the packer's choice counts against limits.
	uses resources.Vector
}

// Next returns the requests' next launch, or why there can be none now.
func (c *Course) Next(p *Planner, b *state.Books, requests []*state.Request, tried Tried) (*state.Launch, state.Wait) {
	d, r := demandOf(requests), requests[0]
	if d.Tried = tried; len(r.Spec.Workloads) == 0 {
		return p.Next(b, d)
	}
	if len(c.lots) > 0 && c.missing == r.Missing() {
		if l, _ := c.take(p, b, r, tried); l != nil {
			return l, state.Wait{}
		}
	}
	var why state.Wait
	c.lots, why = p.packRemainder(b, d, r)
	for len(c.lots) > 0 {
		l, refused := c.take(p, b, r, tried)
		if l != nil {
			return l, state.Wait{}
		}
		why, c.lots = cmp.Or(why, refused), c.lots[1:]
	}
	return nil, why
}

// take plans the first lot. Its alternative types may not use the room that the other lots need.
func (c *Course) take(p *Planner, b *state.Books, r *state.Request, tried Tried) (*state.Launch, state.Wait) {
	first := &c.lots[0]
	d := first.Demand
	d.Tried, d.Keep = tried, first.uses.Times(max(first.Count-state.MaxLaunch, 0))
	for _, later := range c.lots[1:] {
		d.Keep = d.Keep.Plus(later.uses.Times(later.Count))
	}
	l, why := p.Next(b, d)
	if l == nil {
		return nil, why
	}
	c.missing = r.Missing()
	for _, replicas := range d.Work {
		c.missing -= replicas * l.Call.Count
	}
	if first.Count -= l.Call.Count; first.Count == 0 {
		c.lots = c.lots[1:]
	}
	return l, why
}

// packRemainder packs what a request still lacks into the first pool that takes any of it.
func (p *Planner) packRemainder(b *state.Books, d Demand, r *state.Request) ([]lot, state.Wait) {
	var work []api.Workload
	for _, w := range r.Spec.Workloads {
		if w.Count -= r.PlacedWork[w.Name]; w.Count > 0 {
			work = append(work, w)
		}
	}
	d.Work = map[string]int{}
	lots, why := inFirstPool(p, b, d, func(s *search) ([]lot, state.Wait) { return s.pack(work, manifest.MaxMachines-r.Active) })
	if len(lots) == 0 {
		return nil, why
	}
	// A request that can never be filled should not pay for most of its machines until its deadline.
	for _, w := range work {
		if slices.ContainsFunc(lots, func(l lot) bool { return l.Work[w.Name] > 0 }) {
			continue
		}
		if _, why := inFirstPool(p, b, d.replicaOf(w), (*search).options); why.Reason == NothingFits {
			return nil, about(w, why)
		}
	}
	return lots, state.Wait{}
}

// replicaOf returns the demand for a machine that holds one replica.
func (d Demand) replicaOf(w api.Workload) Demand {
	d.Count, d.Need, d.Work = 1, sizeOf(w), map[string]int{w.Name: 1}
	return d
}

func sizeOf(w api.Workload) resources.Vector {
	size := resources.Of(w.Resources)
	size[resources.Pods] = max(size[resources.Pods], 1)
	return size
}

func about(w api.Workload, why state.Wait) state.Wait {
	why.Message = fmt.Sprintf("workload %q: %s", w.Name, why.Message)
	return why
}
