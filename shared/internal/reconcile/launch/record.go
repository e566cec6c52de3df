package launch

import (
	"context"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// record gives each machine of a settled launch its claim, a page to a
// transaction. It first assumes that b, if any, is current and that no Signal came early.
func record(ctx context.Context, run *reconcile.Run, b *state.Books, launch *state.Launch) (Outcome, error) {
	if launch.Result == nil {
		return Outcome{}, ErrUnsettled
	}
	out := Outcome{Result: *launch.Result}
	requests := launch.RequestNames()
	for !launch.IsClosed() {
		err := run.Retry(ctx, func() error {
			books, locators := b, map[string]*state.Locator{}
			if b = nil; books == nil {
				var err error
				if books, locators, err = reread(ctx, run, launch, requests); err != nil || launch.IsClosed() {
					return err
				}
			}
			books.Now = time.Now().UTC()
			if launch.Recorded == 0 {
				books.MarkShort(launch.Shortages(launch.Result))
			}
			page := len(launch.Unrecorded())
			books.Record(launch, locators)
			if err := run.Commit(ctx, books); err != nil {
				return err
			}
			b, run.Launched = books, run.Launched+page
			return nil
		})
		if err != nil {
			return out, notStale(err)
		}
	}
	run.Log.InfoContext(ctx, "launch closed", "launch", launch.ID, "fleet", out.FleetID, "machines", launch.Recorded, "failures", len(out.Failures))
	out.Books = b
	return out, nil
}

// reread reads the launch first. Should another worker record a page after that, the launch's version fails the commit.
func reread(ctx context.Context, run *reconcile.Run, launch *state.Launch, requests []string) (*state.Books, map[string]*state.Locator, error) {
	if err := reload(ctx, run, launch); err != nil || launch.IsClosed() {
		return nil, nil, err
	}
	var ids []string
	for _, m := range launch.Unrecorded() {
		ids = append(ids, m.ID)
	}
	locators, err := run.Store.Locators(ctx, ids...)
	if err != nil {
		return nil, nil, err
	}
	b, err := run.Books(ctx, requests...)
	return b, locators, err
}
