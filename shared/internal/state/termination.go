package state

import (
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
)

// TerminationReason says why a machine, or a whole request, is ended.
type TerminationReason string

// Reasons that somebody chose. A Pending request does not replace such a machine.
const (
	Done             TerminationReason = "Done"
	Deleted          TerminationReason = "Deleted"
	Expired          TerminationReason = "Expired"
	ShutDown         TerminationReason = "ShutDown"
	LeaseExpired     TerminationReason = "LeaseExpired"
	DeadlineExceeded TerminationReason = "DeadlineExceeded"
	MachineLost      TerminationReason = "MachineLost"
	ScaledDown       TerminationReason = "ScaledDown"
	Replaced         TerminationReason = "Replaced"
	Unwanted         TerminationReason = "Unwanted"
	NodeDeleted      TerminationReason = "NodeDeleted"
)

// Reasons of a move, besides Expired.
const (
	Empty               TerminationReason = "Empty"
	Underutilized       TerminationReason = "Underutilized"
	Drifted             TerminationReason = "Drifted"
	Unhealthy           TerminationReason = "Unhealthy"
	DaemonSetDoesNotFit TerminationReason = "DaemonSetDoesNotFit"
)

// Reasons for which a machine is lost.
const (
	BootFailed             TerminationReason = "BootFailed"
	ReadyTimeout           TerminationReason = "ReadyTimeout"
	SpotInterrupted        TerminationReason = "SpotInterrupted"
	ReservationInterrupted TerminationReason = "ReservationInterrupted"
	ScheduledMaintenance   TerminationReason = "ScheduledMaintenance"
	Lost                   TerminationReason = "Lost"
)

func (r TerminationReason) failedBoot() bool { return r == BootFailed || r == ReadyTimeout }

// Interruption reports whether EC2 takes the machine within minutes, whatever runs there.
func (r TerminationReason) Interruption() bool {
	return r == SpotInterrupted || r == ReservationInterrupted
}

func (r TerminationReason) loss() bool {
	return r.failedBoot() || r.Interruption() || r == ScheduledMaintenance || r == Lost
}

// Termination is the decision to end a machine. It is never taken back.
type Termination struct {
	Reason  TerminationReason `json:"reason"`
	Message string            `json:"message"`
	At      time.Time         `json:"at"`
	// Deadline is the end of the grace period. It is zero while a Node without one is drained.
	Deadline time.Time `json:"terminate,omitzero"`
	// Refusal is why EC2 will not terminate the machine.
	Refusal string `json:"refusal,omitempty"`
}

// Drain starts draining a machine, unless it is already ending.
func (tx *Txn) Drain(c *NodeClaim, reason TerminationReason, message string) {
	if !c.Active() {
		return
	}
	// An edit of the pool can give a machine more time, but not take away what it was launched with.
	grace := c.Spec.TerminationGracePeriod.Value()
	if p := tx.Pool(c.Pool); p != nil {
		grace = max(grace, p.Spec.Template.Spec.TerminationGracePeriod.Value())
	}
	if reason != Done {
		tx.RecordEvent(api.NodeClaimDraining, c)
	}
	r := tx.Requests[c.Request]
	if r != nil && reason.loss() {
		tx.recordLoss(r, c, reason, message)
	}
	tx.countIfFailedBoot(c, reason, message)
	deadline := tx.Now.Add(grace)
	if grace == 0 && tx.PodsOn && c.Joined() && !reason.failedBoot() {
		deadline = never // as in Karpenter, the pods take as long as they need
	}
	tx.updateClaim(c, func() { c.Termination = &Termination{Reason: reason, Message: message, At: tx.Now, Deadline: deadline} })
}

// Terminate is Drain with no grace period. It also cuts short one that is running.
func (tx *Txn) Terminate(c *NodeClaim, reason TerminationReason, message string) {
	tx.Drain(c, reason, message)
	if !c.ShouldTerminate(tx.Now) {
		c.Termination.Deadline = tx.Now
		tx.Put(c)
	}
}

// limitDrain brings forward the end of a machine that is draining.
func (tx *Txn) limitDrain(c *NodeClaim, deadline time.Time) {
	c.Termination.Deadline = earliest(c.Termination.Deadline, deadline)
	tx.Put(c)
}

// CannotTerminate shows, once, that a machine is billing on until somebody steps in.
func (tx *Txn) CannotTerminate(c *NodeClaim, why string) {
	if !c.Active() && c.Termination.Refusal == "" {
		c.Termination.Refusal = why
		tx.Put(c)
		tx.RecordEvent(api.NodeClaimTerminationFailed, c)
	}
}

// removeClaim drops the claim of a machine that is gone, and frees what it used.
func (tx *Txn) removeClaim(m ClaimLookup) {
	tx.vacateReservation(m.Claim)
	tx.stopBilling(m.Claim)
	tx.countClaim(m.Claim, -1)
	tx.addRefs(m.Claim, -1)
	tx.Delete(m.Claim)
	tx.Delete(m.Index)
	tx.RecordEvent(api.NodeClaimTerminated, m.Claim)
	tx.updateOwnerPhase(m.Claim)
}
