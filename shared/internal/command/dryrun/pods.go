package dryrun

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption/consolidation"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption/simulation"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// ClusterReader lists an EKS cluster.
type ClusterReader func(ctx context.Context, name string) (*scheduling.Cluster, error)

// pods is what a preview knows of the machines that have Nodes.
type pods struct {
	// cluster is nil if it could not be read, and unreadable then says why.
	cluster    *scheduling.Cluster
	unreadable error
	// claims holds, by pool, all the claims of those pools that may have Nodes.
	claims map[string][]*state.NodeClaim
	// anyway holds the machines that would be moved with no change, and gone those that the preview has ended.
	anyway, gone map[string]bool
	newStatic    []*state.NodeClaim
}

// readPods notes what is due to move before anything is changed, so that only the change's own moves are shown.
func (r *dryRun) readPods(ctx context.Context, docs []manifest.Document, read ClusterReader) error {
	r.pods = pods{claims: map[string][]*state.NodeClaim{}, anyway: map[string]bool{}, gone: map[string]bool{}}
	if !r.deployment.Pods || !slices.ContainsFunc(docs, func(d manifest.Document) bool { return d.Manifest.Ref().Kind != api.KindRequest }) {
		return nil
	}
	for _, pool := range r.tx.AllPools() {
		claims, err := store.Collect(r.store.Claims(ctx, pool.Name))
		if err != nil {
			return err
		}
		r.claims[pool.Name] = claims
		for _, c := range claims {
			r.anyway[c.ID] = disruption.Outdated(pool, c)
		}
	}
	if !slices.ContainsFunc(r.allClaims(), (*state.NodeClaim).Joined) {
		return nil
	}
	if r.cluster, r.unreadable = read(ctx, r.deployment.Cluster); r.cluster != nil {
		r.cluster.SetObservations(r.tx.Cluster().Observed)
		r.cluster.SetBuffers(r.tx.ServedBuffers())
		for _, c := range r.decide().Commands {
			for _, id := range c.Claims {
				r.anyway[id] = true
			}
		}
	}
	return nil
}

func (r *dryRun) claimsOf(ctx context.Context, pool *state.Pool) iter.Seq2[*state.NodeClaim, error] {
	claims, known := r.claims[pool.Name]
	if !known {
		return r.store.Claims(ctx, pool.Name)
	}
	return func(yield func(*state.NodeClaim, error) bool) {
		for _, c := range claims {
			if !yield(c, nil) {
				return
			}
		}
	}
}

func (r *dryRun) allClaims() (all []*state.NodeClaim) {
	for _, pool := range slices.Sorted(maps.Keys(r.claims)) {
		all = append(all, r.claims[pool]...)
	}
	return all
}

// decide runs the pods function's own decision, with no budget or wait to set its pace.
func (r *dryRun) decide() disruption.Plan {
	sim := simulation.New(r.planner, r.tx, simulation.Input{Cluster: r.cluster, Claims: r.allClaims()})
	in := sim.Disruption()
	in.Consolidate, in.Preview, in.Exhaustive = consolidation.Method(sim), true, true
	return disruption.Decide(r.tx, in)
}

// movePods shows the machines whose pods the change would move, and what would be launched for those.
func (r *dryRun) movePods(context.Context, []manifest.Document) error {
	if r.cluster != nil {
		for _, c := range r.newStatic {
			r.cluster.Set(scheduling.PlannedNode(c)) // so that pods can be moved to a static pool that the change makes
		}
		r.carryOut(r.decide())
	}
	for _, c := range r.allClaims() {
		pool := r.tx.Pool(c.Pool)
		switch {
		case r.gone[c.ID] || r.anyway[c.ID] && !pool.Deleting() || !disruption.MovesPods(pool, c.Owner) || !disruption.Outdated(pool, c):
		case pool.Deleting() && r.deletes(pool):
			r.end(&r.Ended, c, "its pool was deleted")
		case !pool.Deleting():
			r.list(&r.Replaced, c, c.Drift.Message)
		}
	}
	hasNode := func(m Machine) bool { return m.Node != "" }
	if r.unreadable != nil && slices.ContainsFunc(slices.Concat(r.Ended, r.Replaced), hasNode) {
		r.PodsUnknown = r.unreadable.Error()
	}
	return nil
}

func (r *dryRun) deletes(pool *state.Pool) bool {
	return slices.ContainsFunc(r.Objects, func(o Object) bool {
		return o.Ref == api.Ref{Kind: api.KindNodePool, Name: pool.Name} && (o.Action == Delete || pool.DrainNow)
	})
}

func (r *dryRun) carryOut(plan disruption.Plan) {
	progressing := map[string]bool{}
	for _, c := range plan.Commands {
		progressing[c.Pool] = true
		isNew := slices.ContainsFunc(c.Claims, func(id string) bool { return !r.anyway[id] })
		if !isNew && !r.deletes(r.tx.Pool(c.Pool)) {
			continue
		}
		for _, machine := range c.Machines {
			if c.Reason == state.Deleted || c.Reason == state.Empty {
				r.end(&r.Ended, machine, c.Message)
			} else {
				r.end(&r.Replaced, machine, cmp.Or(machine.Drift.Message, c.Message))
			}
		}
		for _, d := range c.Demands {
			r.launchReplacements(d)
		}
		if len(c.Stranded) > 0 {
			r.wait(api.KindNodePool, c.Pool, state.Reasonf(disruption.NoRoom, "%s would be evicted, and no other pool can hold them: %s",
				plural.Count(len(c.Stranded), "pod"), strings.Join(c.Stranded[:min(len(c.Stranded), 10)], " ")))
		}
	}
	for _, b := range plan.Blocked {
		changed := disruption.Outdated(r.tx.Pool(b.Claim.Pool), b.Claim) && !r.anyway[b.Claim.ID]
		if changed && b.Reason.Code == disruption.NoRoom && !progressing[b.Claim.Pool] {
			r.wait(api.KindNodePool, b.Claim.Pool, b.Reason)
			progressing[b.Claim.Pool] = true // one reason for a pool is enough
		}
	}
}

func (r *dryRun) launchReplacements(d provisioning.Demand) {
	for d.Count > 0 {
		l, why := r.planner.Next(r.tx, d)
		if l == nil {
			r.wait(api.KindNodePool, d.Pool, why)
			return
		}
		d.Count -= len(r.assumeLaunched(l, ""))
	}
}

// podsOn names the pods that a machine's drain would evict, but for its DaemonSets'.
func (r *dryRun) podsOn(c *state.NodeClaim) (names []string) {
	if r.cluster == nil || r.cluster.NodeOf(c.ID) == nil {
		return nil
	}
	for _, p := range r.cluster.NodeOf(c.ID).ReschedulablePods() {
		names = append(names, p.Namespace+"/"+p.Name)
	}
	return names
}
