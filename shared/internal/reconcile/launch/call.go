package launch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/aws/retry"
	"github.com/fleetwright/fleetwright/shared/internal/model/backoff"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/launchtemplate"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// A call is the Call step of one launch. It runs on its own goroutine, and touches nothing but its launch and that launch's item.
type call struct {
	*Launcher
	run    *reconcile.Run
	launch *state.Launch
	// task is nil for a launch that was taken over from another invocation.
	task *task
	// err is why the last attempt did not settle the launch.
	err error
}

// immediateReplays is how often a worker repeats its own unanswered call before it leaves that for later.
const immediateReplays = 2

var replayBackoff = backoff.Policy{Base: 200 * time.Millisecond, Cap: time.Second}

// first makes the attempt that Intent has counted, and replays it if there is no answer.
func (c *call) first(ctx context.Context) error {
	err := c.attempt(ctx)
	for n := 0; n < immediateReplays && err == nil && c.launch.Result == nil && len(c.launch.Refused) == 0; n++ {
		if err := retry.Sleep(ctx, replayBackoff.Delay(n, c.launch.ID)); err != nil || reconcile.NearDeadline(ctx) {
			return err
		}
		err = c.replay(ctx)
	}
	return err
}

// resume tries to settle a launch that another invocation left open.
func (c *call) resume(ctx context.Context) error {
	switch now := time.Now(); {
	case c.launch.Result != nil:
		return nil
	case c.launch.Replayable(now):
		return c.replay(ctx)
	case now.Before(c.launch.NextTry(now)):
		return nil
	default:
		return c.settleFromTag(ctx)
	}
}

// replay counts one more attempt, and only then makes it.
func (c *call) replay(ctx context.Context) error {
	attempts := c.launch.Attempts
	counted, err := c.update(ctx, func(l *state.Launch, now time.Time) bool {
		if l.Attempts != attempts || !l.Replayable(now) {
			return false // another worker has taken it over
		}
		l.Attempts, l.LastAttempt = attempts+1, now
		return true
	})
	if !counted {
		return err
	}
	return c.attempt(ctx)
}

// attempt makes the call that has just been counted, and stores what EC2 answers.
func (c *call) attempt(ctx context.Context) error {
	attempt := c.launch.Attempts
	var result compute.Result
	result, c.err = c.createFleet(ctx)
	refusal, refused := errors.AsType[*compute.Failure](c.err)
	if c.err != nil {
		c.run.Log.WarnContext(ctx, "launch attempt failed", "launch", c.launch.ID, "attempt", attempt, "definite", refused, "error", c.err)
	}
	if refused {
		result = compute.Result{Failures: []compute.Failure{*refusal}}
	} else if c.err != nil {
		return nil // an error is not an outcome: the launch stays open
	}
	if slices.ContainsFunc(result.Failures, func(f compute.Failure) bool { return f.Cause == compute.TemplateMissing }) {
		for _, t := range c.launch.Templates {
			c.templates.Delete(t.Name)
		}
	}
	_, err := c.update(ctx, func(l *state.Launch, _ time.Time) bool {
		if refused && !slices.Contains(l.Refused, attempt) {
			l.Refused = append(l.Refused, attempt)
		}
		// A refusal speaks only for its own attempt: one that went unanswered may have launched.
		if !refused || len(l.Refused) == l.Attempts {
			l.Result = &result
		}
		return true
	})
	return err
}

// createFleet makes the templates after Intent, so that the open launch keeps their class from being cleaned up under them.
func (c *call) createFleet(ctx context.Context) (compute.Result, error) {
	ctx, cancel := reconcile.CallContext(ctx)
	defer cancel()
	for _, t := range c.launch.Templates {
		if err := c.ensureTemplate(ctx, t); err != nil {
			if _, refused := errors.AsType[*compute.Failure](err); refused {
				return compute.Result{}, err
			}
			// Whatever became of the template, this attempt launched nothing.
			return compute.Result{}, &compute.Failure{Cause: compute.TemplateMissing, Code: "CreateLaunchTemplate", Message: err.Error()}
		}
	}
	return c.cloud.CreateFleet(ctx, c.launch.Call)
}

func (l *Launcher) ensureTemplate(ctx context.Context, t launchtemplate.Template) error {
	_, err, _ := l.creating.Do(t.Name, func() (any, error) {
		if _, exists := l.templates.Load(t.Name); exists {
			return nil, nil
		}
		err := l.cloud.CreateTemplate(ctx, t)
		if err == nil {
			l.templates.Store(t.Name, true)
		}
		return nil, err
	})
	return err
}

// settleFromTag finds out what a launch did once its token can no longer be trusted.
func (c *call) settleFromTag(ctx context.Context) error {
	listing, cancel := reconcile.CallContext(ctx)
	defer cancel()
	instances, err := c.cloud.Launched(listing, c.launch.ID)
	if err != nil {
		return fmt.Errorf("looking for the machines of launch %s: %w", c.launch.ID, err)
	}
	var result compute.Result
	for _, instance := range instances {
		result.Instances = append(result.Instances, instance.LaunchedInstance)
	}
	attempts := c.launch.Attempts
	_, err = c.update(ctx, func(l *state.Launch, _ time.Time) bool {
		if l.Attempts == attempts {
			l.Result = &result
		}
		return l.Result != nil
	})
	return err
}

// update changes an unsettled launch, reading it again after each conflict, and reports whether it did.
func (c *call) update(ctx context.Context, change func(*state.Launch, time.Time) bool) (changed bool, _ error) {
	current := true
	err := c.run.RetryOnConflict(ctx, func() error {
		if !current {
			if err := reload(ctx, c.run, c); err != nil {
				return err
			}
		}
		current = false
		now := time.Now().UTC()
		changed = c.launch.Result == nil && change(c.launch, now)
		if !changed {
			return nil
		}
		return c.run.Store.Commit(ctx, state.Change{Puts: []state.Record{c.launch}}, now)
	})
	return changed && err == nil, err
}

// reload replaces the calls' launches with what is stored.
func reload(ctx context.Context, run *reconcile.Run, calls ...*call) error {
	var ids []string
	for _, c := range calls {
		ids = append(ids, c.launch.ID)
	}
	stored, err := run.Store.Launches(ctx, ids...)
	if err != nil {
		return err
	}
	for _, c := range calls {
		if stored[c.launch.ID] == nil {
			return fmt.Errorf("launch %s is no longer in the table", c.launch.ID)
		}
		c.launch = stored[c.launch.ID]
	}
	return nil
}
