package dryrun

import (
	"context"
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/nodeclass"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/model/budget"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// reviewPools goes through the machines of each pool that the manifests touch.
func (r *rehearsal) reviewPools(ctx context.Context, _ []manifest.Document) error {
	named, err := r.store.Locators(ctx, slices.Sorted(maps.Keys(r.leaving))...)
	if err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(r.leaving)) {
		if named[id] == nil || named[id].Pool == "" {
			r.Objects = append(r.Objects, Object{Ref: api.Ref{Kind: api.KindNodeClaim, Name: id}, Action: Unchanged, Note: "it does not exist"})
		}
	}
	touched := map[string]bool{}
	for _, locator := range named {
		touched[locator.Pool] = true
	}
	for _, request := range r.stopped {
		for _, pool := range request.Pools {
			touched[pool] = true
		}
	}
	for _, pool := range r.books.AllPools() {
		listed := slices.ContainsFunc(r.Objects, func(o Object) bool { return o.Ref == api.Ref{Kind: api.KindNodePool, Name: pool.Name} })
		if listed || touched[pool.Name] || r.books.NeedsCheck(pool) {
			if err := r.review(ctx, pool); err != nil {
				return err
			}
		}
	}
	return nil
}

// review holds a page of claims at a time, but for a static pool, which has a few thousand at most.
func (r *rehearsal) review(ctx context.Context, pool *state.Pool) error {
	b := r.books
	judge, retagger := provisioning.NewJudge(b.Config, pool, r.classes.Hasher), provisioning.NewRetagger(r.deployment, b.Config, pool)
	var members []*state.Claim
	for c, err := range r.store.Claims(ctx, pool.Name) {
		if err == nil {
			err = nodeclass.Teach(ctx, r.store, c, judge, retagger)
		}
		if err != nil {
			return err
		}
		switch request := b.Requests[c.Request]; {
		case !c.Active():
			r.drop(c) // it is on its way out already
		case r.leaving[c.ID] != "":
			r.end(&r.Ended, c, r.leaving[c.ID])
		case request != nil && request.Stop != nil:
			r.end(&r.Ended, c, request.Stop.Message)
		default:
			r.judge(c, judge, retagger)
			if pool.Static() {
				members = append(members, c)
			}
		}
	}
	if pool.Checked = b.BasisOf(pool); pool.Static() {
		r.steer(pool, members)
	}
	return nil
}

func (r *rehearsal) judge(c *state.Claim, judge *provisioning.Judge, retagger *provisioning.Retagger) {
	was := c.Drift
	judge.Pronounce(r.books, c)
	r.books.Take()
	switch {
	case c.Drift.Same(was):
	case c.Drift.Reason == "":
		r.Cleared = append(r.Cleared, Machine{c.ID, c.Pool, was.Fields, was.Message})
	default:
		r.Drifted = append(r.Drifted, Machine{c.ID, c.Pool, c.Drift.Fields, c.Drift.Message})
	}
	if retag := retagger.For(c); retag != nil && retag.Refused != nil {
		r.wait(api.KindNodePool, c.Pool, state.Wait{Reason: provisioning.TooManyTags, Message: retag.Refused.Error()})
	} else if retag != nil {
		m := Machine{Name: c.ID, NodePool: c.Pool}
		for _, key := range retag.Keys() {
			m.Fields = append(m.Fields, "spec.tags."+key)
		}
		r.Retagged = append(r.Retagged, m)
	}
}

// steer plays a static pool forward until it is steady, or stands still.
func (r *rehearsal) steer(pool *state.Pool, members []*state.Claim) {
	if disruption := &pool.Spec.Disruption; budget.Allowed(disruption.Budgets, pool.Replicas(), r.books.Now) > 0 {
		disruption.Budgets = []api.Budget{{Nodes: "100%"}} // an open budget sets a roll's pace, not where it ends
	}
	for {
		s := provisioning.Steer(r.books, pool, members)
		for _, e := range s.End {
			if e.Reason == state.Replaced {
				r.end(&r.Replaced, e.Claim, e.Claim.View().Status.Conditions.Get(api.Drifted).Message)
			} else {
				r.end(&r.Ended, e.Claim, e.Message)
			}
		}
		members = slices.DeleteFunc(members, func(c *state.Claim) bool { return !c.Active() })
		if len(s.End) > 0 || r.boot(members) {
			continue
		}
		var l *state.Launch
		if len(s.Shares) > 0 {
			l, s.Wait = r.planner.NextStatic(r.books, pool, s, provisioning.Tried{})
		}
		if l == nil {
			r.wait(api.KindNodePool, pool.Name, s.Wait)
			return
		}
		members = append(members, r.grant(l, "")...)
	}
}

func (r *rehearsal) wait(kind api.Kind, name string, why state.Wait) {
	if w := (Wait{api.Ref{Kind: kind, Name: name}, why.Reason, why.Message}); why.Reason != "" && !slices.Contains(r.Waiting, w) {
		r.Waiting = append(r.Waiting, w)
	}
}

// boot supposes that machines which are booting turn ready, and reports whether there were any.
func (r *rehearsal) boot(members []*state.Claim) (some bool) {
	for _, c := range members {
		if !c.IsReady() {
			some = true
			r.books.Signal(state.Machine{Claim: c}, state.EarlySignal{State: api.SignalReady})
			r.books.Take()
		}
	}
	return some
}

func (r *rehearsal) end(list *[]Machine, c *state.Claim, why string) {
	*list = append(*list, Machine{c.ID, c.Pool, c.Drift.Fields, why})
	r.drop(c)
}

// drop takes a machine out of the books, as once EC2 has terminated it.
func (r *rehearsal) drop(c *state.Claim) {
	r.books.EndNow(c, state.Deleted, "")
	r.books.Observe(state.Machine{Locator: &state.Locator{ID: c.ID}, Claim: c}, compute.Instance{State: compute.Terminated})
	r.books.Take()
}
