package dryrun

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/route"
	"github.com/fleetwright/fleetwright/shared/internal/model/specdiff"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// applyRequests applies requests, their Deletes, and what is said about single machines.
func (r *dryRun) applyRequests(_ context.Context, docs []manifest.Document) error {
	for i, doc := range docs {
		var err error
		switch m := doc.Manifest.(type) {
		case *api.CapacityRequest:
			request := *m
			request.Metadata.Name = cmp.Or(m.Metadata.Name, fmt.Sprintf("%s(%d)", m.Metadata.GenerateName, i+1))
			err = r.applyRequest(&request)
		case *api.Delete:
			switch m.Target.Kind {
			case api.KindRequest:
				err = r.deleteRequest(m.Target)
			case api.KindNodeClaim:
				r.leaving[route.InstanceOf(m)] = "its claim is deleted"
			}
		case *api.Signal:
			if m.Spec.State == api.SignalDone {
				r.leaving[route.InstanceOf(m)] = "it signals done"
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *dryRun) applyRequest(m *api.CapacityRequest) error {
	name := m.Metadata.Name
	if err := r.tx.Prefetch(state.Scope{Requests: []string{name}}); err != nil {
		return err
	}
	old := r.tx.Requests[name]
	var was api.RequestSpec
	if old != nil {
		was = old.Spec
	}
	if err := r.tx.ApplyRequest(m, r.applyOptions()); err != nil {
		return fmt.Errorf("%s: %w", m.Ref(), err)
	}
	o := Object{Ref: m.Ref(), Action: Unchanged}
	switch now := r.tx.Requests[name]; {
	case now != old:
		o.Action = Create
	case now.Termination != nil || !now.Finished.IsZero():
		o.Note = "it has ended and its name stays taken, so it launches nothing"
	default:
		terms := func(s api.RequestSpec) map[string]api.Duration {
			return map[string]api.Duration{"lease": s.Lease, "deadline": s.Deadline}
		}
		o.Fields = mapChanges("spec.", terms(was), terms(now.Spec))
		if len(o.Fields) > 0 {
			o.Action = Update
		}
		if !now.LeaseEnd().IsZero() {
			o.Note = "its lease is renewed"
		}
	}
	r.Objects, r.requests = append(r.Objects, o), append(r.requests, name)
	return nil
}

func (r *dryRun) deleteRequest(target api.Ref) error {
	if err := r.tx.Prefetch(state.Scope{Requests: []string{target.Name}}); err != nil {
		return err
	}
	o := Object{Ref: target, Action: Unchanged, Note: "it does not exist, or is deleted already; its name stays taken"}
	if old := r.tx.Requests[target.Name]; old != nil && old.Visible() && !old.Deleting() {
		o.Action, o.Note, r.stopped = Delete, "", append(r.stopped, old)
	}
	r.tx.DeleteRequest(target.Name)
	r.Objects = append(r.Objects, o)
	return nil
}

// fill launches for the requests that already wait, which an edit may let through, and then for the manifests' own.
func (r *dryRun) fill(ctx context.Context, _ []manifest.Document) error {
	entries, err := r.store.AllPending(ctx)
	if err != nil {
		return err
	}
	var pending []string
	for _, entry := range entries {
		pending = append(pending, entry.Request)
	}
	if err := r.tx.Prefetch(state.Scope{Requests: pending}); err != nil {
		return err
	}
	for _, pool := range r.tx.PoolNames() {
		r.tx.SetContention(pool, state.Uncontended) // the first request that must still wait sets it again
	}
	for _, q := range r.tx.AllQuotas() {
		r.tx.SetHead(q.Queue(), nil)
	}
	served := map[string]bool{}
	for _, name := range slices.Concat(pending, r.requests) {
		if request := r.tx.Requests[name]; request != nil && !served[name] {
			served[name] = true
			r.fillRequest(request)
		}
	}
	return nil
}

func (r *dryRun) fillRequest(request *state.Request) {
	var sequence provisioning.LaunchSequence
	for request.Missing() > 0 && !request.Launching() {
		if r.adopt(&sequence, request) {
			continue
		}
		l, why := sequence.Next(r.planner, r.tx, []*state.Request{request}, provisioning.History{})
		if r.giveWay(why) {
			continue
		}
		if l == nil {
			r.tx.MarkUnschedulable(request, why, "")
			if slices.Contains(r.requests, request.Name) {
				r.wait(api.KindRequest, request.Name, why)
			}
			return
		}
		sequence.Opened(l)
		r.assumeLaunched(l, request.Name)
	}
}

// assumeLaunched records a launch as if EC2 had filled it at its cheapest offering, and returns the claims.
func (r *dryRun) assumeLaunched(l *state.Launch, request string) (claims []*state.NodeClaim) {
	candidate := l.Candidates[0]
	offering := candidate.Offerings[0]
	shown := Launch{
		Request: request, NodePool: l.ClaimTemplate.Pool, InstanceType: candidate.Name, CapacityType: string(l.CapacityType()), Zone: offering.Zone,
		HourlyPrice: api.Price(offering.Price), Workloads: l.ClaimTemplate.Workloads, Alternatives: len(l.Candidates) - 1,
	}
	claims = r.tx.AssumeLaunched(l, r.newID)
	shown.Count = len(claims)
	r.report(shown)
	r.addLaunched(claims)
	return claims
}

func (r *dryRun) report(l Launch) {
	r.HourlyPrice += l.HourlyPrice * api.Price(l.Count)
	if n := len(r.Launches); n > 0 {
		last, same := &r.Launches[n-1], l
		same.Count, same.Alternatives = last.Count, last.Alternatives
		if state.SameJSON(same, *last) {
			last.Count += l.Count
			return
		}
	}
	r.Launches = append(r.Launches, l)
}

func mapChanges[V ~string](prefix string, was, is map[string]V) []Change {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(is))
	slices.Sort(keys)
	var changes []Change
	for _, key := range slices.Compact(keys) {
		if was[key] != is[key] {
			changes = append(changes, Change{prefix + key, cmp.Or(string(was[key]), specdiff.Unset), cmp.Or(string(is[key]), specdiff.Unset)})
		}
	}
	return changes
}
