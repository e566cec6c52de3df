package state

import (
	"fmt"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
)

// minMaintenanceDrain is the least that a machine is given to drain before its maintenance starts.
const minMaintenanceDrain = 10 * time.Minute

// MaintenanceNotice is what AWS Health says of maintenance on one machine.
type MaintenanceNotice struct {
	Code string `json:"code"`
	// Start is zero if the maintenance is over or has been called off.
	Start time.Time `json:"start,omitzero"`
	// Sent orders notices, which may arrive in any order.
	Sent time.Time `json:"sent"`
}

// Maintenance is the notice that holds for a machine, and what we do ahead of it.
type Maintenance struct {
	MaintenanceNotice
	// DrainAt is when the machine drains, unless a move has ended it by then.
	DrainAt time.Time `json:"drainAt,omitzero"`
	// Imminent is set once a move should replace the machine.
	Imminent bool `json:"imminent,omitempty"`
}

// Describe says what is scheduled, and when.
func (m Maintenance) Describe() string {
	return fmt.Sprintf("AWS Health has scheduled %s for %s", m.Code, m.Start.UTC().Format(time.RFC3339))
}

func (m Maintenance) next() time.Time {
	if m.Imminent {
		return m.DrainAt
	}
	return after(m.DrainAt, -MaxLaunching)
}

// maintenanceCutsDrainAt returns when a drain that could outlast the start of maintenance is given that as its deadline.
func (c *NodeClaim) maintenanceCutsDrainAt() time.Time {
	if end := c.Termination.terminateAt(); end.IsZero() || end.After(c.Maintenance.Start) {
		return c.Maintenance.DrainAt
	}
	return never
}

// ScheduleMaintenance takes in a notice. Of two kinds of maintenance, the earlier holds.
func (tx *Txn) ScheduleMaintenance(c *NodeClaim, n MaintenanceNotice) {
	known := c.Maintenance
	switch {
	case n.Code == known.Code && (n.Sent.Before(known.Sent) || n.Start.Equal(known.Start)):
		return
	case n.Code != known.Code && !known.Start.IsZero() && (n.Start.IsZero() || n.Start.After(known.Start)):
		return
	}
	next := Maintenance{MaintenanceNotice: n, DrainAt: after(n.Start, -max(tx.GracePeriod(c), minMaintenanceDrain))}
	if !n.Start.IsZero() {
		next.Imminent = c.Owner == OwnedByStandby // nobody should be handed it
		tx.RecordEvent(api.NodeClaimMaintenance, c)
	}
	tx.updateClaim(c, func() { c.Maintenance = next })
	tx.applyMaintenance(c)
}

func (tx *Txn) applyMaintenance(c *NodeClaim) {
	switch m := c.Maintenance; {
	case c.Terminating():
	case reached(m.DrainAt, tx.Now):
		tx.DrainUntil(c, ScheduledMaintenance, m.Describe(), m.Start)
	case c.Active() && reached(m.next(), tx.Now):
		tx.updateClaim(c, func() { c.Maintenance.Imminent = true })
	}
}
