// Package launch runs the protocol that makes a launch happen once: Intent,
// Call, Record. Any worker can take over a launch between any two steps.
package launch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/fleet"
	"github.com/fleetwright/fleetwright/shared/internal/launchtemplate"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/store"
	"github.com/fleetwright/fleetwright/shared/internal/work"
)

// Cloud is what a launch needs of EC2.
type Cloud interface {
	// CreateFleet makes one attempt. Its error is a *fleet.Failure only if that attempt did nothing.
	CreateFleet(ctx context.Context, call fleet.Call) (fleet.Result, error)
	// CreateTemplate succeeds if the template is there already.
	CreateTemplate(ctx context.Context, t launchtemplate.Template) error
	// Launched lists the instances that carry a launch's tag, terminated ones included.
	Launched(ctx context.Context, launchID string) ([]fleet.Instance, error)
}

// Launcher launches. It remembers which templates exist, and is not safe for concurrent use.
type Launcher struct {
	cloud     Cloud
	templates map[string]bool
}

// New returns a launcher.
func New(cloud Cloud) *Launcher { return &Launcher{cloud: cloud, templates: map[string]bool{}} }

// ErrUnsettled means that EC2 has not said what became of a launch. It stays open, and is due again.
var ErrUnsettled = errors.New("the launch's outcome is not known yet")

// Outcome is what a closed launch did.
type Outcome struct {
	fleet.Result
	// Books are as the launch left them, or nil if another worker closed it.
	Books *state.Books
}

// replaysAtOnce is how often a worker repeats its own unanswered call before it leaves that for later.
const replaysAtOnce = 2

// Start carries out a planned launch. It returns store.ErrStale, having called nothing, if the books were out of date.
func (l *Launcher) Start(ctx context.Context, run *work.Run, b *state.Books, launch *state.Launch) (Outcome, error) {
	b.Open(launch, run.NewID())
	if err := run.Commit(ctx, b); err != nil {
		return Outcome{}, fmt.Errorf("storing launch %s: %w", launch.ID, err)
	}
	err := l.attempt(ctx, run, launch)
	for replays := 0; errors.Is(err, ErrUnsettled) && replays < replaysAtOnce && !work.Hurried(ctx); replays++ {
		time.Sleep(200 * time.Millisecond << replays)
		err = l.replay(ctx, run, launch)
	}
	if err != nil {
		return Outcome{}, err
	}
	return record(ctx, run, b, launch)
}

// Resume takes an open launch as far as it can go now.
func (l *Launcher) Resume(ctx context.Context, run *work.Run, launch *state.Launch) (Outcome, error) {
	var err error
	switch now := time.Now(); {
	case launch.Result != nil:
	case launch.Replayable(now):
		err = l.replay(ctx, run, launch)
	case now.Before(launch.NextTry(now)):
		err = ErrUnsettled
	default:
		err = l.settleFromTag(ctx, run, launch)
	}
	if err != nil {
		return Outcome{}, err
	}
	return record(ctx, run, nil, launch)
}

// replay counts one more attempt, and only then makes it.
func (l *Launcher) replay(ctx context.Context, run *work.Run, launch *state.Launch) error {
	attempts := launch.Attempts
	err := amend(ctx, run, launch, func(now time.Time) bool {
		if launch.Result != nil || launch.Attempts != attempts || !launch.Replayable(now) {
			return false
		}
		launch.Attempts, launch.LastAttempt = attempts+1, now
		return true
	})
	if errors.Is(err, errDeclined) {
		return unlessSettled(launch) // another worker has taken it over
	} else if err != nil {
		return err
	}
	return l.attempt(ctx, run, launch)
}

