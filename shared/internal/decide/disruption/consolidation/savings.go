package consolidation

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption/simulation"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	defaultMinimumSavings = "10%"
	// minSpotTypes is Karpenter's figure. With fewer to choose from, each move would end on a type that is sooner interrupted.
	minSpotTypes = 15
)

// minimumSavings is in percent.
func (s *search) minimumSavings() api.Price {
	percent, _ := strconv.Atoi(strings.TrimSuffix(cmp.Or(s.pool.Spec.Disruption.MinimumSavings, defaultMinimumSavings), "%")) // it was checked when applied
	return api.Price(percent)
}

// mostAfter returns the most that the replacements of machines of some price may cost.
func (s *search) mostAfter(before api.Price) api.Price {
	return min(before*(100-s.minimumSavings())/100, before-1)
}

// savesTooLittle names no price, so that a report can group the machines that it holds for.
func (s *search) savesTooLittle(t *simulation.Trial, fillsCommitment bool) state.Reason {
	switch {
	case t.After == math.MaxInt64:
		return state.Reasonf(disruption.NoRoom, "its pods fit on no other Node, and no pool can launch a machine for them now")
	case t.After > s.mostAfter(t.Before):
		return state.Reasonf(SavesTooLittle, "no other room for its pods would save the pool's minimumSavings of %d%%", s.minimumSavings())
	}
	return cmp.Or(s.isUnbalanced(t), s.evictsTooMany(t, fillsCommitment), s.paysTooLate(t))
}

// capPrices caps each replacement's, so that the move saves the minimum whichever types EC2 has. It says why one could not then be launched.
func (s *search) capPrices(t *simulation.Trial) state.Reason {
	// As in Karpenter, a merge needs no choice of types: it cannot be repeated for ever.
	needsChoice := t.Machines() >= len(t.Candidates) &&
		slices.ContainsFunc(t.Candidates, func(m *disruption.Candidate) bool { return m.Labels[requirement.CapacityType] == string(compute.Spot) })
	slack := float64(s.mostAfter(t.Before)-t.After) / float64(max(t.HourlyPrice(), 1))
	for i := range t.Demands {
		d := &t.Demands[i]
		d.MaxPrice = new(t.Dearest[i] + price.Effective(float64(t.Offerings[i].Price)*slack))
		launch, why := s.sim.Planner.Next(s.sim.Txn, *d)
		switch {
		case launch == nil:
			return state.Reasonf(disruption.NoRoom, "its replacement cannot be launched: %s", why.Message)
		case needsChoice && launch.CapacityType() == compute.Spot && len(launch.Candidates) < minSpotTypes:
			return state.Reasonf(TooFewSpotTypes, "spot is replaced by spot only with %d cheaper types to choose from: allow more types", minSpotTypes)
		}
	}
	return state.Reason{}
}

func describeSavings(t *simulation.Trial) string {
	return fmt.Sprintf("moving the pods saves $%s of $%s an hour", t.Before-t.After, t.Before)
}
