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

// pack places as much of the work as the pool can take, on at most maxMachines.
func (s *search) pack(work []api.Workload, maxMachines int) ([]nodeGroup, state.Reason) {
	problem, replicas := binpack.Problem{Headroom: s.tx.Headroom(s.pool)}, 0
	for _, w := range work {
		problem.Items, replicas = append(problem.Items, binpack.Item{Size: sizeOf(w), Extended: resources.ExtendedOf(w.Resources), Count: w.Count}), replicas+w.Count
	}
	problem.Headroom[resources.Nodes] = min(problem.Headroom[resources.Nodes], int64(maxMachines))
	options, why := s.options()
	if why.Code == "" {
		options, why = s.available(neededFor(problem.Items, options))
	}
	if why.Code != "" {
		return nil, why
	}
	for _, round := range s.rounds(options) {
		if s.behindOthers() {
			break
		}
		problem.Bins = problem.Bins[:0]
		for _, o := range round {
			f := o.cheapest()
			problem.Bins = append(problem.Bins, binpack.Bin{Holds: o.Allocatable, Extended: o.Extended, Price: f.Rank, Uses: state.Size(o.Capacity, f.List)})
		}
		var groups []nodeGroup
		machines, placed := 0, 0
		for _, l := range binpack.Solve(problem) {
			next := nodeGroup{s.demand, problem.Bins[l.Bin].Uses}
			next.Pool, next.Count, next.Exotic, next.Replicas = s.pool.Name, l.Count, round[l.Bin].Exotic, map[string]int{}
			for _, share := range l.Share {
				next.Need = next.Need.Plus(problem.Items[share.Item].Size.Times(share.Count))
				next.Extended = next.Extended.Plus(problem.Items[share.Item].Extended.Times(share.Count))
				next.Replicas[work[share.Item].Name] += share.Count
				placed += share.Count * l.Count
			}
			groups, machines = append(groups, next), machines+l.Count
		}
		if machines >= maxMachines && placed < replicas {
			return nil, state.Reasonf(TooManyMachines, "the workloads need more than the %d machines that a request may have: split it, or allow larger types", compute.MaxMachines)
		}
		if len(groups) > 0 {
			return groups, state.Reason{}
		}
	}
	// Nothing could be placed. Asking for one replica says why.
	one := s.demand.replicaOf(work[0])
	if l, why := s.search(s.tx, s.pool, one).launch(); l == nil {
		return nil, forWorkload(work[0], why)
	}
	return []nodeGroup{{Demand: one}}, state.Reason{}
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

// rounds returns the sets of offerings to pack into, in turn. What one leaves over is packed again once it has launched.
func (s *search) rounds(options []option) [][]option {
	of := func(capacities ...compute.CapacityType) []option {
		return narrow(options, func(_ *instancetype.Type, f offering) bool { return slices.Contains(capacities, f.capacity) })
	}
	rounds := [][]option{of(compute.Reserved), nil, of(compute.Spot, compute.OnDemand)}
	if s.demand.History.SpotLast {
		rounds[1] = of(compute.OnDemand)
	}
	return slices.DeleteFunc(rounds, func(round []option) bool { return len(round) == 0 })
}
