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

// Reasons that only a move has.
const (
	Empty               TerminationReason = "Empty"
	Underutilized       TerminationReason = "Underutilized"
	Drifted             TerminationReason = "Drifted"
	Unhealthy           TerminationReason = "Unhealthy"
	DaemonSetDoesNotFit TerminationReason = "DaemonSetDoesNotFit"
	Displaced           TerminationReason = "Displaced"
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

// Forced reports whether a move for the reason ends its machines even if no room can be found for their work.
func (r TerminationReason) Forced() bool {
	return r == Expired || r == ScheduledMaintenance || r == Unhealthy || r == Deleted
}

// IsConsolidation reports whether the reason is a saving.
func (r TerminationReason) IsConsolidation() bool { return r == Empty || r == Underutilized }

// Interrupted reports whether EC2 takes the machine away.
func (r TerminationReason) Interrupted() bool {
	return r == SpotInterrupted || r == ReservationInterrupted || r == ScheduledMaintenance
}

func (r TerminationReason) loss() bool {
	return r.failedBoot() || r.Interrupted() || r == Lost
}

// Termination is the decision to end a machine. It is never taken back.
type Termination struct {
	Reason  TerminationReason `json:"reason"`
	Message string            `json:"message"`
	At      time.Time         `json:"at"`
	// Deadline is the end of the grace period. It is zero while a Node without one is drained.
	Deadline time.Time `json:"terminate,omitzero"`
	// RoomFirst is set if no pod is to be evicted before it has a place.
	RoomFirst bool `json:"roomFirst,omitempty"`
	// Refusal is why EC2 will not terminate the machine.
	Refusal string `json:"refusal,omitempty"`
}

// AwaitsRoom reports whether even the deadline waits until each pod has a place. The drain then enforces it, and not the clock.
func (t *Termination) AwaitsRoom() bool { return t.RoomFirst && !t.Reason.Forced() }

func (t *Termination) terminateAt() time.Time {
	if t.AwaitsRoom() {
		return never
	}
	return t.Deadline
}

// GracePeriod returns how long a drain may take. It lets an edit of the pool give a machine more time, but not take away what it was launched with.
func (s *Snapshot) GracePeriod(c *NodeClaim) time.Duration {
	grace := c.Spec.TerminationGracePeriod.Value()
	if p := s.Pool(c.Pool); p != nil {
		grace = max(grace, p.Spec.Template.Spec.TerminationGracePeriod.Value())
	}
	return grace
}

// Drain gives a machine its grace period. If it is already ending, its pods only stop waiting for room.
func (tx *Txn) Drain(c *NodeClaim, reason TerminationReason, message string) {
	tx.beginDrain(c, Termination{Reason: reason, Message: message, Deadline: tx.deadline(c, reason)})
	tx.Escalate(c, Escalation{Reason: reason, Message: message})
}

// Escalation is a reason that a draining machine has gained, and that does not wait for room for ever. The zero Escalation is none.
type Escalation struct {
	Reason  TerminationReason
	Message string
	// RoomFirst still has a pod wait for a machine that is on its way. The drain must just have postponed its deadline, if it has one.
	RoomFirst bool
}

// SlowDrain is how long a drain holds up the machines that must go one at a time.
const SlowDrain = 10 * time.Minute

// HasJustStranded reports whether pods of a pool have been evicted without room so lately that no more should be.
func (u *Usage) HasJustStranded(now time.Time) bool { return now.Sub(u.Stranded) < SlowDrain }

// Escalate keeps a move's drain from shielding its machine against expiry or deletion. Unless a user asks, a pool's machines go one at a time.
func (tx *Txn) Escalate(c *NodeClaim, e Escalation) {
	t := c.Termination
	if e.Reason == "" || c.Terminating() || !t.RoomFirst {
		return
	}
	if e.RoomFirst {
		u := tx.UsageOf(c.Pool)
		if u.HasJustStranded(tx.Now) {
			return
		}
		u.Stranded = tx.Now
		tx.Put(u)
	} else if t.AwaitsRoom() {
		t.Deadline = tx.deadline(c, e.Reason) // the old one was not being enforced, and may be too near
	}
	if t.AwaitsRoom() {
		t.Reason, t.Message = e.Reason, e.Message
	}
	t.RoomFirst = e.RoomFirst
	tx.Put(c)
}

func (tx *Txn) deadline(c *NodeClaim, reason TerminationReason) time.Time {
	grace := tx.GracePeriod(c)
	if grace == 0 && tx.PodsOn && c.Joined() && !reason.failedBoot() {
		return never // as in Karpenter, the pods take as long as they need
	}
	return tx.Now.Add(grace)
}

// DrainUntil gives a machine until a deadline that is not ours to choose, whatever its grace period. It also shortens a drain that is running.
func (tx *Txn) DrainUntil(c *NodeClaim, reason TerminationReason, message string, deadline time.Time) {
	if c.Owner == OwnedByStandby {
		deadline = tx.Now // it holds no work
	}
	tx.beginDrain(c, Termination{Reason: reason, Message: message, Deadline: deadline})
	if t := c.Termination; t.terminateAt().IsZero() || deadline.Before(t.Deadline) {
		t.Deadline, t.RoomFirst = deadline, false
		tx.Put(c)
		tx.ApplyDeadline(c)
	}
}

func (tx *Txn) beginDrain(c *NodeClaim, t Termination) {
	if !c.Active() {
		return
	}
	if t.Reason != Done {
		tx.RecordEvent(api.NodeClaimDraining, c)
	}
	if r := tx.Requests[c.Request]; r != nil && t.Reason.loss() {
		tx.recordLoss(r, c, t.Reason, t.Message)
	}
	tx.countIfFailedBoot(c, t.Reason, t.Message)
	tx.totals(c.Pool).addEnded(t.Reason)
	t.At = tx.Now
	tx.updateClaim(c, func() { c.Phase, c.Termination = api.ClaimDraining, &t })
	tx.ApplyDeadline(c)
}

// PostponeDeadline gives the drain of a machine that AwaitsRoom more time.
func (tx *Txn) PostponeDeadline(c *NodeClaim, until time.Time) {
	if c.Termination.AwaitsRoom() && until.After(c.Termination.Deadline) {
		c.Termination.Deadline = until
		tx.Put(c)
	}
}

// IsPastDeadline reports whether a machine's drain has had all its time.
func (c *NodeClaim) IsPastDeadline(now time.Time) bool {
	return c.Phase == api.ClaimDraining && reached(c.Termination.terminateAt(), now)
}

// ApplyDeadline ends a drain that has had all its time.
func (tx *Txn) ApplyDeadline(c *NodeClaim) {
	if c.IsPastDeadline(tx.Now) {
		c.Phase = api.ClaimTerminating
		tx.Put(c)
	}
}

// Terminate ends a machine with no grace period. It also cuts short one that is running.
func (tx *Txn) Terminate(c *NodeClaim, reason TerminationReason, message string) {
	tx.DrainUntil(c, reason, message, tx.Now)
	tx.ApplyDeadline(c)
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
	tx.totals(m.Claim.Pool).addTerminated(m.Claim, tx.Now)
	tx.countClaim(m.Claim, -1)
	tx.addRefs(m.Claim, -1)
	tx.Delete(m.Claim)
	tx.Delete(m.Index)
	tx.RecordEvent(api.NodeClaimTerminated, m.Claim)
	tx.updateOwnerPhase(m.Claim)
}
