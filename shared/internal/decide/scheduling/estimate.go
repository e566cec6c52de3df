package scheduling

import (
	"math"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/model/commitment"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// estimates is what calls of Estimate share, as one evaluation makes a thousand.
type estimates struct {
	// mentions has the labels of them all, so that they need only one listing of each pool.
	mentions mentions
	hosts    []host
	domains  map[string][]string
}

// Estimate returns about the least that Without's new machines could cost, plus what commitments would no longer cover, in a small part of its time.
// It scatters pods over the spare room, and prices those that are left as though they could be divided. It is math.MaxInt64 if no machine suits them.
func (s *Scheduler) Estimate(nodes []*Node, options Options) int64 {
	workloads := s.workloadsOf(podsOf(nodes))
	if options.NoSpareRoom {
		return s.studyRoughly(workloads, options).netFloor(workloads)
	}
	e := &s.estimates
	if e.hosts == nil {
		e.hosts, e.domains = make([]host, len(s.baseline().hosts)), map[string][]string{}
	}
	r := s.newRun(nodes, options, e.hosts)
	r.mentions, r.domains = s.studyRoughly(workloads, options).mentions, e.domains
	r.scatter(workloads)
	return r.netFloor(slices.DeleteFunc(workloads, (*workload).done))
}

// Worth is about the least that new machines for the pods of some Nodes could cost, with no commitment.
type Worth struct {
	Each     []int64
	Together int64
	// OfOnDemand is Together as a share of what the same pods would take from commitments: below 1 if they may run on spot.
	OfOnDemand float64
}

// WorthOf returns that of some Nodes.
func (s *Scheduler) WorthOf(nodes []*Node, options Options) Worth {
	all := s.workloadsOf(podsOf(nodes))
	r := s.studyRoughly(all, options)
	w := Worth{Together: r.floor(all, 0), OfOnDemand: 1}
	for _, n := range nodes {
		w.Each = append(w.Each, r.floor(s.workloadsOf(n.ReschedulablePods()), 0))
	}
	if s.covered() != nil && len(all) > 0 {
		w.OfOnDemand = min(float64(w.Together)/float64(r.floor(all, commitment.All)), 1)
	}
	return w
}

// studyRoughly is study under the required rules. It returns a run with no hosts.
func (s *Scheduler) studyRoughly(workloads []*workload, options Options) *run {
	r := &run{Scheduler: s, simulation: &simulation{Cluster: s.cluster}, Options: options}
	for _, w := range workloads {
		w.relaxations = []*rules{w.required}
	}
	r.study(workloads)
	for key, values := range s.estimates.mentions {
		r.mentions.add(key, values...)
	}
	s.estimates.mentions = r.mentions
	return r
}

// size is an offering's price, and its room after DaemonSets.
type size struct {
	price int64
	holds resources.Vector
}

// sizes returns those of a kind's available offerings that hold more of something than any cheaper one.
// Given some commitments, it has only the offerings that those could cover, each priced at what it would take.
func (k *kind) sizes(under commitment.Set) []size {
	frontier, known := k.frontiers[under]
	if known {
		return frontier
	}
	for _, o := range k.offerings {
		next := size{price: int64(o.Price)}
		if under != 0 {
			next.price = o.Use().Amount()
		}
		for _, n := range []resources.Name{resources.CPU, resources.Memory, resources.NvidiaGPU, resources.Pods} {
			next.holds[n] = max(o.Allocatable[n]+k.free[n], 0)
		}
		usable := o.Available && (under == 0 || o.Use().Eligible&under != 0)
		if usable && !slices.ContainsFunc(frontier, func(cheaper size) bool { return covers(&cheaper.holds, &next.holds) }) {
			frontier = append(frontier, next)
		}
	}
	if k.frontiers == nil {
		k.frontiers = map[commitment.Set][]size{}
	}
	k.frontiers[under] = frontier
	return frontier
}

// netFloor is floor for the share of the workloads that commitments have no room for, plus what they would no longer cover.
func (r *run) netFloor(workloads []*workload) int64 {
	price, before := r.floor(workloads, 0), r.Coverage()
	if before == nil || price == math.MaxInt64 {
		return price
	}
	after := before.Without(r.Replaces...)
	var withRoom commitment.Set
	for _, one := range after.WithRoom() {
		withRoom |= one
	}
	if withRoom != 0 && price > 0 {
		covered := min(float64(after.Room())/float64(r.floor(workloads, withRoom)), 1)
		price = int64(float64(price) * (1 - covered))
	}
	return price + before.Covered() - after.Covered()
}

// cpuShares are the ways to divide the blame for a machine's price between CPU and memory.
var cpuShares = [...]float64{0, 0.15, 0.3, 0.45, 0.6, 0.7, 0.8, 0.9, 1}

// floor is a dual bound: if no machine carries more than a share of the total for its price, no set of them is cheaper than their ratio.
func (r *run) floor(workloads []*workload, under commitment.Set) int64 {
	if len(workloads) == 0 {
		return 0
	}
	var total resources.Vector
	for _, w := range workloads {
		total = total.Plus(w.shape.requests.Times(len(w.pods)))
	}
	// There is a bound for each of cpuShares, and then for GPUs and for pod slots.
	bounds := slices.Repeat([]float64{math.Inf(1)}, len(cpuShares)+2)
	for _, name := range r.poolNames() {
		for _, k := range r.poolOf(name, r.mentions).kinds {
			if !slices.ContainsFunc(workloads, func(w *workload) bool { return w.required.suits(&k.host) == "" }) {
				continue
			}
			for _, s := range k.sizes(under) {
				price := float64(max(s.price, 1))
				carried := func(n resources.Name) float64 { return min(float64(s.holds[n]+1)/float64(total[n]+1), 1) }
				cpu, memory := carried(resources.CPU), carried(resources.Memory)
				for i, share := range cpuShares {
					bounds[i] = min(bounds[i], price/(float64(share*cpu)+float64((1-share)*memory)))
				}
				for i, n := range []resources.Name{resources.NvidiaGPU, resources.Pods} {
					if s.holds[n] > 0 || total[n] == 0 {
						bounds[len(cpuShares)+i] = min(bounds[len(cpuShares)+i], price/carried(n))
					}
				}
			}
		}
	}
	if bound := slices.Max(bounds); bound < math.MaxInt64 {
		return int64(bound)
	}
	return math.MaxInt64
}
