package client

import (
	"fmt"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/route"
	"github.com/fleetwright/fleetwright/shared/internal/model/condition"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/state/view"
)

var (
	queued     = Progress{Reason: "Sent", Message: "waiting for a worker to store it"}
	superseded = Progress{Reason: "Sent", Message: "waiting for a worker to store it, unless a later message has replaced it"}
	ready      = Progress{Done: true, Reason: api.Ready}
	gone       = Progress{Done: true, Reason: "Deleted"}
)

func because(c api.Condition) Progress { return Progress{Reason: c.Reason, Message: c.Message} }

// progress says how far a manifest has come. Its error means that waiting is of no use.
func (s *snapshot) progress(r Receipt) (Progress, error) {
	// Each message that takes effect on a class or pool rewrites it, so until then its status is about something older.
	written := s.version(r.Ref) > r.before
	if !written && route.IsConfiguration(r.Ref.Kind) {
		return queued, nil
	}
	switch m := r.Manifest.(type) {
	case *api.EC2NodeClass:
		return s.classProgress(m), nil
	case *api.NodePool:
		return s.poolProgress(m), nil
	case *api.Quota:
		return s.quotaProgress(m), nil
	case *api.RunnerProfile:
		return s.profileProgress(m), nil
	case *api.Pricing:
		return s.pricingProgress(m), nil
	case *api.NodeOverlay:
		return s.overlayProgress(m), nil
	case *api.CapacityRequest:
		return s.requestProgress(r, m, written)
	case *api.Signal:
		return s.signalProgress(m.Spec), nil
	default:
		return s.deletionProgress(r.Ref), nil
	}
}

func (s *snapshot) classProgress(m *api.EC2NodeClass) Progress {
	switch c := s.Class(m.Metadata.Name); {
	case c == nil || c.Deleting() || !state.SameJSON(c.Spec, m.Spec):
		return superseded
	case c.Ready():
		return ready
	case c.Status.Conditions.Get(api.Ready).Status == api.Unknown && condition.Cause(c.Status.Conditions).ObservedGeneration != c.Generation:
		return because(c.Status.Conditions.Get(api.Ready)) // the cause is the old spec's
	default:
		return because(condition.Cause(c.Status.Conditions))
	}
}

func (s *snapshot) poolProgress(m *api.NodePool) Progress {
	p := s.Pool(m.Metadata.Name)
	if p == nil || p.Deleting() || !state.SameJSON(p.Spec, m.Spec) {
		return superseded
	}
	switch class, u := s.ClassReadiness(p.ClassName()), s.UsageOf(p.Name); {
	case class.Status != api.True:
		return because(class)
	case !condition.IsReady(p.Conditions, p.Generation):
		return Progress{Reason: "AwaitingReconciliation", Message: "its class has just turned ready"}
	case !p.Static():
		return ready
	case u.Ready >= p.Replicas() && min(u.Active-u.Drifted, u.Staying()) <= p.Replicas(): // a roll runs above the count
		return Progress{Done: true, Reason: api.Ready, Message: fmt.Sprintf("%d of %d machines ready", u.Ready, p.Replicas())}
	case u.Blocked.Code != "":
		return Progress{Reason: u.Blocked.Code, Message: u.Blocked.Message}
	default:
		return Progress{Reason: "Scaling", Message: fmt.Sprintf("%d of %d machines ready", u.Ready, p.Replicas())}
	}
}

func (s *snapshot) requestProgress(r Receipt, m *api.CapacityRequest, written bool) (Progress, error) {
	stored := s.Requests[r.Ref.Name]
	if !holdsName(stored) {
		return queued, nil
	}
	if err := s.AdmitRequest(m); err != nil {
		return Progress{}, fmt.Errorf("%s %w: %w", r.Ref, ErrRejected, err)
	}
	status := view.Request(stored, nil).Status
	p := Progress{Reason: status.Reason, Message: status.Message}
	switch sent := state.WithTermsOf(m.Spec, stored.Spec); {
	case stored.Phase == api.Failed && !stored.Deleting():
		return p, fmt.Errorf("%s %w: %s: %s", r.Ref, ErrFailed, p.Reason, p.Message)
	case stored.Deleting() || r.Warning != "":
		return p, fmt.Errorf("%s %w: %s", r.Ref, ErrRejected, whyNameIsTaken(stored))
	case stored.Termination != nil:
		return p, fmt.Errorf("%s %w: %s: %s", r.Ref, ErrFailed, p.Reason, p.Message)
	case stored.Phase == api.Ended: // its machines came and went between two polls
		p.Done = true
	case sent.Lease != stored.Spec.Lease || sent.Deadline != stored.Spec.Deadline:
		return superseded, nil
	case !written && stored.LastSent.Time.Before(r.sent.Truncate(time.Millisecond)):
		return queued, nil
	default:
		p.Done = stored.Phase == api.Fulfilled
	}
	return p, nil
}

func (s *snapshot) signalProgress(signal api.SignalSpec) Progress {
	switch c := s.machines[signal.InstanceID].Claim; {
	case c == nil && signal.State == api.SignalReady:
		return Progress{Reason: "NotFound", Message: "no machine has this id; a Signal is kept for an hour in case one appears"}
	case signal.State == api.SignalReady && c.IsReady(), signal.State == api.SignalBusy && c != nil && c.Busy:
		return ready
	case signal.State == api.SignalDrained && c != nil && c.Active():
		return Progress{Done: true, Reason: "NotDraining", Message: "the machine is not being ended"}
	}
	return s.deletionProgress(api.Ref{Kind: api.KindNodeClaim, Name: signal.InstanceID})
}

func (s *snapshot) deletionProgress(target api.Ref) Progress {
	var conditions api.Conditions
	switch target.Kind {
	case api.KindNodeClass:
		c := s.Class(target.Name)
		if c == nil {
			return gone
		}
		conditions = c.Status.Conditions
	case api.KindNodePool:
		p := s.Pool(target.Name)
		if p == nil {
			return gone
		}
		conditions = view.Pool(s.Snapshot, p).Status.Conditions
	case api.KindRequest:
		switch r := s.Requests[target.Name]; {
		case r == nil || !r.Deleting():
			return queued
		case r.Visible():
			return Progress{Reason: "Terminating", Message: "waiting for " + plural.Count(r.Machines, "machine")}
		}
		return gone
	case api.KindNodeClaim:
		switch c := s.machines[target.Name].Claim; {
		case c == nil:
			return gone
		case c.Active():
			return queued
		default:
			return because(view.NodeClaim(c).Status.Conditions.Get(api.Draining))
		}
	default: // the other kinds go at once
		if s.ObjectRecord(target).Exists() {
			return superseded
		}
		return gone
	}
	if conditions.IsTrue(api.Terminating) {
		return because(conditions.Get(api.Terminating))
	}
	return Progress{Reason: "Terminating"}
}
