package disruption

import (
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Cluster is what a decision needs to know of Nodes and their pods.
type Cluster interface {
	// Node returns a machine's Node, or nil. Nodes returns those of a pool, by instance id.
	Node(c *state.NodeClaim) *Node
	Nodes(pool string) map[string]*Node
	// Price returns a machine's effective price today, were no commitment to cover it.
	Price(c *state.NodeClaim) api.Price
	// PodBlocker names the first pod that may not be evicted from a machine now. passing is set if that should soon change by itself.
	PodBlocker(instanceID string) (why state.Reason, passing bool)
	// Room says where the pods of some machines would go.
	Room(candidates []*Candidate, reason state.TerminationReason, options RoomOptions) Room
	// WhyNoRoom says why the pods of a move's machines could not all start elsewhere now, or returns "".
	WhyNoRoom(m *state.Move, candidates []*Candidate) string
	// NextChange is when the passing of time could first change an answer that has been given.
	NextChange() time.Time
}

// Node is a machine's Node.
type Node struct {
	Zone            string
	Ready, Deleting bool
	// Protected is set if it has the annotation karpenter.sh/do-not-disrupt.
	Protected bool
	// Pods counts those that need room elsewhere if it goes. Empty is set if none is worth keeping it for.
	Pods  int
	Empty bool
	// Unused is set if it is empty, and was launched for the pods of a drain that has since got stuck.
	Unused bool
	// Refill is set if it was launched for a CapacityBuffer whose room consolidation had taken. See state.Refill.
	Refill bool
	// LastPodEvent is when a pod last came or went, and LastPodExit when those that are terminating will have had their grace periods.
	LastPodEvent, LastPodExit time.Time
	Fault                     Fault
	// StrandedDaemonSet names one whose pod it has long had no room for.
	StrandedDaemonSet string
}

// Fault is what is wrong with a machine, and when it is to be replaced for that. The zero Fault is none.
type Fault struct {
	What string
	Due  time.Time
}

// Or returns the fault that is due first.
func (f Fault) Or(other Fault) Fault {
	if f.What == "" || other.What != "" && other.Due.Before(f.Due) {
		return other
	}
	return f
}

// RoomOptions says how to look for room.
type RoomOptions struct {
	// Quick trades a little price for time.
	Quick bool
	// UseOutdated lets pods go to Nodes that will be replaced too, and so be evicted twice.
	UseOutdated bool
	// MinNodeWeight keeps pods off the Nodes of lighter pools, and MinLaunchWeight keeps such pools from launching for them.
	MinNodeWeight, MinLaunchWeight int
}

// Room is where the work of some machines would go.
type Room struct {
	// Demands are the machines to launch, and Price is the move's After at the cheapest offerings.
	Demands []provisioning.Demand
	Price   api.Price
	// Expected is set if other pods are about to land on the machines.
	Expected       bool
	AvoidsOutdated bool
	// Displaces is set if some of it is in a lighter pool than theirs.
	Displaces bool
	// Stranded names the pods that would have no place. WhyStranded explains the first.
	Stranded    []string
	WhyStranded string
	Shortage    Shortage
	// Reserve keeps later answers from counting on the same room.
	Reserve func()
}

func (r Room) machines() (count int) {
	for _, d := range r.Demands {
		count += d.Count
	}
	return count
}

// Shortage says whether waiting could find stranded pods a place. Of several, the greatest counts.
type Shortage int

// The shortages.
const (
	NoShortage Shortage = iota
	// NothingFits is that of pods which no pool could ever launch a machine for.
	NothingFits
	// AtLimit ends only if a limit is raised or a machine goes.
	AtLimit
	// Temporary is for want of capacity in EC2, or of a pool that is ready.
	Temporary
)
