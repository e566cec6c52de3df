package disruption

import (
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Where pods never stop coming and going, each evaluation finds other reasons for machines to stay.
// After reportBurst changes in quick succession, the savings report is stored only once in reportEvery.
const (
	reportBurst = 10
	reportEvery = time.Minute
)

// reportLimiter keeps a busy cluster from paying for a write at every evaluation. The zero value is ready for use.
type reportLimiter struct {
	writes *rate.Limiter
	// awaitBudget is that of the last report let through. NodeClaims' conditions rest on it, so a change of it is let through too.
	awaitBudget []string
	// retryAt is set while the stored report is out of date.
	retryAt time.Time
}

// defers reports whether a report should not be stored yet, given whether it differs from the stored one.
func (l *reportLimiter) defers(report *state.SavingsReport, changed bool, now time.Time) bool {
	if l.writes == nil {
		l.writes = rate.NewLimiter(rate.Every(reportEvery), reportBurst)
	}
	if changed && !l.writes.AllowN(now, 1) && slices.Equal(report.AwaitBudget, l.awaitBudget) {
		l.retryAt = now.Add(time.Duration((1 - l.writes.TokensAt(now)) * float64(reportEvery)))
		return true
	}
	l.awaitBudget, l.retryAt = report.AwaitBudget, time.Time{}
	return false
}
