package state

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// ErrNameTaken refuses a request that reuses a name for something else.
var ErrNameTaken = errors.New("the name is taken by a request with another spec, and only lease and deadline may change: choose a new name")

// SameSpec reports whether two specs ask for the same machines, however they spell it.
func SameSpec(a, b api.RequestSpec) bool { return SameJSON(CanonicalSpec(a), CanonicalSpec(b)) }

// CanonicalSpec returns a spec without lease and deadline, in one order and spelling.
func CanonicalSpec(s api.RequestSpec) api.RequestSpec {
	s.Lease, s.Deadline = "", ""
	if s.OnLoss == api.ReportOnLoss {
		s.OnLoss = ""
	}
	s.Resources = resources.Canonical(s.Resources)
	s.Workloads = slices.Clone(s.Workloads)
	for i, w := range s.Workloads {
		s.Workloads[i].Resources = resources.Canonical(w.Resources)
	}
	slices.SortFunc(s.Workloads, func(a, b api.Workload) int { return strings.Compare(a.Name, b.Name) })
	s.Requirements = requirement.Join(s.Requirements)
	for i, r := range s.Requirements {
		s.Requirements[i].Values = slices.Compact(slices.Sorted(slices.Values(r.Values)))
	}
	slices.SortFunc(s.Requirements, func(a, b api.Requirement) int {
		return cmp.Or(strings.Compare(a.Key, b.Key), cmp.Compare(a.Operator, b.Operator), slices.Compare(a.Values, b.Values))
	})
	return s
}

// requestNamed returns the request that has a name. The table drops expired items only days late.
func (tx *Txn) requestNamed(name string) *Request {
	if r := tx.Requests[name]; r != nil && !reached(r.Expires(), tx.Now) {
		return r
	}
	return nil
}

func (tx *Txn) newRequest(r Request) *Request {
	if old := tx.Requests[r.Name]; old != nil {
		r.Versioned = old.Versioned
	}
	tx.Requests[r.Name] = &r
	tx.Put(&r)
	return &r
}

// AdmitRequest says whether ApplyRequest would refuse m.
func (tx *Txn) AdmitRequest(m *api.CapacityRequest) error {
	if r := tx.requestNamed(m.Metadata.Name); r != nil && r.UID != "" && !SameSpec(r.Spec, m.Spec) {
		return ErrNameTaken
	}
	return nil
}

// ApplyRequest accepts a request, or renews the one of that name. A copy that is no newer changes nothing that is set.
func (tx *Txn) ApplyRequest(m *api.CapacityRequest, a ApplyOptions) error {
	if err := tx.AdmitRequest(m); err != nil {
		return err
	}
	r := tx.requestNamed(m.Metadata.Name)
	if r == nil {
		r = tx.newRequest(Request{Identity: newIdentity(m.Metadata, a.UID, tx.Now), Spec: m.Spec, LastSent: a.Sent, Phase: api.Pending})
		r.Generation = 1
		tx.RecordEvent(api.RequestAccepted, r)
		return nil
	}
	if r.UID == "" { // The Delete arrived before the request. Keep it Ended, and emit the event.
		r.UID, r.Spec, r.Created, r.Generation = a.UID, m.Spec, tx.Now, 1
		r.Termination = &Termination{Reason: Deleted, At: r.Deleted, Message: "a Delete of this name came first, and the name stays taken for 14 days: use a new one"}
		tx.Put(r)
		tx.RecordEvent(api.RequestEnded, r)
	}
	order := a.Sent.Compare(r.LastSent)
	spec := WithTermsOf(m.Spec, r.Spec)
	if order < 0 { // the queue has swapped two copies, and the newer may have left out what the older gives
		spec = WithTermsOf(r.Spec, m.Spec)
	}
	newTerms := spec.Lease != r.Spec.Lease || spec.Deadline != r.Spec.Deadline
	if r.Termination != nil || !r.Finished.IsZero() || order <= 0 && !newTerms {
		return nil
	}
	if newTerms {
		r.Spec.Lease, r.Spec.Deadline = spec.Lease, spec.Deadline
		r.Generation++
	}
	if order >= 0 {
		r.LastSent = a.Sent
	}
	tx.Put(r)
	if newTerms || r.Spec.Lease.Value() > 0 {
		tx.RecordEvent(api.RequestRenewed, r)
	}
	return nil
}

// WithTermsOf returns a spec with an earlier copy's lease and deadline, where it has none of its own.
func WithTermsOf(spec, earlier api.RequestSpec) api.RequestSpec {
	spec.Lease, spec.Deadline = cmp.Or(spec.Lease, earlier.Lease), cmp.Or(spec.Deadline, earlier.Deadline)
	return spec
}

// DeleteRequest ends a request, or takes its name so that it can never launch.
func (tx *Txn) DeleteRequest(name string) {
	r := tx.requestNamed(name)
	if r == nil {
		tx.newRequest(Request{Identity: Identity{Name: name, Deleted: tx.Now}, Phase: api.Ended, Finished: tx.Now})
		return
	}
	if r.Deleting() {
		return
	}
	r.Deleted = tx.Now
	tx.Put(r)
	if !r.Finished.IsZero() {
		tx.RecordEvent(api.RequestDeleted, r)
	}
	tx.StopRequest(r, Deleted, "the request was deleted")
}

