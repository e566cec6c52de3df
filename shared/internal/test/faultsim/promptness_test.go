package faultsim

import (
	"fmt"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

// queuePool names a pool of two machines, its class, and the quota that may be what limits it. Nobody edits them, and its requests are short jobs
// with a long deadline, so each of them can be met.
const queuePool = "queue"

// promptly is how long after the faults that may take: a message may still be hidden for ten minutes, and a
// launch whose token is too old waits ten more before it is settled from its tag.
const promptly = 25 * time.Minute

// notePause allows a pause two minutes, doubled each time up to 40, and half as much again for jitter.
func (p *pool) notePause() {
	p.resumes = time.Now().Add(min(2*time.Minute<<min(p.pauses, 5), 40*time.Minute) * 3 / 2)
	p.pauses++
}

// deadline returns when a deployment must have met the demand that it can. The time counts from when the faults, its pools'
// pauses, its launch freeze and its users' obstacles are all over.
// A refused replay says nothing of the attempts that went unanswered, so it adds a token's life.
func (w *world) deadline(s *stack) time.Time {
	from := latest(w.calmSince, s.thaws, s.unblocked)
	for _, p := range s.pools {
		from = latest(from, p.resumes)
	}
	if w.replayRefused {
		from = from.Add(30 * time.Minute)
	}
	return from.Add(promptly)
}

func (w *world) startQueue(s *stack) {
	c := &class{name: queuePool}
	p := &pool{name: queuePool, class: c, capacityTypes: []string{"on-demand"}}
	s.classes, s.pools = append(s.classes, c), append(s.pools, p)
	w.applyClass(s, c, func(*classSpec) {})
	if w.chance(0.5) {
		w.applyPool(s, p, func(s *poolSpec) { s.limited, s.limit = nodes, 2 })
	} else {
		w.applyPool(s, p, func(s *poolSpec) { s.quota = queuePool })
		w.addQuota(s, queuePool, quotaSpec{limited: nodes, limit: 2})
	}
	for range 3 {
		w.after(w.span(time.Second, time.Minute), func() { w.enqueue(s, w.between(1, 2)) })
	}
}

// enqueue asks for one machine, or for both at once.
func (w *world) enqueue(s *stack, count int) {
	l := &lot{tag: fmt.Sprint("queued-", len(s.lots)), cpu: 1}
	l.ask = api.RequestSpec{NodePool: queuePool, Count: count, AllOrNothing: count > 1, Deadline: "6h", Tags: map[string]string{lotTag: l.tag}}
	r := &request{name: l.tag, most: count, least: count, heard: map[api.EventType]time.Time{}}
	r.manifest = &api.CapacityRequest{TypeMeta: api.TypeOf(api.KindRequest), Metadata: api.ObjectMeta{Name: r.name}, Spec: l.ask}
	s.lots, s.requests, l.requests = append(s.lots, l), append(s.requests, r), []*request{r}
	w.submit(s, r)
}

// finishJob has a machine signal done until it is ended.
func (w *world) finishJob(m *machine) {
	w.after(time.Duration(1+len(m.done))*20*time.Second, func() {
		if m.State == ec2sim.Running {
			w.signal(m, api.SignalDone)
			w.finishJob(m)
		}
	})
}

// unmet returns the requests for the queuePool that have no outcome.
func (s *stack) unmet() []*request {
	return those(s.requests, func(r *request) bool {
		return r.manifest.Spec.NodePool == queuePool && !r.has(api.RequestFulfilled) && !r.has(api.RequestEnded)
	})
}

// checkPromptness adds to the queue once the faults have stopped, and gives it a fixed time to empty.
func (w *world) checkPromptness() {
	s := w.stacks[0]
	if s.pool(queuePool) == nil {
		return
	}
	for _, count := range []int{1, 2, 1} {
		w.enqueue(s, count)
		w.run(5 * time.Second)
	}
	for time.Now().Before(w.deadline(s)) && len(s.unmet()) > 0 && w.violation == nil {
		w.sweep()
		w.run(time.Minute)
	}
	if s.pool(queuePool).neverTaken() || s.pool(queuePool).class.neverTaken() {
		return
	}
	w.tally[queuesTimed]++
	for _, r := range s.unmet() {
		if _, dead := w.deadLetter(r.sends[0]); !dead {
			w.fail(prompt, "request %s is not met %s after the faults stopped (%s)", r.name, time.Since(w.calmSince), r.reason)
		}
	}
}

// checkOrder requires that no older request was waiting for the limit when a launch was decided without faults.
func (w *world) checkOrder(m *machine) {
	if m.pool.name != queuePool || !w.calm || m.decided.Before(w.calmSince) {
		return
	}
	served := m.lot.requests[0]
	// Only those sent without faults count: the events of the others may be late.
	waiting := those(m.stack.unmet(), func(r *request) bool {
		return r != served && by(w.calmSince, r.sends.sent()) && r.reason == provisioning.LimitReached && by(r.limited, m.decided)
	})
	w.after(time.Minute, func() { // launches that were decided together reach EC2 in any order
		for _, r := range waiting {
			first := find(w.machines, func(o *machine) bool { return o.lot != nil && o.lot.requests[0] == r })
			if r.created.Before(served.created) && (first == nil || first.decided.After(m.decided)) {
				w.fail(inOrder, "request %s got %s, while the older %s was waiting for the same limit", served.name, m.ID, r.name)
			}
		}
	})
}
