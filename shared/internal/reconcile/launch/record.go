package launch

import (
	"context"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// record gives each machine of a settled launch its claim, a page to a
// transaction. It first assumes that current, if not nil, is up to date and that no Signal came early.
func record(ctx context.Context, run *reconcile.Run, current *state.Txn, launch *state.Launch) (Outcome, error) {
	if launch.Result == nil {
		return Outcome{}, ErrUnsettled
	}
	out := Outcome{Result: *launch.Result}
	requests := launch.RequestNames()
	for !launch.IsClosed() {
		err := run.RetryOnConflict(ctx, func() error {
			tx, indexes := current, map[string]*state.InstanceIndex{}
			current = nil
			if tx == nil {
				var err error
				if tx, indexes, err = reread(ctx, run, launch, requests); err != nil || launch.IsClosed() {
					return err
				}
			}
			tx.Now = time.Now().UTC()
			if launch.Recorded == 0 {
				tx.MarkUnavailable(launch.UnavailableOfferings(launch.Result))
			}
			page := len(launch.Unrecorded())
			tx.RecordLaunch(launch, indexes)
			if err := run.Commit(ctx, tx); err != nil {
				return err
			}
			current = tx
run.Launched += page
			return nil
		})
		if err != nil {
			return out, conflictAsUnsettled(err)
		}
	}
	run.Log.InfoContext(ctx, "launch closed", "launch", launch.ID, "fleet", out.FleetID, "machines", launch.Recorded, "failures", len(out.Failures))
	out.Txn = current
	return out, nil
}

// reread reads the launch first. Should another worker record a page after that, the launch's version fails the commit.
func reread(ctx context.Context, run *reconcile.Run, launch *state.Launch, requests []string) (*state.Txn, map[string]*state.InstanceIndex, error) {
	if err := reload(ctx, run, launch); err != nil || launch.IsClosed() {
		return nil, nil, err
	}
	var ids []string
	for _, m := range launch.Unrecorded() {
		ids = append(ids, m.ID)
	}
	indexes, err := run.Store.InstanceIndexes(ctx, ids...)
	if err != nil {
		return nil, nil, err
	}
	tx, err := run.Begin(ctx, requests...)
	return tx, indexes, err
}
