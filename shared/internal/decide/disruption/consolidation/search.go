package consolidation

import (
	"cmp"
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption/simulation"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// The packer takes most of an evaluation's time. maxPacking bounds that for a pool, in pods. A run costs trialPods before its first.
const maxPacking, trialPods = 8000, 50

// A machine is worth adding to a move if, for each of its pods, it saves marginalYield times what a mean pod costs, or nearYield of what the best set saves.
const marginalYield, nearYield = 1.2, 0.8

// search looks for savings in one pool. An estimate is cheap, so many sets of machines get one, and only the best go to the packer.
type search struct {
	*disruption.Evaluation
	sim  *simulation.Simulator
	pool *disruption.Group
	// waste is about how much more each costs than new machines for its pods would.
	waste map[*disruption.Candidate]float64
	pacing
	// weightPrice is as priceOfWeight says.
	weightPrice float64
	// queue is ordered by yield, the highest first, until it is shuffled.
	queue    []prospect
	shuffled bool
	// interrupted ends the search.
	interrupted func() bool
}

// prospect is a set of machines that may be worth repacking.
type prospect struct {
	machines []*disruption.Candidate
	// yield is the most that a move could save for each pod that it evicts. It was estimated when the plan had this many moves.
	yield float64
	moves int
	pods  int
}

// setsOf returns those to estimate, of up to a size: each machine alone, and runs of those that waste most for each of their pods.
// Pods that spread cannot change zones, so each zone has runs of its own too.
func (s *search) setsOf(machines []*disruption.Candidate, most int) [][]*disruption.Candidate {
	machines, skipped := shortlist(machines, s.waste, len(s.sim.Cluster.Nodes()), s.sim.Txn.Now)
	for _, m := range skipped {
		m.Block(state.Reasonf(NotExamined, "the cluster is large, so each search covers the pool's most wasteful machines and a sample of the others, which changes hourly"))
	}
	sets := slices.Collect(slices.Chunk(machines, 1))
	for size := 2; size <= min(most, len(machines)); size++ {
		sets = append(sets, machines[:size])
	}
	const anyZone = ""
	byZone := map[string][]*disruption.Candidate{anyZone: machines}
	for _, m := range machines {
		byZone[m.Zone()] = append(byZone[m.Zone()], m)
	}
	for _, zone := range slices.Sorted(maps.Keys(byZone)) {
		for size := most; size > 1; size = size * 2 / 3 {
			runs := slices.Collect(slices.Chunk(byZone[zone], size))
			if size < most || zone == anyZone {
				runs = runs[:min(len(runs), 2)]
			}
			for _, run := range runs {
				if !slices.ContainsFunc(sets, func(known []*disruption.Candidate) bool { return slices.Equal(known, run) }) {
					sets = append(sets, run)
				}
			}
		}
	}
	return sets
}

// enqueue estimates a set, and keeps it if a move could pass.
func (s *search) enqueue(set []*disruption.Candidate) {
	if s.interrupted() {
		return
	}
	t := s.sim.TrialOf(set)
	why := disruption.Expecting
	if !s.sim.IsExpected(t) {
		t.After = s.sim.Estimate(t, s.options(t))
		why = cmp.Or(s.awaitsSpareRoom(t), s.savesTooLittle(t, s.mayFillCommitment(t)))
	}
	if why.Code != "" {
		refuse(t, why)
		return
	}
	next := prospect{set, yield(t), s.Started(), max(t.Pods, 1)}
	i, _ := slices.BinarySearchFunc(s.queue, next, func(x, y prospect) int { return cmp.Compare(y.yield, x.yield) })
	s.queue = slices.Insert(s.queue, i, next)
}

func (s *search) run() {
	for packed := 0; len(s.queue) > 0 && packed < maxPacking && !s.interrupted(); {
		next := s.pop()
		switch {
		case len(next.machines) > s.Allowed(s.pool, state.Underutilized), slices.ContainsFunc(next.machines, func(m *disruption.Candidate) bool { return m.Chosen }):
		case next.moves < s.Started(): // a move has taken some of the spare room since
			s.enqueue(next.machines)
		default:
			s.attempt(next)
			before := packed
			packed += trialPods + s.sim.TrialOf(next.machines).Pods
			if before < maxPacking/2 && packed >= maxPacking/2 {
				s.shuffled = true
				shuffle(s.queue, s.sim.Txn.Now)
			}
		}
	}
}

// pop takes the set that saves most in all, of those whose machines are worth adding. Machines that are repacked one by one
// each leave a small machine behind, and their pods are then evicted again to merge those.
func (s *search) pop() prospect {
	price := min(marginalYield*s.meanPod, nearYield*s.queue[0].yield)
	gain := func(p prospect) float64 { return (p.yield - price) * float64(p.pods) }
	best := 0
	for i := 1; !s.shuffled && i < len(s.queue); i++ {
		if gain(s.queue[i]) > gain(s.queue[best]) {
			best = i
		}
	}
	next := s.queue[best]
	s.queue = slices.Delete(s.queue, best, best+1)
	return next
}

func (s *search) attempt(next prospect) {
	t := s.sim.Try(next.machines, s.options(s.sim.TrialOf(next.machines)))
	why := cmp.Or(s.Obstacle(s.pool, state.Underutilized, t.Candidates, s.sim.RoomOf(t)), s.savesTooLittle(t, t.Uncovered < 0))
	if why.Code == "" {
		why = s.capPrices(t)
	}
	if why.Code != "" {
		refuse(t, why)
		return
	}
	s.Start(s.pool, state.Underutilized, t.Candidates, s.sim.RoomOf(t), describeSavings(t))
	s.poolPrice -= t.Before - t.After
}
