// Package provisioning decides what to launch. It is pure: the controllers commit
// what it returns, and `fleetwright plan` prints it.
package provisioning

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Reasons to wait, besides the causes in package compute.
const (
	LimitReached      = "LimitReached"
	LaunchesInFlight  = "LaunchesInFlight"
	PoolPaused        = "NodePoolPaused"
	PoolNotReady      = "NodePoolNotReady"
	TemplateInvalid   = "LaunchTemplateInvalid"
	TooManyTags       = "TooManyTags"
	TooManyMachines   = "TooManyMachines"
	MinValuesNotMet   = "MinValuesNotMet"
	NothingFits       = "NoInstanceTypeFits"
	PoolTerminating   = "NodePoolTerminating"
	PoolIsStatic      = "NodePoolIsStatic"
	PoolNotFound      = "NodePoolNotFound"
	CatalogNotLoaded  = "CatalogNotLoaded"
	DeploymentClosing = "DeploymentClosing"
)

// reasonPriority orders reasons, the nearest to a launch first. Of several pools' reasons, a request shows the first.
var reasonPriority = []string{LimitReached, LaunchesInFlight, PoolPaused, PoolNotReady, TemplateInvalid, TooManyTags, TooManyMachines, MinValuesNotMet, NothingFits}

// maxInFlight bounds a pool's usage item while EC2 is not answering. It is what ten workers can have open at once.
const maxInFlight = 160

// Planner plans against one catalog. It caches what it derives for each class, and is not safe for concurrent use.
type Planner struct {
	deployment deployment.Deployment
	catalog    *instancetype.Catalog
	types      *simplelru.LRU[classKey, []instancetype.Type]
}

type classKey struct {
	uid                string
	resolvedGeneration int64
	variant            runnerVariant
}

// cachedClasses bounds the cache of derived types, which takes a few megabytes a class.
const cachedClasses = 32

// New returns a planner for a catalog.
func New(d deployment.Deployment, catalog *instancetype.Catalog) *Planner {
	types, _ := simplelru.NewLRU[classKey, []instancetype.Type](cachedClasses, nil) // only a size below 1 is an error
	return &Planner{deployment: d, catalog: catalog, types: types}
}

// CatalogID names the planner's catalog.
func (p *Planner) CatalogID() string { return p.catalog.ID }

// OnDemandPrice returns a type's list price, if the catalog has one.
func (p *Planner) OnDemandPrice(instanceType string) (_ price.List, known bool) {
	i, found := p.catalog.Index(instanceType)
	if !found {
		return 0, false
	}
	published := p.catalog.Types[i].OnDemand
	return price.List(published), published > 0
}

func (p *Planner) typesOf(c *state.Class, v runnerVariant) []instancetype.Type {
	key := classKey{c.UID, c.ResolvedGeneration, v}
	types, ok := p.types.Get(key)
	if !ok {
		types = instancetype.ForClass(p.catalog, &c.Spec, &c.Status)
		p.types.Add(key, types)
	}
	return types
}

// Next returns the next launch toward a demand, which may be for fewer machines
// than it asks, or why there can be none now. The launch has no token yet.
func (p *Planner) Next(tx *state.Txn, d Demand) (*state.Launch, state.Reason) {
	return inFirstPool(p, tx, d, (*search).launch)
}

