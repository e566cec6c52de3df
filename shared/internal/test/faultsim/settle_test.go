package faultsim

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

// patience covers the longest deadline, then the longest pause, with room for a roll.
const patience = 4 * time.Hour

// settle runs without faults until nothing is left to do, and fails if something always is.
func (w *world) settle() { w.settleWith(func() {}) }

// settleWith lets a user step in once an hour has not been enough.
func (w *world) settleWith(stepIn func()) {
	w.run(time.Minute)
	for start, gap := time.Now(), 5*time.Minute; w.violation == nil; gap = min(2*gap, 30*time.Minute) {
		w.drainQueues()
		left := w.leftToDo()
		if left == nil {
			return
		}
		if w.log("not settled: %s", left.detail); time.Since(start) > patience {
			w.violation = left
		}
		if time.Since(start) > patience-30*time.Minute {
			gap = time.Minute // as in a deployment. With sweeps further apart than expireAfter, each finds another machine to end
		}
		if time.Since(start) > time.Hour {
			stepIn()
		}
		w.sweep()
		w.run(gap)
	}
}

// drainQueues waits for hidden messages, which need no sweep to come back.
func (w *world) drainQueues() {
	for range 15 {
		if !slices.ContainsFunc(w.stacks, w.busy) {
			return
		}
		w.run(time.Minute)
	}
}

func (w *world) busy(s *stack) bool {
	return slices.ContainsFunc(s.functions, func(f *function) bool {
		return len(f.idle()) < len(f.workers) || f.Queue != "" && len(w.cloud.SQS.List(f.queue)) > 0
	})
}

func undone(i invariant, format string, args ...any) *violation {
	return &violation{i, fmt.Sprintf(format, args...), true}
}

func (w *world) leftToDo() *violation {
	checks := []func(*stack) *violation{w.ownerlessLeft, w.messagesLeft, w.requestsLeft, w.clusterLeft, w.machinesLeft, w.tableLeft}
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
	if w.busy(s) {
		return undone(settles, "the workers of %s are still busy", s.Name)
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
			return undone(noMessageLost, "a requeue or an EC2 event was rejected: %s", reason)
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
		for _, work := range r.manifest.Spec.Workloads {
			if n := replicasOn(had, work.Name); r.has(api.RequestFulfilled) && n < work.Count {
				return undone(asAsked, "request %s was fulfilled with %d replicas of %s, not %d", r.name, n, work.Name, work.Count)
			}
		}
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

// mustNotLast reports whether a machine has a lifetime that began before the faults stopped, or needs a repair.
func (m *machine) mustNotLast(calmSince time.Time) bool {
	expires := m.pool.expireAfter > 0 && (m.lot != nil || by(m.Launched, calmSince))
	return expires || !m.unhealthy.IsZero() && m.lot == nil
}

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
		case !m.befallen.IsZero() || !m.draining.IsZero() || m.mustNotLast(w.calmSince) || m.done.acknowledgedBy(now) || m.deletes.acknowledgedBy(now):
			return undone(noLeak, "%s should have been ended, and is %s", m.ID, m.State)
		case !m.heardReady:
			return undone(settles, "%s is neither ready nor ended", m.ID)
		}
	}
	return nil
}
