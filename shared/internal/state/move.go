package state

import (
	"fmt"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
)

const (
	// MaxLaunching is longer than a launch and a boot should take.
	MaxLaunching = 30 * time.Minute
	// moveCooldown keeps the machines of a move that was undone out of the next, so that a lasting cause does not buy machines in a loop.
	moveCooldown = 5 * time.Minute
	// maxDoublings bounds how it grows with each wasted attempt.
	maxDoublings = 3
	// repairDrain bounds the drain of a machine whose kubelet may never confirm that its pods have gone.
	repairDrain = 2 * time.Minute
)

// MoveStage is how far a move has come.
type MoveStage string

// The stages. A move that is Launching can still be undone.
const (
	Launching MoveStage = "Launching"
	Draining  MoveStage = "Draining"
	Undone    MoveStage = "Undone"
)

// Room says how a move makes room for the work of its machines.
type Room string

// The kinds of room.
const (
	// NoRoom is for machines that hold no work, or that are no longer wanted.
	NoRoom Room = ""
	// RoomInReplicas is a new machine of the same static pool, which the pool launches itself.
	RoomInReplicas Room = "replicas"
	// RoomForPods is on other Nodes, and on the claims and launches whose ClaimTemplate names the move.
	RoomForPods Room = "pods"
)

// Move ends some machines of one pool by our own choice. It is stored before it acts, and any worker can finish or undo it.
type Move struct {
	Versioned
	ID           string            `json:"id"`
	Pool         string            `json:"pool"`
	Reason       TerminationReason `json:"reason"`
	Message      string            `json:"message"`
	Claims       []string          `json:"claims"`
	Room         Room              `json:"room,omitempty"`
	Replacements int               `json:"replacements,omitempty"`
	// Before is the hourly price of Claims. After is that of the replacements, as planned and from Draining on as launched,
	// plus what commitments cover less. So the bill falls by the difference.
	Before int64 `json:"before"`
	After  int64 `json:"after,omitempty"`
	// AboveList is how far Before is above the list prices of Claims at launch.
	AboveList int64 `json:"aboveList,omitempty"`
	// Displaces is set if its pods must go to a lighter pool. That is no saving, since the user prefers the heavier.
	Displaces bool `json:"displaces,omitempty"`
	// RoomFirst is for the Termination of its machines.
	RoomFirst bool `json:"roomFirst,omitempty"`
	// AvoidsOutdated is set if its pods are to be kept off the Nodes that will be replaced too.
	AvoidsOutdated bool `json:"avoidsOutdated,omitempty"`
	// Vacant is set if no room was planned, as its machines had no pod to move.
	Vacant bool `json:"vacant,omitempty"`
	// Unreachable is set if its machines cannot be expected to end their pods.
	Unreachable bool `json:"unreachable,omitempty"`

	Stage   MoveStage `json:"stage"`
	Started time.Time `json:"started"`
	// Since is when it reached its stage.
	Since time.Time `json:"since"`
	// Cause is why it was undone.
	Cause string `json:"cause,omitempty"`
	// WastedAttempts counts the moves of its machines, in a row, that were undone after their replacements had joined.
	WastedAttempts int `json:"wastedAttempts,omitempty"`
}

func (m *Move) cooldown() time.Duration {
	return moveCooldown << min(max(m.WastedAttempts-1, 0), maxDoublings)
}

// RestartStage has a move's stage count from now.
func (tx *Txn) RestartStage(m *Move) {
	m.Since = tx.Now
	tx.Put(m)
}

// CooldownEnd is when the machines of a move that was undone may be moved again.
func (m *Move) CooldownEnd() time.Time { return m.Since.Add(m.cooldown()) }

// CanDelete reports whether an undone move's record can go. If it wasted a launch, it is kept for twice the cooldown, so that a retry inherits its count.
func (m *Move) CanDelete(now time.Time) bool {
	kept := m.cooldown() * time.Duration(1+min(m.WastedAttempts, 1))
	return m.Stage == Undone && !now.Before(m.Since.Add(kept))
}

