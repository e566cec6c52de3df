package state

import (
	"fmt"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
)

// EndReason says why a machine, or a whole request, is ended.
type EndReason string

// Endings that somebody chose. A Pending request does not replace such a machine.
const (
	Done             EndReason = "Done"
	Deleted          EndReason = "Deleted"
	Expired          EndReason = "Expired"
	ShutDown         EndReason = "ShutDown"
	LeaseExpired     EndReason = "LeaseExpired"
	DeadlineExceeded EndReason = "DeadlineExceeded"
	ScaledDown       EndReason = "ScaledDown"
	Replaced         EndReason = "Replaced"
	Unwanted         EndReason = "Unwanted"
)

// Endings that befall a machine.
const (
	BootFailed             EndReason = "BootFailed"
	ReadyTimeout           EndReason = "ReadyTimeout"
	SpotInterrupted        EndReason = "SpotInterrupted"
	ReservationInterrupted EndReason = "ReservationInterrupted"
	ScheduledMaintenance   EndReason = "ScheduledMaintenance"
	Lost                   EndReason = "Lost"
)

func (r EndReason) failedBoot() bool { return r == BootFailed || r == ReadyTimeout }

func (r EndReason) loss() bool {
	return r.failedBoot() || r == SpotInterrupted || r == ReservationInterrupted || r == ScheduledMaintenance || r == Lost
}

// Ending is the decision to end a machine. It is never taken back.
type Ending struct {
	Reason  EndReason `json:"reason"`
	Message string    `json:"message"`
	At      time.Time `json:"at"`
	// Terminate is the end of the grace period.
	Terminate time.Time `json:"terminate,omitzero"`
	// Refusal is why EC2 will not terminate the machine.
	Refusal string `json:"refusal,omitempty"`
}

// End starts draining a machine, unless it is already ending.
func (b *Books) End(c *Claim, reason EndReason, message string) {
	if !c.Active() {
		return
	}
	// An edit of the pool can give a machine more time, but not take away what it was launched with.
	grace := c.Spec.TerminationGracePeriod.Value()
	if p := b.Pool(c.Pool); p != nil {
		grace = max(grace, p.Spec.Template.Spec.TerminationGracePeriod.Value())
	}
	if reason != Done {
		b.Announce(api.NodeClaimDraining, c)
	}
	r := b.Requests[c.Request]
	if r != nil && reason.loss() {
		b.lose(r, c, reason, message)
	}
	if reason.failedBoot() {
		b.countFailedBoot(c, message)
	}
	b.amend(c, func() { c.Ending = &Ending{Reason: reason, Message: message, At: b.Now, Terminate: b.Now.Add(grace)} })
}

// EndNow is End with no grace period. It also cuts short one that is running.
func (b *Books) EndNow(c *Claim, reason EndReason, message string) {
	b.End(c, reason, message)
	if !c.Doomed(b.Now) {
		c.Ending.Terminate = b.Now
		b.Put(c)
	}
}

// CannotTerminate shows, once, that a machine is billing on until somebody steps in.
func (b *Books) CannotTerminate(c *Claim, why string) {
	if !c.Active() && c.Ending.Refusal == "" {
		c.Ending.Refusal = why
		b.Put(c)
		b.Announce(api.NodeClaimTerminationFailed, c)
	}
}

// remove drops the claim of a machine that is gone, and frees what it used.
func (b *Books) remove(m Machine) {
	b.account(m.Claim, -1)
	b.hold(m.Claim, -1)
	b.Delete(m.Claim)
	b.Delete(m.Locator)
	b.Announce(api.NodeClaimTerminated, m.Claim)
	b.reviewOwner(m.Claim)
}

func (b *Books) countFailedBoot(c *Claim, cause string) {
	u, p := b.UsageOf(c.Pool), b.Pool(c.Pool)
	if p == nil || !c.Basis.launchesLike(b.BasisOf(p)) {
		return // the pool has been edited since, and deserves its own three tries
	}
	if !u.Boots.Basis.launchesLike(c.Basis) {
		u.Boots = Boots{Basis: c.Basis}
	}
	u.Boots.Failed++
	u.Boots.Cause = fmt.Sprintf("%s (%s)", cause, c.ID)
	if u.Boots.Failed >= bootFailuresToPause && !b.Now.Before(u.Boots.Resume) {
		// The pause doubles with each round, however many machines fail in it.
		u.Boots.Resume = b.Now.Add(min(firstPause<<min(u.Boots.Pauses, 8), longestPause))
		u.Boots.Pauses++
		b.Announce(api.NodePoolPaused, p)
	}
	b.Put(u)
}
