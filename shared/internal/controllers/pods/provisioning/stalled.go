package provisioning

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// maxStalledAge bounds how long a plan is reused.
const maxStalledAge = 5 * time.Minute

// stalledPlan is one in which every pod waits for room under a limit. That can last for days, so it is reused while its inputs stay as they are.
type stalledPlan struct {
	plan   *scheduling.Plan
	inputs planInputs
	made   time.Time
}

type planInputs struct {
	cluster cycle.Revision
	table   string
}

// stalledPlanOf returns the zero value for any other plan.
func stalledPlanOf(tx *state.Txn, in scheduling.Input, plan *scheduling.Plan) stalledPlan {
	otherReason := func(u scheduling.Unplaced) bool { return u.Reason.Code != provisioning.LimitReached }
	if !isAtRest(in) || len(plan.Placed)+len(plan.Demands) > 0 || slices.ContainsFunc(plan.Unplaced, otherReason) {
		return stalledPlan{}
	}
	return stalledPlan{plan, inputsOf(tx, in), tx.Now}
}

// planFor returns nil unless the plan still holds.
func (s stalledPlan) planFor(tx *state.Txn, in scheduling.Input) *scheduling.Plan {
	if s.plan == nil || !isAtRest(in) || tx.Now.Sub(s.made) > maxStalledAge || s.inputs != inputsOf(tx, in) {
		return nil
	}
	return s.plan
}

// isAtRest reports whether no machine is coming or going, and EC2 has not been called in this cycle.
func isAtRest(in scheduling.Input) bool {
	return len(in.Machines)+len(in.Leaving) == 0 && reflect.ValueOf(in.History).IsZero()
}

// inputsOf has the versions of the records, and what in them lapses with time.
func inputsOf(tx *state.Txn, in scheduling.Input) planInputs {
	var table strings.Builder
	fmt.Fprintln(&table, tx.Unavailable().Version, tx.Unavailable().HasLapsed(tx.Now), tx.Pricing().UID, tx.Pricing().Version, tx.OverlayIndex().Version, tx.Catalog().ID)
	for _, q := range tx.AllQuotas() {
		fmt.Fprintln(&table, q.UID, q.Version)
	}
	for _, pool := range tx.AllPools() {
		fmt.Fprintln(&table, pool.UID, pool.Version, tx.ClassRecord(pool.ClassName()).Version, tx.UsageOf(pool.Name).Version,
			provisioning.PoolBlocker(tx, pool).Code, provisioning.BehindOthers(tx, pool, provisioning.Demand{Owner: state.OwnedByPods}))
	}
	return planInputs{cycle.RevisionOf(in.Cluster), table.String()}
}
