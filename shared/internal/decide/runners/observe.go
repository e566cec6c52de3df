package runners

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/state/view"
)

const (
	// resendAfter is how long a message about a request is given to take effect.
	resendAfter = 30 * time.Second

	// How long a machine is kept after GitHub has removed its runner, unless it ends itself first, as an idle runner does.
	// One that has not signalled ready needs only the time for that Signal to arrive. One whose script signals busy needs
	// the time for that. With a class's own script only GitHub can tell of a job, and its webhooks may be lost.
	removedUnready   = 15 * time.Second
	removedIdle      = 2 * time.Minute
	removedOwnScript = 15 * time.Minute
)

// Observation is a runner's request as the table has it. It must be read after the set.
type Observation struct {
	// Request is nil until the request is stored.
	Request *state.Request
	// Claim is its machine, unless that is being ended.
	Claim *state.NodeClaim
	// Draining holds the machines of its that are being ended.
	Draining []*state.NodeClaim
}

// stopped reports whether the request has no machine to keep, and will launch none.
func (o Observation) stopped() bool {
	r := o.Request
	return r != nil && (r.Deleting() || r.Termination != nil || r.Phase != api.Pending && r.Active == 0)
}

// cause says what became of the request's machine.
func (o Observation) cause() string {
	switch r := o.Request; {
	case r.Termination != nil:
		return r.Termination.Message
	case r.Loss.Code != "":
		return r.Loss.Message
	}
	return "its machine ended before it took a job: read the boot log, and check the runner's version and its way to GitHub"
}

// Observe applies what has become of a runner's request, and returns the messages that this calls for.
func (s Set) Observe(r *state.Runner, o Observation) []api.Manifest {
	if o.Request != nil {
		r.Spec, r.FirstLaunch = nil, o.Request.FirstLaunch
		s.observeMachine(r, o)
	}
	switch {
	case r.Phase == state.RunnerReleasing:
		return s.release(r, o)
	case o.Request == nil && r.Spec != nil:
		return s.resend(r, s.request(r))
	case o.Request == nil:
		// Its record has expired, so nobody has run this for two weeks.
		s.remove(r)
	case r.Phase == state.RunnerRequested:
		s.observeRequested(r, o)
	case o.stopped() || o.Claim == nil || o.Claim.ID != r.Machine.ID:
		s.observeEnd(r, o)
	case o.Claim.Busy && r.Completed.IsZero():
		s.keepBusy(r)
		s.noteTaken(r)
	case r.Phase == state.RunnerRemoved:
		if s.passed(r.Since, removalWait(r, o.Claim)) {
			r.Enter(state.RunnerReleasing, s.Now)
			return s.release(r, o)
		}
	case r.Taken && !o.Claim.IsReady():
		// A machine with a job has booted, whatever became of its own Signal. The ready timeout would end that job.
		return s.resend(r, signal(r.Machine.ID, api.SignalReady))
	}
	return nil
}

func removalWait(r *state.Runner, c *state.NodeClaim) time.Duration {
	switch {
	case !c.IsReady():
		return removedUnready
	case r.Machine.ImageArch != "":
		return removedIdle
	}
	return removedOwnScript
}

// observeMachine notes why a runner's machine is being ended, and when it is gone.
func (s Set) observeMachine(r *state.Runner, o Observation) {
	m := &r.Machine
	if m.ID == "" || !m.Until.IsZero() || o.Claim != nil && o.Claim.ID == m.ID {
		return
	}
	ending := o.Request.Termination
	if i := slices.IndexFunc(o.Draining, func(c *state.NodeClaim) bool { return c.ID == m.ID }); i >= 0 {
		ending = o.Draining[i].Termination
	} else {
		m.Until = cmp.Or(o.Request.Finished, s.Now)
		if loss := o.Request.Loss; strings.HasPrefix(loss.Message, m.ID+": ") {
			ending = &state.Termination{Reason: state.TerminationReason(loss.Code), Message: strings.TrimPrefix(loss.Message, m.ID+": ")}
		}
	}
	if ending != nil && ending.Reason != state.Done && m.Ending.Reason == "" {
		m.Ending = state.MachineEnding{Reason: ending.Reason, Message: ending.Message, At: ending.At}
	}
	if i := slices.IndexFunc(s.Unmatched, func(u state.Unmatched) bool { return u.Machine.ID == m.ID }); i >= 0 {
		s.Unmatched[i].Machine, s.Unmatched[i].Interrupted = *m, m.Ending.Reason.Interrupted()
	}
}

func signal(machine string, state api.SignalState) api.Manifest {
	return &api.Signal{TypeMeta: api.TypeOf(api.KindSignal), Spec: api.SignalSpec{InstanceID: machine, State: state}}
}

