// Package launch runs the protocol that makes a launch happen once: Intent,
// Call, Record. Any worker can take over a launch between any two steps.
package launch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/aws/retry"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/model/backoff"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/launchtemplate"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Cloud is what a launch needs of EC2.
type Cloud interface {
	// CreateFleet makes one attempt. Its error is a *compute.Failure only if that attempt did nothing.
	CreateFleet(ctx context.Context, call compute.Call) (compute.Result, error)
	// CreateTemplate succeeds if the template is there already.
	CreateTemplate(ctx context.Context, t launchtemplate.Template) error
	// Launched lists the instances that carry a launch's tag, terminated ones included.
	Launched(ctx context.Context, launchID string) ([]compute.Instance, error)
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
	compute.Result
	// Txn is as the launch left it, or nil if another worker closed it.
	Txn *state.Txn
}

// immediateReplays is how often a worker repeats its own unanswered call before it leaves that for later.
const immediateReplays = 2

var replayBackoff = backoff.Policy{Base: 200 * time.Millisecond, Cap: time.Second}

// start carries out a planned launch. It returns store.ErrConflict, having called nothing, if the snapshot was out of date.
func (l *Launcher) start(ctx context.Context, run *reconcile.Run, tx *state.Txn, launch *state.Launch) (Outcome, error) {
	tx.OpenLaunch(launch, run.NewID())
	if err := run.Commit(ctx, tx); err != nil {
		return Outcome{}, fmt.Errorf("storing launch %s: %w", launch.ID, err)
	}
	err := l.attempt(ctx, run, launch)
	for replays := 0; err == nil && launch.Result == nil && len(launch.Refused) == 0 && replays < immediateReplays && !reconcile.NearDeadline(ctx); replays++ {
		if err := retry.Sleep(ctx, replayBackoff.Delay(replays, launch.ID)); err != nil {
			return Outcome{}, err
		}
		err = l.replay(ctx, run, launch)
	}
	if err != nil {
		return Outcome{}, err
	}
	return record(ctx, run, tx, launch)
}

// replay counts one more attempt, and only then makes it.
func (l *Launcher) replay(ctx context.Context, run *reconcile.Run, launch *state.Launch) error {
	attempts := launch.Attempts
	counted, err := updateLaunch(ctx, run, launch, func(now time.Time) bool {
		if launch.Attempts != attempts || !launch.Replayable(now) {
			return false // another worker has taken it over
		}
		launch.Attempts, launch.LastAttempt = attempts+1, now
		return true
	})
	if !counted {
		return err
	}
	return l.attempt(ctx, run, launch)
}

// attempt makes the call that has just been counted, and stores what EC2 answers.
func (l *Launcher) attempt(ctx context.Context, run *reconcile.Run, launch *state.Launch) error {
	attempt := launch.Attempts
	result, err := l.call(ctx, launch)
	refusal, refused := errors.AsType[*compute.Failure](err)
	if err != nil {
		run.Log.WarnContext(ctx, "launch attempt failed", "launch", launch.ID, "attempt", attempt, "definite", refused, "error", err)
	}
	if refused {
		result = compute.Result{Failures: []compute.Failure{*refusal}}
	} else if err != nil {
		return nil //nolint:nilerr // an error is not an outcome: the launch stays open
	}
	if slices.ContainsFunc(result.Failures, func(f compute.Failure) bool { return f.Cause == compute.TemplateMissing }) {
		for _, t := range launch.Templates {
			delete(l.templates, t.Name)
		}
	}
	_, err = updateLaunch(ctx, run, launch, func(time.Time) bool {
		if refused && !slices.Contains(launch.Refused, attempt) {
			launch.Refused = append(launch.Refused, attempt)
		}
		// A refusal speaks only for its own attempt: one that went unanswered may have launched.
		if !refused || len(launch.Refused) == launch.Attempts {
			launch.Result = &result
		}
		return true
	})
	return err
}

// call makes the templates after Intent, so that the open launch keeps their class from being cleaned up under them.
func (l *Launcher) call(ctx context.Context, launch *state.Launch) (compute.Result, error) {
	for _, t := range launch.Templates {
		if l.templates[t.Name] {
			continue
		}
		if err := l.cloud.CreateTemplate(ctx, t); err != nil {
			if _, refused := errors.AsType[*compute.Failure](err); refused {
				return compute.Result{}, err
			}
			// Whatever became of the template, this attempt launched nothing.
			return compute.Result{}, &compute.Failure{Cause: compute.TemplateMissing, Code: "CreateLaunchTemplate", Message: err.Error()}
		}
		l.templates[t.Name] = true
	}
	return l.cloud.CreateFleet(ctx, launch.Call)
}

// updateLaunch changes an unsettled launch, reading it again after each conflict, and reports whether it did.
func updateLaunch(ctx context.Context, run *reconcile.Run, launch *state.Launch, change func(now time.Time) bool) (changed bool, err error) {
	fresh := true
	err = run.RetryOnConflict(ctx, func() error {
		if !fresh {
			if err := reload(ctx, run, launch); err != nil {
				return err
			}
		}
		now := time.Now().UTC()
		fresh = false
		changed = launch.Result == nil && change(now)
		if !changed {
			return nil
		}
		run.RequeueAt(reconcile.Launches, launch.ID, launch.Due(now))
		return run.Store.Commit(ctx, state.Change{Puts: []state.Record{launch}}, now)
	})
	return changed && err == nil, conflictAsUnsettled(err)
}

func reload(ctx context.Context, run *reconcile.Run, launch *state.Launch) error {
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

// conflictAsUnsettled keeps contention after Intent from looking like an Intent that failed.
func conflictAsUnsettled(err error) error {
	if errors.Is(err, store.ErrConflict) {
		return ErrUnsettled
	}
	return err
}