// Savings is what the move takes off each hour's bill.
func (m *Move) Savings() api.Price {
	if m.Displaces {
		return 0
	}
	return api.Price(max(m.Before-m.After, 0))
}

// Describe says what is moved, why, and what that saves.
func (m *Move) Describe() string {
	text := "ending " + plural.Count(len(m.Claims), "machine")
	if m.Replacements > 0 {
		text = fmt.Sprintf("replacing %s with %d", plural.Count(len(m.Claims), "machine"), m.Replacements)
	}
	if m.Savings() > 0 {
		text += fmt.Sprintf(" saves $%s of $%s an hour", m.Savings(), api.Price(m.Before))
	}
	if m.Reason == Underutilized {
		return text // which is all the reason there is
	}
	return m.Message + "; " + text
}

// DisplacedFrom names the heavier pool that the machine's pods had to leave, if any.
func (o *ClaimTemplate) DisplacedFrom() string { return o.Annotations[api.AnnotationDisplacedFrom] }

// StartMove stores a move.
func (tx *Txn) StartMove(m *Move, claims []*NodeClaim) {
	m.Started, m.Message = tx.Now, truncate(m.Message)
	tx.setStage(m, Launching, api.MoveStarted)
	if m.Room == RoomInReplicas {
		u := tx.UsageOf(m.Pool)
		put(&u.Static.Moves, claims[0].ID, indexedMove(m, claims[0]))
		tx.Put(u)
	}
}

// CommitMove is the point of no return: it drains the move's machines. The commit fails if their pool has been edited.
func (tx *Txn) CommitMove(m *Move, claims []*NodeClaim) {
	tx.setStage(m, Draining, api.MoveDraining)
	tx.Check(tx.PoolRecord(m.Pool))
	tx.totals(m.Pool).addMove(m)
	if u := tx.UsageOf(m.Pool); m.Room == RoomForPods && m.Reason.Forced() && !m.RoomFirst {
		u.Stranded = tx.Now
		tx.Put(u)
	}
	for _, c := range claims {
		t := Termination{Reason: m.reasonFor(c), Message: m.Describe(), RoomFirst: m.RoomFirst, Deadline: tx.deadline(c, m.Reason)}
		switch {
		case c.Owner == OwnedByStandby:
			t.Deadline = tx.Now // it holds no work
		case m.Reason == ScheduledMaintenance:
			t.Deadline = c.Maintenance.Start
		case m.Unreachable && c.Joined():
			t.Deadline = earliest(t.Deadline, tx.Now.Add(repairDrain))
		}
		tx.beginDrain(c, t)
	}
}

// reasonFor returns the reason that one of the move's machines shows. Those that a pool keeps at a count are Replaced.
func (m *Move) reasonFor(c *NodeClaim) TerminationReason {
	rolled := m.Reason == Drifted || m.Reason == Expired || m.Reason == Unhealthy && c.Owner == OwnedByStandby
	if rolled && c.Owner != OwnedByPods {
		return Replaced
	}
	return m.Reason
}

// UndoMove gives a move up. Its machines lose their taint, and its replacements are ended, in the steps that follow.
func (tx *Txn) UndoMove(m *Move, cause string) {
	m.Cause = truncate(cause)
	tx.setStage(m, Undone, api.MoveUndone)
}

// setStage keeps a move beyond Launching only if it has pods to bind, or machines to cool down. The claims say the rest.
func (tx *Txn) setStage(m *Move, stage MoveStage, event api.EventType) {
	m.Stage, m.Since = stage, tx.Now
	tx.Put(m)
	tx.RecordEvent(event, new(*m))
	if stage == Launching || m.Room == RoomForPods {
		return
	}
	if m.Room == RoomInReplicas {
		delete(tx.UsageOf(m.Pool).Static.Moves, m.Claims[0])
		tx.Put(tx.UsageOf(m.Pool))
	}
	tx.discard(m)
}
