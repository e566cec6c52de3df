package faultsim

import (
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/operator"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/account"
)

// stack is one deployment: its workers, and what its users have sent. All use the same names for their objects.
type stack struct {
	deployment.Deployment
	functions       []*function
	sweep, teardown *function
	// destroyed is when a teardown last succeeded.
	destroyed time.Time
	// thaws is when the launch freeze of its last teardown is over at the latest.
	thaws time.Time
	// unblocked is when its users took their budgets and quotas out of the way.
	unblocked time.Time
	upgrading bool
	// table is read only once the faults have stopped.
	table *store.Store

	classes  []*class
	pools    []*pool
	quotas   []*quota
	lots     []*lot
	requests []*request
}

// function is the workers of one Lambda function.
type function struct {
	deployment.Function
	queue   string
	workers []*worker
	polling bool
}

func (f *function) idle() []*worker {
	return slices.DeleteFunc(slices.Clone(f.workers), func(k *worker) bool { return k.current != nil })
}

func (s *stack) workers() (all []*worker) {
	for _, f := range s.functions {
		all = append(all, f.workers...)
	}
	return all
}

func (w *world) deploy(name string) *stack {
	s := &stack{Deployment: deployment.Deployment{Name: name, Region: awssim.Region, Cluster: account.Cluster, Pods: w.cluster != nil}}
	names := []string{"nodeclass", "capacity", "instance", "sweep", "teardown"}
	var features []deployment.Feature
	if s.Pods {
		names, features = append(names, "pods"), append(features, deployment.Pods)
	}
	direct := w.config("test", nil)
	if err := w.cloud.Provision(s.Deployment, features...); err != nil {
		panic(err)
	}
	if err := operator.New(direct, s.Deployment, operator.Options{}).Catalog(w.ctx); err != nil {
		panic(err)
	}
	for _, name := range names {
		s.functions = append(s.functions, w.newFunction(s, name))
	}
	s.sweep, s.teardown, s.table = s.functions[3], s.functions[4], store.New(direct, s.Deployment)
	w.stacks = append(w.stacks, s)
	return s
}

func (w *world) newFunction(s *stack, name string) *function {
	f := &function{Function: sandbox.Function(name)}
	f.queue = s.QueueName(f.Queue)
	for number := range w.between(2, 4) {
		f.workers = append(f.workers, w.newWorker(s, f.Function, number))
	}
	return f
}

func find[T any](all []*T, is func(*T) bool) *T {
	if i := slices.IndexFunc(all, is); i >= 0 {
		return all[i]
	}
	return nil
}

func those[T any](all []*T, is func(*T) bool) []*T {
	return slices.DeleteFunc(slices.Clone(all), func(v *T) bool { return !is(v) })
}

func (w *world) stack(name string) *stack {
	return find(w.stacks, func(s *stack) bool { return s.Name == name })
}

func (s *stack) pool(name string) *pool {
	return find(s.pools, func(p *pool) bool { return p.name == name })
}

func (s *stack) request(name string) *request {
	return find(s.requests, func(r *request) bool { return r.name == name })
}

// history is all that was sent about a class or a pool, oldest first.
type history[S any] []revision[S]

type revision[S any] struct {
	*message
	spec    S
	deleted bool
}

func (h history[S]) last() revision[S] { return h[len(h)-1] }

// during returns the revisions that may have been in force at some time between from and to.
// One can be from when it is sent until a later one is acknowledged.
func (h history[S]) during(from, to time.Time) history[S] {
	var possible history[S]
	for _, r := range h {
		if by(r.acknowledged, from) {
			possible = nil
		}
		if by(r.sent, to) {
			possible = append(possible, r)
		}
	}
	return possible
}

// most returns the greatest value among the revisions. A Delete counts as zero.
func (h history[S]) most(value func(S) int64) (most int64) {
	for _, r := range h {
		if !r.deleted {
			most = max(most, value(r.spec))
		}
	}
	return most
}

// varies reports whether the revisions disagree about a value.
func (h history[S]) varies(value func(S) int) bool {
	return slices.ContainsFunc(h, func(r revision[S]) bool { return value(r.spec) != value(h[0].spec) })
}