// StopRequest has all of a request's machines ended, and launches no more.
func (tx *Txn) StopRequest(r *Request, reason TerminationReason, message string) {
	if r.Termination == nil && r.Finished.IsZero() {
		r.Termination = &Termination{Reason: reason, Message: message, At: tx.Now}
		tx.Put(r)
		tx.updatePhase(r)
	}
}

// ApplyRequestTimeouts applies a request's deadline and its lease.
func (tx *Txn) ApplyRequestTimeouts(r *Request) {
	switch {
	case r.Termination != nil || !r.Finished.IsZero():
	case reached(r.deadline(), tx.Now):
		reason, message := r.Progress()
		r.Phase = api.Failed
		tx.RecordEvent(api.RequestFailed, r)
		tx.StopRequest(r, DeadlineExceeded, fmt.Sprintf("not filled by its deadline; send it again under a new name. %s: %s", reason, message))
	case reached(r.LeaseEnd(), tx.Now):
		tx.StopRequest(r, LeaseExpired, r.describeLeaseEnd())
	case reached(r.warnAt(), tx.Now):
		r.Warned = r.LeaseEnd()
		tx.Put(r)
		tx.RecordEvent(api.RequestExpiring, r)
	}
}

// recordLoss reports a machine's loss on its request, which replaces it only while Pending.
func (tx *Txn) recordLoss(r *Request, c *NodeClaim, reason TerminationReason, message string) {
	if r.Phase == api.Pending {
		r.place(c, -1)
	} else if r.Termination == nil && r.Phase == api.Fulfilled && r.Loss.Code == "" {
		tx.RecordEvent(api.RequestDegraded, r)
	}
	r.Loss = Reason{Code: string(reason), Message: c.ID + ": " + message}
	tx.Put(r)
	if r.Phase == api.Fulfilled && r.Spec.OnLoss == api.EndOnLoss {
		tx.StopRequest(r, MachineLost, fmt.Sprintf("onLoss is End, and %s was lost (%s: %s); send the request under a new name to start again",
			c.ID, reason, message))
	}
}

func (r *Request) place(c *NodeClaim, sign int) {
	r.Placed += sign
	for name, replicas := range c.Workloads {
		add(&r.PlacedReplicas, name, sign*replicas)
	}
}

// updatePhase moves a request to the phase that its counts call for.
func (tx *Txn) updatePhase(r *Request) {
	if r.Missing() == 0 {
		tx.dequeue(r)
	}
	if r.Launching() || !r.Finished.IsZero() {
		return
	}
	if r.Phase == api.Pending && r.Termination == nil && r.Missing() == 0 && r.Ready == r.Active && r.Booted {
		r.Phase, r.Waiting, r.Loss = api.Fulfilled, Reason{}, Reason{}
		tx.Put(r)
		tx.RecordEvent(api.RequestFulfilled, r)
	}
	if r.Machines > 0 || r.Missing() > 0 {
		return
	}
	r.Finished = tx.Now
	tx.Put(r)
	if r.Phase != api.Failed {
		r.Phase = api.Ended
		tx.RecordEvent(api.RequestEnded, r)
	}
	if r.Deleting() {
		tx.RecordEvent(api.RequestDeleted, r)
	}
}

// Progress says where the request stands, and why.
func (r *Request) Progress() (reason, message string) {
	lost := ""
	if r.Loss.Code != "" {
		lost = fmt.Sprintf(" (last loss: %s, %s)", r.Loss.Code, r.Loss.Message)
	}
	switch {
	case r.Termination != nil:
		return string(r.Termination.Reason), r.Termination.Message
	case r.Phase != api.Pending && r.Loss.Code != "":
		return r.Loss.Code, fmt.Sprintf("%d of %d machines left; a lost machine is not replaced: %s", r.Active, r.Placed, r.Loss.Message)
	case r.Phase == api.Ended:
		return "Completed", "all of its machines have ended"
	case r.Phase == api.Fulfilled && r.LeaseEnd().IsZero():
		return string(api.Fulfilled), fmt.Sprintf("%d of %d machines ready", r.Ready, r.Placed)
	case r.Phase == api.Fulfilled:
		return string(api.Fulfilled), fmt.Sprintf("%d of %d machines ready; the lease ends at %s", r.Ready, r.Placed, r.LeaseEnd().UTC().Format(time.RFC3339))
	case !r.Launching() && r.Missing() > 0 && r.Waiting.Code != "":
		return r.Waiting.Code, r.Waiting.Message + lost
	case r.LaunchError != "":
		return "Launching", "EC2 has not said what became of a launch, which is repeated until it does; the last attempt: " + r.LaunchError + lost
	case r.Launching() || r.Missing() > 0:
		return "Launching", "waiting for EC2 to answer a launch, which is repeated until it does" + lost
	default:
		return "Booting", fmt.Sprintf("%d of %d machines ready", r.Ready, r.Active) + lost
	}
}
