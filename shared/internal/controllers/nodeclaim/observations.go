package nodeclaim

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/inbox"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// observations is all that a batch says about one instance.
type observations struct {
	events []inbox.EC2Event
	// describe is set when EC2 is to be asked. Unless that failed, described is its answer, or nil if it does not show the instance.
	describe, describeFailed bool
	described                *compute.Instance
}

func gather(messages []*inbox.Message) map[string]*observations {
	all := map[string]*observations{}
	about := func(id string) *observations {
		if all[id] == nil {
			all[id] = &observations{}
		}
		return all[id]
	}
	for _, m := range messages {
		for _, id := range m.EC2Event.Instances {
			n := about(id)
			// An event has neither the private IP nor the reason for a stop.
			n.events, n.describe = append(n.events, m.EC2Event), n.describe || m.EC2Event.Type == deployment.StateChange
		}
		for _, id := range m.Requeue.Names {
			about(id).describe = about(id).describe || m.Requeue.Subject == reconcile.ClaimsToVerify
		}
	}
	return all
}

// stateOrder orders the states as a machine passes through them.
var stateOrder = []compute.State{compute.Pending, compute.Running, compute.Stopping, compute.Stopped, compute.ShuttingDown, compute.Terminated}

func stopped(s compute.State) bool {
	return slices.Index(stateOrder, s) > slices.Index(stateOrder, compute.Running)
}

func (n *observations) apply(run *reconcile.Run, tx *state.Txn, m state.ClaimLookup) {
	c := m.Claim
	var latest compute.Instance
	if n.described != nil {
		latest = *n.described
	}
	for _, event := range n.events {
		if event.Type != deployment.StateChange {
			continue
		}
		tx.NoteStateEvent(c, event.State)
		if event.State == compute.Running {
			tx.Observe(m, compute.Instance{State: compute.Running, PrivateIP: latest.PrivateIP})
		} else if slices.Index(stateOrder, event.State) > slices.Index(stateOrder, latest.State) {
			latest.State = event.State
		}
	}
	if latest.State == compute.Terminated && n.described != nil && n.described.State != compute.Terminated && n.described.State != compute.ShuttingDown {
		latest.State = compute.ShuttingDown // its room is not freed while EC2 shows it alive
	}
	switch {
	case !c.IsReady() && c.Active() && stopped(latest.State) && (n.described == nil || !stopped(n.described.State)):
		// Whether it failed to boot or ran and stopped is in the reason, which only Describe has.
		run.RequeueWithBackoff(reconcile.ClaimsToVerify, c.ID)
	case latest.State != "":
		tx.Observe(m, latest)
	case n.describe && !n.describeFailed:
		tx.MarkNotFound(m)
	}
	tx.ApplyClaimTimeouts(c)
}

func (n *observations) applyWarnings(tx *state.Txn, c *state.NodeClaim) {
	for _, event := range n.events {
		switch event.Type {
		case deployment.SpotInterruption:
			tx.Interrupt(c, state.SpotInterrupted, "EC2 takes the spot instance back within two minutes")
		case deployment.ReservationInterruption:
			tx.Interrupt(c, state.ReservationInterrupted, "the reservation's owner takes it back within two minutes")
		case deployment.Health:
			tx.ScheduleMaintenance(c, event.Maintenance[c.ID])
		case deployment.Rebalance:
			tx.Rebalance(c)
		}
	}
}
