package state

import (
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
)

// Totals counts what has happened in a pool, for metrics. Each is raised in the transaction that makes the change,
// which writes the pool's usage anyway. So none is lost or counted twice, and every reader sees the same.
type Totals struct {
	// Claims counts machines from their launch, and Nodes from when their Nodes were initialized.
	Claims Lifecycle `json:"claims,omitzero"`
	Nodes  Lifecycle `json:"nodes,omitzero"`
	// Ended counts the machines that began to drain.
	Ended map[TerminationReason]int `json:"ended,omitempty"`
	// Moves counts those that began to drain, and Savings totals what each took off the hourly bill.
	Moves   []MoveTotal `json:"moves,omitempty"`
	Savings api.Price   `json:"savings,omitempty"`
	// Refusals counts the launches that EC2 did not fill.
	Refusals map[compute.Cause]int `json:"refusals,omitempty"`
}

// Lifecycle counts comings and goings. Seconds totals the time that those which have gone took to drain and terminate.
type Lifecycle struct {
	Created    int   `json:"created,omitempty"`
	Terminated int   `json:"terminated,omitempty"`
	Seconds    int64 `json:"seconds,omitempty"`
}

// MoveKind tells moves apart. Replaces is set if one launches machines, and Merges if it ends several.
type MoveKind struct {
	Reason   TerminationReason `json:"reason"`
	Replaces bool              `json:"replaces,omitempty"`
	Merges   bool              `json:"merges,omitempty"`
}

// MoveTotal counts the moves of a kind.
type MoveTotal struct {
	MoveKind
	Count int `json:"count"`
}

// totals returns a pool's, to be changed.
func (tx *Txn) totals(pool string) *Totals {
	u := tx.UsageOf(pool)
	tx.Put(u)
	return &u.Totals
}

func (t *Totals) addEnded(reason TerminationReason) { put(&t.Ended, reason, t.Ended[reason]+1) }

func (t *Totals) addTerminated(c *NodeClaim, now time.Time) {
	lifecycles := []*Lifecycle{&t.Claims}
	if !c.Node.Initialized.IsZero() {
		lifecycles = append(lifecycles, &t.Nodes)
	}
	for _, l := range lifecycles {
		l.Terminated++
		if c.Termination != nil {
			l.Seconds += int64(max(now.Sub(c.Termination.At), 0).Round(time.Second).Seconds())
		}
	}
}

func (t *Totals) addMove(m *Move) {
	kind := MoveKind{m.Reason, m.Replacements > 0, len(m.Claims) > 1}
	i := slices.IndexFunc(t.Moves, func(total MoveTotal) bool { return total.MoveKind == kind })
	if i < 0 {
		i, t.Moves = len(t.Moves), append(t.Moves, MoveTotal{MoveKind: kind})
	}
	t.Moves[i].Count++
	t.Savings += m.Savings()
}

// addRefusals counts each cause once, however many offerings it was given for.
func (t *Totals) addRefusals(l *Launch) {
	if len(l.Result.Instances) >= l.Call.Count {
		return
	}
	var causes []compute.Cause
	for _, f := range l.Result.Causes() {
		if !slices.Contains(causes, f.Cause) {
			causes = append(causes, f.Cause)
			put(&t.Refusals, f.Cause, t.Refusals[f.Cause]+1)
		}
	}
}

// DurationBounds are the upper bounds of a Histogram's buckets, in seconds.
var DurationBounds = [...]float64{0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 240}

// Histogram counts runs by how long they took. Each bucket includes those before it.
type Histogram struct {
	Buckets [len(DurationBounds)]uint64 `json:"buckets"`
	Count   uint64                      `json:"count"`
	Failed  uint64                      `json:"failed,omitempty"`
	Seconds float64                     `json:"seconds"`
}

// Observe adds a run that ended with an error or with none.
func (h *Histogram) Observe(took time.Duration, err error) {
	for i, bound := range DurationBounds {
		if took.Seconds() <= bound {
			h.Buckets[i]++
		}
	}
	h.Count++
	h.Seconds += max(took.Seconds(), 0)
	if err != nil {
		h.Failed++
	}
}
