package retry

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestSleepEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		start := time.Now()
		first, second := Sleep(ctx, time.Second), Sleep(ctx, time.Hour)
		if first != nil || !errors.Is(second, context.DeadlineExceeded) || time.Since(start) != 3*time.Second {
			t.Errorf("got %v and %v after %s", first, second, time.Since(start))
		}
	})
}
