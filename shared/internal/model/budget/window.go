package budget

import (
	"time"

	"github.com/robfig/cron/v3"

	"github.com/fleetwright/fleetwright/shared/api"
)

// Window is open for a while after each firing of a schedule. The zero value is always open.
type Window struct {
	schedule cron.Schedule
	length   time.Duration
}

// ParseWindow reads a schedule and a duration, which mean what they do in a budget.
func ParseWindow(schedule string, duration api.Duration) (w Window, err error) {
	w.schedule, w.length, err = window(api.Budget{Schedule: schedule, Duration: duration})
	return w, err
}

// Open reports whether the window is open at a time.
func (w Window) Open(now time.Time) bool {
	return w.schedule == nil || firedWithin(w.schedule, w.length, now)
}

// OpenFor returns, to the minute, how much of a span the window is open.
func (w Window) OpenFor(from time.Time, span time.Duration) (open time.Duration) {
	for t := time.Duration(0); t < span; t += time.Minute {
		if w.Open(from.Add(t)) {
			open += time.Minute
		}
	}
	return open
}
