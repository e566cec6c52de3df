package provisioning

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/binpack"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// packer packs one request's workloads in one pool. Its problem holds what is still to place, and the room that is left.
type packer struct {
	*search
	work    []api.Workload
	problem binpack.Problem
	groups  []nodeGroup
}

// pack places as much of the work as the pool can take, on at most maxMachines.
func (s *search) pack(work []api.Workload, maxMachines int) ([]nodeGroup, state.Reason) {
	p := &packer{search: s, work: work, problem: binpack.Problem{Headroom: s.tx.Headroom(s.pool)}}
	for _, w := range work {
		p.problem.Items = append(p.problem.Items, binpack.Item{Size: sizeOf(w), Extended: resources.ExtendedOf(w.Resources), Count: w.Count})
	}
	p.problem.Headroom[resources.Nodes] = min(p.problem.Headroom[resources.Nodes], int64(maxMachines))
	options, why := s.options()
	if why.Code == "" {
		options, why = s.available(neededFor(p.problem.Items, options))
	}
	if why.Code != "" {
		return nil, why
	}
	s.demoteInterrupting(options)
	if !s.behindOthers() {
		p.packInTurn(options)
	}
	switch {
	case p.machines() >= maxMachines && p.replicasLeft():
		return nil, state.Reasonf(TooManyMachines, "the workloads need more than the %d machines that a request may have: split it, or allow larger types", compute.MaxMachines)
	case len(p.groups) > 0:
		return p.groups, state.Reason{}
	case s.prepaidOnly:
		return nil, nothingPreferred
	}
	// Nothing could be placed. Asking for one replica says why.
	one := s.demand.replicaOf(work[0])
	if l, why := s.search(s.tx, s.pool, one).launch(); l == nil {
		return nil, forWorkload(work[0], why)
	}
	return []nodeGroup{{Demand: one}}, state.Reason{}
}

// packInTurn tries reservations, commitments, on-demand if spot has come up short, and then all.
// What it leaves over is packed again once the rest has launched.
func (p *packer) packInTurn(options []option) {
	of := func(capacities ...compute.CapacityType) []option {
		return narrow(options, func(_ *instancetype.Type, f offering) bool { return slices.Contains(capacities, f.capacity) })
	}
	if p.packInto(of(compute.Reserved), wholeGroup) {
		return
	}
	p.packCommitted(options)
	if p.prepaidOnly || p.demand.History.SpotLast && p.packInto(of(compute.OnDemand), wholeGroup) {
		return
	}
	p.packInto(of(compute.Spot, compute.OnDemand), wholeGroup)
}

// packCommitted fills each commitment. It packs all the work as though there were enough, keeps the
// machines that are covered, and goes on with smaller ones, which takes less time than a limit on their price.
func (p *packer) packCommitted(options []option) {
	coverage := p.coverage().Without()
	for _, one := range coverage.WithRoom() {
		whileCovered := func(f offering, count int) int {
			count = min(count, f.Fills(coverage, one))
			coverage.Add(f.Use(), count)
			return count
		}
		for placed := true; placed; p.problem.Quick = true {
			covered := narrow(options, func(_ *instancetype.Type, f offering) bool { return f.Fills(coverage, one) > 0 })
			rerank(covered, func(f offering) int64 { return f.Coverable.Rank })
			placed = p.packInto(covered, whileCovered)
		}
		p.problem.Quick = false
	}
}

func wholeGroup(_ offering, count int) int { return count }

// packInto packs what is left into some options, and reports whether it placed any. take says how many machines of a group to keep.
func (p *packer) packInto(options []option, take func(_ offering, count int) int) (placed bool) {
	if len(options) == 0 || !p.replicasLeft() {
		return false
	}
	p.problem.Bins = p.problem.Bins[:0]
	for _, o := range options {
		f := o.cheapest()
		p.problem.Bins = append(p.problem.Bins, binpack.Bin{Holds: o.Allocatable, Extended: o.Extended, Price: f.Rank, Uses: state.Size(o.Capacity, f.List)})
	}
	for _, g := range binpack.Solve(p.problem) {
		if g.Count = take(options[g.Bin].cheapest(), g.Count); g.Count > 0 {
			p.keep(g, options[g.Bin].Exotic)
			placed = true
		}
	}
	return placed
}

// keep adds a group to the plan, and takes it out of the problem.
func (p *packer) keep(g binpack.Group, exotic bool) {
	next := nodeGroup{p.demand, p.problem.Bins[g.Bin].Uses}
	next.Pool, next.Count, next.Exotic, next.Replicas = p.pool.Name, g.Count, exotic, map[string]int{}
	for _, share := range g.Planned {
		item := &p.problem.Items[share.Item]
		next.Need = next.Need.Plus(item.Size.Times(share.Count))
		next.Extended = next.Extended.Plus(item.Extended.Times(share.Count))
		next.Replicas[p.work[share.Item].Name] += share.Count
		item.Count -= share.Count * g.Count
	}
	p.problem.Headroom = p.problem.Headroom.Minus(next.uses.Times(g.Count))
	p.groups = append(p.groups, next)
}

func (p *packer) replicasLeft() bool {
	return slices.ContainsFunc(p.problem.Items, func(item binpack.Item) bool { return item.Count > 0 })
}

func (p *packer) machines() (count int) {
	for _, g := range p.groups {
		count += g.Count
	}
	return count
}

// neededFor drops the metal and accelerated types, but for those that hold an item which no plain type does, or are reserved.
func neededFor(items []binpack.Item, options []option) []option {
	holds := func(t *instancetype.Type, item binpack.Item) bool {
		n, _ := t.Allocatable.Holds(item.Size)
		return n > 0 && t.Extended.Covers(item.Extended)
	}
	special := slices.DeleteFunc(slices.Clone(items), func(item binpack.Item) bool {
		return slices.ContainsFunc(options, func(o option) bool { return !o.Exotic && holds(o.Type, item) })
	})
	return narrow(options, func(t *instancetype.Type, f offering) bool {
		return !t.Exotic || f.reservation != nil || slices.ContainsFunc(special, func(item binpack.Item) bool { return holds(t, item) })
	})
}
