package state

import (
	"fmt"
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/condition"
)

// ClassReadiness is the NodeClassReady condition that a pool of the named class inherits.
func (c *Config) ClassReadiness(name string) api.Condition {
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

// poolStatus derives a pool's stored status from its class.
func (b *Books) poolStatus(p *Pool) (cs api.Conditions, classGeneration int64) {
	cs = condition.Set(p.Conditions, condition.True(api.ValidationSucceeded), p.Generation, b.Now)
	cs = condition.Set(cs, b.ClassReadiness(p.ClassName()), p.Generation, b.Now)
	cs = condition.Set(cs, condition.Ready(cs, p.Generation, api.ValidationSucceeded, api.NodeClassReady), p.Generation, b.Now)
	if class := b.Class(p.ClassName()); class != nil {
		classGeneration = class.Generation
	}
	return cs, classGeneration
}

// ReviewPool brings a pool's conditions in line with its class.
func (b *Books) ReviewPool(p *Pool) {
	if !b.statusLags(p) {
		return
	}
	was := p.Conditions.Get(api.Ready).Status
	p.Conditions, p.ClassGeneration = b.poolStatus(p)
	b.Put(p)
	switch p.Conditions.Get(api.Ready).Status {
	case was:
	case api.True:
		b.Announce(api.NodePoolReady, p)
	default:
		b.Announce(api.NodePoolNotReady, p)
	}
}

func (b *Books) statusLags(p *Pool) bool {
	cs, generation := b.poolStatus(p)
	return generation != p.ClassGeneration || !SameJSON(cs, p.Conditions)
}

// TagTargets returns, for each class that has machines in a pool, the generation whose tags they should have.
func (c *Config) TagTargets(p *Pool) map[string]int64 {
	targets := map[string]int64{}
	for _, name := range append(slices.Collect(maps.Keys(c.UsageOf(p.Name).Classes)), p.ClassName()) {
		if class := c.Class(name); class != nil {
			targets[name] = class.Generation
		}
	}
	return targets
}

// NeedsCheck reports whether a pool's machines have yet to be compared with what it is now.
func (c *Config) NeedsCheck(p *Pool) bool {
	return p.Checked != c.BasisOf(p) || !maps.Equal(p.Tagged, c.TagTargets(p))
}

// PoolLags reports whether the nodeclass function has work to do on a pool.
func (b *Books) PoolLags(p *Pool) bool {
	return b.statusLags(p) || b.NeedsCheck(p) || p.Deleting() && b.UsageOf(p.Name).Idle()
}

// Unsteady reports whether a static pool has machines to launch, end or replace.
func (c *Config) Unsteady(p *Pool) bool {
	u := c.UsageOf(p.Name)
	rolling := u.Drifted > 0 && p.Spec.Disruption.OnDrift == api.Replace
	return p.Static() && (u.Active != p.Replicas() || rolling || u.Wait.Reason != "")
}

// Stall records why a static pool is not getting on. A zero Wait clears it.
func (b *Books) Stall(p *Pool, why Wait) {
	u := b.UsageOf(p.Name)
	if u.Wait == why {
		return
	}
	if why.Reason != "" && why.Reason != u.Wait.Reason {
		b.Announce(api.NodePoolStalled, p)
	}
	u.Wait = why
	b.Put(u)
}
