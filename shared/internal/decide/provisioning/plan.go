// Package provisioning decides what to launch, what to end and what has drifted. It is
// pure: the workers commit what it returns, and `fleetwright plan` prints it.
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

// Reasons to wait, besides the causes in package fleet.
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

// hopeless orders reasons. Of several pools, a request shows the reason of the one that came nearest.
var hopeless = []string{LimitReached, LaunchesInFlight, PoolPaused, PoolNotReady, TemplateInvalid, TooManyTags, TooManyMachines, MinValuesNotMet, NothingFits}

// maxOpen bounds a pool's usage item while EC2 is not answering.
const maxOpen = 40

// Planner plans against one catalog. It caches what it derives for each class, and is not safe for concurrent use.
type Planner struct {
	deployment deployment.Deployment
	catalog    *instancetype.Catalog
	types      map[classKey][]instancetype.Type
}

type classKey struct {
	uid   string
	epoch int64
}

// New returns a planner for a catalog.
func New(d deployment.Deployment, catalog *instancetype.Catalog) *Planner {
	return &Planner{deployment: d, catalog: catalog, types: map[classKey][]instancetype.Type{}}
}

// CatalogID names the planner's catalog.
func (p *Planner) CatalogID() string { return p.catalog.ID }

func (p *Planner) typesOf(c *state.Class) []instancetype.Type {
	const mostCached = 16 // a few megabytes each
	key := classKey{c.UID, c.Epoch}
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
func (p *Planner) Next(b *state.Books, d Demand) (*state.Launch, state.Wait) {
	return inFirstPool(p, b, d, (*search).launch)
}

// inFirstPool tries the pools that may serve a demand, by weight, until one does.
func inFirstPool[T any](p *Planner, b *state.Books, d Demand, try func(*search) (T, state.Wait)) (none T, _ state.Wait) {
	pools, why := p.poolsFor(b, d)
	if len(pools) == 0 {
		return none, why
	}
	var waits []state.Wait
	for _, pool := range pools {
		if why = barred(b, pool); why.Reason == "" {
			var result T
			if result, why = try(p.search(b, pool, d)); why.Reason == "" {
				return result, why
			}
		}
		why.Message = fmt.Sprintf("pool %q: %s", pool.Name, why.Message)
		waits = append(waits, why)
	}
	slices.SortStableFunc(waits, func(x, y state.Wait) int {
		return cmp.Compare(slices.Index(hopeless, x.Reason), slices.Index(hopeless, y.Reason))
	})
	why = waits[0]
	for _, other := range waits[1:min(len(waits), 4)] {
		why.Message += "\n" + other.Message
	}
	return none, why
}

func (p *Planner) poolsFor(b *state.Books, d Demand) ([]*state.Pool, state.Wait) {
	named := b.Pool(d.Pool)
	switch {
	case b.Gate.Closed(b.Now):
		return nil, wait(DeploymentClosing, "the deployment is being removed")
	case len(p.catalog.Types) == 0:
		return nil, wait(CatalogNotLoaded, "the catalog of instance types is empty: invoke the catalog function, and see `fleetwright status`")
	case d.Pool == "":
		return openPools(b), wait(PoolNotFound, "no untainted pool without replicas exists: apply one, or name a pool in spec.nodePool")
	case named == nil:
		return nil, wait(PoolNotFound, "pool %q does not exist: apply it", d.Pool)
	case named.Deleting():
		return nil, wait(PoolTerminating, "pool %q is being deleted: apply it again, or use another", d.Pool)
	case named.Static() != d.Static:
		return nil, wait(PoolIsStatic, "pool %q has replicas, so it takes no requests: use another", d.Pool)
	}
	return []*state.Pool{named}, state.Wait{}
}

// openPools returns the pools for a request that names none: by weight, then as in Karpenter by name descending.
func openPools(b *state.Books) []*state.Pool {
	pools := slices.DeleteFunc(b.AllPools(), func(p *state.Pool) bool {
		return p.Deleting() || p.Static() || len(p.Spec.Template.Spec.Taints) > 0
	})
	weight := func(p *state.Pool) int { return *cmp.Or(p.Spec.Weight, new(int)) }
	slices.SortFunc(pools, func(x, y *state.Pool) int {
		return cmp.Or(cmp.Compare(weight(y), weight(x)), strings.Compare(y.Name, x.Name))
	})
	return pools
}

// barred says why a pool can launch nothing at all.
func barred(b *state.Books, pool *state.Pool) state.Wait {
	u := b.UsageOf(pool.Name)
	switch class := b.ClassReadiness(pool.ClassName()); {
	case class.Status != api.True:
		return wait(PoolNotReady, "%s", class.Message)
	case u.Boots.Failing(b.BasisOf(pool)) && b.Now.Before(u.Boots.Resume):
		return wait(PoolPaused, "paused until %s: %s", u.Boots.Resume.Format("15:04:05 MST"), u.Boots.Describe())
	case len(u.Open) >= maxOpen:
		return wait(LaunchesInFlight, "%d launches are waiting for EC2 to answer; more follow as they settle", maxOpen)
	}
	return state.Wait{}
}

func wait(reason, format string, args ...any) state.Wait {
	return state.Wait{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

var remedies = map[compute.Cause]string{
	compute.Shortage:          "it is tried again within minutes; allowing more types, zones or capacity types helps",
	compute.Quota:             "raise the quota in Service Quotas, or end other instances",
	compute.SubnetFull:        "free addresses, or select more subnets in the class",
	compute.SpotNotEnabled:    "run `aws iam create-service-linked-role --aws-service-name spot.amazonaws.com`, or allow on-demand",
	compute.Throttled:         "it is tried again shortly",
	compute.TemplateMissing:   "it is tried again shortly; if the class names the template, check that it exists",
	compute.ProfileNotVisible: "a new profile takes IAM some seconds, and it is tried again; otherwise check that the profile exists",
	compute.ImageMissing:      "check that the class's image still exists and is shared with the account",
	compute.Unauthorized:      "check that the deployment may pass the node role (nodeRoles), and the account's service control policies",
	compute.Other:             "fix what EC2 names; it is tried again until the deadline",
}

// Refused turns EC2's failure into a reason to wait.
func Refused(f compute.Failure) state.Wait {
	return wait(string(f.Cause), "EC2 answered %s (%.300s): %s", f.Code, f.Message, remedies[f.Cause])
}
