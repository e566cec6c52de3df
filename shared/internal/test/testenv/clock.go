package testenv

import (
	"testing/synctest"
	"time"
)

const (
	// patience is how far ahead Settle looks. It covers an instance's changes of
	// state, but not a failed message's return or a spot warning's two minutes.
	patience = 5 * time.Second
	// maxRounds turns workers that feed each other for ever into a failure, not a hang.
	maxRounds = 5000
)

// Settle delivers messages and moves instances on until nothing more is about to happen.
// It runs no schedule, so whatever it reaches was reached without the sweep.
func (w *World) Settle() {
	w.T.Helper()
	w.settle(patience)
}

func (w *World) settle(lookAhead time.Duration) {
	w.T.Helper()
	for range maxRounds {
		if w.round() {
			continue
		}
		due, found := w.nextDue()
		if found && time.Until(due) <= lookAhead {
			w.sleepUntil(due)
		} else if lookAhead == 0 || !w.awaitWatcher() {
			return
		}
	}
	w.T.Fatalf("still busy after %d rounds of deliveries", maxRounds)
}

// round gives each function one batch, and reports whether any had one.
func (w *World) round() (delivered bool) {
	w.T.Helper()
	w.Cloud.Tick()
	if w.Cluster != nil {
		synctest.Wait() // for the watcher
	}
	delivered = w.stepGitHub()
	for _, s := range w.stacks {
		for _, f := range s.functions {
			if f.Queue != "" && s.Deliver(f.Queue) > 0 {
				delivered = true
			}
		}
	}
	return delivered
}

// Advance lets d pass, with deliveries and schedules each at their time.
// It then settles, which can take a few seconds more.
func (w *World) Advance(d time.Duration) {
	w.T.Helper()
	w.RunUntil(time.Now().Add(d))
	w.Settle()
}

// RunUntil is Advance to a time, with no settling after it.
func (w *World) RunUntil(end time.Time) {
	w.T.Helper()
	for {
		next := end
		for _, s := range w.stacks {
			next = earlier(next, s.runSchedules())
		}
		w.settle(0)
		if !time.Now().Before(end) {
			return
		}
		if due, found := w.nextDue(); found {
			next = earlier(next, due)
		}
		w.sleepUntil(next)
	}
}

// runSchedules runs the functions that are due, and returns when the next one is.
func (s *Stack) runSchedules() time.Time {
	s.world.T.Helper()
	next := time.Now().Add(24 * time.Hour)
	for _, f := range s.functions {
		if f.Every == 0 || f.Name == watcher {
			continue
		}
		period := time.Now().Truncate(f.Every)
		if period.After(s.scheduled[f.Name]) {
			s.scheduled[f.Name] = period
			_ = s.Invoke(f.Name) // it is logged, and the schedule tries again
		}
		next = earlier(next, period.Add(f.Every))
	}
	return next
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
