package state

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/condition"
)

// ClassReadiness is the NodeClassReady condition that a pool of the named class inherits.
func (c *Snapshot) ClassReadiness(name string) api.Condition {
	class := c.Class(name)
	switch {
	case class == nil:
		return condition.False(api.NodeClassReady, "NodeClassNotFound", fmt.Sprintf("class %q does not exist: apply it", name))
	case class.Deleting():
		return condition.False(api.NodeClassReady, "NodeClassTerminating",
			fmt.Sprintf("class %q is being deleted: apply it again, or name another", name))
	case class.Ready():
		return condition.True(api.NodeClassReady)
	}
	ready, cause := class.Status.Conditions.Get(api.Ready), condition.Cause(class.Status.Conditions)
	if ready.Status != api.False {
		ready.Reason = "NodeClassReadinessUnknown"
	}
	return condition.False(api.NodeClassReady, ready.Reason, fmt.Sprintf("class %q is not ready: %s: %s", name, cause.Reason, cause.Message))
}

// resolutionGrace is how long a class may go without a verdict before its pools count as not ready.
const resolutionGrace = 5 * time.Minute

// resolving reports whether the class has just been applied, and nothing is known against it yet.
func (c *Class) resolving(now time.Time) bool {
	ready := c.Status.Conditions.Get(api.Ready)
	return !c.Deleting() && ready.Status == api.Unknown && now.Sub(ready.LastTransitionTime) < resolutionGrace
}

// poolStatus derives a pool's stored status from its class.
func (tx *Txn) poolStatus(p *Pool) (cs api.Conditions, classGeneration int64) {
	cs = condition.Set(p.Conditions, condition.True(api.ValidationSucceeded), p.Generation, tx.Now)
	inherited := tx.ClassReadiness(p.ClassName())
	if class := tx.Class(p.ClassName()); class != nil && class.resolving(tx.Now) {
		inherited.Status = api.Unknown
	}
	cs = condition.Set(cs, inherited, p.Generation, tx.Now)
	cs = condition.Set(cs, condition.Ready(cs, p.Generation, api.ValidationSucceeded, api.NodeClassReady), p.Generation, tx.Now)
	if class := tx.Class(p.ClassName()); class != nil {
		classGeneration = class.Generation
	}
	return cs, classGeneration
}

// UpdatePoolStatus brings a pool's conditions in line with its class.
func (tx *Txn) UpdatePoolStatus(p *Pool) {
	if !tx.statusOutdated(p) {
		return
	}
	was := p.Conditions.Get(api.Ready).Status
	p.Conditions, p.ClassGeneration = tx.poolStatus(p)
	tx.Put(p)
	switch p.Conditions.Get(api.Ready).Status {
	case was:
	case api.True:
		tx.RecordEvent(api.NodePoolReady, p)
	case api.False:
		tx.RecordEvent(api.NodePoolNotReady, p)
	}
}

func (tx *Txn) statusOutdated(p *Pool) bool {
	cs, generation := tx.poolStatus(p)
	return generation != p.ClassGeneration || !SameJSON(cs, p.Conditions)
}

// TagTargets returns, for each class that has machines in a pool, the generation whose tags they should have.
func (c *Snapshot) TagTargets(p *Pool) map[string]int64 {
	targets := map[string]int64{}
	for _, name := range append(slices.Collect(maps.Keys(c.UsageOf(p.Name).Classes)), p.ClassName()) {
		if class := c.Class(name); class != nil {
			targets[name] = class.Generation
		}
	}
	return targets
}

// NeedsDriftCheck reports whether a pool's machines have yet to be compared with what it is now.
func (c *Snapshot) NeedsDriftCheck(p *Pool) bool {
	return p.Checked != c.ConfigVersionOf(p) || !maps.Equal(p.Tagged, c.TagTargets(p))
}

// PoolNeedsReconcile reports whether the nodeclass function has work to do on a pool.
func (tx *Txn) PoolNeedsReconcile(p *Pool) bool {
	return tx.statusOutdated(p) || tx.NeedsDriftCheck(p) || p.Deleting() && tx.UsageOf(p.Name).Idle()
}

// NeedsScalingOrRoll reports whether a static pool may have machines to launch, end or replace.
func (c *Snapshot) NeedsScalingOrRoll(p *Pool) bool {
	u := c.UsageOf(p.Name)
	rolling := u.Static.Drifted.Any() && p.Spec.Disruption.OnDrift == api.Replace
	ending := rolling || u.Static.Expiring.Any() || len(u.Impaired)+len(u.Static.Moves) > 0
	return p.Static() && (u.Active != p.Replicas() || ending || u.Blocked.Code != "" || u.Stalled.Code != "" || !u.Indexed())
}

// HasNodes reports whether a static pool's machines have joined the cluster. Only the pods function, which sees their Nodes, may then end them.
func (tx *Txn) HasNodes(p *Pool) bool {
	u := tx.UsageOf(p.Name)
	return tx.PodsOn && p.Static() && u.Indexed() && u.Static.Joined > 0
}

// SetStalled records why a pool's roll or deletion stands still. A zero Reason clears it.
func (tx *Txn) SetStalled(p *Pool, why Reason) {
	u := tx.UsageOf(p.Name)
	if why.Code != "" && why.Code != u.Stalled.Code {
		tx.RecordEvent(api.NodePoolStalled, p)
	}
	if why != u.Stalled {
		u.Stalled = why
		tx.Put(u)
	}
}

// SetBlocked records why a static pool cannot launch. A zero Reason clears it.
func (tx *Txn) SetBlocked(p *Pool, why Reason) {
	u := tx.UsageOf(p.Name)
	why = why.after(u.Blocked, tx.Now)
	if u.Blocked == why {
		return
	}
	if why.Code != "" && why.Code != u.Blocked.Code {
		tx.RecordEvent(api.NodePoolStalled, p)
	}
	if why.Limits != u.Blocked.Limits {
		u.BlockedSince = tx.Now
	}
	u.Blocked = why
	tx.Put(u)
}

// AcknowledgesClass reports whether a pool has been reconciled against its class as the snapshot has it.
func (tx *Txn) AcknowledgesClass(p *Pool) bool {
	return !tx.statusOutdated(p) && p.Checked == tx.ConfigVersionOf(p)
}

// WhyNotProgressing says why a pool stands still, or returns the zero Reason. A lack of replicas matters more than a roll.
func (u *Usage) WhyNotProgressing(p *Pool) Reason {
	if u.Active < p.Replicas() {
		return cmp.Or(u.Blocked, u.Stalled)
	}
	return cmp.Or(u.Stalled, u.Blocked)
}
