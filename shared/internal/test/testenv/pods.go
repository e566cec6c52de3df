package testenv

import (
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

const (
	watcher = "watcher"
	// watcherDelay is the longest that the watcher may batch changes before it sends a message.
	watcherDelay = 2 * time.Second
)

// WithPods turns pods on, with a simulated cluster that the machines join. Its calls pass through Intercept and
// are in Calls, with the service kubesim.Service. Unlike the other schedules, the watcher's always runs.
func WithPods() Option {
	return func(s *settings) { s.first.Pods, s.features = true, append(s.features, deployment.Pods) }
}

// watching lets the clock take account of the watcher, the one function that runs beside the test.
type watching struct {
	// called holds a token if the watcher has made a call, which may have left a message to deliver.
	called chan struct{}
	// version is the cluster's when the watcher was last waited for.
	version uint64
}

func (w *watching) noteCall() {
	select {
	case w.called <- struct{}{}:
	default:
	}
}

// scheduleWatchers starts a cold invocation now and each period, since one overlaps the next.
func (s *Stack) scheduleWatchers() {
	for ticks := time.Tick(deployment.WatchPeriod); ; {
		go func() {
			ctx, done := s.invocation(watcher)
			if err := s.newProcess(watcher).Run(ctx); s.world.T.Context().Err() == nil {
				done(err)
			}
		}()
		select {
		case <-ticks:
		case <-s.world.T.Context().Done():
			return
		}
	}
}

// sleepUntil returns early if the watcher makes a call.
func (w *World) sleepUntil(at time.Time) {
	select {
	case <-time.After(time.Until(at)):
	case <-w.watching.called:
	}
}

// awaitWatcher gives the watcher time to report the cluster's last changes, and returns false if there were none.
func (w *World) awaitWatcher() bool {
	if w.Cluster == nil || w.Cluster.Version() == w.watching.version {
		return false
	}
	deadline := time.Now().Add(watcherDelay)
	if w.sleepUntil(deadline); !time.Now().Before(deadline) {
		w.watching.version = w.Cluster.Version()
	}
	return true
}
