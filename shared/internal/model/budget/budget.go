// Package budget says how many of a pool's machines may be replaced at once.
package budget

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/fleetwright/fleetwright/shared/api"
)

const (
	defaultNodes = "10%"
	drifted      = "Drifted"
)

// Check says what is wrong with a budget's nodes, schedule or duration.
func Check(b api.Budget) error {
	if _, err := share(b, 0); err != nil {
		return err
	}
	_, _, err := window(b)
	return err
}

// Allowed is AllowedFor the reason Drifted.
func Allowed(budgets []api.Budget, nodes int, now time.Time) int {
	return AllowedFor(drifted, budgets, nodes, now)
}

// AllowedFor returns how many of a pool's nodes may be disrupted for a reason at now: the
// least that an active budget allows, or all if none is active. The caller subtracts
// those already being disrupted. A malformed budget allows none.
func AllowedFor(reason string, budgets []api.Budget, nodes int, now time.Time) int {
	if len(budgets) == 0 {
		budgets = []api.Budget{{}}
	}
	allowed := nodes
	for _, b := range budgets {
		if !covers(b, reason) {
			continue
		}
		count, errShare := share(b, nodes)
		schedule, length, errWindow := window(b)
		if errShare != nil || errWindow != nil {
			return 0
		}
		if schedule == nil || firedWithin(schedule, length, now) {
			allowed = min(allowed, count)
		}
	}
	return allowed
}

// CoversDrift reports whether a budget applies to the reason Drifted.
func CoversDrift(b api.Budget) bool { return covers(b, drifted) }

func covers(b api.Budget, reason string) bool {
	return len(b.Reasons) == 0 || slices.Contains(b.Reasons, reason)
}

// Changes returns, for each budget with a schedule, the next time after now at which it may start or stop being active.
func Changes(budgets []api.Budget, now time.Time) (times []time.Time) {
	for _, b := range budgets {
		switch schedule, length, _ := window(b); {
		case schedule == nil:
		case firedWithin(schedule, length, now):
			times = append(times, schedule.Next(now.UTC().Add(-length)).Add(length))
		default:
			times = append(times, schedule.Next(now.UTC()))
		}
	}
	return times
}

func firedWithin(schedule cron.Schedule, length time.Duration, now time.Time) bool {
	next := schedule.Next(now.UTC().Add(-length))
	return !next.IsZero() && !next.After(now)
}

func share(b api.Budget, nodes int) (int, error) {
	digits, percent := strings.CutSuffix(cmp.Or(b.Nodes, defaultNodes), "%")
	n, err := strconv.ParseUint(digits, 10, 31)
	switch {
	case err != nil, percent && n > 100:
		return 0, fmt.Errorf("nodes %.40q is not a count such as 2, or a whole percentage up to 100%%", b.Nodes)
	case percent:
		return (nodes*int(n) + 99) / 100, nil
	}
	return int(n), nil
}

// window returns a nil schedule for a budget that is always active.
func window(b api.Budget) (cron.Schedule, time.Duration, error) {
	if (b.Schedule == "") != (b.Duration == "") {
		return nil, 0, errors.New("schedule and duration must be given together")
	}
	if b.Schedule == "" {
		return nil, 0, nil
	}
	length := b.Duration.Value()
	if length <= 0 || length%time.Minute != 0 {
		return nil, 0, fmt.Errorf("duration %.40q is not whole hours and minutes, such as 8h or 1h30m", b.Duration)
	}
	schedule, err := parseSchedule(strings.TrimSpace(b.Schedule))
	if err != nil {
		return nil, 0, fmt.Errorf("schedule %.60q %w", b.Schedule, err)
	}
	return schedule, length, nil
}

func parseSchedule(text string) (cron.Schedule, error) {
	// The library takes time zones, and panics on one that stands alone.
	if strings.Contains(text, "TZ=") {
		return nil, errors.New("names a time zone, but schedules are in UTC")
	}
	parsed, err := cron.ParseStandard(text)
	if err != nil {
		return nil, fmt.Errorf("is not five cron fields or a word such as @daily: %w", err)
	}
	s, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return nil, errors.New("has no fixed times, as five cron fields have")
	}
	// The search covers five years, so it meets a 29 February. An empty field would make it visit every minute.
	if s.Minute == 0 || s.Hour == 0 || s.Next(time.Unix(0, 0).UTC()).IsZero() {
		return nil, errors.New("never fires")
	}
	return s, nil
}
