package faultsim

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/eventsim"
)

// detail is what the checks read of any event.
type detail struct {
	Metadata api.ObjectMeta
	Status   struct {
		Reason, Message string
		Nodes           json.RawMessage // ids in a request, and a number in a pool
		Conditions      api.Conditions
		Workloads       map[string]int
	}
	MessageID, Reason string
}

// hear takes in an event as a subscriber would.
func (w *world) hear(e eventsim.Event) {
	if e.Source != api.EventSource {
		return
	}
	var d detail
	if err := json.Unmarshal(e.Detail, &d); err != nil || bytes.Contains(e.Detail, []byte(secret)) {
		w.fail(explained, "event %s is unreadable, or shows user data: %s", e.DetailType, e.Detail)
	}
	s, what := w.stack(strings.TrimPrefix(e.Bus, "fleetwright-")), api.EventType(e.DetailType)
	reason, text, due := d.explanation(what)
	w.log("bus of %s: %s %s %s %s", s.Name, what, d.Metadata.Name, reason, text)
	if due && (reason == "" || text == "" || strings.Contains(text, "%!")) {
		w.fail(explained, "%s %s names no cause: %q, %q", what, d.Metadata.Name, reason, text)
	}
	if (what == api.RequestWaiting || what == api.RequestFailed || what == api.NodePoolStalled || what == api.NodePoolPaused) && !wayOut.MatchString(text) {
		w.fail(explained, "%s %s names no way out: %s: %s", what, d.Metadata.Name, reason, text)
	}
	if what == api.NodePoolPaused {
		s.pool(d.Metadata.Name).notePause()
	}
	if counted, ok := eventCounters[what]; ok {
		w.tally[counted]++
	}
	switch kind, _, _ := strings.Cut(e.DetailType, " "); {
	case kind == string(api.KindRequest):
		w.hearOfRequest(s, what, d)
	case kind == string(api.KindNodeClaim):
		w.hearOfMachine(s, what, d, e.Time)
	case what == api.NodePoolReady && s.sharesQuota() && len(s.requests) < 6 && w.strikes(0.5):
		w.askEveryPool(s)
	case kind == "Move" && w.cluster != nil:
		var move api.Move
		_ = json.Unmarshal(e.Detail, &move) // it has been read once
		w.hearOfMove(s, what, move)
	case kind == string(api.KindQuota):
		s.quota(d.Metadata.Name).hear(what, d)
	case what == api.MessageRejected && w.messages[d.MessageID] != nil:
		w.messages[d.MessageID].rejectionHeard = true
	}
}

// wayOut matches advice to the user, or a promise to go on without them.
var wayOut = regexp.MustCompile(`\b(apply|remove|raise|loosen|fix|free|edit|send it again|tried again|repeated until|is being resolved|allow|run|check that)\b`)

// explanation returns an event's reason and message, and whether it owes any.
func (d detail) explanation(what api.EventType) (reason, text string, due bool) {
	of := func(conditionType string) (string, string, bool) {
		c := d.Status.Conditions.Get(conditionType)
		return c.Reason, c.Message, true
	}
	switch what {
	case api.RequestWaiting, api.RequestFailed, api.RequestDegraded, api.RequestEnded:
		return d.Status.Reason, d.Status.Message, true
	case api.NodeClassNotReady:
		return of(api.Ready)
	case api.NodePoolNotReady:
		return of(api.NodeClassReady)
	case api.NodePoolStalled:
		return of(api.Progressing)
	case api.NodePoolPaused:
		return of(api.NodeRegistrationHealthy)
	case api.QuotaSpent:
		return of(api.WithinBudget)
	case api.NodeClaimDraining:
		return of(api.Draining)
	case api.NodeClaimDrifted:
		return of(api.Drifted)
	case api.MessageRejected:
		return "Rejected", d.Reason, true
	default:
		return "", "", false
	}
}

func (w *world) hearOfRequest(s *stack, what api.EventType, d detail) {
	r := s.request(d.Metadata.Name)
	if r == nil || !r.mayLaunch() && what != api.RequestEnded {
		w.fail(launchOnce, "%s %s, which was not sent, or only after its Delete", what, d.Metadata.Name)
		return
	}
	r.created, r.reason = d.Metadata.CreationTimestamp, d.Status.Reason
	if r.reason == provisioning.LimitReached {
		note(&r.limited)
	}
	if !r.has(what) {
		r.heard[what] = time.Now()
	}
	if r.has(api.RequestFulfilled) && r.has(api.RequestFailed) {
		w.fail(explained, "request %s is said to be both fulfilled and failed", r.name)
	}
	w.tally.countIf(leasesExpired, what == api.RequestEnded && d.Status.Reason == "LeaseExpired")
	w.tally.countIf(shortages, what == api.RequestWaiting && strings.Contains(d.Status.Message, "Insufficient"))
	for _, m := range w.machines {
		if m.request == r && m.TerminatedBy == ec2sim.ByAPI {
			w.checkEnding(m)
		}
	}
}

