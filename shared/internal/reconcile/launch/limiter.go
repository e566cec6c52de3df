package launch

import (
	"math"
	"time"

	"golang.org/x/time/rate"
)

// EC2 allows an account a burst of 50 mutating calls, and then five a second.
const (
	burst   = 40
	maxRate = 5
	// minRate is one worker's share when all ten are launching.
	minRate = 0.5
	// rateStep is what each accepted call adds back.
	rateStep = 0.1
)

// limiter paces one process's CreateFleet calls. Other processes draw on the same bucket in EC2,
// so it halves its rate when it is throttled, and raises it slowly while it is not.
type limiter struct {
	*rate.Limiter
	slowed time.Time
}

func newLimiter() *limiter { return &limiter{Limiter: rate.NewLimiter(maxRate, burst)} }

// delay returns how long it is until n calls may be made.
func (l *limiter) delay(n int) time.Duration {
	missing := float64(n) - l.Tokens()
	return time.Duration(math.Ceil(max(missing, 0)/float64(l.Limit())*1000)) * time.Millisecond
}

func (l *limiter) accepted() { l.SetLimit(min(l.Limit()+rateStep, maxRate)) }

// throttled empties the bucket, as EC2's is. Calls that were refused together count once.
func (l *limiter) throttled() {
	if time.Since(l.slowed) >= time.Second {
		l.slowed = time.Now()
		l.ReserveN(l.slowed, max(int(l.Tokens()), 0))
		l.SetLimit(max(l.Limit()/2, minRate))
	}
}
