package simulation

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/plan"
	"github.com/fleetwright/fleetwright/shared/internal/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/store"
	"github.com/fleetwright/fleetwright/shared/internal/tags"
)

// patience covers the longest deadline, then the longest pause, with room for a roll.
const patience = 4 * time.Hour

// settle runs without faults until nothing is left to do, and fails if something always is.
func (w *world) settle() {
	w.run(3 * time.Minute)
	for start, gap := time.Now(), 6*time.Minute; w.violation == nil; gap = min(2*gap, 20*time.Minute) {
		left := w.leftToDo()
		if left == nil {
			return
		}
		if w.log("not settled: %s", left.detail); time.Since(start) > patience {
			w.violation = left
		}
		w.sweep()
		w.run(gap)
	}
}

func undone(i invariant, format string, args ...any) *violation {
	return &violation{i, fmt.Sprintf(format, args...), true}
}

func (w *world) leftToDo() *violation {
	checks := []func(*stack) *violation{w.messagesLeft, w.requestsLeft, w.machinesLeft, w.tableLeft}
	for _, check := range checks {
		for _, s := range w.stacks {
			if left := check(s); left != nil {
				return left
			}
		}
	}
	return nil
}

func (w *world) messagesLeft(s *stack) *violation {
	for _, f := range s.functions {
		if len(f.idle()) < len(f.workers) || f.Queue != "" && len(w.cloud.SQS.List(f.queue)) > 0 {
			return undone(settles, "function %s of %s is still busy", f.Name, s.Name)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(w.messages)) {
		switch m := w.messages[id]; {
		case m.acknowledged.IsZero():
			if _, dead := w.deadLetter(m); !dead && m.stack == s {
				return undone(noMessageLost, "a message was neither acknowledged nor dead-lettered: %s", m.body)
			}
		case m.invalid && !m.rejectionHeard:
			return undone(explained, "no event reports the rejection of %s", m.body)
		}
	}
	for _, letter := range w.cloud.SQS.List(s.QueueName(deployment.DeadQueue)) {
		if reason := letter.Attributes["reason"].StringValue; reason != "" && w.messages[letter.Attributes["firstID"].StringValue] == nil {
			return undone(noMessageLost, "a wake or an EC2 event was rejected: %s", reason)
		}
	}
	return nil
}

func (w *world) requestsLeft(s *stack) *violation {
	now := time.Now()
	for _, r := range s.requests {
		if !r.has(api.RequestAccepted) && !r.sends.acknowledgedBy(now) {
			continue // it is in the dead queue
		}
		had := those(w.machines, func(m *machine) bool { return m.request == r })
		live := those(had, (*machine).running)
		switch {
		case !r.has(api.RequestFulfilled) && !r.has(api.RequestFailed) && !r.has(api.RequestEnded):
			return undone(noMessageLost, "request %s has no outcome event", r.name)
		case r.has(api.RequestFulfilled) && len(had) < r.least:
			return undone(asAsked, "request %s was fulfilled with %d machines of %d", r.name, len(had), r.least)
		case len(live) == 0 && !r.has(api.RequestFailed) && !r.has(api.RequestEnded):
			return undone(noMessageLost, "request %s has no machine left, and has not ended", r.name)
		case len(live) > 0 && (r.has(api.RequestFailed) || r.has(api.RequestEnded) || r.deletes.acknowledgedBy(now) || r.manifest.Spec.Lease != ""):
			return undone(noLeak, "request %s has failed, was deleted or had a lease, and %s still runs", r.name, live[0].ID)
		}
	}
	return nil
}

func (m *machine) running() bool { return m.State != ec2sim.Terminated }

func (w *world) machinesLeft(s *stack) *violation {
	now := time.Now()
	for _, m := range w.machines {
		switch {
		case m.running() && m.Tags[orphanTag] != "":
			return undone(noLeak, "orphan %s still runs", m.ID)
		case m.stack != s:
		case !m.running():
			if m.announced && m.released.IsZero() {
				return undone(noMessageLost, "no event says that %s is terminated", m.ID)
			}
			if m.TerminatedBy == ec2sim.ByAPI && m.draining.IsZero() && len(m.done) == 0 {
				return undone(explained, "%s was terminated with no Draining event", m.ID)
			}
		case !m.announced:
			return undone(noLeak, "%s runs, and no event has named it", m.ID)
		case !m.befallen.IsZero() || !m.draining.IsZero() || m.pool.expireAfter > 0 || m.done.acknowledgedBy(now) || m.deletes.acknowledgedBy(now):
			return undone(noLeak, "%s should have been ended, and is %s", m.ID, m.State)
		case !m.heardReady:
			return undone(settles, "%s is neither ready nor ended", m.ID)
		}
	}
	return nil
}

// tableLeft compares the table with EC2 and with what was sent.
func (w *world) tableLeft(s *stack) *violation {
	config := must(s.table.Config(w.ctx))
	if left := w.classLeft(s, config); left != nil {
		return left
	}
	for _, p := range s.pools {
		if left := w.poolLeft(s, p, config); left != nil {
			return left
		}
	}
	for _, shard := range []store.Shard{store.DueLaunches, store.DueJournals} {
		if due := must(s.table.Due(w.ctx, shard, time.Now().Add(24*time.Hour))); len(due) > 0 {
			return undone(settles, "%s %s is still due", shard, due[0].Name)
		}
	}
	if must(s.table.AnyWaiter(w.ctx)) {
		return undone(settles, "the line for capacity is not empty")
	}
	return nil
}

// outcomes yields the revisions that may be the stored one. There are several only if some are in the dead queue.
func (h history[S]) outcomes() iter.Seq[revision[S]] {
	return slices.Values(h.during(time.Now(), time.Now()))
}

// neverTaken reports whether every revision is in the dead queue.
func (h history[S]) neverTaken() bool {
	return !slices.ContainsFunc(h, func(r revision[S]) bool { return !r.acknowledged.IsZero() })
}

func (w *world) classLeft(s *stack, config *state.Config) *violation {
	class, expected := config.Class(className), false
	gone := class == nil || class.Deleting()
	for r := range s.class.outcomes() {
		expected = expected || r.deleted == gone && (gone || state.SameJSON(class.Spec, r.spec.manifest().(*api.EC2NodeClass).Spec))
	}
	live := those(w.machines, func(m *machine) bool { return m.stack == s && m.running() })
	switch {
	case !expected && (class != nil || !s.class.neverTaken()):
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
	for _, t := range w.templates {
		if class == nil && t.Tags[tags.Deployment] == s.Name {
			return undone(noLeak, "the class is gone, and template %s is not", t.Name)
		}
	}
	for _, p := range w.profiles {
		if class == nil && p.Tags[tags.Deployment] == s.Name {
			return undone(noLeak, "the class is gone, and profile %s is not", p.Name)
		}
	}
	return nil
}

func (w *world) poolLeft(s *stack, p *pool, config *state.Config) *violation {
	stored, usage := config.Pool(p.name), config.UsageOf(p.name)
	gone := stored == nil || stored.Deleting()
	var sent *revision[poolSpec]
	for r := range p.outcomes() {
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
	case len(usage.Open) > 0:
		return undone(settles, "%s has an open launch", p)
	case !slices.Equal(ids, claimed):
		return undone(noLeak, "%s runs %v, and has claims for %v", p, ids, claimed)
	case usage.Machines != len(live) || usage.Ready != len(live) || usage.Used[resources.CPU] != runs[resources.CPU] || usage.Used[resources.HourlyPrice] != dollars:
		return undone(withinLimits, "%s runs %d machines with %d vCPUs for %d, and its usage is %+v", p, len(live), vcpus, dollars, usage.Tally)
	case stored != nil && stored.Deleting() && (p.static || len(live) == 0):
		return undone(settles, "the deletion of %s has not finished", p)
	case gone || config.ClassReadiness(className).Status != api.True:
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
	return staticLeft(p, sent.spec, usage)
}

// staticLeft requires a static pool to be at its count and rolled, or to say why it cannot be.
func staticLeft(p *pool, spec poolSpec, usage *state.Usage) *violation {
	why := usage.Wait.Reason
	switch {
	case !p.static || why == plan.LimitReached && spec.limited != nil:
	case usage.Machines != spec.replicas && (usage.Machines < spec.replicas || spec.allowed() > 0):
		return undone(settles, "%s has %d machines of %d (%s)", p, usage.Machines, spec.replicas, why)
	case usage.Drifted > 0 && spec.allowed() > 0 && why != plan.RollHalted:
		return undone(settles, "%s has not replaced %d drifted machines (%s)", p, usage.Drifted, why)
	case usage.Drifted > 0 && spec.replace && why == "":
		return undone(explained, "%s does not say why its roll stands still", p)
	}
	return nil
}
