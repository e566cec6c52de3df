package dryrun

import (
	"context"
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/drift"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/specdiff"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// reviewPools goes through the machines of each pool that the manifests touch.
func (r *dryRun) reviewPools(ctx context.Context, _ []manifest.Document) error {
	named, err := r.store.InstanceIndexes(ctx, slices.Sorted(maps.Keys(r.leaving))...)
	if err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(r.leaving)) {
		if named[id] == nil || named[id].Pool == "" {
			r.Objects = append(r.Objects, Object{Ref: api.Ref{Kind: api.KindNodeClaim, Name: id}, Action: Unchanged, Note: "it does not exist"})
		}
	}
	touched := map[string]bool{}
	for _, index := range named {
		touched[index.Pool] = true
	}
	for _, request := range r.stopped {
		for _, pool := range request.Pools {
			touched[pool] = true
		}
	}
	for _, pool := range r.tx.AllPools() {
		listed := slices.ContainsFunc(r.Objects, func(o Object) bool { return o.Ref == api.Ref{Kind: api.KindNodePool, Name: pool.Name} })
		if listed || touched[pool.Name] || pool.Static() && r.changesQuotas() && r.tx.NeedsScalingOrRoll(pool) || r.tx.NeedsDriftCheck(pool) {
			if err := r.review(ctx, pool); err != nil {
				return err
			}
		}
	}
	return nil
}

// review holds a page of claims at a time, but for a static pool, which has a few thousand at most.
func (r *dryRun) review(ctx context.Context, pool *state.Pool) error {
	tx := r.tx
	detector, retagger := drift.NewDetector(tx.Snapshot, pool, specdiff.Current()), drift.NewRetagger(r.deployment, tx.Snapshot, pool)
	var members []*state.NodeClaim
	for c, err := range r.claimsOf(ctx, pool) {
		if err == nil {
			err = drift.LoadRevisions(c, r.store.RevisionLoader(ctx), detector, retagger)
		}
		if err != nil {
			return err
		}
		switch request := tx.Requests[c.Request]; {
		case !c.Active():
			r.assumeTerminated(c) // it is on its way out already
		case r.leaving[c.ID] != "":
			r.end(&r.Ended, c, r.leaving[c.ID])
		case request != nil && request.Termination != nil:
			r.end(&r.Ended, c, request.Termination.Message)
		default:
			r.checkDrift(c, detector, retagger)
			if pool.Static() {
				members = append(members, c)
			}
		}
	}
	pool.Checked = tx.ConfigVersionOf(pool)
	if !pool.Static() {
		return nil
	}
	tx.RebuildIndex(pool.Name, members)
	moves, err := r.store.MovesOf(ctx, tx.UsageOf(pool.Name))
	if err == nil {
		r.runStaticPool(pool, &replicas{state.OwnedByStaticPool, members, moves})
	}
	return err
}

func (r *dryRun) checkDrift(c *state.NodeClaim, checkDrift *drift.Detector, retagger *drift.Retagger) {
	was := c.Drift
	checkDrift.Apply(r.tx, c)
	r.tx.Flush()
	switch {
	case c.Drift.Same(was):
	case c.Drift.Reason == "":
		r.Cleared = append(r.Cleared, Machine{Name: c.ID, NodePool: c.Pool, Fields: was.Fields, Message: was.Message})
	default:
		r.Drifted = append(r.Drifted, Machine{Name: c.ID, NodePool: c.Pool, Fields: c.Drift.Fields, Message: c.Drift.Message})
	}
	if retag := retagger.For(c); retag != nil && retag.Refused != nil {
		r.wait(api.KindNodePool, c.Pool, state.Reason{Code: provisioning.TooManyTags, Message: retag.Refused.Error()})
	} else if retag != nil {
		m := Machine{Name: c.ID, NodePool: c.Pool}
		for _, key := range retag.Keys() {
			m.Fields = append(m.Fields, "spec.tags."+key)
		}
		r.Retagged = append(r.Retagged, m)
	}
}

func (r *dryRun) wait(kind api.Kind, name string, why state.Reason) {
	if w := (Wait{api.Ref{Kind: kind, Name: name}, why.Code, why.Message}); why.Code != "" && !slices.Contains(r.Waiting, w) {
		r.Waiting = append(r.Waiting, w)
	}
}

// assumeReady supposes that machines which are booting turn ready, and reports whether there were any.
func (r *dryRun) assumeReady(members []*state.NodeClaim) (some bool) {
	for _, c := range members {
		if !c.IsReady() {
			some = true
			r.tx.Signal(state.ClaimLookup{Claim: c}, state.EarlySignal{State: api.SignalReady})
			r.tx.Flush()
		}
	}
	return some
}

// list adds a machine that would go to a list, with its pods.
func (r *dryRun) list(to *[]Machine, c *state.NodeClaim, why string) {
	*to = append(*to, Machine{Name: c.ID, NodePool: c.Pool, Fields: c.Drift.Fields, Message: why, Node: c.Node.Name, Pods: r.podsOn(c)})
}

func (r *dryRun) end(to *[]Machine, c *state.NodeClaim, why string) {
	r.list(to, c, why)
	r.assumeTerminated(c)
}

// assumeTerminated takes a machine out of the transaction, as if EC2 has terminated it.
func (r *dryRun) assumeTerminated(c *state.NodeClaim) {
	r.gone[c.ID] = true
	r.tx.Terminate(c, state.Deleted, "")
	r.tx.Observe(state.ClaimLookup{Index: &state.InstanceIndex{ID: c.ID}, Claim: c}, compute.Instance{State: compute.Terminated})
	r.tx.Flush()
}
