package testenv

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/operator"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/test/iamaudit"
)

// Stack is one deployment in a World, with one process for each function.
type Stack struct {
	Deployment deployment.Deployment
	// Intercept, if set, handles every AWS call of the workers. A call's Caller is its function's name.
	Intercept awssim.Interceptor
	// WrapCluster, if set, comes between the cluster and each process that starts from then on.
	WrapCluster func(function string, cluster http.RoundTripper) http.RoundTripper
	// Invoked, if set, is called after each invocation.
	Invoked func(function string, took time.Duration)

	world     *World
	functions []deployment.Function
	policies  map[string]iamaudit.Policy // if the World has an audit
	release   operator.Options
	processes map[string]*sandbox.Process
	scheduled map[string]time.Time // when each schedule last fired

	mu    sync.Mutex
	calls []awssim.Call
}

// Deploy adds a deployment to the account and loads its catalog. Its Region may be left out.
func (w *World) Deploy(d deployment.Deployment) *Stack {
	w.T.Helper()
	d.Region = cmp.Or(d.Region, awssim.Region)
	w.check(w.Cloud.Provision(d, w.features...))
	s := &Stack{Deployment: d, world: w, functions: deployment.Functions(w.features...), scheduled: map[string]time.Time{}}
	for _, f := range s.functions {
		s.scheduled[f.Name] = time.Now()
	}
	if w.audit != nil {
		var err error
		s.policies, err = iamaudit.Policies(d)
		w.check(err)
	}
	s.Upgrade(operator.Options{})
	if !w.emptyTable {
		w.check(s.Invoke("catalog"))
	}
	s.ResetCalls()
	w.stacks = append(w.stacks, s)
	if d.Pods {
		go s.scheduleWatchers()
	}
	return s
}

// Restart makes every function start cold.
func (s *Stack) Restart() { s.processes = map[string]*sandbox.Process{} }

// Upgrade restarts the workers with other options. A nil Log or Random is the World's own.
func (s *Stack) Upgrade(o operator.Options) {
	if o.Log == nil {
		o.Log = slog.New(slog.NewTextHandler(&s.world.shared, &slog.HandlerOptions{Level: slog.LevelDebug}))
	}
	if o.Random == nil {
		o.Random = &s.world.shared
	}
	s.release = o
	s.Restart()
}

// Deliver hands one batch of a queue to its function, and returns how many messages it had.
// A message that fails comes back after the queue's visibility timeout.
func (s *Stack) Deliver(q deployment.Queue) int {
	s.world.T.Helper()
	queues := s.world.Cloud.SQS
	batch := queues.Take(s.Deployment.QueueName(q), deployment.BatchSize)
	if len(batch.Messages) == 0 {
		return 0
	}
	ctx, done := s.invocation(string(q))
	response, err := s.process(string(q)).Handle(ctx, batch.Event)
	done(err)
	queues.Finish(batch, response, err)
	return len(batch.Messages)
}

// Invoke runs "sweep" or "catalog" once, now. It delivers nothing that the function sends.
func (s *Stack) Invoke(function string) error {
	s.world.T.Helper()
	ctx, done := s.invocation(function)
	err := s.process(function).Run(ctx)
	done(err)
	return err
}

// Config returns the AWS settings of a function, for a test that runs it by hand. A nil intercept just serves.
func (s *Stack) Config(function string, intercept awssim.Interceptor) aws.Config {
	w := s.world
	if w.audit != nil {
		intercept = w.audit.Guard(w.Cloud, s.policies, func(err error) { w.T.Error(err) }, intercept)
	}
	return w.Cloud.Config(function, intercept)
}

func (s *Stack) process(function string) *sandbox.Process {
	if s.processes[function] == nil {
		s.processes[function] = s.newProcess(function)
	}
	return s.processes[function]
}

func (s *Stack) newProcess(function string) *sandbox.Process {
	p := &sandbox.Process{Function: sandbox.Function(function), Config: s.Config(function, s.intercept), Deployment: s.Deployment, Options: s.release, GitHub: s.world.GitHub}
	if function == watcher { // it runs beside the others, so it must not draw from their source
		p.Options.Random = rand.NewChaCha8([32]byte{})
	}
	if cluster := s.world.Cluster; cluster != nil {
		p.Cluster = cluster.Transport(function, s.intercept)
	}
	if s.WrapCluster != nil {
		p.Cluster = s.WrapCluster(function, p.Cluster)
	}
	return p
}

func (s *Stack) invocation(function string) (ctx context.Context, done func(error)) {
	ctx, end := context.WithCancelCause(s.world.T.Context())
	began := time.Now()
	return context.WithValue(ctx, lifeKey{}, &life{ctx, end}), func(err error) {
		end(nil)
		if s.Invoked != nil {
			s.Invoked(function, time.Since(began))
		}
		if errors.Is(err, sandbox.ErrPanic) {
			s.world.T.Fatalf("function %s: %v", function, err)
		} else if err != nil {
			s.release.Log.Error("invocation failed", "function", function, "error", err)
		}
	}
}
