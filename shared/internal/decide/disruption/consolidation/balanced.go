package consolidation

import (
	"cmp"

	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption/simulation"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/decide/steering"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// balancedScore is Karpenter's least ratio of the share of a pool's price that a move saves to the share of its weight that it disrupts.
const balancedScore = 0.5

// weightOf is Karpenter's cost of disrupting some Nodes: one for each, and for each of its pods more or less by deletion cost and priority.
func weightOf(nodes []*scheduling.Node) (weight float64) {
	for _, n := range nodes {
		weight++
		for _, p := range n.ReschedulablePods() {
			weight += min(max(1+float64(steering.UsersCost(p.Pod))/(1<<27)+float64(*cmp.Or(p.Spec.Priority, new(int32)))/(1<<25), 0), 10)
		}
	}
	return weight
}

// priceOfWeight returns what a pool whose consolidationPolicy is Balanced must save for each unit of weight, and zero for any other.
func (s *search) priceOfWeight(all *simulation.Trial) float64 {
	if s.pool.Spec.Disruption.ConsolidationPolicy != "Balanced" {
		return 0
	}
	return balancedScore * float64(all.Before) / max(weightOf(all.Nodes), 1)
}

// isUnbalanced holds whatever the pool wastes, however old its machines are, and whatever its minimumSavings.
func (s *search) isUnbalanced(t *simulation.Trial) state.Reason {
	if s.weightPrice == 0 || float64(t.Before-t.After) >= s.weightPrice*weightOf(t.Nodes) {
		return state.Reason{}
	}
	return state.Reasonf(EvictsTooMany, "the pool's consolidationPolicy is Balanced, and a move would not save half a percent of the pool's price for each percent of its pods that it evicts")
}
