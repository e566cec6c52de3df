// Package testenv runs end-to-end tests: the real handlers on the simulated
// AWS, with a fake clock and no sockets. Nothing happens until the test asks.
//
//	sandboxtest.Run(t, func(w *sandboxtest.World) {
//		w.Send(deployment.NodeClassQueue, classAndPool)
//		w.Send(deployment.CapacityQueue, request)
//		w.Settle()
//		if len(w.Events(api.RequestFulfilled)) == 0 {
//			w.T.Error("the request was not filled")
//		}
//	})
package testenv

import (
	"bytes"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
	"github.com/fleetwright/fleetwright/shared/internal/test/iamaudit"
)

// Epoch is the time at which every test starts.
var Epoch = time.Date(2026, time.December, 1, 12, 0, 0, 0, time.UTC)

// World is one simulated account. The Stack that it embeds is the deployment demo.
type World struct {
	*Stack
	// T is the test inside the fake clock's bubble. Use it in place of the one given to Run.
	T     *testing.T
	Cloud *awssim.Cloud
	// Cluster is nil unless pods are on.
	Cluster *kubesim.EKS
	// GitHub is set by WithGitHub.
	GitHub *GitHub

	settings
	stacks   []*Stack
	shared   shared
	watching watching
}

type settings struct {
	catalog    []byte
	first      deployment.Deployment
	audit      *iamaudit.Audit
	emptyTable bool
	repeatable bool
	githubSeed uint64
	features   []deployment.Feature
}

// Option changes how a World starts.
type Option func(*settings)

// WithCatalog replaces the embedded instance types and prices.
func WithCatalog(catalog []byte) Option { return func(s *settings) { s.catalog = catalog } }

// WithoutCluster deploys demo with no EKS cluster.
func WithoutCluster() Option { return func(s *settings) { s.first.Cluster = "" } }

// WithEmptyTable leaves the catalog unloaded.
func WithEmptyTable() Option { return func(s *settings) { s.emptyTable = true } }

// WithAudit holds every call of the workers against its function's IAM policy, and fails the test on a denial.
func WithAudit(a *iamaudit.Audit) Option { return func(s *settings) { s.audit = a } }

// Run runs a test in a new World, whose catalog is loaded. It prints the workers' logs if the test fails.
func Run(t *testing.T, test func(*World), options ...Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(Epoch))
		w := &World{T: t, settings: settings{first: sandbox.Demo}}
		for _, apply := range options {
			apply(&w.settings)
		}
		t.Cleanup(func() {
			if t.Failed() {
				t.Logf("worker logs:\n%s", w.Logs())
			}
		})
		var err error
		w.Cloud, err = awssim.New(awssim.Options{Catalog: w.catalog})
		w.check(err)
		if w.first.Pods {
			w.Cluster, w.watching.called = kubesim.Attach(w.Cloud), make(chan struct{}, 1)
		}
		w.Stack = w.Deploy(w.first)
		if deployment.GitHub.In(w.features) {
			w.addGitHub()
		}
		test(w)
	})
}

// Logs returns all that the workers of every deployment have logged.
func (w *World) Logs() string {
	w.shared.mu.Lock()
	defer w.shared.mu.Unlock()
	return w.shared.logs.String()
}

func (w *World) check(err error) {
	w.T.Helper()
	if err != nil {
		w.T.Fatal(err)
	}
}

// shared is what all workers use at once: they write their logs to it, and read
// from it random bytes that are the same in every run.
type shared struct {
	mu     sync.Mutex
	logs   bytes.Buffer
	random *rand.ChaCha8
}

func (s *shared) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.logs.Write(p)
}

func (s *shared) Read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.random == nil {
		s.random = rand.NewChaCha8([32]byte{})
	}
	return s.random.Read(p)
}
