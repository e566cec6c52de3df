package consolidation

import (
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption/simulation"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Under traffic that changes, there is always some move that saves minimumSavings, and taking each would evict a pod
// many times a day. These hold most of them back. They were found by trial, on package podbench's day of 900 pods.
const (
	// Nothing is held back in a pool that wastes this share of its price, nor on machines that have run for this long.
	urgentWaste = 0.25
	matureAge   = 24 * time.Hour
	// A pool is growing if it has launched for pending pods on two occasions within growthWindow.
	growthWindow  = 15 * time.Minute
	growthSpacing = 2 * time.Minute

	// leastYield is what a move must save for each pod that it evicts, in units of what the pool's mean pod costs.
	leastYield = 1.0
	// mergeYield stands in for it in a growing pool, for machines that were launched for pending pods. Those
	// are small, as few pods come at a time, and only a merge saves what their DaemonSets cost.
	mergeYield = 0.2
	// mergePods is the least that such a merge must move, or its machine would be small too.
	mergePods = 12
	// machineSurcharge is what the packer may pay to do with one machine fewer, in the same unit. A small one would soon be moved again.
	machineSurcharge = 2.0
)

// pacing is what a pool asks of a move besides minimumSavings.
type pacing struct {
	// meanPod is the unit of yields. It is zero if nothing is held back.
	meanPod   float64
	poolPrice api.Price
	// growing is as isGrowing says. merging is set if the pool then also wastes minimumSavings as a whole.
	growing, merging bool
}

// pacingOf also fills in each machine's waste, and what else the search knows of the pool as a whole.
func (s *search) pacingOf(p *disruption.Group) pacing {
	all := s.sim.TrialOf(slices.DeleteFunc(slices.Clone(p.Candidates), func(m *disruption.Candidate) bool {
		return m.Node == nil || m.Joining() || m.Chosen || m.Blocked.Code == disruption.Busy
	}))
	s.weightPrice, s.keptSince = s.priceOfWeight(all), s.roomKeptSince(all)
	worth := s.sim.Scheduler().WorthOf(all.Nodes, s.sim.Options(s.weight()))
	// What a commitment covers counts as much as the spot that it stands in for. Otherwise every covered machine would look wasteful.
	value := func(t *simulation.Trial) api.Price {
		return t.Before - api.Price(float64(s.sim.Covered(t))*(1-worth.OfOnDemand))
	}
	for i, m := range all.Candidates {
		s.waste[m] = float64(value(s.sim.TrialOf([]*disruption.Candidate{m}))) - float64(worth.Each[i])
	}
	poolPrice, least := value(all), api.Price(worth.Together)
	if float64(least) <= float64(poolPrice)*(1-urgentWaste) || s.minimumSavings() == 0 {
		return pacing{}
	}
	growing := s.isGrowing(p)
	return pacing{
		meanPod: float64(min(least, poolPrice)) / float64(max(all.Pods, 1)), poolPrice: poolPrice,
		growing: growing, merging: growing && least <= s.mostAfter(poolPrice),
	}
}

// weight is the pool's. No saving takes pods to a lighter one.
func (s *search) weight() int { return s.sim.Txn.WeightOf(s.pool.Name) }

// options keeps the spare room out of a move if it is spoken for. In a growing pool the next pods will fill it, so using it would
// save nothing. And kube-scheduler would not share it out between two moves as they were planned.
func (s *search) options() scheduling.Options {
	options := s.sim.Options(s.weight())
	options.Quick, options.NoSpareRoom = true, s.growing || !s.keptSince.IsZero() || s.pool.SpareRoomTaken
	return options
}

func isReplacement(m *disruption.Candidate) bool { return m.Move != "" }

func (s *search) isGrowing(p *disruption.Group) bool {
	var launches []time.Time
	for _, m := range p.Candidates {
		if !isReplacement(m) && m.Launched.Add(growthWindow).After(s.sim.Txn.Now) {
			launches = append(launches, m.Launched)
		}
	}
	slices.SortFunc(launches, time.Time.Compare)
	return len(launches) > 0 && launches[len(launches)-1].Sub(launches[0]) >= growthSpacing && s.RequeueAt(launches[0].Add(growthWindow))
}

// isPaced is false for mature machines, for a move that saves minimumSavings of the whole pool, and for one that fills an idle commitment.
func (s *search) isPaced(t *simulation.Trial) bool {
	newest := slices.MaxFunc(t.Candidates, func(x, y *disruption.Candidate) int { return x.Launched.Compare(y.Launched) })
	return t.Uncovered >= 0 && t.Before-t.After < s.poolPrice*s.minimumSavings()/100 && s.RequeueAt(newest.Launched.Add(matureAge))
}

// evictsTooMany holds back a move that saves little for each of its pods.
func (s *search) evictsTooMany(t *simulation.Trial) state.Reason {
	least := leastYield
	if s.merging && len(t.Candidates) > 1 && t.Pods >= mergePods && !slices.ContainsFunc(t.Candidates, isReplacement) {
		least = mergeYield
	}
	if yield(t) >= least*s.meanPod || !s.isPaced(t) {
		return state.Reason{}
	}
	return state.Reasonf(EvictsTooMany, "a move would save little for each pod that it evicts, and the pool wastes little as a whole, so it waits until the machine is a day old: "+
		"to take every saving at once, set minimumSavings to 0%%")
}