// attempt makes the call that has just been counted, and stores the result if there is one.
func (l *Launcher) attempt(ctx context.Context, run *work.Run, launch *state.Launch) error {
	result, err := l.call(ctx, launch)
	refusal, refused := errors.AsType[*fleet.Failure](err)
	if refused {
		result = fleet.Result{Failures: []fleet.Failure{*refusal}}
	} else if err != nil {
		run.Log.WarnContext(ctx, "launch has no answer yet", "launch", launch.ID, "attempt", launch.Attempts, "error", err)
		return ErrUnsettled
	}
	if slices.ContainsFunc(result.Failures, func(f fleet.Failure) bool { return f.Cause == fleet.TemplateMissing }) {
		for _, t := range launch.Templates {
			delete(l.templates, t.Name)
		}
	}
	// A refusal speaks for its own attempt. Had an earlier one been refused, the
	// launch would be settled, so that one is unanswered and may have launched.
	return settle(ctx, run, launch, result, func() bool { return !refused || launch.Attempts == 1 })
}

// call makes the templates after Intent, so that the open launch keeps their class from being cleaned up under them.
func (l *Launcher) call(ctx context.Context, launch *state.Launch) (fleet.Result, error) {
	for _, t := range launch.Templates {
		if l.templates[t.Name] {
			continue
		}
		if err := l.cloud.CreateTemplate(ctx, t); err != nil {
			if _, refused := errors.AsType[*fleet.Failure](err); refused {
				return fleet.Result{}, err
			}
			// Whatever became of the template, this attempt launched nothing.
			return fleet.Result{}, &fleet.Failure{Cause: fleet.TemplateMissing, Code: "CreateLaunchTemplate", Message: err.Error()}
		}
		l.templates[t.Name] = true
	}
	return l.cloud.CreateFleet(ctx, launch.Call)
}

// settleFromTag finds out what a launch did once its token can no longer be trusted.
func (l *Launcher) settleFromTag(ctx context.Context, run *work.Run, launch *state.Launch) error {
	instances, err := l.cloud.Launched(ctx, launch.ID)
	if err != nil {
		return fmt.Errorf("looking for the machines of launch %s: %w", launch.ID, err)
	}
	var result fleet.Result
	for _, instance := range instances {
		result.Machines = append(result.Machines, instance.Machine)
	}
	attempts := launch.Attempts
	return settle(ctx, run, launch, result, func() bool { return launch.Attempts == attempts })
}

// settle stores a result, if it is final for the launch as stored.
func settle(ctx context.Context, run *work.Run, launch *state.Launch, result fleet.Result, final func() bool) error {
	err := amend(ctx, run, launch, func(time.Time) bool {
		if launch.Result != nil || !final() {
			return false
		}
		launch.Result = &result
		return true
	})
	if errors.Is(err, errDeclined) {
		return unlessSettled(launch)
	}
	return err
}

func unlessSettled(launch *state.Launch) error {
	if launch.Result == nil {
		return ErrUnsettled
	}
	return nil
}

var errDeclined = errors.New("the change no longer applies")

// amend changes the launch alone, reading it again whenever it is stale.
func amend(ctx context.Context, run *work.Run, launch *state.Launch, change func(now time.Time) bool) error {
	fresh := true
	err := run.Retry(ctx, func() error {
		if !fresh {
			if err := reload(ctx, run, launch); err != nil {
				return err
			}
		}
		b := &state.Books{Config: state.NewConfig(), Now: time.Now().UTC()}
		if fresh = false; !change(b.Now) {
			return errDeclined
		}
		b.Put(launch)
		return run.Commit(ctx, b)
	})
	return notStale(err)
}

func reload(ctx context.Context, run *work.Run, launch *state.Launch) error {
	stored, err := run.Store.Launches(ctx, launch.ID)
	if err != nil {
		return err
	}
	if stored[launch.ID] == nil {
		return fmt.Errorf("launch %s is no longer in the table", launch.ID)
	}
	*launch = *stored[launch.ID]
	return nil
}

// notStale keeps contention after Intent from looking like an Intent that failed.
func notStale(err error) error {
	if errors.Is(err, store.ErrStale) {
		return ErrUnsettled
	}
	return err
}
