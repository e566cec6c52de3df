package faultsim

import (
	"math"
	"math/rand/v2"
	"time"
)

// dice is the one source of chance. Only the scheduler's goroutine rolls it.
type dice struct{ *rand.Rand }

func (d dice) chance(p float64) bool { return p > 0 && d.Float64() < p }

// between includes both ends.
func (d dice) between(least, most int) int { return least + d.IntN(most-least+1) }

// span makes each order of magnitude as likely as the next, so that races and long waits both occur.
func (d dice) span(least, most time.Duration) time.Duration {
	return time.Duration(float64(least) * math.Pow(float64(most)/float64(least), d.Float64()))
}

// text returns letters that do not compress well.
func (d dice) text(length int) string {
	letters := make([]byte, length)
	for i := range letters {
		letters[i] = byte('a' + d.IntN(26))
	}
	return string(letters)
}

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// maybe returns v with probability p, and otherwise the zero value.
func maybe[T any](d dice, p float64, v T) (zero T) {
	if d.chance(p) {
		return v
	}
	return zero
}

// by reports whether something has happened, and no later than limit.
func by(happened, limit time.Time) bool { return !happened.IsZero() && !happened.After(limit) }

// note sets a time to now, the first time.
func note(t *time.Time) {
	if t.IsZero() {
		*t = time.Now()
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
