package operator

import (
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
)

// withRetries returns settings for the table, the queues and the bus. With the SDK's
// three attempts and its retry budget, a spell of throttling there would use up
// a message's deliveries. These wait about four seconds in all.
func withRetries(cfg aws.Config) aws.Config {
	cfg.Retryer = func() aws.Retryer {
		return retry.NewStandard(func(o *retry.StandardOptions) {
			o.MaxAttempts, o.RateLimiter = 8, ratelimit.None
			o.Backoff = retry.BackoffDelayerFunc(func(attempt int, _ error) (time.Duration, error) {
				return min(25*time.Millisecond<<attempt, time.Second), nil
			})
		})
	}
	return cfg
}
