// Package retry applies package backoff to calls.
package retry

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	sdkretry "github.com/aws/aws-sdk-go-v2/aws/retry"

	"github.com/fleetwright/fleetwright/shared/internal/model/backoff"
)

// Sleep waits for d. If ctx ends first, it returns ctx's error.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

var throttled = backoff.Policy{Base: 40 * time.Millisecond, Cap: 800 * time.Millisecond}

// Persistent returns SDK settings that retry for about four seconds. With the SDK's three attempts
// and its retry budget, a spell of throttling would use up a message's deliveries. Key names the process.
func Persistent(cfg aws.Config, key string) aws.Config {
	cfg.Retryer = func() aws.Retryer {
		return sdkretry.NewStandard(func(o *sdkretry.StandardOptions) {
			o.MaxAttempts, o.RateLimiter = 8, ratelimit.None
			o.Backoff = sdkretry.BackoffDelayerFunc(func(attempt int, _ error) (time.Duration, error) {
				return throttled.Delay(attempt-1, key), nil
			})
		})
	}
	return cfg
}
