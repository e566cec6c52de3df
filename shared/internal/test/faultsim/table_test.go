package faultsim

import (
	"slices"
	"strconv"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// tableLeft compares the table with EC2 and with what was sent.
func (w *world) tableLeft(s *stack) *violation {
	snapshot := must(s.table.Snapshot(w.ctx))
	for _, c := range s.classes {
		if left := w.classLeft(s, c, snapshot); left != nil {
			return left
		}
	}
	for _, p := range s.pools {
		if left := w.poolLeft(s, p, snapshot); left != nil {
			return left
		}
	}
	for _, q := range s.quotas {
		if left := q.left(s, snapshot); left != nil {
			return left
		}
	}
	for _, shard := range []store.Shard{store.DueLaunches, store.DueOutbox} {
		if due := must(s.table.Due(w.ctx, shard, time.Now().Add(24*time.Hour))); len(due) > 0 {
			return undone(settles, "%s %s is still due", shard, due[0].Name)
		}
	}
	if len(must(s.table.AllPending(w.ctx))) > 0 {
		return undone(settles, "the pending queue is not empty")
	}
	return nil
}

// outcomes returns the revisions that may be the stored one. There are several only if some are in the dead queue.
func (h history[S]) outcomes() history[S] { return h.during(time.Now(), time.Now()) }

// neverTaken reports whether every revision is in the dead queue.
func (h history[S]) neverTaken() bool {
	return !slices.ContainsFunc(h, func(r revision[S]) bool { return !r.acknowledged.IsZero() })
}

func (w *world) classLeft(s *stack, c *class, snapshot *state.Snapshot) *violation {
	class, expected := snapshot.Class(c.name), false
	gone := class == nil || class.Deleting()
	for _, r := range c.outcomes() {
		expected = expected || r.deleted == gone && (gone || state.SameJSON(class.Spec, c.manifest(r.spec).(*api.EC2NodeClass).Spec))
	}
	live := those(w.machines, func(m *machine) bool { return m.stack == s && m.pool.class == c && m.running() })
	switch {
	case !expected && (class != nil || !c.neverTaken()):
		return undone(noMessageLost, "the class of %s is not as it was last sent", s.Name)
	case class == nil && len(live) > 0:
		return undone(noLeak, "the class is gone, and %s still runs", live[0].ID)
	case class != nil && class.Deleting() && len(live) == 0:
		return undone(settles, "the class has no machine, and its deletion has not finished")
	case !gone && !class.Ready():
		return undone(settles, "the class is not ready")
	}
	for _, m := range live {
		if !gone && m.Tags[teamTag] != class.Spec.Tags[teamTag] {
			return undone(settles, "%s has tag %s=%s, and its class says %s", m.ID, teamTag, m.Tags[teamTag], class.Spec.Tags[teamTag])
		}
	}
	return w.resourcesLeft(s, c.name, class, live)
}

// resourcesLeft looks for templates and profiles that neither a machine nor the class as it is now has a use for.
func (w *world) resourcesLeft(s *stack, name string, class *state.Class, live []*machine) *violation {
	var current []string
	for _, p := range w.profiles {
		switch {
		case p.Tags[tags.Deployment] != s.Name || p.Tags[tags.NodeClass] != name:
		case class != nil && (p.Role == class.Spec.Role || class.Deleting()):
			current = append(current, p.Name)
		case !slices.ContainsFunc(live, func(m *machine) bool { return m.Profile == p.ARN }):
			return undone(noLeak, "nothing needs profile %s", p.Name)
		}
	}
	for _, t := range w.templates {
		needed := slices.Contains(current, t.Profile) || slices.ContainsFunc(live, func(m *machine) bool { return m.Template == t.Name })
		if t.Tags[tags.Deployment] == s.Name && t.Tags[tags.NodeClass] == name && !needed {
			return undone(noLeak, "nothing needs template %s", t.Name)
		}
	}
	return nil
}

func (w *world) poolLeft(s *stack, p *pool, snapshot *state.Snapshot) *violation {
	stored, usage := snapshot.Pool(p.name), snapshot.UsageOf(p.name)
	gone := stored == nil || stored.Deleting()
	var sent *revision[poolSpec]
	for _, r := range p.outcomes() {
		if r.deleted == gone && (gone || state.SameJSON(stored.Spec, read(encode(p.manifest(r.spec))).(*api.NodePool).Spec)) {
			sent = &r
		}
	}
	live := those(w.machinesOf(p), (*machine).running)
	var ids, claimed []string
	var vcpus, dollars int64
	for _, m := range live {
		ids, vcpus, dollars = append(ids, m.ID), vcpus+cpu.of(m), dollars+price.of(m)
	}
	claims := must(store.Collect(s.table.Claims(w.ctx, p.name)))
	for _, c := range claims {
		claimed = append(claimed, c.ID)
	}
	slices.Sort(ids)
	slices.Sort(claimed)
	runs := resources.Of(api.Resources{cpu.name: api.Quantity(strconv.FormatInt(vcpus, 10))})
	switch {
	case sent == nil && (stored != nil || !p.neverTaken()):
		return undone(noMessageLost, "%s of %s is not as it was last sent", p, s.Name)
	case len(usage.InFlight) > 0:
		return undone(settles, "%s has an open launch", p)
	case !slices.Equal(ids, claimed):
		return undone(noLeak, "%s runs %v, and has claims for %v", p, ids, claimed)
	case usage.Machines != len(live) || usage.Ready != len(live) || usage.Used[resources.CPU] != runs[resources.CPU] || usage.Used[resources.HourlyPrice] != dollars:
		return undone(withinLimits, "%s runs %d machines with %d vCPUs for %d, and its usage is %+v", p, len(live), vcpus, dollars, usage.ClaimCounts)
	case stored != nil && stored.Deleting() && (p.static || p.forPods || len(live) == 0):
		return undone(settles, "the deletion of %s has not finished", p)
	case gone || snapshot.ClassReadiness(p.class.name).Status != api.True:
		return nil
	}
	for _, c := range claims {
		if s.upgrading && (c.ClassHash.Version != nextHasher.Version || c.PoolHash.Version != nextHasher.Version) {
			return undone(settles, "%s still has the old release's hashes", c.ID)
		}
		if edited := c.Labels["edition"] != strconv.Itoa(sent.spec.label); edited && !c.Drifted() {
			return undone(settles, "%s is of another edition of %s, and is not marked as drifted", c.ID, p)
		}
	}
	if p.keepsStandby || p.forPods {
		return standbyLeft(p, sent.spec, live, usage)
	}
	return staticLeft(p, sent.spec, usage, usage.WhyNotProgressing(stored))
}

// isLimited reports whether a pool says that a limit holds it back, and has one.
func isLimited(why state.Reason, spec poolSpec, usage *state.Usage) bool {
	return why.Code == provisioning.LimitReached && (spec.limited != nil || len(usage.Allowances) > 0)
}

// staticLeft requires a static pool to be at its count and rolled, or to say why it cannot be.
func staticLeft(p *pool, spec poolSpec, usage *state.Usage, stalled state.Reason) *violation {
	why := stalled.Code
	switch {
	case !p.static || isLimited(usage.Blocked, spec, usage):
	case usage.Machines != spec.replicas && (usage.Machines < spec.replicas || spec.allowed() > 0):
		return undone(settles, "%s has %d machines of %d (%s)", p, usage.Machines, spec.replicas, why)
	case usage.Drifted > 0 && spec.allowed() > 0:
		return undone(settles, "%s has not replaced %d drifted machines (%s)", p, usage.Drifted, why)
	case usage.Drifted > 0 && spec.replace && why == "":
		return undone(explained, "%s does not say why its roll stands still", p)
	}
	return nil
}
