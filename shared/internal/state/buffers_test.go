package state

import (
	"testing"
	"time"
)

func TestARefillIsKeptOnlyAfterConsolidationAndUntilDemandChanges(t *testing.T) {
	now, then := time.Unix(1e9, 0), Requested{Millicores: 1000, Memory: 1000}
	for _, c := range []struct {
		name         string
		consolidated time.Duration
		demand       Requested
		kept         bool
	}{
		{"demand is as it was", time.Minute, then, true},
		{"it has changed a little", time.Minute, Requested{Millicores: 1100, Memory: 900}, true},
		{"it has fallen", time.Minute, Requested{Millicores: 1000, Memory: 800}, false},
		{"it has risen", time.Minute, Requested{Millicores: 1200, Memory: 1000}, false},
		{"no move came before", time.Hour, then, false},
	} {
		s := BufferStatus{Consolidated: now.Add(-c.consolidated)}
		if s.NoteLaunch(then, now); s.Refill.Holds(c.demand) != c.kept {
			t.Errorf("%s: whether it is kept is not %t", c.name, c.kept)
		}
	}
}
