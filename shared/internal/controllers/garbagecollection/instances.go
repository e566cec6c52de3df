package garbagecollection

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// maxUnknown bounds the list of machines that have been reported already.
const maxUnknown = 500

// compare finds claims whose EC2 event was lost, and instances without a claim.
// It returns the instances of unknown launches, or on an error those that it was given.
func (ctl *Controller) compare(ctx context.Context, run *reconcile.Run, reported []string) ([]string, error) {
	// Instances are read before claims. The other way round, a launch landing
	// between the two reads would look like an orphan.
	instances, err := ctl.Cloud.Owned(ctx)
	if err != nil {
		return reported, err
	}
	unclaimed := map[string]compute.Instance{}
	for _, instance := range instances {
		unclaimed[instance.ID] = instance
	}
	tx, err := run.Store.Begin(ctx, state.Scope{All: true})
	if err != nil {
		return reported, err
	}
	for c, err := range run.Store.Claims(ctx, tx.PoolNames()...) {
		if err != nil {
			return reported, err
		}
		if unclaimed[c.ID].State != compute.Running {
			run.Requeue(reconcile.ClaimsToVerify, c.ID)
		}
		delete(unclaimed, c.ID)
	}
	return ctl.strays(ctx, run, unclaimed, reported)
}

// strays terminates the unclaimed instances that are provably ours, and reports the rest.
func (ctl *Controller) strays(ctx context.Context, run *reconcile.Run, unclaimed map[string]compute.Instance, reported []string) ([]string, error) {
	ids := slices.Sorted(maps.Keys(unclaimed))
	var launchIDs []string
	for _, id := range ids {
		launchIDs = append(launchIDs, unclaimed[id].Launch)
	}
	// Launches are read before claims: once one is closed, it makes no more of them.
	launches, err := run.Store.Launches(ctx, launchIDs...)
	if err != nil {
		return reported, err
	}
	machines, err := run.Store.LookUpClaims(ctx, ids...)
	if err != nil {
		return reported, err
	}
	var orphans, unknown []string
	var errs []error
	for _, id := range ids {
		stray := api.Stray{InstanceID: id, Launch: unclaimed[id].Launch}
		switch launch := launches[stray.Launch]; {
		case machines[id].Claim != nil:
		case launch != nil && launch.IsClosed():
			orphans = append(orphans, id)
			stray.Message = "its launch is closed and no claim holds it, so it is terminated"
			errs = append(errs, reconcile.Report(ctx, run, api.InstanceOrphaned, id, stray))
		case launch == nil && len(unknown) < maxUnknown:
			unknown = append(unknown, id)
			if !slices.Contains(reported, id) {
				stray.Message = "it has this deployment's tags, from a launch that the table does not hold; it is left alone, so terminate it if it is not wanted"
				errs = append(errs, reconcile.Report(ctx, run, api.InstanceUnknown, id, stray))
			}
		}
	}
	_, err = ctl.Cloud.Terminate(ctx, orphans)
	return unknown, errors.Join(append(errs, err)...)
}
