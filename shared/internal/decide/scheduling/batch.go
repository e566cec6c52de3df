package scheduling

import (
	"fmt"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// maxUnbatched is how many calls a worker overlaps. Up to that, each share keeps all the types that could stand in for its own.
	maxUnbatched = 16
	// maxBatchShapes bounds the entries of a batch's shares, which are stored in one item with its launch.
	maxBatchShapes = 2500
)

// Batch is machines that one call can launch.
type Batch struct {
	provisioning.Demand
	// Shares holds that of each machine, if they differ. Replicas then has every shape that is in one of them.
	Shares []map[string]int
}

// Batches returns the calls for some of the plan's demands. EC2 allows five calls a second, so if there are many, demands for the same
// offering share a call that asks for the most that any of them needs. That offering meets it, so the price is the plan's.
func (p *Plan) Batches(wanted func(provisioning.Demand) bool) (batches []Batch) {
	var chosen []int
	for i, d := range p.Demands {
		if wanted(d) {
			chosen = append(chosen, i)
		}
	}
	if len(chosen) <= maxUnbatched {
		for _, i := range chosen {
			batches = append(batches, Batch{Demand: p.Demands[i]})
		}
		return batches
	}
	var merged Plan
	var parts [][]provisioning.Demand
	latest := map[string]int{}
	for _, i := range chosen {
		d, o := p.Demands[i], p.Offerings[i]
		pins, _ := splitTypes(d.Requirements)
		key := fmt.Sprint(d.Pool, o.Name, o.CapacityType, pins, len(d.Requirements))
		if at, known := latest[key]; known && fitsBatch(parts[at], d) {
			parts[at] = append(parts[at], d)
		} else {
			latest[key], parts, merged.Offerings = len(parts), append(parts, []provisioning.Demand{d}), append(merged.Offerings, o)
		}
	}
	for _, demands := range parts {
		batches = append(batches, batchOf(demands))
		merged.Demands = append(merged.Demands, batches[len(batches)-1].Demand)
	}
	merged.reserveHeadroom()
	for i := range batches {
		batches[i].ReservedHeadroom = merged.Demands[i].ReservedHeadroom
	}
	return batches
}

func fitsBatch(batch []provisioning.Demand, next provisioning.Demand) bool {
	machines, shapes := next.Count, next.Count*len(next.Replicas)
	for _, d := range batch {
		machines, shapes = machines+d.Count, shapes+d.Count*len(d.Replicas)
	}
	return machines <= state.MaxLaunch && shapes <= maxBatchShapes
}

func batchOf(demands []provisioning.Demand) Batch {
	b := Batch{Demand: demands[0]}
	if len(demands) == 1 {
		return b
	}
	pins, types := splitTypes(b.Requirements)
	b.Replicas, b.Extended = map[string]int{}, overlay(b.Extended)
	for _, d := range demands {
		b.Need, b.Shares = b.Need.Max(d.Need), append(b.Shares, slices.Repeat([]map[string]int{d.Replicas}, d.Count)...)
		for name, amount := range d.Extended {
			b.Extended[name] = max(b.Extended[name], amount)
		}
		for shape, count := range d.Replicas {
			b.Replicas[shape] = max(b.Replicas[shape], count)
		}
		_, theirs := splitTypes(d.Requirements)
		types = slices.DeleteFunc(slices.Clone(types), func(name string) bool { return !slices.Contains(theirs, name) })
	}
	if len(types) > 0 {
		b.Requirements = append(slices.Clip(pins), api.Requirement{Key: requirement.InstanceType, Operator: api.In, Values: types})
	}
	b.Count, b.Allocations = len(b.Shares), []state.Allocation{{Count: len(b.Shares)}}
	return b
}

// splitTypes parts a demand's pins from the types that it lists, if it lists any.
func splitTypes(requirements []api.Requirement) (pins []api.Requirement, types []string) {
	if last := len(requirements) - 1; last >= 0 && requirements[last].Key == requirement.InstanceType {
		return requirements[:last], requirements[last].Values
	}
	return requirements, nil
}
