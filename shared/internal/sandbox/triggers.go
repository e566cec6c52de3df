package sandbox

import (
	"context"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/operator"
)

// retryAfter replaces the minutes of visibility timeout that a failed message waits out on AWS.
const retryAfter = 2 * time.Second

func (s *Sandbox) startWorkers(ctx context.Context) {
	for _, f := range deployment.Functions(s.features...) {
		s.register(f)
		for range f.Concurrency {
			s.running.Go(func() { s.newSlot(f).poll(ctx) })
		}
		if f.Name == "watcher" {
			s.running.Go(func() { s.scheduleWatchers(ctx, f) })
		} else if f.Every > 0 {
			s.running.Go(func() { s.newSlot(f).schedule(ctx) })
		}
	}
}

// slot is one unit of a function's concurrency.
type slot struct {
	sandbox  *Sandbox
	function deployment.Function
	release  *operator.Options // what current was started with
	current  *Process
}

func (s *Sandbox) newSlot(f deployment.Function) *slot { return &slot{sandbox: s, function: f} }

// process returns the slot's process, which is a new one after an upgrade.
func (s *slot) process() *Process {
	if release := s.sandbox.release.Load(); release != s.release {
		s.release = release
		s.current = &Process{Function: s.function, Config: s.sandbox.Cloud.Config(s.function.Name, nil), Deployment: s.sandbox.deployment, Options: *release}
	}
	return s.current
}

func (s *slot) poll(ctx context.Context) {
	queues, queue := s.sandbox.Cloud.SQS, Demo.QueueName(s.function.Queue)
	for {
		batch := queues.Await(ctx, queue, deployment.BatchSize)
		if ctx.Err() != nil {
			return
		}
		response, err := s.process().Handle(ctx, batch.Event)
		s.report(ctx, err)
		for _, m := range queues.Finish(batch, response, err) {
			queues.Delay(queue, m.Ref, retryAfter)
		}
	}
}

func (s *slot) schedule(ctx context.Context) {
	every(ctx, s.function.Every, func() { s.report(ctx, s.process().Run(ctx)) })
}

func (s *slot) report(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		s.sandbox.log.Error("invocation failed", "function", s.function.Name, "error", err)
	}
}

func every(ctx context.Context, period time.Duration, do func()) {
	ticks := time.Tick(period)
	for {
		select {
		case <-ticks:
			do()
		case <-ctx.Done():
			return
		}
	}
}