// inFirstPool tries the pools that may serve a demand, by weight, until one does.
func inFirstPool[T any](p *Planner, tx *state.Txn, d Demand, try func(*search) (T, state.Reason)) (none T, _ state.Reason) {
	if len(p.catalog.Types) == 0 {
		return none, state.Reasonf(CatalogNotLoaded, "the catalog of instance types is empty: %s",
			cmp.Or(tx.Catalog().Problem, "invoke the catalog function, and see `fleetwright status`"))
	}
	names, why := poolsFor(tx, d)
	var reasons []state.Reason
	for i, turn := range Turns(tx, names) {
		if i == 2 { // most demands take one of the first pools, so the rest are read only now
			_ = tx.Prefetch(state.Scope{Pools: names, Launching: true}) // an error fails the commit
		}
		pool := tx.Pool(turn.Pool)
		if pool == nil || d.Pool == "" && !pool.Listing().Open {
			continue // it has changed since the directory was read
		}
		reason := PoolBlocker(tx, pool)
		if reason.Code == "" {
			var result T
			s := p.search(tx, pool, d)
			s.prepaidOnly = turn.PrepaidOnly
			result, reason = try(s)
			if reason.Code == "" {
				return result, reason
			}
		}
		if turn.PrepaidOnly {
			continue // its next turn gives the reason
		}
		reason.Message = fmt.Sprintf("pool %q: %s", pool.Name, reason.Message)
		reasons = append(reasons, reason)
	}
	if len(reasons) == 0 {
		return none, why
	}
	return none, combine(reasons)
}

// combine shows the reason that is nearest to a launch, with the messages of the next few and the limits of all.
func combine(reasons []state.Reason) state.Reason {
	slices.SortStableFunc(reasons, func(x, y state.Reason) int {
		return cmp.Compare(slices.Index(reasonPriority, x.Code), slices.Index(reasonPriority, y.Code))
	})
	const mostShown = 3
	why := reasons[0]
	for i, other := range reasons[1:] {
		why.Limits, why.InTheWay = why.Limits.With(other.Limits), cmp.Or(why.InTheWay, other.InTheWay)
		if i < mostShown {
			why.Message += "\n" + other.Message
		}
	}
	return why
}

// poolsFor names the pools to try, and the reason to give if there is none.
func poolsFor(tx *state.Txn, d Demand) ([]string, state.Reason) {
	if d.Pool == "" {
		return tx.OpenPools(), state.Reasonf(PoolNotFound, "no pool is free of taints, replicas and RunnerProfiles: apply one, or name a pool in spec.nodePool")
	}
	switch named := tx.Pool(d.Pool); {
	case named == nil:
		return nil, state.Reasonf(PoolNotFound, "pool %q does not exist: apply it", d.Pool)
	case named.Deleting():
		return nil, state.Reasonf(PoolTerminating, "pool %q is being deleted: apply it again, or use another", d.Pool)
	case named.Static() != (d.Owner == state.OwnedByStaticPool):
		return nil, state.Reasonf(PoolIsStatic, "pool %q has replicas, so it takes no requests: use another", d.Pool)
	case named.FromCluster() && d.Owner == state.OwnedByRequest:
		return nil, state.Reasonf(PoolNotFound, "pool %q belongs to the cluster, so it takes no requests: use another", d.Pool)
	}
	return []string{d.Pool}, state.Reason{}
}

// PoolBlocker says why a pool can launch nothing at all.
func PoolBlocker(tx *state.Txn, pool *state.Pool) state.Reason {
	u := tx.UsageOf(pool.Name)
	switch class := tx.ClassReadiness(pool.ClassName()); {
	case u.Frozen(tx.Now):
		return state.Reasonf(DeploymentClosing, "the deployment is being removed, so nothing launches until %s: run the destroy again to finish it, or wait",
			u.FrozenUntil.Format("15:04:05 MST"))
	case !tx.Serves(pool):
		return state.Reasonf(PoolNotReady, "the pool belongs to the cluster, and launches only while Fleetwright stands in for Karpenter: see `fleetwright status`")
	case class.Status != api.True:
		return state.Reasonf(PoolNotReady, "%s", class.Message)
	case u.BootFailures.Paused(tx.ConfigVersionOf(pool), tx.Now):
		return state.Reasonf(PoolPaused, "paused until %s: %s", u.BootFailures.Resume.Format("15:04:05 MST"), u.BootFailures.Describe())
	case len(u.InFlight) >= maxInFlight:
		why := state.Reasonf(LaunchesInFlight, "%d launches are waiting for EC2 to answer; more follow as they settle", maxInFlight)
		why.Limits = state.Queues{pool.Name}
		return why
	}
	return state.Reason{}
}
