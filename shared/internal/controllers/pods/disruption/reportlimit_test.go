package disruption

import (
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func TestOnlyAReportThatKeepsChangingWaits(t *testing.T) {
	began := time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC)
	for name, row := range map[string]struct {
		earlier     int
		after       time.Duration
		changed     bool
		awaitBudget []string
		wantRetry   time.Duration
	}{
		"the last of a burst":          {earlier: reportBurst - 1, changed: true},
		"one more":                     {earlier: reportBurst, after: 15 * time.Second, changed: true, wantRetry: reportEvery},
		"one more, a minute later":     {earlier: reportBurst, after: reportEvery, changed: true},
		"one that is stored already":   {earlier: reportBurst},
		"one that a NodeClaim follows": {earlier: reportBurst, changed: true, awaitBudget: []string{"i-1"}},
	} {
		var l reportLimiter
		for range row.earlier {
			l.defers(&state.SavingsReport{}, true, began)
		}
		deferred := l.defers(&state.SavingsReport{AwaitBudget: row.awaitBudget}, row.changed, began.Add(row.after))
		if deferred != (row.wantRetry > 0) || deferred == l.retryAt.IsZero() || deferred && l.retryAt.Sub(began) != row.wantRetry {
			t.Errorf("%s: deferred is %t, until %s", name, deferred, l.retryAt)
		}
	}
}
