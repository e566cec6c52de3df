package launch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// ResumeDue takes over those of the open launches whose next try is due. It returns the requests of those that it closed.
func (l *Launcher) ResumeDue(ctx context.Context, run *reconcile.Run, ids []string) []string {
	return l.resumeIf(ctx, run, ids, func(launch *state.Launch, now time.Time) bool {
		return launch.Result != nil || !now.Before(launch.NextTry(now))
	})
}

// ResumeNow takes over open launches whether or not they are due.
func (l *Launcher) ResumeNow(ctx context.Context, run *reconcile.Run, ids []string) {
	l.resumeIf(ctx, run, ids, func(*state.Launch, time.Time) bool { return true })
}

func (l *Launcher) resumeIf(ctx context.Context, run *reconcile.Run, ids []string, due func(*state.Launch, time.Time) bool) (requests []string) {
	launches, err := run.Store.Launches(ctx, ids...)
	run.LogDeferred(ctx, err)
	for _, id := range ids {
		launch := launches[id]
		if launch == nil || launch.IsClosed() || reconcile.NearDeadline(ctx) || !due(launch, time.Now()) {
			continue
		}
		served := launch.RequestNames()
		if _, err := l.resume(ctx, run, launch); err == nil {
			requests = append(requests, served...)
		} else if !errors.Is(err, ErrUnsettled) {
			run.LogDeferred(ctx, err)
		}
	}
	return requests
}

// resume takes an open launch as far as it can go now.
func (l *Launcher) resume(ctx context.Context, run *reconcile.Run, launch *state.Launch) (Outcome, error) {
	var err error
	switch now := time.Now(); {
	case launch.Result != nil:
	case launch.Replayable(now):
		err = l.replay(ctx, run, launch)
	case !now.Before(launch.NextTry(now)):
		err = l.settleFromTag(ctx, run, launch)
	}
	if err != nil {
		return Outcome{}, err
	}
	return record(ctx, run, nil, launch)
}

// settleFromTag finds out what a launch did once its token can no longer be trusted.
func (l *Launcher) settleFromTag(ctx context.Context, run *reconcile.Run, launch *state.Launch) error {
	instances, err := l.cloud.Launched(ctx, launch.ID)
	if err != nil {
		return fmt.Errorf("looking for the machines of launch %s: %w", launch.ID, err)
	}
	var result compute.Result
	for _, instance := range instances {
		result.Instances = append(result.Instances, instance.LaunchedInstance)
	}
	attempts := launch.Attempts
	_, err = updateLaunch(ctx, run, launch, func(time.Time) bool {
		if launch.Attempts == attempts {
			launch.Result = &result
		}
		return launch.Result != nil
	})
	return err
}
