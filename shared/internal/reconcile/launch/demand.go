package launch

import (
	"cmp"
	"context"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// A Demand is something that needs machines: requests that can share a call, a static pool, standbys, or pods.
// Next and Finish run inside a transaction, and run again after a conflict.
type Demand interface {
	// Scope names what Next reads.
	Scope() state.Scope
	// Next plans one launch. It returns neither a launch nor a reason once nothing more is needed.
	Next(ctx context.Context, turn Turn) (*state.Launch, state.Reason, error)
	// Opened is called once the launch that Next returned is committed.
	Opened(l *state.Launch)
	// Finish stores why the demand is not met, or with a zero reason that it is. None of its calls is in progress.
	Finish(tx *state.Txn, why state.Reason)
	// Postpone is called in place of Finish if the invocation runs out of time or fails.
	Postpone()
}

// Turn is what a demand plans from.
type Turn struct {
	Txn     *state.Txn
	Planner *provisioning.Planner
	History provisioning.History
	// Calls names the demand's launches that this invocation is still waiting for.
	Calls []string
	// Shortfall counts the machines that those which have been answered asked for and did not get.
	Shortfall int
}

// task is a demand's progress in one invocation.
type task struct {
	Demand
	history   provisioning.History
	calls     []string
	shortfall int
	// window is how many of its calls may overlap. It doubles with each launch that is filled,
	// so a large demand soon runs at EC2's pace, and one that fails does so once.
	window int
	// stop, once set, is why it launches no more.
	stop state.Reason
	// waiting is set while it can do nothing until one of its calls is answered.
	waiting, finished bool
}

func (t *task) ready() bool { return !t.finished && !t.waiting && len(t.calls) < t.window }

// answered takes in the end of one of the task's calls. The launch is not closed yet.
func (t *task) answered(l *state.Launch) {
	t.calls = slices.DeleteFunc(t.calls, func(id string) bool { return id == l.ID })
	t.waiting = false
	if l.Result == nil || l.IsClosed() {
		return // it is unsettled, or another worker has recorded it
	}
	t.shortfall += max(l.Call.Count-len(l.Result.Instances), 0)
	t.stop = cmp.Or(t.stop, t.history.Record(l))
	if len(l.Result.Instances) >= l.Call.Count {
		t.window = min(2*t.window, maxCalls)
	} else {
		t.window = 1
	}
}
