package launch

import (
	"context"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/aws/retry"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// maxCalls is how many calls one worker overlaps. At two seconds a call, that is more than EC2's rate allows.
	maxCalls = 16
	// linger is how long an answer waits for others, so that one transaction records them all.
	linger = 20 * time.Millisecond
)

// provisioner is one invocation's event loop. Only the calls to EC2 run concurrently.
type provisioner struct {
	*Launcher
	session *reconcile.Session
	// tasks is in the order of their next turns.
	tasks []*task
	// takeovers holds the open launches of other invocations that are still to be resumed.
	takeovers []*state.Launch
	// calls counts those in progress. Each sends itself to answers when it ends.
	calls   int
	answers chan *call
	// turnsPerCommit is lowered when a transaction proves too large.
	turnsPerCommit int
}

// Provision resumes open launches, and launches for demands until each is met or must wait. Demands take turns, one
// launch each, in the order given, so a large one does not hold up the others. What fails stays due for the sweep.
func (l *Launcher) Provision(ctx context.Context, session *reconcile.Session, open []*state.Launch, demands []Demand) {
	p := &provisioner{Launcher: l, session: session, takeovers: open, answers: make(chan *call, maxCalls), turnsPerCommit: maxCalls}
	for _, d := range demands {
		p.tasks = append(p.tasks, &task{Demand: d, window: 1})
	}
	for {
		pause := p.startCalls(ctx)
		session.Publish(ctx)
		if p.calls == 0 && pause == 0 {
			break
		}
		p.record(ctx, p.await(ctx, pause))
	}
	for _, t := range p.tasks {
		if !t.finished {
			t.Postpone()
		}
	}
	for _, launch := range p.takeovers {
		session.Requeue(reconcile.Launches, launch.ID)
	}
}

// startCalls starts as many calls as it may. If the rate limiter stopped it, it returns for how long.
func (p *provisioner) startCalls(ctx context.Context) (pause time.Duration) {
	for !reconcile.NearDeadline(ctx) {
		free := maxCalls - p.calls
		resumed := min(len(p.takeovers), (free+1)/2) // half of the calls are left for new launches
		turns := p.nextTurns(min(free-resumed, p.turnsPerCommit))
		if resumed+len(turns) == 0 {
			return 0
		}
		// Waiting for the whole round keeps its launches in one transaction.
		if pause := p.limiter.delay(resumed + len(turns)); pause > 0 {
			return min(pause, time.Second)
		}
		for _, launch := range p.takeovers[:resumed] {
			c := &call{launch: launch}
			p.start(ctx, c, c.resume)
		}
		p.takeovers = p.takeovers[resumed:]
		p.open(ctx, turns)
	}
	return 0
}

func (p *provisioner) nextTurns(most int) (turns []*task) {
	for _, t := range p.tasks {
		if len(turns) < most && t.ready() {
			turns = append(turns, t)
		}
	}
	return turns
}

func (p *provisioner) start(ctx context.Context, c *call, step func(context.Context) error) {
	c.Launcher, c.run = p.Launcher, p.session.Run
	p.calls++
	p.limiter.Reserve()
	go func() {
		if err := step(ctx); err != nil {
			c.run.LogDeferred(ctx, err)
			c.launch.Result = nil // it may not be stored
		}
		p.answers <- c
	}()
}

// await returns the calls that have ended, once there is one or the pause, if any, is over.
func (p *provisioner) await(ctx context.Context, pause time.Duration) (ended []*call) {
	if p.calls == 0 {
		_ = retry.Sleep(ctx, pause) // startCalls notices that ctx has ended
		return nil
	}
	var timeout <-chan time.Time
	if pause > 0 {
		timeout = time.After(pause)
	}
	for p.calls > 0 {
		select {
		case c := <-p.answers:
			p.calls--
			ended = append(ended, c)
			if len(ended) == 1 {
				timeout = time.After(linger)
			}
		case <-timeout:
			return ended
		}
	}
	return ended
}

// Open reads those of the launches that are still open. Those in due are left out until their next try, and those in now are not.
func Open(ctx context.Context, run *reconcile.Run, due, now []string) (open []*state.Launch) {
	ids := slices.Compact(slices.Sorted(slices.Values(slices.Concat(due, now))))
	launches, err := run.Store.Launches(ctx, ids...)
	run.LogDeferred(ctx, err)
	for _, id := range ids {
		l := launches[id]
		if l != nil && !l.IsClosed() && (l.Result != nil || slices.Contains(now, id) || !time.Now().Before(l.NextTry(time.Now()))) {
			open = append(open, l)
		}
	}
	return open
}
