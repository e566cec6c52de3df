package provisioning

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Sample is a machine that a pool could launch, and where.
type Sample struct {
	Pool, InstanceType, Image string
	Capacity                  compute.CapacityType
	Dedicated                 bool
	Subnets                   []api.Subnet
}

// maxSamples bounds the dry runs of a class that EC2 keeps refusing.
const maxSamples = 8

// Samples returns a few different machines that the pools could launch, taking the pools in turn. complete is set
// if they include every type. The pools' class may be half resolved, so nothing that is derived from it is kept.
func (p *Planner) Samples(tx *state.Txn, pools []*state.Pool) (samples []Sample, complete bool) {
	scratch := New(p.deployment, p.catalog)
	var byPool [][]Sample
	untried := map[string]bool{}
	for _, pool := range pools {
		s := scratch.search(tx, pool, Demand{})
		options, _ := s.options()
		for _, o := range options {
			untried[o.Name] = true
		}
		byPool = append(byPool, s.samples(options))
	}
	for turn := range maxSamples {
		for _, own := range byPool {
			if turn < len(own) && len(samples) < maxSamples {
				samples = append(samples, own[turn])
				delete(untried, own[turn].InstanceType)
			}
		}
	}
	return samples, len(untried) == 0
}

// samples goes by price, except that what has been sampled already comes after what has not: policies go by family and capacity type.
func (s *search) samples(options []option) []Sample {
	options = s.withoutExotic(options)
	var varied, rest []Sample
	families := map[string]bool{}
	tiers := s.tiers(options)
	for i := range options {
		for _, tier := range tiers {
			if i >= len(tier) {
				continue
			}
			if family := tier[i].Labels[requirement.Family]; i == 0 || !families[family] {
				varied, families[family] = append(varied, s.sample(tier[i])), true
			} else {
				rest = append(rest, s.sample(tier[i]))
			}
		}
	}
	return append(varied, rest...)
}

func (s *search) sample(o option) Sample {
	first := o.offerings[0]
	sample := Sample{
		Pool: s.pool.Name, InstanceType: o.Name, Image: o.Image, Capacity: first.capacity,
		Dedicated: first.labels[requirement.Tenancy] == "dedicated",
	}
	for _, f := range o.offerings {
		if !slices.Contains(sample.Subnets, f.subnet) {
			sample.Subnets = append(sample.Subnets, f.subnet)
		}
	}
	return sample
}
