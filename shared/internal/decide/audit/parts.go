package audit

import (
	"cmp"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// To come to rest costs about the square of a cluster's size. So a larger one than this is simulated in parts, between which no pod moves.
const partPods, partNodes = 2000, 100

// A cluster of up to wholeParts is simulated whole. Of a larger one, the outliers are, and sampledParts of up to sampledPods.
const wholeParts, sampledParts, sampledPods = 3, 3, 1000

// outliers is the index of the part that stands for no other. It is empty unless the cluster is sampled.
const outliers = 0

// partition deals the machines out so that the parts are alike, and chooses those to simulate.
func (a *auditor) partition(machines []*machine) {
	count := countParts(machines, partPods)
	var rare []*machine
	simulated := count
	// Commitments put a floor under the whole bill, which a sample would not meet.
	if count > wholeParts && !a.Exhaustive && a.hourlyCommitment() == 0 {
		rare, machines = splitOutliers(machines, count)
		count = max(countParts(machines, sampledPods), sampledParts)
		simulated = sampledParts
	}
	parts := make([][]*machine, 1+count)
	parts[outliers] = rare
	machines = slices.SortedStableFunc(slices.Values(machines), func(x, y *machine) int {
		return cmp.Or(cmp.Compare(x.claim.Pool, y.claim.Pool), cmp.Compare(a.movablePrice(x), a.movablePrice(y)), cmp.Compare(x.claim.Zone(), y.claim.Zone()),
			cmp.Compare(x.claim.Labels[requirement.InstanceType], y.claim.Labels[requirement.InstanceType]), cmp.Compare(len(x.pods), len(y.pods)))
	})
	for i, m := range machines {
		parts[1+i%count] = append(parts[1+i%count], m)
	}
	// The parts with the most usual number of pods come first, and so are the sample.
	mean := podsOn(machines) / count
	distance := func(part []*machine) int { return max(podsOn(part)-mean, mean-podsOn(part)) }
	slices.SortStableFunc(parts[1:], func(x, y []*machine) int { return distance(x) - distance(y) })
	a.today, a.simulated = outcome{parts: parts, now: a.Now, evictions: make([]int, len(parts))}, 1+simulated
}

func countParts(machines []*machine, pods int) int {
	return max((podsOn(machines)+pods-1)/pods, (len(machines)+partNodes-1)/partNodes, 1)
}

func podsOn(machines []*machine) (pods int) {
	for _, m := range machines {
		pods += len(m.pods)
	}
	return pods
}

// splitOutliers takes up to a part's worth of the machines that a sample would misjudge: the dear ones, and those of small pools.
func splitOutliers(machines []*machine, parts int) (rare, common []*machine) {
	const timesMean = 4
	poolSize, total := map[string]int{}, 0.0
	for _, m := range machines {
		poolSize[m.claim.Pool]++
		total += m.listPrice()
	}
	pods := 0
	for _, m := range slices.SortedStableFunc(slices.Values(machines), func(x, y *machine) int { return cmp.Compare(y.listPrice(), x.listPrice()) }) {
		isRare := m.listPrice() > timesMean*total/float64(len(machines)) || poolSize[m.claim.Pool] < 2*parts
		if isRare && len(rare) < partNodes && pods < partPods {
			rare, pods = append(rare, m), pods+len(m.pods)
		} else {
			common = append(common, m)
		}
	}
	return rare, common
}

// movablePrice returns a machine's list price, or zero if an annotation, a budget or a policy keeps it.
func (a *auditor) movablePrice(m *machine) float64 {
	if m.claim.Owner != state.OwnedByPods || len(a.held[m.claim.ID]) > 0 {
		return 0
	}
	if a.neverConsolidated[m.claim.Pool] && slices.ContainsFunc(m.pods, (*scheduling.Pod).Reschedulable) {
		return 0
	}
	return m.listPrice()
}

// weigh totals today's machines in each part.
func (a *auditor) weigh(weight func(*machine) float64) []float64 {
	weights := make([]float64, len(a.today.parts))
	for i, part := range a.today.parts {
		for _, m := range part {
			weights[i] += weight(m)
		}
	}
	return weights
}

func sum(weights []float64) (total float64) {
	for _, w := range weights {
		total += w
	}
	return total
}

// trial is the result of an edit, in the parts that it was tried in. saving is for the whole cluster.
type trial struct {
	outcome
	saving api.Price
}

// try simulates an edit among the outliers and in the part that it bears on most. weight says how much it bears on one of today's machines.
func (a *auditor) try(rest outcome, s scenario, weight func(*machine) float64) trial {
	t, weights := trial{outcome: rest}, a.weigh(weight)
	tryIn := func(part int, scale float64) {
		before := a.billOf(t.outcome).total
		t.outcome = a.simulate(t.outcome, s, part)
		t.saving += api.Price(float64(before-a.billOf(t.outcome).total) * scale)
	}
	if weights[outliers] > 0 {
		tryIn(outliers, 1)
	}
	weights[outliers] = 0
	part := slices.Index(weights, slices.Max(weights[:a.simulated]))
	if weights[part] == 0 {
		if part = slices.Index(weights, slices.Max(weights)); weights[part] == 0 {
			return t
		}
		t.outcome = a.simulate(t.outcome, scenario{}, part) // it is not at rest yet
	}
	tryIn(part, sum(weights)/weights[part])
	t.saving = min(t.saving, a.report.HourlyPrice)
	return t
}

// inPools weighs the machines of some pools by their prices.
func inPools(names ...string) func(*machine) float64 {
	return func(m *machine) float64 {
		if !slices.Contains(names, m.claim.Pool) {
			return 0
		}
		return m.listPrice()
	}
}

// extrapolate has the parts that were not simulated change as the sampled ones did, for each dollar of their movable machines.
// It lowers their prices in the bill, and returns their evictions and the change in their number.
func (a *auditor) extrapolate(rest outcome, before bill, after *bill) (evictions, nodes int) {
	weights := a.weigh(a.movablePrice)
	sampled := sum(weights[1:a.simulated])
	if sampled == 0 {
		return 0, 0
	}
	var saved api.Price
	for i := 1; i < a.simulated; i++ {
		saved += before.of(a.today.parts[i]) - after.of(rest.parts[i])
		evictions, nodes = evictions+rest.evictions[i], nodes+len(rest.parts[i])-len(a.today.parts[i])
	}
	for _, m := range slices.Concat(rest.parts[a.simulated:]...) {
		less := min(api.Price(float64(saved)*a.movablePrice(m)/sampled), after.prices[m])
		after.prices[m], after.gross, after.total = after.prices[m]-less, after.gross-less, after.total-less
	}
	scale := sum(weights[a.simulated:]) / sampled
	return int(float64(evictions) * scale), int(float64(nodes) * scale)
}
