package runners

import (
	"fmt"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/state/view"
)

// resendAfter is how long a message about a request is given to take effect.
const resendAfter = 30 * time.Second

// Observation is a runner's request as the table has it. It must be read after the set.
type Observation struct {
	// Request is nil until the request is stored.
	Request *state.Request
	// Claim is its machine, unless that is being ended.
	Claim *state.NodeClaim
	// Draining is the id of a machine of its that is being ended.
	Draining string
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
	case r.Taken && !o.Claim.IsReady():
		// A machine with a job has booted, whatever became of its own Signal. The ready timeout would end that job.
		return s.resend(r, signal(r.Machine.ID, api.SignalReady))
	}
	return nil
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
		r.Waiting = state.Reason{Code: status.Reason, Message: status.Message}
	default:
		r.Enter(state.RunnerLaunched, s.Now)
		r.Machine = state.RunnerMachine{
			ID: c.ID, InstanceType: c.Labels[requirement.InstanceType], CapacityType: c.Labels[requirement.CapacityType],
			HourlyPrice: api.Price(c.Size[resources.HourlyPrice]), Since: r.FirstLaunch,
		}
		if c.Launched.After(r.FirstLaunch) {
			r.Machine.Since = c.Launched
		}
	}
}

func (s Set) observeEnd(r *state.Runner, o Observation) {
	if r.Ended {
		return
	}
	loss := state.TerminationReason(o.Request.Loss.Code)
	r.Ended, r.Interrupted = true, loss == state.SpotInterrupted || loss == state.ReservationInterrupted
	if i := slices.IndexFunc(s.Unmatched, func(u state.Unmatched) bool { return u.Machine.ID == r.Machine.ID }); i >= 0 {
		s.Unmatched[i].Interrupted = r.Interrupted
	}
	switch {
	case r.Phase == state.RunnerDeregistering:
		r.Since = s.Now // the time to give up runs from the machine's end
	case !r.Completed.IsZero(): // GitHub has removed the runner itself
		r.Enter(state.RunnerReleasing, s.Now)
	case r.Interrupted:
		s.retire(r, "")
	default:
		s.retire(r, fmt.Sprintf("request %s: %s", r.Request, o.cause()))
	}
}

// release ends the request of a runner that can take no job, and forgets the runner once that is done.
func (s Set) release(r *state.Runner, o Observation) []api.Manifest {
	switch {
	case o.stopped():
		s.remove(r)
		if o.Draining != "" && !r.Ended { // this Delete has caused the drain, and no job needs its grace period
			return []api.Manifest{signal(o.Draining, api.SignalDrained)}
		}
		return nil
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
	if r.Job != 0 && (r.Completed.IsZero() || r.Interrupted) {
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
		Metadata: api.ObjectMeta{Name: r.Request, Annotations: map[string]string{ProfileAnnotation: s.Profile}},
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
