package mirror

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Handover is what a handback does with one machine.
type Handover int

// The handovers.
const (
	// Ready machines go to Karpenter as they are.
	Ready Handover = iota
	// Wait is for one that is joining, draining or being replaced.
	Wait
	// End is for one that no pod has come to, and that Karpenter could not use.
	End
	// Stranded machines are at work and have no NodeClaim. They stay ours until a person ends them, or takes the cluster over again.
	Stranded
)

// Handback is how a handback stands.
type Handback struct {
	// Overdue is set once machines have had their time to settle.
	Overdue bool
	// LeaseLost is set if no NodeClaim can be written any more.
	LeaseLost bool
	// Occupied holds the joining machines that have pods already, by instance id.
	Occupied map[string]bool
}

// IsShown reports whether Karpenter would know a machine by a NodeClaim, which may be nil.
func IsShown(c *state.NodeClaim, o *karpenter.NodeClaim) bool {
	return o != nil && c.Mirror.UID == string(o.UID)
}

// HandoverOf judges a machine by its NodeClaim, which may be nil.
func HandoverOf(c *state.NodeClaim, o *karpenter.NodeClaim, moves []*state.Move, h Handback) Handover {
	shown := IsShown(c, o)
	moving := slices.ContainsFunc(moves, func(m *state.Move) bool { return m.Stage == state.Launching && slices.Contains(m.Claims, c.ID) })
	switch {
	case !c.Active() && (!shown || o.DeletionTimestamp == nil):
		return Wait
	case c.Active() && c.Owner == state.OwnedByStandby:
		return End
	case c.Joining() && !h.Occupied[c.ID] && (!shown && (h.LeaseLost || h.Overdue) || h.Overdue && !c.Joined()): // its Node would come with a taint that only we remove
		return End
	case !shown && (h.LeaseLost || h.Overdue):
		return Stranded
	case !shown || !h.Overdue && (!c.Active() || c.Joining() || moving):
		return Wait
	}
	return Ready
}

// Drop deletes an object that came from the cluster. A class that an applied pool names stays, as if it had been applied too.
func Drop(tx *state.Txn, ref api.Ref) {
	if ref.Kind != api.KindNodeClass || !slices.ContainsFunc(tx.PoolsOf(ref.Name), func(p *state.Pool) bool { return !p.FromCluster() }) {
		tx.DeleteFromCluster(ref)
		return
	}
	tx.ClassRecord(ref.Name).Origin = state.Origin{}
	tx.Put(tx.ClassRecord(ref.Name))
}
