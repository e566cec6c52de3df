package consolidation

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	defaultMinimumSavings = "10%"
	// minSpotTypes is Karpenter's figure. With fewer to choose from, each move would end on a type that is sooner interrupted.
	minSpotTypes = 15
)

// save repacks the machines that cost more than their pods need.
func (l *look) save(p *pool) {
	machines := l.candidates(p, Underutilized, func(m *machine) bool { return m.blocked.Code == "" })
	work := func(m *machine) float64 {
		r := m.node.Requests()
		return float64(r[resources.CPU]*8+r[resources.Memory]>>20) / float64(m.price()+1)
	}
	slices.SortStableFunc(machines, func(x, y *machine) int { return cmp.Compare(work(x), work(y)) })
	for tries := 0; len(machines) > 0 && l.allowed(p, Underutilized) > 0 && tries < 30; tries++ {
		for size := min(len(machines), l.allowed(p, Underutilized), MaxClaims); size > 0; size /= 2 {
			t := l.try(machines[:size], scheduling.Options{Quick: true})
			why := l.judge(p, t)
			if why.Code == "" {
				l.start(p, Underutilized, t, t.describeSavings())
				machines = machines[size:]
				break
			}
			if size == 1 {
				machines[0].block(why)
				machines = machines[1:]
			}
		}
	}
	for _, m := range machines {
		m.block(p.budgetClosed(Underutilized))
	}
}

func (p *pool) minimumSavings() api.Price {
	percent, _ := strconv.Atoi(strings.TrimSuffix(cmp.Or(p.Spec.Disruption.MinimumSavings, defaultMinimumSavings), "%")) // it was checked when applied
	return api.Price(percent)
}

// mostAfter returns the most that the replacements of machines of some price may cost.
func (p *pool) mostAfter(before api.Price) api.Price {
	return min(before*(100-p.minimumSavings())/100, before-1)
}

// judge says why a trial is not worth making. If it is, it caps the price of each replacement, so
// that the move saves the minimum whichever types EC2 has.
func (l *look) judge(p *pool, t *trial) state.Reason {
	if why := l.obstacle(t); why.Code != "" {
		return why
	}
	most := p.mostAfter(t.before)
	if t.after > most {
		return state.Reasonf(SavesTooLittle, "it costs $%s an hour, and other room for its pods would cost $%s, which does not save the pool's minimumSavings of %d%%",
			t.before, t.after, p.minimumSavings())
	}
	wasSpot := slices.ContainsFunc(t.machines, func(m *machine) bool { return m.Labels[requirement.CapacityType] == string(compute.Spot) })
	for i := range t.Demands {
		d, cheapest := &t.Demands[i], t.Offerings[i]
		d.MaxPrice = max(cheapest.Price*int64(most)/max(int64(t.after), 1), 1) // zero would be no cap
		launch, why := l.planner.Next(l.tx, *d)
		switch {
		case launch == nil:
			return state.Reasonf(NoRoom, "its replacement cannot be launched: %s", why.Message)
		case wasSpot && launch.CapacityType() == compute.Spot && len(launch.Candidates) < minSpotTypes:
			return state.Reasonf(TooFewSpotTypes, "spot is replaced by spot only with %d cheaper types to choose from, and there are %d: allow more types",
				minSpotTypes, len(launch.Candidates))
		}
	}
	return state.Reason{}
}

func (t *trial) describeSavings() string {
	return fmt.Sprintf("moving the pods saves $%s of $%s an hour", t.before-t.after, t.before)
}
