// Package provisioning decides what to launch. It is pure: the controllers commit
// what it returns, and `fleetwright plan` prints it.
package provisioning

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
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

// maxInFlight bounds a pool's usage item while EC2 is not answering.
const maxInFlight = 40

// Planner plans against one catalog. It caches what it derives for each class, and is not safe for concurrent use.
type Planner struct {
	deployment deployment.Deployment
	catalog    *instancetype.Catalog
	types      map[classKey][]instancetype.Type
}

type classKey struct {
	uid                string
	resolvedGeneration int64
}

// New returns a planner for a catalog.
func New(d deployment.Deployment, catalog *instancetype.Catalog) *Planner {
	return &Planner{deployment: d, catalog: catalog, types: map[classKey][]instancetype.Type{}}
}

// CatalogID names the planner's catalog.
func (p *Planner) CatalogID() string { return p.catalog.ID }

func (p *Planner) typesOf(c *state.Class) []instancetype.Type {
	const mostCached = 16 // a few megabytes each
	key := classKey{c.UID, c.ResolvedGeneration}
	if p.types[key] == nil {
		if len(p.types) == mostCached {
			clear(p.types)
		}
		p.types[key] = instancetype.ForClass(p.catalog, &c.Spec, &c.Status)
	}
	return p.types[key]
}

// Next returns the next launch toward a demand, which may be for fewer machines
// than it asks, or why there can be none now. The launch has no token and no shares yet.
func (p *Planner) Next(tx *state.Txn, d Demand) (*state.Launch, state.Reason) {
	return inFirstPool(p, tx, d, (*search).launch)
}

// inFirstPool tries the pools that may serve a demand, by weight, until one does.
func inFirstPool[T any](p *Planner, tx *state.Txn, d Demand, try func(*search) (T, state.Reason)) (none T, _ state.Reason) {
	pools, why := p.poolsFor(tx, d)
	if len(pools) == 0 {
		return none, why
	}
	var waits []state.Reason
	for _, pool := range pools {
		why = poolBlocker(tx, pool)
		if why.Code == "" {
			var result T
			result, why = try(p.search(tx, pool, d))
			if why.Code == "" {
				return result, why
			}
		}
		why.Message = fmt.Sprintf("pool %q: %s", pool.Name, why.Message)
		waits = append(waits, why)
	}
	slices.SortStableFunc(waits, func(x, y state.Reason) int {
		return cmp.Compare(slices.Index(reasonPriority, x.Code), slices.Index(reasonPriority, y.Code))
	})
	why = waits[0]
	for _, other := range waits[1:min(len(waits), 4)] {
		why.Message += "\n" + other.Message
	}
	return none, why
}

func (p *Planner) poolsFor(tx *state.Txn, d Demand) ([]*state.Pool, state.Reason) {
	named := tx.Pool(d.Pool)
	switch {
	case tx.Freeze.Active(tx.Now):
		return nil, state.Reasonf(DeploymentClosing, "the deployment is being removed")
	case len(p.catalog.Types) == 0:
		return nil, state.Reasonf(CatalogNotLoaded, "the catalog of instance types is empty: invoke the catalog function, and see `fleetwright status`")
	case d.Pool == "":
		return openPools(tx), state.Reasonf(PoolNotFound, "no untainted pool without replicas exists: apply one, or name a pool in spec.nodePool")
	case named == nil:
		return nil, state.Reasonf(PoolNotFound, "pool %q does not exist: apply it", d.Pool)
	case named.Deleting():
		return nil, state.Reasonf(PoolTerminating, "pool %q is being deleted: apply it again, or use another", d.Pool)
	case named.Static() != d.Static:
		return nil, state.Reasonf(PoolIsStatic, "pool %q has replicas, so it takes no requests: use another", d.Pool)
	}
	return []*state.Pool{named}, state.Reason{}
}

// openPools returns the pools for a request that names none: by weight, then as in Karpenter by name descending.
func openPools(tx *state.Txn) []*state.Pool {
	pools := slices.DeleteFunc(tx.AllPools(), func(p *state.Pool) bool {
		return p.Deleting() || p.Static() || len(p.Spec.Template.Spec.Taints) > 0
	})
	weight := func(p *state.Pool) int { return *cmp.Or(p.Spec.Weight, new(int)) }
	slices.SortFunc(pools, func(x, y *state.Pool) int {
		return cmp.Or(cmp.Compare(weight(y), weight(x)), strings.Compare(y.Name, x.Name))
	})
	return pools
}

// poolBlocker says why a pool can launch nothing at all.
func poolBlocker(tx *state.Txn, pool *state.Pool) state.Reason {
	u := tx.UsageOf(pool.Name)
	switch class := tx.ClassReadiness(pool.ClassName()); {
	case class.Status != api.True:
		return state.Reasonf(PoolNotReady, "%s", class.Message)
	case u.BootFailures.Failing(tx.ConfigVersionOf(pool)) && tx.Now.Before(u.BootFailures.Resume):
		return state.Reasonf(PoolPaused, "paused until %s: %s", u.BootFailures.Resume.Format("15:04:05 MST"), u.BootFailures.Describe())
	case len(u.InFlight) >= maxInFlight:
		return state.Reasonf(LaunchesInFlight, "%d launches are waiting for EC2 to answer; more follow as they settle", maxInFlight)
	}
	return state.Reason{}
}

var remedies = map[compute.Cause]string{
	compute.InsufficientCapacity: "it is tried again within minutes; allowing more types, zones or capacity types helps",
	compute.Quota:                "raise the quota in Service Quotas, or end other instances",
	compute.SubnetFull:           "free addresses, or select more subnets in the class",
	compute.SpotNotEnabled:       "run `aws iam create-service-linked-role --aws-service-name spot.amazonaws.com`, or allow on-demand",
	compute.Throttled:            "it is tried again shortly",
	compute.TemplateMissing:      "it is tried again shortly; if the class names the template, check that it exists",
	compute.ProfileNotVisible:    "a new profile takes IAM some seconds, and it is tried again; otherwise check that the profile exists",
	compute.ImageMissing:         "check that the class's image still exists and is shared with the account",
	compute.Unauthorized:         "check that the deployment may pass the node role (nodeRoles), and the account's service control policies",
	compute.Other:                "fix what EC2 names; it is tried again until the deadline",
}

// Refused turns EC2's failure into a reason to wait.
func Refused(f compute.Failure) state.Reason {
	return state.Reasonf(string(f.Cause), "EC2 answered %s (%.300s): %s", f.Code, f.Message, remedies[f.Cause])
}
