package audit

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/budget"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// withoutWaits returns a pool's settings as they are once consolidateAfter has passed, and while its budgets allow the most.
// Their sizes stay, since they decide how many Nodes a move can merge. A percentage is of the whole pool, of which a simulation sees one part.
func withoutWaits(d api.Disruption, parts int, now time.Time) api.Disruption {
	if d.ConsolidateAfter != api.Never {
		d.ConsolidateAfter = ""
	}
	budgets := d.Budgets
	if len(budgets) == 0 {
		budgets = []api.Budget{{}}
	}
	d.Budgets = []api.Budget{{Nodes: "100%"}}
	for _, reason := range []string{string(state.Empty), string(state.Underutilized), string(state.Drifted)} {
		at := widestWindow(budgets, reason, now)
		for _, b := range budgets {
			closed := b
			closed.Nodes = "0"
			if active := budget.AllowedFor(reason, []api.Budget{closed}, 1, at) == 0; active {
				d.Budgets = append(d.Budgets, api.Budget{Nodes: timesParts(b, parts), Reasons: []string{reason}})
			}
		}
	}
	return d
}

// widestWindow returns when, within a month, some budgets allow the most for a reason.
func widestWindow(budgets []api.Budget, reason string, now time.Time) time.Time {
	const maxChanges, nodes = 200, 100
	best, at := now, now
	for range maxChanges {
		changes := budget.Changes(budgets, at)
		if len(changes) == 0 {
			break
		}
		if at = slices.MinFunc(changes, time.Time.Compare); at.After(now.AddDate(0, 1, 0)) {
			break
		}
		if budget.AllowedFor(reason, budgets, nodes, at) > budget.AllowedFor(reason, budgets, nodes, best) {
			best = at
		}
	}
	return best
}

func timesParts(b api.Budget, parts int) string {
	if b.Nodes != "" && !strings.HasSuffix(b.Nodes, "%") {
		return b.Nodes
	}
	percent := budget.AllowedFor("", []api.Budget{{Nodes: b.Nodes}}, 100, time.Time{})
	return strconv.Itoa(min(percent*parts, 100)) + "%"
}

// mostAtOnce returns how many of a pool's Nodes its budgets ever let go together for a reason.
func (a *auditor) mostAtOnce(pool *api.NodePool, reason state.TerminationReason, nodes int) int {
	budgets := pool.Spec.Disruption.Budgets
	return budget.AllowedFor(string(reason), budgets, nodes, widestWindow(budgets, string(reason), a.Now))
}

// budgetsForbid reports whether a pool's never allow one of the two reasons that save money.
func (a *auditor) budgetsForbid(pool *api.NodePool) bool {
	return a.mostAtOnce(pool, state.Underutilized, 1) == 0 || a.mostAtOnce(pool, state.Empty, 1) == 0
}
