package backoff

import (
	"fmt"
	"math"
	"testing"
	"time"
)

func TestDelaysDoubleUpToTheCapAndSpreadOverHalfAsMuchAgain(t *testing.T) {
	policy := Policy{Base: time.Second, Cap: 10 * time.Second}
	for retry, least := range map[int]time.Duration{
		-1: time.Second, 0: time.Second, 1: 2 * time.Second, 3: 8 * time.Second, 4: 10 * time.Second, math.MaxInt: 10 * time.Second,
	} {
		lowest, highest := time.Duration(math.MaxInt64), time.Duration(0)
		for key := range 200 {
			delay := policy.Delay(retry, fmt.Sprint(key))
			lowest, highest = min(lowest, delay), max(highest, delay)
		}
		if lowest < least || highest > least*3/2 || highest-lowest < least*2/5 {
			t.Errorf("retry %d waits from %s to %s, want all of %s to %s", retry, lowest, highest, least, least*3/2)
		}
	}
}
