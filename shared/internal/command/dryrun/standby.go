package dryrun

import (
	"context"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/model/budget"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// IdleCost is what a pool's standby machines cost at the cheapest offerings of their zones, if nobody adopts them.
type IdleCost struct {
	NodePool string `json:"nodePool"`
	Count    int    `json:"count"`
	// HourlyPrice is for all of them. MonthlyPrice is for the part of 730 hours that the schedule keeps them.
	HourlyPrice  api.Price `json:"hourlyPrice"`
	MonthlyPrice api.Price `json:"monthlyPrice"`
}

// adopt gives a request the standby machines that suit it, and reports whether there were any.
func (r *dryRun) adopt(sequence *provisioning.LaunchSequence, request *state.Request) bool {
	adoptions := sequence.Adoptions(r.planner, r.tx, []*state.Request{request})
	for _, a := range adoptions {
		r.tx.Adopt(a.Claim, a.By)
		r.Adopted = append(r.Adopted, Machine{Name: a.Claim.ID, NodePool: a.Claim.Pool, Message: "by request " + request.Name})
	}
	r.tx.Flush()
	return len(adoptions) > 0
}

// giveWay ends the standby machines that are in a demand's way, and reports whether there were any.
func (r *dryRun) giveWay(why state.Reason) bool {
	ended := r.tx.GiveWay(why)
	for _, c := range ended {
		r.end(&r.Ended, c, c.Termination.Message)
	}
	return len(ended) > 0
}

// keepStandbys comes last, since standby machines get the room that all other demand leaves.
func (r *dryRun) keepStandbys(context.Context, []manifest.Document) error {
	for _, pool := range r.tx.AllPools() {
		listed := slices.ContainsFunc(r.Objects, func(o Object) bool { return o.Ref == api.Ref{Kind: api.KindNodePool, Name: pool.Name} })
		why := r.refill(pool)
		if listed {
			r.wait(api.KindNodePool, pool.Name, why)
			r.reportIdleCost(pool)
		}
	}
	return nil
}

func (r *dryRun) refill(pool *state.Pool) state.Reason {
	r.moveReplicas(pool, &replicas{owner: state.OwnedByStandby, claims: r.tx.Standbys(pool.Name)})
	for {
		l, why := r.planner.NextStandby(r.tx, pool, provisioning.History{})
		if l == nil {
			return why
		}
		r.assumeLaunched(l, "")
	}
}

func (r *dryRun) reportIdleCost(pool *state.Pool) {
	spec := pool.Spec.Standby
	if spec == nil || pool.Deleting() {
		return
	}
	hourly, why := r.planner.StandbyPrice(r.tx, pool)
	window, err := budget.ParseWindow(spec.Schedule, spec.Duration)
	if why.Code != "" || err != nil {
		r.wait(api.KindNodePool, pool.Name, why)
		return
	}
	const hoursInMonth, sample = 730, 28 * 24 * time.Hour // whole weeks, so that the day of the plan does not matter
	hours := hoursInMonth * window.OpenFor(r.tx.Now, sample).Hours() / sample.Hours()
	r.Standby = append(r.Standby, IdleCost{pool.Name, spec.Count, hourly, api.Price(float64(hourly) * hours)})
}
