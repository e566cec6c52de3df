// Package backoff is the one retry policy: exponential, capped, with jitter.
package backoff

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Policy doubles a delay from Base up to Cap, then adds up to half as much again.
type Policy struct{ Base, Cap time.Duration }

// Delay returns the wait before a retry. The first retry is number 0.
//
// The jitter is a hash of key, which names what is retried. Different work is spread out,
// every worker computes the same time for the same record, and a seeded test replays.
func (p Policy) Delay(retry int, key string) time.Duration {
	steps := wait.Backoff{Duration: p.Base, Factor: 2, Cap: p.Cap, Steps: retry}
	for steps.Steps > 0 {
		steps.Step()
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%d", key, retry))
	jitter := binary.BigEndian.Uint64(sum[:]) % uint64(steps.Duration/2+1)
	return steps.Duration + time.Duration(jitter)
}
