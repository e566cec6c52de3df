package consolidation

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
)

// The packer takes most of a look's time. maxPacking bounds that for a pool, in pods. A run costs trialPods before its first.
const maxPacking, trialPods = 8000, 50

// search looks for savings in one pool. An estimate is cheap, so many sets of machines get one, and only the best go to the packer.
type search struct {
	*look
	pool *pool
	pacing
	// queue is ordered by yield, the highest first.
	queue []prospect
}

// prospect is a set of machines that may be worth repacking.
type prospect struct {
	machines []*machine
	// yield is the most that a move could save for each pod that it evicts. It was estimated when the plan had this many moves.
	yield float64
	moves int
	paced bool
}

// save repacks the machines that cost more than their pods need.
func (l *look) save(p *pool) {
	machines := l.candidates(p, Underutilized, func(m *machine) bool {
		return m.blocked.Code == "" || m.blocked.Code == BudgetClosed && !m.isEmpty() // the budget for drift may be the stricter
	})
	if most := min(l.allowed(p, Underutilized), MaxClaims); most > 0 && len(machines) > 0 {
		s := &search{look: l, pool: p, pacing: l.pacingOf(p)}
		for _, set := range s.setsOf(machines, most) {
			s.enqueue(set)
		}
		s.run()
	}
	l.postpone(p, Underutilized, machines)
}

// setsOf returns those to estimate, of up to a size: each machine alone, and runs of those that waste most for each of their pods.
// Pods that spread cannot change zones, so each zone has runs of its own too.
func (s *search) setsOf(machines []*machine, most int) [][]*machine {
	waste := func(m *machine) float64 { return (float64(m.price()) - float64(m.worth)) / float64(len(m.pods)+1) }
	machines = slices.SortedStableFunc(slices.Values(machines), func(x, y *machine) int { return cmp.Compare(waste(y), waste(x)) })
	sets := slices.Collect(slices.Chunk(machines, 1))
	if s.growing {
		machines = slices.DeleteFunc(slices.Clone(machines), (*machine).isReplacement)
	}
	const anyZone = ""
	byZone := map[string][]*machine{anyZone: machines}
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
				if !slices.ContainsFunc(sets, func(known []*machine) bool { return slices.Equal(known, run) }) {
					sets = append(sets, run)
				}
			}
		}
	}
	return sets
}

// enqueue estimates a set, and keeps it if a move could pass.
func (s *search) enqueue(set []*machine) {
	t := trialOf(set)
	why := s.expectation(set)
	if why.Code == "" {
		t.after = api.Price(s.scheduler.Estimate(t.nodes, s.options()))
		why = s.savesTooLittle(t)
	}
	if why.Code != "" {
		t.refuse(why)
		return
	}
	next := prospect{set, t.yield(), len(s.plan.Moves), s.isPaced(t)}
	i, _ := slices.BinarySearchFunc(s.queue, next, func(x, y prospect) int { return cmp.Compare(y.yield, x.yield) })
	s.queue = slices.Insert(s.queue, i, next)
}

func (s *search) run() {
	for packed := 0; len(s.queue) > 0 && packed < maxPacking; {
		next := s.queue[0]
		s.queue = s.queue[1:]
		switch {
		case len(next.machines) > s.allowed(s.pool, Underutilized), slices.ContainsFunc(next.machines, func(m *machine) bool { return m.chosen }):
		case next.moves < len(s.plan.Moves): // a move has taken some of the spare room since
			s.enqueue(next.machines)
		default:
			s.attempt(next)
			before := packed
			packed += trialPods + trialOf(next.machines).pods
			if before < maxPacking/2 && packed >= maxPacking/2 {
				s.shuffle()
			}
		}
	}
}

func (s *search) attempt(next prospect) {
	options := s.options()
	if next.paced {
		options.Surcharge = int64(machineSurcharge * s.meanPod)
	}
	t := s.try(next.machines, options)
	why := cmp.Or(s.obstacle(t), s.savesTooLittle(t))
	if why.Code == "" {
		why = s.capPrices(t)
	}
	if why.Code != "" {
		t.refuse(why)
		return
	}
	s.start(s.pool, Underutilized, t, t.describeSavings())
}

// shuffle orders the queue by the hour, so that sets which only look good cannot keep the others from ever being tried.
func (s *search) shuffle() {
	random := rand.New(rand.NewPCG(uint64(s.tx.Now.Unix()/3600), 0))
	random.Shuffle(len(s.queue), func(i, j int) { s.queue[i], s.queue[j] = s.queue[j], s.queue[i] })
}
