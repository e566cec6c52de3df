package garbagecollection

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// youngest is the age below which nothing is collected: a worker may have created it and not yet stored a reference to it.
const youngest = 10 * time.Minute

// collectTemplates deletes the templates that no machine, open launch or current spec needs.
func (ctl *Controller) collectTemplates(ctx context.Context, run *reconcile.Run) error {
	templates, err := ctl.Cloud.Templates(ctx, "")
	if err != nil {
		return err
	}
	tx, unused, err := notHeld(ctx, run, templates, (*state.Usage).NeedsTemplate)
	if len(unused) == 0 {
		return err
	}
	planner, err := run.Planner(ctx, tx.Catalog())
	if err != nil {
		return err
	}
	var current []string
	for _, p := range tx.AllPools() {
		current = append(current, planner.Templates(tx, p)...)
	}
	for _, c := range tx.AllClasses() {
		current = append(current, c.Spec.LaunchTemplate)
	}
	return remove(ctx, run, "template", unused, current, ctl.Cloud.DeleteTemplate)
}

// collectProfiles is collectTemplates for instance profiles.
func (ctl *Controller) collectProfiles(ctx context.Context, run *reconcile.Run) error {
	profiles, err := ctl.Cloud.Profiles(ctx, "")
	if err != nil {
		return err
	}
	tx, unused, err := notHeld(ctx, run, profiles, (*state.Usage).NeedsProfile)
	if len(unused) == 0 {
		return err
	}
	current := slices.Collect(maps.Keys(tx.Takeover().LentProfiles))
	for _, c := range tx.AllClasses() {
		current = append(current, c.Status.InstanceProfile, run.Deployment.ManagedProfile(c.UID, c.Spec.Role))
	}
	return remove(ctx, run, "profile", unused, current, ctl.Cloud.DeleteProfile)
}

// notHeld reads the table after the listing, so that it shows whatever a listed resource was made for.
func notHeld(ctx context.Context, run *reconcile.Run, listed []compute.Resource, needs func(*state.Usage, string) bool) (*state.Txn, []string, error) {
	if len(listed) == 0 {
		return nil, nil, nil
	}
	tx, err := run.Store.Begin(ctx, state.Scope{All: true})
	if err != nil {
		return nil, nil, err
	}
	var unused []string
	for _, r := range listed {
		held := slices.ContainsFunc(tx.AllPools(), func(p *state.Pool) bool { return needs(tx.UsageOf(p.Name), r.Name) })
		if !held && tx.Now.Sub(r.Created) >= youngest {
			unused = append(unused, r.Name)
		}
	}
	return tx, unused, nil
}

func remove(ctx context.Context, run *reconcile.Run, kind string, unused, current []string, del func(context.Context, string) error) error {
	var errs []error
	for _, name := range unused {
		if slices.Contains(current, name) || reconcile.NearDeadline(ctx) {
			continue
		}
		if err := del(ctx, name); err != nil {
			errs = append(errs, err)
		} else {
			run.Log.InfoContext(ctx, "unused resource deleted", "kind", kind, "name", name)
		}
	}
	return errors.Join(errs...)
}
