//go:build unix

package measure

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Stopwatch is for code on a fake clock, which moves only while all wait. It adds those waits to the real time that the work between them takes.
type Stopwatch struct{ fake, real time.Time }

// Start returns a running Stopwatch.
func Start() Stopwatch { return Stopwatch{time.Now(), realNow()} }

// Elapsed returns the time since Start.
func (s Stopwatch) Elapsed() time.Duration { return time.Since(s.fake) + realNow().Sub(s.real) }

// SleepReally blocks for real time, during which a fake clock stands still.
func SleepReally(d time.Duration) {
	for end := realNow().Add(d); realNow().Before(end); {
		_, _ = unix.Poll(nil, 1) // it waits a millisecond
	}
}

func realNow() time.Time {
	var now syscall.Timeval
	_ = syscall.Gettimeofday(&now) // it fails only for a wrong argument
	return time.Unix(now.Unix())
}