func (w *world) hearOfMachine(s *stack, what api.EventType, d detail, at time.Time) {
	m := find(w.machines, func(m *machine) bool { return m.ID == d.Metadata.Name && m.stack == s })
	if m == nil {
		w.fail(handsOff, "%s %s, which deployment %s did not launch", what, d.Metadata.Name, s.Name)
		return
	}
	note(&m.firstHeard)
	owner := s.request(d.Metadata.Labels[api.LabelRequest])
	m.standby = m.standby || m.pool.forPods && d.Metadata.Labels[api.LabelStandby] != ""
	if m.standby && owner != nil {
		m.workloads = d.Status.Workloads
		w.checkAdoption(m, owner)
	} else if m.lot != nil && !m.standby {
		m.workloads = d.Status.Workloads
		w.attribute(m, owner)
	}
	switch m.announced = true; what {
	case api.NodeClaimReady:
		if m.standby && w.cluster == nil && !m.heardReady && len(s.requests) < 6 && w.strikes(0.5) {
			w.raceForStandby(s, m.pool)
		}
		m.heardReady = true
		if w.cluster != nil && len(m.ready) > 0 {
			m.ready[0].acknowledged = at
		}
	case api.NodeClaimAdopted:
		m.adopted = true
		w.checkHealthyAdoption(m, at)
	case api.NodeClaimDrifted:
		m.drifted = earliest(m.drifted, at)
	case api.NodeClaimDriftCleared:
		m.driftCleared = earliest(m.driftCleared, at)
	case api.NodeClaimTerminated:
		if m.released = at; m.State != ec2sim.Terminated {
			w.fail(noLeak, "%s is said to be terminated, and is %s", m.ID, m.State)
		}
	case api.NodeClaimDraining:
		if m.draining.IsZero() && w.cluster == nil && w.chance(0.7) {
			w.after(w.span(100*time.Millisecond, 20*time.Second), func() { w.signal(m, api.SignalDrained) })
		}
		reason := d.Status.Conditions.Get(api.Draining).Reason
		w.tally.countIf(replacements, m.draining.IsZero() && reason == "Replaced")
		w.tally.countIf(standbysGivingWay, m.draining.IsZero() && reason == "GaveWay")
		w.tally.countIf(rollsUndone, m.draining.IsZero() && reason == "Unwanted")
		m.draining, m.drainReason = d.Metadata.DeletionTimestamp, reason
	}
	if m.TerminatedBy == ec2sim.ByAPI {
		w.checkEnding(m)
	}
	if m.pool.static {
		w.checkDrains(m.pool)
	} else if m.pool.forPods {
		w.hearOfMember(m, what, d.Status.Workloads)
	}
}

// attribute learns which of its lot's requests a machine went to, and holds that request to its own count.
func (w *world) attribute(m *machine, r *request) {
	if r == nil || m.request != nil && m.request != r || find(m.lot.requests, func(o *request) bool { return o == r }) == nil {
		w.fail(launchOnce, "%s went to no request of its lot, or to two", m.ID)
		return
	}
	if m.request == nil {
		sharer := find(w.machines, func(o *machine) bool { return o.Fleet == m.Fleet && o.request != nil && o.request != r })
		w.tally.countIf(sharedLaunches, sharer != nil)
		w.tally.countIf(packedMachines, len(m.workloads) > 0)
	}
	m.request = r
	kept := those(w.machines, func(o *machine) bool { return o.request == r && !by(o.lostAt(), time.Now()) })
	if len(kept) > r.most {
		w.fail(launchOnce, "request %s asked for %d machines, and has had %d besides those that it lost", r.name, r.most, len(kept))
	}
	for _, work := range r.manifest.Spec.Workloads {
		if n := replicasOn(kept, work.Name); n > work.Count {
			w.fail(launchOnce, "request %s asked for %d replicas of %s, and has had %d besides those that it lost", r.name, work.Count, work.Name, n)
		}
	}
}
