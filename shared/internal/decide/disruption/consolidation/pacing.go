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

// Under traffic that changes, there is always some move that saves minimumSavings, and taking each would evict a pod many times a day.
// So an eviction has a price, which a move must save. The figures were found by trial, on package podbench's day of 900 pods.
const (
	// fullEvictionPrice is that in a pool that wastes nothing, in units of what its mean pod costs. It falls evenly toward nothing at urgentWaste,
	// but never below leastEvictionPrice.
	fullEvictionPrice  = 2.4
	urgentWaste        = 0.35
	leastEvictionPrice = 0.25
	// That price is for a saving that lasts a day. On older machines it is likely to last as long again as they have, so less will do.
	savingLasts = 24 * time.Hour
	// longestWait keeps the wait for a tiny saving from overflowing.
	longestWait = 365 * savingLasts

	// The packer may pay for this many mean pods to do with one machine fewer, as a small one would soon be moved again.
	// It never pays more than half of what the move must save.
	machineSurcharge = 2.0
)

// pacing is what a pool's moves are weighed against.
type pacing struct {
	// poolPrice takes the moves that have been started as done. leastPrice is about the least that its pods could cost, and meanPod that for each.
	poolPrice           api.Price
	leastPrice, meanPod float64
}

// evictionPrice is what a move must save for each pod that it evicts.
func (s *search) evictionPrice() float64 {
	if s.minimumSavings() == 0 {
		return 0
	}
	waste := max(1-s.leastPrice/float64(max(s.poolPrice, 1)), 0)
	return s.meanPod * max(fullEvictionPrice*(1-waste/urgentWaste), leastEvictionPrice)
}

// pacingOf also fills in each machine's waste.
func (s *search) pacingOf(all *simulation.Trial) pacing {
	worth := s.sim.Scheduler().WorthOf(all.Nodes, s.sim.Options(s.weight()))
	// What a commitment covers counts as much as the spot that it stands in for. Otherwise every covered machine would look wasteful.
	value := func(t *simulation.Trial) float64 {
		return float64(t.Before - api.Price(float64(s.sim.Covered(t))*(1-worth.OfOnDemand)))
	}
	for i, m := range all.Candidates {
		s.waste[m] = value(s.sim.TrialOf([]*disruption.Candidate{m})) - float64(worth.Each[i])
	}
	poolPrice := max(value(all), 1)
	least := min(float64(worth.Together), poolPrice)
	return pacing{api.Price(poolPrice), least, least / float64(max(all.Pods, 1))}
}

// weight is the pool's. No saving takes pods to a lighter one.
func (s *search) weight() int { return s.sim.Txn.WeightOf(s.pool.Name) }

// options keeps the spare room out of a move while another counts on it, as kube-scheduler would not share it out as they were planned.
func (s *search) options(t *simulation.Trial) scheduling.Options {
	options := s.sim.Options(s.weight())
	options.Quick, options.NoSpareRoom = true, s.pool.SpareRoomTaken
	options.Surcharge = int64(min(machineSurcharge*s.meanPod, float64(t.Before-s.mostAfter(t.Before))/2))
	return options
}

// awaitsSpareRoom holds back a move that would buy room which it can soon have for nothing. Its new machines would only be emptied again.
func (s *search) awaitsSpareRoom(t *simulation.Trial) state.Reason {
	options := s.options(t)
	if !options.NoSpareRoom {
		return state.Reason{}
	}
	options.NoSpareRoom = false
	if t.After-s.sim.Estimate(t, options) <= t.Before-s.mostAfter(t.Before) {
		return state.Reason{}
	}
	return state.Reasonf(disruption.Busy, "its pods could use the pool's spare room, which another move counts on just now")
}

func newestOf(t *simulation.Trial) *disruption.Candidate {
	return slices.MaxFunc(t.Candidates, func(x, y *disruption.Candidate) int { return x.Launched.Compare(y.Launched) })
}

// mayFillCommitment reports whether a move could use an idle commitment, which an estimate does not tell.
func (s *search) mayFillCommitment(t *simulation.Trial) bool {
	return len(s.sim.Scheduler().Coverage().WithRoom()) > 0 && s.sim.Covered(t) == 0
}

// evictsTooMany holds back a move until it is likely to earn back the price of its evictions. It lets one go that
// saves minimumSavings of the whole pool, as few such can follow each other, and one that fills an idle commitment.
func (s *search) evictsTooMany(t *simulation.Trial, fillsCommitment bool) state.Reason {
	savesOnPool := s.poolPrice-(t.Before-t.After) <= s.mostAfter(s.poolPrice)
	if yield(t) >= s.evictionPrice() || savesOnPool || fillsCommitment {
		return state.Reason{}
	}
	payback := min(float64(savingLasts)*s.evictionPrice()/yield(t), float64(longestWait))
	if !s.RequeueAt(newestOf(t).Launched.Add(time.Duration(payback))) {
		return state.Reason{}
	}
	return state.Reasonf(EvictsTooMany, "a move would save little for each pod that it evicts, and the pool wastes little as a whole, so it waits until the machine is older: "+
		"to take every saving at once, set minimumSavings to 0%%")
}
