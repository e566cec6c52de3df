package state

import (
	"fmt"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
)

const (
	// moveCooldown keeps the machines of a move that was undone out of the next, so that a lasting cause does not buy machines in a loop.
	moveCooldown = 5 * time.Minute
	// maxDoublings bounds how it grows with each move that is in vain.
	maxDoublings = 3
	// repairDrain bounds the drain of an unhealthy machine, whose kubelet may never confirm that its pods have gone.
	repairDrain = 2 * time.Minute
)

// Move replaces some machines for pods. It is stored before the first taint, and any worker can finish or undo it.
// Its replacements are the claims and launches whose ClaimTemplate names it.
type Move struct {
	Versioned
	ID           string            `json:"id"`
	Pool         string            `json:"pool"`
	Reason       TerminationReason `json:"reason"`
	Message      string            `json:"message"`
	Claims       []string          `json:"claims"`
	Replacements int               `json:"replacements,omitempty"`
	// Before is the hourly price of Claims. After is that of the replacements: as planned, and from Draining on as launched.
	Before int64 `json:"before"`
	After  int64 `json:"after,omitempty"`

	Started  time.Time `json:"started"`
	Draining time.Time `json:"draining,omitzero"`
	Undone   time.Time `json:"undone,omitzero"`
	// Cause is why it was undone.
	Cause string `json:"cause,omitempty"`
	// InVain counts the moves of its machines, in a row, that were undone after their replacements had joined.
	InVain int `json:"inVain,omitempty"`
}

// Preparing reports whether the move is getting room ready, and so can still be undone.
func (m *Move) Preparing() bool { return m.Draining.IsZero() && m.Undone.IsZero() }

func (m *Move) cooldown() time.Duration { return moveCooldown << min(max(m.InVain-1, 0), maxDoublings) }

// CooledDown reports whether the move was undone long enough ago for its machines to be moved again.
func (m *Move) CooledDown(now time.Time) bool { return reached(after(m.Undone, m.cooldown()), now) }

// CanBeForgotten reports whether the move has cooled down and, if it was in vain, the next has had time to take over its count.
func (m *Move) CanBeForgotten(now time.Time) bool {
	return m.CooledDown(now) && (m.InVain == 0 || reached(after(m.Undone, 2*m.cooldown()), now))
}

// Describe says what is moved, why, and what that saves.
func (m *Move) Describe() string {
	text := "ending " + plural.Count(len(m.Claims), "machine")
	if m.Replacements > 0 {
		text = fmt.Sprintf("replacing %s with %d", plural.Count(len(m.Claims), "machine"), m.Replacements)
	}
	if m.After < m.Before {
		text += fmt.Sprintf(" saves $%s of $%s an hour", api.Price(m.Before-m.After), api.Price(m.Before))
	}
	if m.Reason == Underutilized {
		return text // which is all the reason there is
	}
	return m.Message + "; " + text
}

// StartMove stores a move.
func (tx *Txn) StartMove(m *Move) {
	m.Started, m.Message = tx.Now, truncate(m.Message)
	tx.Put(m)
	tx.RecordEvent(api.MoveStarted, m)
}

// CommitMove is the point of no return: it drains the move's machines. The commit fails if their pool has been edited.
func (tx *Txn) CommitMove(m *Move, claims []*NodeClaim, replacementsPrice int64) {
	m.Draining, m.After = tx.Now, replacementsPrice
	tx.Put(m)
	tx.Check(tx.PoolRecord(m.Pool))
	tx.RecordEvent(api.MoveDraining, m)
	for _, c := range claims {
		tx.Drain(c, m.Reason, m.Describe())
		if m.Reason == Unhealthy {
			tx.limitDrain(c, tx.Now.Add(repairDrain))
		}
	}
}

// UndoMove gives a move up. Its machines lose their taint, and its replacements are ended, in the steps that follow.
func (tx *Txn) UndoMove(m *Move, cause string) {
	m.Undone, m.Cause = tx.Now, truncate(cause)
	tx.Put(m)
	tx.RecordEvent(api.MoveUndone, m)
}

// NeedsRoomFirst reports whether the machine is ending by our own choice, so that none of its pods may go before it has a place.
func (c *NodeClaim) NeedsRoomFirst() bool {
	if c.Owner != OwnedByPods || c.Active() {
		return false
	}
	r := c.Termination.Reason
	return r == Empty || r == Underutilized || r == Drifted || r == Expired || r == DaemonSetDoesNotFit
}
