package state

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// ErrNameTaken refuses a request that reuses a name for something else.
var ErrNameTaken = errors.New("the name is taken by a request with another spec, and only lease and deadline may change: choose a new name")

// SameAsk reports whether two specs ask for the same machines, however they spell it.
func SameAsk(a, b api.RequestSpec) bool { return SameJSON(CanonicalAsk(a), CanonicalAsk(b)) }

// CanonicalAsk returns a spec without lease and deadline, in one order and spelling.
func CanonicalAsk(s api.RequestSpec) api.RequestSpec {
	s.Lease, s.Deadline = "", ""
	s.Resources = resources.Of(s.Resources).Quantities()
	s.Workloads = slices.Clone(s.Workloads)
	for i, w := range s.Workloads {
		s.Workloads[i].Resources = resources.Of(w.Resources).Quantities()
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

// holder returns the request that holds a name. The table drops expired items only days late.
func (b *Books) holder(name string) *Request {
	if r := b.Requests[name]; r != nil && !reached(r.Expires(), b.Now) {
		return r
	}
	return nil
}

func (b *Books) newRequest(r Request) *Request {
	if old := b.Requests[r.Name]; old != nil {
		r.Versioned = old.Versioned
	}
	b.Requests[r.Name] = &r
	b.Put(&r)
	return &r
}

// AdmitRequest says whether ApplyRequest would refuse m.
func (b *Books) AdmitRequest(m *api.CapacityRequest) error {
	if r := b.holder(m.Metadata.Name); r != nil && r.UID != "" && !SameAsk(r.Spec, m.Spec) {
		return ErrNameTaken
	}
	return nil
}

// ApplyRequest accepts a request, or renews the one of that name. A copy that is no newer changes nothing.
func (b *Books) ApplyRequest(m *api.CapacityRequest, a Arrival) error {
	if err := b.AdmitRequest(m); err != nil {
		return err
	}
	r := b.holder(m.Metadata.Name)
	if r == nil {
		r = b.newRequest(Request{Identity: newIdentity(m.Metadata, a.UID, b.Now), Spec: m.Spec, LastSent: a.Sent, Phase: api.Pending})
		r.Generation = 1
		b.Announce(api.RequestAccepted, r)
		return nil
	}
	if r.UID == "" { // it is over before it began, and its sender should hear of that
		r.UID, r.Spec, r.Created, r.Generation = a.UID, m.Spec, b.Now, 1
		r.Stop = &Ending{Reason: Deleted, At: r.Deleted, Message: "a Delete of this name came first, and the name stays taken for 14 days: use a new one"}
		b.Put(r)
		b.Announce(api.RequestEnded, r)
	}
	order, newTerms := a.Sent.Compare(r.LastSent), m.Spec.Lease != r.Spec.Lease || m.Spec.Deadline != r.Spec.Deadline
	if r.Stop != nil || !r.Finished.IsZero() || order < 0 || order == 0 && !newTerms {
		return nil
	}
	if newTerms {
		r.Spec.Lease, r.Spec.Deadline = m.Spec.Lease, m.Spec.Deadline
		r.Generation++
	}
	r.LastSent = a.Sent
	b.Put(r)
	if newTerms || r.Spec.Lease.Value() > 0 {
		b.Announce(api.RequestRenewed, r)
	}
	return nil
}

// DeleteRequest ends a request, or takes its name so that it can never launch.
func (b *Books) DeleteRequest(name string) {
	r := b.holder(name)
	if r == nil {
		b.newRequest(Request{Identity: Identity{Name: name, Deleted: b.Now}, Phase: api.Ended, Finished: b.Now})
		return
	}
	if r.Deleting() {
		return
	}
	r.Deleted = b.Now
	b.Put(r)
	if !r.Finished.IsZero() {
		b.Announce(api.RequestDeleted, r)
	}
	b.StopRequest(r, Deleted, "the request was deleted")
}

// StopRequest has all of a request's machines ended, and launches no more.
func (b *Books) StopRequest(r *Request, reason EndReason, message string) {
	if r.Stop == nil && r.Finished.IsZero() {
		r.Stop = &Ending{Reason: reason, Message: message, At: b.Now}
		b.Put(r)
		b.advance(r)
	}
}

// AgeRequest applies a request's deadline and its lease.
func (b *Books) AgeRequest(r *Request) {
	switch {
	case r.Stop != nil || !r.Finished.IsZero():
	case reached(r.deadline(), b.Now):
		reason, message := r.progress()
		r.Phase = api.Failed
		b.Announce(api.RequestFailed, r)
		b.StopRequest(r, DeadlineExceeded, fmt.Sprintf("not filled by its deadline; send it again under a new name. %s: %s", reason, message))
	case reached(r.LeaseEnd(), b.Now):
		b.StopRequest(r, LeaseExpired, fmt.Sprintf("the lease of %s ran out; send a request again in time to renew it", r.Spec.Lease))
	case reached(r.warnAt(), b.Now):
		r.Warned = r.LeaseEnd()
		b.Put(r)
		b.Announce(api.RequestExpiring, r)
	}
}

// Park puts a request in the line for capacity. It writes nothing if it is there for the same reason.
func (b *Books) Park(r *Request, why Wait, fit string) {
	if r.Queued && r.Wait == why {
		return
	}
	if r.Wait.Reason != why.Reason {
		b.Announce(api.RequestWaiting, r)
	}
	r.Wait, r.Queued = why, true
	r.waiter = Waiter{Request: r.Name, Created: r.Created, Fit: fit, Reason: why.Reason}
	b.Put(r)
	b.Put(&r.waiter)
}

func (b *Books) unpark(r *Request) {
	if r.Queued {
		r.Queued, r.waiter = false, Waiter{Request: r.Name, Created: r.Created}
		b.Put(r)
		b.Delete(&r.waiter)
	}
}

// lose reports a machine's loss on its request, which replaces it only while Pending.
func (b *Books) lose(r *Request, c *Claim, reason EndReason, message string) {
	if r.Phase == api.Pending {
		r.place(c, -1)
	} else if r.Stop == nil && r.Phase == api.Fulfilled && r.Loss.Reason == "" {
		b.Announce(api.RequestDegraded, r)
	}
	r.Loss = Wait{Reason: string(reason), Message: c.ID + ": " + message}
	b.Put(r)
}

func (r *Request) place(c *Claim, sign int) {
	r.Placed += sign
	for name, replicas := range c.Workloads {
		add(&r.PlacedWork, name, sign*replicas)
	}
}

// advance moves a request to the phase that its tally calls for.
func (b *Books) advance(r *Request) {
	if r.Missing() == 0 {
		b.unpark(r)
	}
	if r.Launch != "" || !r.Finished.IsZero() {
		return
	}
	if r.Phase == api.Pending && r.Stop == nil && r.Missing() == 0 && r.Ready == r.Active && r.Booted {
		r.Phase, r.Wait, r.Loss = api.Fulfilled, Wait{}, Wait{}
		b.Put(r)
		b.Announce(api.RequestFulfilled, r)
	}
	if r.Machines > 0 || r.Missing() > 0 {
		return
	}
	r.Finished = b.Now
	b.Put(r)
	if r.Phase != api.Failed {
		r.Phase = api.Ended
		b.Announce(api.RequestEnded, r)
	}
	if r.Deleting() {
		b.Announce(api.RequestDeleted, r)
	}
}