func (s Set) observeRequested(r *state.Runner, o Observation) {
	switch c := o.Claim; {
	case o.stopped():
		s.countFailure(r.Target, r.Round, fmt.Sprintf("request %s: %s", r.Request, o.cause()))
		s.remove(r)
	case c == nil:
		status := view.Request(o.Request, nil).Status
		r.Waiting, r.Blocked = state.Reason{Code: status.Reason, Message: status.Message}, o.Request.Waiting.Code != ""
	default:
		r.Enter(state.RunnerLaunched, s.Now)
		r.Machine = state.RunnerMachine{
			ID: c.ID, InstanceType: c.Labels[requirement.InstanceType], CapacityType: c.Labels[requirement.CapacityType],
			HourlyPrice: api.Price(c.Size[resources.HourlyPrice]), Since: r.FirstLaunch,
		}
		if c.RunnerImage() != "" {
			r.Machine.ImageArch = c.Labels[requirement.Arch]
		}
		s.Shortages = slices.DeleteFunc(s.Shortages, func(short state.Shortage) bool { return short.Target == r.Target })
		if c.Launched.After(r.FirstLaunch) {
			r.Machine.Since = c.Launched
		}
	}
}

func (s Set) observeEnd(r *state.Runner, o Observation) {
	first := !r.Ended
	r.Ended, r.Interrupted = true, r.Interrupted || r.Machine.Ending.Reason.Interrupted()
	switch {
	case r.Phase == state.RunnerDeregistering:
		if first {
			r.Since = s.Now // the time to give up runs from the machine's end
		}
	case r.Phase == state.RunnerRemoved, !r.Completed.IsZero(): // after a job, GitHub removes the runner itself
		r.Enter(state.RunnerReleasing, s.Now)
	case r.Taken && r.Machine.Until.IsZero(): // its job may yet finish within the grace period
	case r.Interrupted:
		s.retire(r, "")
	default:
		s.retire(r, fmt.Sprintf("request %s: %s", r.Request, o.cause()))
	}
}

// release ends the request of a runner that can take no job, and forgets the runner once that is done.
func (s Set) release(r *state.Runner, o Observation) (messages []api.Manifest) {
	switch {
	case o.stopped():
		if !r.Ended { // this Delete has caused the drain, and no job needs its grace period
			for _, c := range o.Draining {
				messages = append(messages, signal(c.ID, api.SignalDrained))
			}
		}
		r.Ended, r.ResendAt = true, s.Now.Add(resendAfter)
		// One that had a job stays until its machine is gone, which is when that job's cost is known.
		if !r.Taken || !r.Machine.Until.IsZero() {
			s.remove(r)
		}
		return messages
	case r.Ended && !r.Taken && s.failing(r.Target) == nil && o.Request != nil && o.Request.Phase == api.Pending:
		// A Pending request replaces a machine that it loses, and that one is as good as a new request's.
		r.Registration = state.Registration{}
		r.Enter(state.RunnerRequested, s.Now)
		s.observeRequested(r, o)
		return nil
	}
	target := api.Ref{Kind: api.KindRequest, Name: r.Request}
	return s.resend(r, &api.Delete{TypeMeta: api.TypeOf(api.KindDelete), Target: target})
}

func (s Set) remove(r *state.Runner) {
	s.Runners = slices.DeleteFunc(s.Runners, func(other *state.Runner) bool { return other == r })
	if r.Job == 0 {
		return
	}
	s.finish(r.Job, r.Machine)
	if r.Completed.IsZero() || r.Interrupted {
		s.follow(r.Job, r.Interrupted)
	}
}

func (s Set) resend(r *state.Runner, m api.Manifest) []api.Manifest {
	if s.Now.Before(r.ResendAt) {
		return nil
	}
	r.ResendAt = s.Now.Add(resendAfter)
	return []api.Manifest{m}
}

func (s Set) request(r *state.Runner) api.Manifest {
	return &api.CapacityRequest{
		TypeMeta: api.TypeOf(api.KindRequest), Spec: *r.Spec,
		Metadata: api.ObjectMeta{Name: r.Request, Annotations: map[string]string{state.ProfileAnnotation: s.Profile}},
	}
}

// retire starts to take a runner out of service. Failure is why it is to blame if it has taken no job, or empty.
func (s Set) retire(r *state.Runner, failure string) {
	r.Failure = failure
	if r.Attempts > 0 {
		r.Enter(state.RunnerDeregistering, s.Now)
		return
	}
	s.countFailure(r.Target, r.Round, failure)
	r.Enter(state.RunnerReleasing, s.Now)
}
