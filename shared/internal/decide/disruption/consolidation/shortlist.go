package consolidation

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
)

// An estimate goes through every Node. maxEstimating bounds the machines that get one, times those Nodes.
// Pools divide that by their sizes, but each gets at least minShortlist machines.
const maxEstimating, minShortlist = 500_000, 10

// shortlist orders machines by what they waste for each pod, the most first. In a cluster of many Nodes it keeps only
// some: those that waste most, and as many at random, so that machines which cannot move do not hide the rest.
func shortlist(machines []*disruption.Candidate, waste map[*disruption.Candidate]float64, nodes int, now time.Time) (listed, skipped []*disruption.Candidate) {
	perPod := func(m *disruption.Candidate) float64 { return waste[m] / float64(m.Node.Pods+1) }
	moreWaste := func(x, y *disruption.Candidate) int { return cmp.Compare(perPod(y), perPod(x)) }
	machines = slices.SortedStableFunc(slices.Values(machines), moreWaste)
	most := max(maxEstimating*len(machines)/max(nodes*nodes, 1), minShortlist)
	if len(machines) <= most {
		return machines, nil
	}
	shuffle(machines[most/2:], now)
	return slices.SortedStableFunc(slices.Values(machines[:most]), moreWaste), machines[most:]
}

// shuffle orders a list by the hour, so that entries which only look good cannot keep the others from ever being tried.
func shuffle[T any](list []T, now time.Time) {
	random := rand.New(rand.NewPCG(uint64(now.Unix()/3600), 0))
	random.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
}
