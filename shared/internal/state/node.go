package state

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
)

// NodeStatus is how far a machine has come in its cluster.
type NodeStatus struct {
	Cluster string `json:"cluster"`
	Name    string `json:"name"`
	UID     string `json:"uid"`
	// Initialized is when the Node was first fit for pods, and Opened when our taint had gone and it no longer kept room for its planned pods.
	Initialized time.Time `json:"initialized,omitzero"`
	Opened      time.Time `json:"opened,omitzero"`
	// Emptied is when its drain first found no pod left to wait for.
	Emptied time.Time `json:"emptied,omitzero"`
	// Waiting says what its initialization or its drain is waiting for.
	Waiting string `json:"waiting,omitempty"`
	// Blocked is since when its drain has been unable to evict any pod. Stuck is set once that needs a person.
	Blocked time.Time `json:"blocked,omitzero"`
	Stuck   bool      `json:"stuck,omitempty"`
	// Declined is since when its pods have had room, and have stayed for a cause that only another attempt shows to be gone, such as a webhook.
	Declined time.Time `json:"declined,omitzero"`
}

// NodeIndex names those of a pool's claims that the pods function must reconcile, so that it does not read the rest.
type NodeIndex struct {
	// Joining machines keep room for some of the pending pods. Leaving machines have a Node, and are ending.
	Joining []string `json:"joining,omitempty"`
	Leaving []string `json:"leaving,omitempty"`
}

// IsZero reports whether the index is empty.
func (i NodeIndex) IsZero() bool { return len(i.Joining)+len(i.Leaving) == 0 }

// Joined reports whether the machine has had a Node.
func (c *NodeClaim) Joined() bool { return c.Node.Name != "" }

// Joining reports whether the machine is for pods, and still keeps its room for its planned pods.
func (c *NodeClaim) Joining() bool {
	return c.Owner == OwnedByPods && c.Active() && c.Node.Opened.IsZero()
}

// SetNode records a machine's progress in its cluster. An initialized Node counts as a ready Signal.
func (tx *Txn) SetNode(c *NodeClaim, node NodeStatus) {
	node.Waiting = truncate(node.Waiting)
	if node.Stuck && !c.Node.Stuck {
		tx.RecordEvent(api.NodeClaimDrainStuck, c)
	}
	if c.Owner == OwnedByStaticPool && c.Active() && !c.Joined() && node.Name != "" {
		tx.UsageOf(c.Pool).Static.Joined++
		tx.Put(tx.UsageOf(c.Pool))
	}
	if c.Node.Initialized.IsZero() && !node.Initialized.IsZero() && c.TakenOver.IsZero() {
		tx.totals(c.Pool).Nodes.Created++
	}
	if node != c.Node {
		tx.updateClaim(c, func() { c.Node = node })
	}
	if !node.Initialized.IsZero() {
		tx.markReady(c)
	}
}

// SetPlannedPods changes the pods that a joining machine keeps its room for.
func (tx *Txn) SetPlannedPods(c *NodeClaim, plannedPods map[string]int) {
	if c.Joining() && !maps.Equal(plannedPods, c.Workloads) {
		c.Workloads = plannedPods
		tx.Put(c)
	}
}

// SetImpaired records whether a machine fails its status checks.
func (tx *Txn) SetImpaired(c *NodeClaim, impaired bool) {
	switch {
	case impaired && c.Impaired.IsZero():
		tx.updateClaim(c, func() { c.Impaired = tx.Now })
	case !impaired && !c.Impaired.IsZero():
		tx.updateClaim(c, func() { c.Impaired = never })
	}
}

// indexClaim brings the indexes in a pool's usage in line with a claim, or with sign -1 takes the claim out.
func (tx *Txn) indexClaim(c *NodeClaim, sign int) {
	u, active := tx.UsageOf(c.Pool), sign > 0 && c.Active()
	static := active && c.Owner == OwnedByStaticPool
	changed := []bool{
		setMember(&u.Nodes.Joining, c.ID, sign > 0 && c.Joining()),
		setMember(&u.Nodes.Leaving, c.ID, sign > 0 && c.Joined() && !active),
		setMember(&u.Impaired, c.ID, active && !c.Impaired.IsZero()),
		u.Static.Drifted.set(c.ID, static && c.Drift.Reason != ""),
		u.Static.Expiring.set(c.ID, static && c.Expiring()),
		c.Owner == OwnedByStandby && tx.indexStandby(c, sign > 0),
		active && c.Owner == OwnedByPods && c.Maintenance.Imminent, // the usage's version tells a reader whether the pool's claims have changed
	}
	if slices.Contains(changed, true) {
		tx.Put(u)
	}
}

// setMember adds an id to a sorted set or removes it, and reports whether that changed the set.
func setMember(set *[]string, id string, member bool) bool {
	i, found := slices.BinarySearch(*set, id)
	switch {
	case member && !found:
		*set = slices.Insert(*set, i, id)
	case found && !member:
		*set = slices.Delete(*set, i, i+1)
	}
	return member != found
}

func (c *NodeClaim) describeReadyTimeout() string {
	switch {
	case c.Joined():
		return fmt.Sprintf("Node %s was not initialized within %s: %s", c.Node.Name, c.Spec.ReadyTimeout, c.Node.Waiting)
	case c.Owner == OwnedByPods:
		return fmt.Sprintf("no Node joined within %s: most often the node role has no EC2_LINUX access entry; "+
			"otherwise the subnets or security groups do not reach the API server, or the user data fails", c.Spec.ReadyTimeout)
	default:
		return fmt.Sprintf("the machine did not signal ready within %s", c.Spec.ReadyTimeout)
	}
}

// truncate bounds a message that holds names from the cluster.
func truncate(message string) string { return fmt.Sprintf("%.400s", message) }
