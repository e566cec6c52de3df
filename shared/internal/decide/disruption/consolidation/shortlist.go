package consolidation

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
)

// An estimate goes through every Node. maxEstimating bounds the machines that get one, times those Nodes.
const maxEstimating = 500_000

// shortlist orders machines by what they waste for each pod, the most first. In a cluster of many Nodes it keeps only
// some: those that waste most, and as many at random, so that machines which cannot move do not hide the rest.
func shortlist(machines []*disruption.Candidate, waste map[*disruption.Candidate]float64, nodes int, now time.Time) []*disruption.Candidate {
	perPod := func(m *disruption.Candidate) float64 { return waste[m] / float64(m.Node.Pods+1) }
	moreWaste := func(x, y *disruption.Candidate) int { return cmp.Compare(perPod(y), perPod(x)) }
	machines = slices.SortedStableFunc(slices.Values(machines), moreWaste)
	if most := max(maxEstimating/max(nodes, 1), 2*disruption.MaxClaims); len(machines) > most {
		shuffle(machines[most/2:], now)
		machines = slices.SortedStableFunc(slices.Values(machines[:most]), moreWaste)
	}
	return machines
}

// shuffle orders a list by the hour, so that entries which only look good cannot keep the others from ever being tried.
func shuffle[T any](list []T, now time.Time) {
	random := rand.New(rand.NewPCG(uint64(now.Unix()/3600), 0))
	random.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
}
