package state

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
)

const (
	// firstDescribe covers a running event that came before the claim existed.
	firstDescribe    = 10 * time.Second
	describeInterval = time.Minute
	// EC2 can hide a new instance for minutes, so absence proves nothing before this age.
	notFoundMinAge = 10 * time.Minute
	notFoundLimit  = 2
	signalLife     = time.Hour
)

// Signal applies what a machine reports, or keeps it until its claim exists.
func (tx *Txn) Signal(m ClaimLookup, s EarlySignal) {
	c := m.Claim
	switch {
	case c == nil:
		if !slices.Contains(m.Index.Early, s) {
			m.Index.Early, m.Index.Until = append(m.Index.Early, s), tx.Now.Add(signalLife)
			tx.Put(m.Index)
		}
	case s.RequestsOnly && c.Request == "":
	case s.State == api.SignalReady && c.Owner == OwnedByPods: // it is of no use to them until its Node is initialized
	case s.State == api.SignalReady:
		tx.markReady(c)
	case s.State == api.SignalDone:
		tx.markReady(c)
		tx.Terminate(c, Done, "the machine signalled done")
	case s.State == api.SignalBusy:
		tx.markBusy(c)
	case s.State == api.SignalFailed:
		tx.markFailed(c, s.Message)
	case s.State == api.SignalDrained && !c.Active():
		tx.Terminate(c, c.Termination.Reason, c.Termination.Message)
	}
}

// Observe applies what EC2 says of a machine. Reports may be late or out of
// order, so a claim only ever moves forward.
func (tx *Txn) Observe(m ClaimLookup, seen compute.Instance) {
	c := m.Claim
	switch seen.State {
	case compute.Pending, compute.Running:
		tx.observeRunning(c, seen)
	default:
		tx.observeStopped(c, seen)
		if seen.State == compute.Terminated {
			tx.removeClaim(m)
		}
	}
}

func (tx *Txn) observeRunning(c *NodeClaim, seen compute.Instance) {
	tx.ensureBilling(c)
	tx.correctBilling(c, seen.LaunchTime)
	ip, running, describeAt := cmp.Or(seen.PrivateIP, c.PrivateIP), c.Running, c.NextDescribeAt
	if seen.State == compute.Running && running.IsZero() {
		running = tx.Now
	}
	if !running.IsZero() && ip != "" {
		describeAt = never
	} else if reached(describeAt, tx.Now) {
		describeAt = tx.Now.Add(describeInterval)
	}
	if ip != c.PrivateIP || !running.Equal(c.Running) || !describeAt.Equal(c.NextDescribeAt) || c.NotFoundCount > 0 {
		c.PrivateIP, c.Running, c.NextDescribeAt, c.NotFoundCount = ip, running, describeAt, 0
		tx.Put(c)
	}
	if !running.IsZero() && c.Spec.ReadyTimeout.Value() == 0 {
		tx.markReady(c)
	}
}

func (tx *Txn) observeStopped(c *NodeClaim, seen compute.Instance) {
	// Somebody stopped it, so it had started, whatever events we missed. Taking
	// it for a failed boot could run a finished job again.
	deliberate := seen.ReasonCode == "Client.InstanceInitiatedShutdown" || seen.ReasonCode == "Client.UserInitiatedShutdown"
	if deliberate && c.Spec.ReadyTimeout.Value() == 0 {
		tx.markReady(c)
	}
	reason := Lost
	switch {
	case seen.ReasonCode == "Server.SpotInstanceTermination" || seen.ReasonCode == "Server.SpotInstanceShutdown":
		reason = SpotInterrupted
	case !c.IsReady():
		reason = BootFailed
	case seen.ReasonCode == "Client.InstanceInitiatedShutdown":
		reason = ShutDown
	}
	tx.Terminate(c, reason, fmt.Sprintf("EC2 reports the instance %s: %s", seen.State, cmp.Or(seen.Reason, "no reason given")))
}

// MarkNotFound notes that DescribeInstances did not show a machine.
func (tx *Txn) MarkNotFound(m ClaimLookup) {
	c := m.Claim
	if tx.Now.Before(c.NextDescribeAt) {
		return // two calls in quick succession count as one
	}
	if tx.Now.Sub(c.Launched) >= notFoundMinAge && !tx.InShiftedZone(c) {
		c.NotFoundCount++
	}
	c.NextDescribeAt = tx.Now.Add(describeInterval)
	tx.Put(c)
	if c.NotFoundCount >= notFoundLimit {
		tx.Terminate(c, Lost, "EC2 no longer knows the instance")
		tx.removeClaim(m)
	}
}

