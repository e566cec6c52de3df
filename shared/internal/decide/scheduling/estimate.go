package scheduling

import (
	"math"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// estimates is what calls of Estimate share, as one look makes a thousand.
type estimates struct {
	// mentions has the labels of them all, so that they need only one listing of each pool.
	mentions mentions
	hosts    []host
	domains  map[string][]string
}

// Estimate returns about the least that Without's new machines could cost, in a small part of its time. It scatters
// pods over the spare room, and prices those that are left as though they could be divided. It is math.MaxInt64 if no machine suits them.
func (s *Scheduler) Estimate(nodes []*Node, options Options) int64 {
	workloads := s.workloadsOf(podsOf(nodes))
	if options.NoSpareRoom {
		return s.studyRoughly(workloads).floor(workloads)
	}
	e := &s.estimates
	if e.hosts == nil {
		e.hosts, e.domains = make([]host, len(s.baseline().hosts)), map[string][]string{}
	}
	r := s.newRun(nodes, options, e.hosts)
	r.mentions, r.domains = s.studyRoughly(workloads).mentions, e.domains
	r.scatter(workloads)
	return r.floor(slices.DeleteFunc(workloads, (*workload).done))
}

// Worths returns, for each Node, about the least that new machines for all of its pods could cost, and the same for all the Nodes together.
func (s *Scheduler) Worths(nodes []*Node) (prices []int64, together int64) {
	all := s.workloadsOf(podsOf(nodes))
	r := s.studyRoughly(all)
	for _, n := range nodes {
		prices = append(prices, r.floor(s.workloadsOf(n.ReschedulablePods())))
	}
	return prices, r.floor(all)
}

// studyRoughly is study under the required rules. It returns a run with no hosts.
func (s *Scheduler) studyRoughly(workloads []*workload) *run {
	r := &run{Scheduler: s, simulation: &simulation{Cluster: s.cluster}}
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
func (k *kind) sizes() []size {
	if k.frontier == nil {
		for _, o := range k.offerings {
			var holds resources.Vector
			for _, n := range []resources.Name{resources.CPU, resources.Memory, resources.NvidiaGPU, resources.Pods} {
				holds[n] = max(o.Allocatable[n]+k.free[n], 0)
			}
			if o.Available && !slices.ContainsFunc(k.frontier, func(cheaper size) bool { return covers(&cheaper.holds, &holds) }) {
				k.frontier = append(k.frontier, size{int64(o.Price), holds})
			}
		}
	}
	return k.frontier
}

// cpuShares are the ways to divide the blame for a machine's price between CPU and memory.
var cpuShares = [...]float64{0, 0.15, 0.3, 0.45, 0.6, 0.7, 0.8, 0.9, 1}

// floor is a dual bound: if no machine carries more than a share of the total for its price, no set of them is cheaper than their ratio.
func (r *run) floor(workloads []*workload) int64 {
	if len(workloads) == 0 {
		return 0
	}
	var total resources.Vector
	for _, w := range workloads {
		total = total.Plus(w.shape.requests.Times(len(w.pods)))
	}
	// There is a bound for each of cpuShares, and then for GPUs and for pod slots.
	bounds := slices.Repeat([]float64{math.Inf(1)}, len(cpuShares)+2)
	for _, name := range r.tx.PodPools() {
		for _, k := range r.poolOf(name, r.mentions).kinds {
			if !slices.ContainsFunc(workloads, func(w *workload) bool { return w.required.suits(&k.host) == "" }) {
				continue
			}
			for _, s := range k.sizes() {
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
