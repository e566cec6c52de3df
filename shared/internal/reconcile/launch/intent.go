package launch

import (
	"context"
	"errors"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// LaunchTooLarge is the reason of a demand whose launch cannot be stored.
const LaunchTooLarge = "LaunchTooLarge"

// fullTransaction is the number of items after which no more is added to a change. The next addition usually fits.
const fullTransaction = 50

// outcome is what a task's turn came to: a launch, its end, or else a wait for its own calls.
type outcome struct {
	task     *task
	launch   *state.Launch
	finished bool
}

// open is the Intent step. It gives tasks their turns in one transaction, and starts the calls once that is committed.
func (p *provisioner) open(ctx context.Context, tasks []*task) {
	if len(tasks) == 0 {
		return
	}
	var outcomes []outcome
	err := p.session.UpdateUnpublished(ctx, scopeOf(tasks), func(tx *state.Txn) (err error) {
		outcomes, err = p.takeTurns(ctx, tx, tasks)
		return err
	})
	switch tooLarge := errors.Is(err, store.ErrTooLarge); {
	case err == nil:
		for _, o := range outcomes {
			p.apply(ctx, o)
		}
	case tooLarge && len(tasks) == 1 && tasks[0].stop.Code == "":
		advice := "shorten the class's user data, or the pool's labels and taints"
		if errors.Is(err, store.ErrTooManyItems) { // only quotas add items to one launch
			advice = "a launch updates each of its pool's quotas, so put the pool under fewer"
		}
		tasks[0].stop = state.Reasonf(LaunchTooLarge, "%v: %s", err, advice).WithBackoff()
	case len(tasks) > 1 && !errors.Is(err, store.ErrConflict):
		p.turnsPerCommit = len(tasks) / 2 // until the change fits, or the demand at fault is alone
	default:
		p.session.LogDeferred(ctx, err)
		for _, t := range tasks {
			t.finished = true
			t.Postpone()
		}
	}
}

func scopeOf(tasks []*task) state.Scope {
	all := state.Scope{Launching: true}
	for _, t := range tasks {
		scope := t.Scope()
		all.Requests = append(all.Requests, scope.Requests...)
		all.Pools = append(all.Pools, scope.Pools...)
		all.AnyPool = all.AnyPool || scope.AnyPool
	}
	return all
}

func (p *provisioner) takeTurns(ctx context.Context, tx *state.Txn, tasks []*task) (outcomes []outcome, _ error) {
	planner, err := p.session.Planner(ctx, tx.Catalog())
	if err != nil {
		return nil, err
	}
	for _, t := range tasks {
		if len(outcomes) > 0 && tx.Items() >= fullTransaction {
			break
		}
		o, why := outcome{task: t}, t.stop
		if why.Code == "" {
			if o.launch, why, err = t.Next(ctx, Turn{tx, planner, t.history, t.calls, t.shortfall}); err != nil {
				return nil, err
			}
			why = t.history.Pace(why, tx.Now)
			tx.GiveWay(why)
		}
		if o.launch != nil {
			tx.OpenLaunch(o.launch, p.session.NewID())
		} else if len(t.calls) == 0 {
			t.Finish(tx, why)
			o.finished = true
		}
		outcomes = append(outcomes, o)
	}
	return outcomes, nil
}

func (p *provisioner) apply(ctx context.Context, o outcome) {
	t := o.task
	if o.launch == nil {
		t.finished, t.waiting = o.finished, !o.finished
		return
	}
	t.Opened(o.launch)
	t.calls = append(t.calls, o.launch.ID)
	p.tasks = append(slices.DeleteFunc(p.tasks, func(other *task) bool { return other == t }), t)
	c := &call{launch: o.launch, task: t}
	p.start(ctx, c, c.first)
}
