package state_test

import (
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
)

func TestWhenAMachineThatEC2WillTakeDrainsAndEnds(t *testing.T) {
	type step = func(*fixture.World, *state.NodeClaim)
	spot := func(w *fixture.World, c *state.NodeClaim) { w.Interrupt(c, state.SpotInterrupted, "") }
	deleted := func(w *fixture.World, c *state.NodeClaim) { w.Drain(c, state.Deleted, "") }
	// notice is one that was sent some seconds into the test. With no start, it calls the maintenance off.
	notice := func(code string, sent int, start time.Duration) step {
		return func(w *fixture.World, c *state.NodeClaim) {
			n := state.MaintenanceNotice{Code: code, Sent: w.Now.Add(time.Duration(sent) * time.Second)}
			if start != 0 {
				n.Start = w.Now.Add(start)
			}
			w.ScheduleMaintenance(c, n)
		}
	}
	const day, never = 24 * time.Hour, -1
	for _, row := range []struct {
		name, grace  string
		steps        []step
		drains, ends time.Duration
	}{
		{"spot keeps its two minutes", "", []step{spot}, 0, 2 * time.Minute},
		{"with a shorter grace period too", "10s", []step{spot}, 0, 2 * time.Minute},
		{"and has no more", "1h", []step{spot}, 0, 2 * time.Minute},
		{"even if it was draining", "1h", []step{deleted, spot}, 0, 2 * time.Minute},
		{"maintenance counts from its start", "", []step{notice("reboot", 0, 14*day)}, 14*day - 10*time.Minute, 14 * day},
		{"and leaves the grace period", "1h", []step{notice("reboot", 0, day)}, day - time.Hour, day},
		{"or what there is of it", "1h", []step{notice("reboot", 0, time.Minute)}, 0, time.Minute},
		{"it ends a longer drain", "48h", []step{deleted, notice("reboot", 0, day)}, 0, day},
		{"it can be put off", "", []step{notice("reboot", 0, day), notice("reboot", 1, 2*day)}, 2*day - 10*time.Minute, 2 * day},
		{"or called off", "", []step{notice("reboot", 0, day), notice("reboot", 1, 0)}, never, never},
		{"in any order", "", []step{notice("reboot", 1, 0), notice("reboot", 0, day)}, never, never},
		{"the earlier of two kinds holds", "", []step{notice("stop", 0, day), notice("reboot", 1, 2*day), notice("reboot", 2, 0)}, day - 10*time.Minute, day},
	} {
		t.Run(row.name, func(t *testing.T) {
			w := fixture.New(t)
			w.AddPool("p", "", map[bool]string{true: "terminationGracePeriod: " + row.grace}[row.grace != ""])
			c, began := w.Fill(w.Plan(w.AddRequest("r", "count: 1")))[0], w.Now
			w.Boot(c)
			for _, step := range row.steps {
				step(w, c)
			}
			for !c.Terminating() && !c.Due(w.Now).IsZero() {
				w.Now = c.Due(w.Now)
				w.ApplyClaimTimeouts(c)
			}
			drains, ends := time.Duration(never), time.Duration(never)
			if !c.Active() {
				drains, ends = c.Termination.At.Sub(began), w.Now.Sub(began)
			}
			if drains != row.drains || ends != row.ends {
				t.Errorf("it drains after %s and ends after %s, want %s and %s", drains, ends, row.drains, row.ends)
			}
		})
	}
}
