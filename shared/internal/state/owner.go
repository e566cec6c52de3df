package state

import (
	"cmp"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

// OwnerKind says whom a machine is for, which decides when it is ended.
type OwnerKind string

// The owners.
const (
	// OwnedByRequest machines last until their request is done, deleted or out of lease.
	OwnedByRequest OwnerKind = "request"
	// OwnedByStaticPool machines last until their pool shrinks or rolls.
	OwnedByStaticPool OwnerKind = "staticPool"
	// OwnedByPods machines last until they are empty, drifted, or dearer than their pods need.
	OwnedByPods OwnerKind = "pods"
)

// KeyPrefix returns the request in the claim's key: the one that it was launched for.
func (c *NodeClaim) KeyPrefix() string { return *cmp.Or(c.LaunchedFor, &c.Request) }

// Transfer gives an active machine to a request, in place of one that the request would launch. The former
// owner counts it as ended. The claim keeps its key, so no reader can miss it while it changes hands.
func (tx *Txn) Transfer(c *NodeClaim, to *Request) {
	tx.stopBilling(c)
	tx.countClaim(c, -1)
	tx.updateOwnerPhase(c)
	c.LaunchedFor = new(c.KeyPrefix())
	tx.assign(c, to)
	tx.countClaim(c, 1)
	tx.startBilling(c, tx.Now, c.Billing.Tags, to.Spec.Tags)
	tx.Put(c)
	tx.updateOwnerPhase(c)
}

// assign makes a request the owner of a claim that is not counted anywhere yet.
func (tx *Txn) assign(c *NodeClaim, r *Request) {
	c.Owner, c.Request = OwnedByRequest, r.Name
	c.Labels[api.LabelRequest] = r.Name
	r.place(c, 1)
	r.FirstLaunch = earliest(r.FirstLaunch, tx.Now)
	if !r.Queued {
		r.Waiting = Reason{}
	}
	if !slices.Contains(r.Pools, c.Pool) {
		r.Pools = append(r.Pools, c.Pool)
	}
	if r.Spec.AllOrNothing {
		r.Pin = Pin{c.Pool, c.Labels[requirement.InstanceType], c.Zone()}
	}
}
