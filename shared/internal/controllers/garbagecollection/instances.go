package garbagecollection

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// maxUnknown bounds the list of machines that have been reported already.
	maxUnknown = 500
	// claimsVisibleAfter is far longer than a transaction takes. Its items turn visible one by one,
	// so a launch can be read as closed while the claims of the same transaction are still missing.
	claimsVisibleAfter = time.Minute
)

// compare finds claims whose EC2 event was lost, and instances without a claim.
// It returns the unclaimed instances that are left running, or on an error those that it was given.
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
		if seen := unclaimed[c.ID]; seen.State != compute.Running || !c.Billed() || c.HasLeftReservation(seen) {
			run.Requeue(reconcile.ClaimsToVerify, c.ID)
		}
		delete(unclaimed, c.ID)
	}
	return ctl.strays(ctx, run, unclaimed, reported)
}

// strays terminates the unclaimed instances that are provably ours. It returns those that are left running, and reports each once.
func (ctl *Controller) strays(ctx context.Context, run *reconcile.Run, unclaimed map[string]compute.Instance, reported []string) ([]string, error) {
	orphans, unknown, err := classify(ctx, run, unclaimed)
	if err != nil {
		return reported, err
	}
	terminated, err := ctl.Cloud.Terminate(ctx, orphans)
	why := map[string]string{}
	for _, id := range unknown {
		why[id] = "it has this deployment's tags, from a launch that the table does not hold; it is left alone, so terminate it if it is not wanted"
	}
	// A refusal lasts until a person acts, so it is not returned as an error, which would repeat the comparison every minute.
	if reconcile.TerminationRefused(err) {
		for _, id := range orphans {
			if !slices.Contains(terminated, id) {
				why[id] = fmt.Sprintf("no claim holds it, and EC2 will not terminate it, which is tried again every ten minutes: %.500s", err)
			}
		}
		err = nil
	}
	report := func(t api.EventType, id, message string) {
		err = errors.Join(err, reconcile.Report(ctx, run, t, id, api.Stray{InstanceID: id, Launch: unclaimed[id].Launch, Message: message}))
	}
	for _, id := range terminated {
		report(api.InstanceOrphaned, id, "its launch has ended and no claim holds it, so it is terminated")
	}
	left := slices.Sorted(maps.Keys(why))
	left = left[:min(len(left), maxUnknown)]
	for _, id := range left {
		if !slices.Contains(reported, id) {
			report(api.InstanceUnknown, id, why[id])
		}
	}
	return left, err
}

// classify finds the unclaimed instances whose launch closed a while ago, and those whose launch the table does not hold.
func classify(ctx context.Context, run *reconcile.Run, unclaimed map[string]compute.Instance) (orphans, unknown []string, err error) {
	ids := slices.Sorted(maps.Keys(unclaimed))
	var launchIDs []string
	for _, id := range ids {
		launchIDs = append(launchIDs, unclaimed[id].Launch)
	}
	// Launches are read before claims: once one is closed, it makes no more of them.
	launches, err := run.Store.Launches(ctx, launchIDs...)
	if err != nil {
		return nil, nil, err
	}
	machines, err := run.Store.LookUpClaims(ctx, ids...)
	if err != nil {
		return nil, nil, err
	}
	for _, id := range ids {
		switch launch := launches[unclaimed[id].Launch]; {
		case machines[id].Claim != nil, machines[id].Index.HandedBack:
		case launch == nil:
			unknown = append(unknown, id)
		case launch.IsClosed() && time.Since(launch.Closed) > claimsVisibleAfter:
			orphans = append(orphans, id)
		}
	}
	return orphans, unknown, nil
}