// ApplyClaimTimeouts applies a machine's ready timeout, the end of its probation, its maintenance, its expiry and the end of its drain.
func (tx *Txn) ApplyClaimTimeouts(c *NodeClaim) {
	if c.Active() && reached(c.ProbationEnd, tx.Now) {
		tx.countGoodBoot(c)
	}
	tx.applyMaintenance(c)
	switch {
	case !c.Active():
		tx.ApplyDeadline(c)
	case c.MissedReadyTimeout(tx.Now) && tx.PodsOn && !tx.Cluster().sawAfter(c.readyBy()):
		// Its Node may be initialized, and nobody has been able to read it.
	case c.MissedReadyTimeout(tx.Now):
		tx.Drain(c, ReadyTimeout, c.describeReadyTimeout())
	case !reached(c.expiry(), tx.Now):
	case c.Owner == OwnedByRequest:
		tx.Drain(c, Expired, fmt.Sprintf("the machine reached its expireAfter of %s", c.Spec.ExpireAfter))
	default:
		tx.updateClaim(c, func() { c.Expired = true })
		tx.RecordEvent(api.NodeClaimDrifted, c)
	}
}

// SetDrift records how a machine differs from its pool. A zero Drift clears it.
func (tx *Txn) SetDrift(c *NodeClaim, d Drift) {
	was := c.Drift
	if d.Same(was) {
		return
	}
	if d.Reason == "" {
		tx.RecordEvent(api.NodeClaimDriftCleared, c)
	} else {
		d.Since = earliest(was.Since, tx.Now)
		tx.RecordEvent(api.NodeClaimDrifted, c)
	}
	tx.updateClaim(c, func() { c.Drift = d })
}

func (tx *Txn) markReady(c *NodeClaim) {
	if c.IsReady() || !c.Active() {
		return
	}
	tx.countGoodBoot(c)
	tx.RecordEvent(api.NodeClaimReady, c)
	tx.updateClaim(c, func() { c.Phase, c.Ready = api.ClaimReady, tx.Now })
}

// updateClaim changes a claim and updates its pool's and its request's counts.
func (tx *Txn) updateClaim(c *NodeClaim, change func()) {
	before, onDemand := c.counts(), &tx.UsageOf(c.Pool).OnDemand
	onDemand.count(c, -1)
	change()
	onDemand.count(c, 1)
	tx.Put(c)
	tx.addCounts(c, c.counts().plus(before, -1))
	tx.indexClaim(c, 1)
	tx.updateOwnerPhase(c)
}

// countClaim adds a claim to those counts, or with sign -1 takes it out.
func (tx *Txn) countClaim(c *NodeClaim, sign int) {
	tx.addCounts(c, ClaimCounts{}.plus(c.counts(), sign))
	tx.UsageOf(c.Pool).OnDemand.count(c, sign)
	tx.indexClaim(c, sign)
}

func (tx *Txn) addCounts(c *NodeClaim, delta ClaimCounts) {
	if u := tx.UsageOf(c.Pool); delta != (ClaimCounts{}) {
		if c.Owner == OwnedByStaticPool {
			u.Static.count(c, delta.Active)
		}
		u.ClaimCounts = u.plus(delta, 1)
		tx.Put(u)
	}
	delta.Drifted = 0 // an edit of a class should not rewrite every request
	if r := tx.Requests[c.Request]; r != nil && delta != (ClaimCounts{}) {
		r.ClaimCounts = r.plus(delta, 1)
		r.Booted = r.Booted || delta.Ready > 0
		if delta.Machines != 0 {
			tx.logInstance(r, c.ID, delta.Machines)
		}
		tx.Put(r)
	}
}

func (tx *Txn) addRefs(c *NodeClaim, sign int) {
	u := tx.UsageOf(c.Pool)
	add(&u.Classes, c.Class(), sign)
	add(&u.Templates, c.Template, sign)
	add(&u.Profiles, c.Profile, sign)
}

func (tx *Txn) updateOwnerPhase(c *NodeClaim) {
	if r := tx.Requests[c.Request]; r != nil {
		tx.updatePhase(r)
	}
}
