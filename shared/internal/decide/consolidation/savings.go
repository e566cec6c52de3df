package consolidation

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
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
func (p *pool) minimumSavings() api.Price {
	percent, _ := strconv.Atoi(strings.TrimSuffix(cmp.Or(p.Spec.Disruption.MinimumSavings, defaultMinimumSavings), "%")) // it was checked when applied
	return api.Price(percent)
}

// mostAfter returns the most that the replacements of machines of some price may cost.
func (p *pool) mostAfter(before api.Price) api.Price {
	return min(before*(100-p.minimumSavings())/100, before-1)
}

// savesTooLittle names no price, so that a report can group the machines that it holds for.
func (s *search) savesTooLittle(t *trial) state.Reason {
	switch {
	case t.after == math.MaxInt64:
		return state.Reasonf(NoRoom, "its pods fit on no other Node, and no pool can launch a machine for them now")
	case t.after > s.pool.mostAfter(t.before) && s.options().NoSpareRoom:
		return state.Reasonf(SavesTooLittle, "the pool's spare room is kept for new or moving pods just now, and new machines would not save its minimumSavings of %d%%",
			s.pool.minimumSavings())
	case t.after > s.pool.mostAfter(t.before):
		return state.Reasonf(SavesTooLittle, "no other room for its pods would save the pool's minimumSavings of %d%%", s.pool.minimumSavings())
	}
	return s.evictsTooMany(t)
}

// capPrices caps each replacement's, so that the move saves the minimum whichever types EC2 has. It says why one could not then be launched.
func (s *search) capPrices(t *trial) state.Reason {
	// As in Karpenter, a merge needs no choice of types: it cannot be repeated for ever.
	needsChoice := t.Machines() >= len(t.machines) &&
		slices.ContainsFunc(t.machines, func(m *machine) bool { return m.Labels[requirement.CapacityType] == string(compute.Spot) })
	slack := float64(s.pool.mostAfter(t.before)) / float64(max(t.after, 1))
	for i := range t.Demands {
		d := &t.Demands[i]
		d.MaxPrice = new(price.Effective(float64(t.Offerings[i].Price) * slack))
		launch, why := s.planner.Next(s.tx, *d)
		switch {
		case launch == nil:
			return state.Reasonf(NoRoom, "its replacement cannot be launched: %s", why.Message)
		case needsChoice && launch.CapacityType() == compute.Spot && len(launch.Candidates) < minSpotTypes:
			return state.Reasonf(TooFewSpotTypes, "spot is replaced by spot only with %d cheaper types to choose from: allow more types", minSpotTypes)
		}
	}
	return state.Reason{}
}

func (t *trial) describeSavings() string {
	return fmt.Sprintf("moving the pods saves $%s of $%s an hour", t.before-t.after, t.before)
}
