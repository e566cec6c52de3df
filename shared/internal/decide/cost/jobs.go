package cost

import "github.com/fleetwright/fleetwright/shared/internal/state"

// JobTotals sums the profiles' daily costs by repository or by workflow. They are amounts and not rates, so each is all correction.
func JobTotals(days []*state.JobCosts, by state.Dimension) (totals []*state.CostTotal) {
	byKey := map[state.CostKey]*state.CostTotal{}
	for _, day := range days {
		for _, w := range day.Workflows {
			key := state.CostKey{Dimension: by, Name: w.Repository, Day: day.Day}
			if by == state.ByWorkflow {
				key.Name += "/" + w.Workflow
			}
			if byKey[key] == nil {
				byKey[key] = &state.CostTotal{CostKey: key}
				totals = append(totals, byKey[key])
			}
			byKey[key].Correction = byKey[key].Correction.Plus(w.Cost, 1)
		}
	}
	return totals
}
