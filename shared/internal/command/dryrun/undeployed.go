package dryrun

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/audit"
	"github.com/fleetwright/fleetwright/shared/internal/decide/cost"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/workload"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// RunUndeployed is Run for a deployment that does not exist yet. It looks nothing up: each class is taken to be ready, in every zone.
func RunUndeployed(ctx context.Context, d deployment.Deployment, types *instancetype.Catalog, docs []manifest.Document, workloads *workload.Set) (*Result, error) {
	zones := map[string]string{}
	for _, t := range types.Types {
		for _, zone := range t.Zones {
			zones[zone] = ""
		}
	}
	d.Pods = true
	r := newDryRun(emptyTable{}, d, types, state.NewTxn(nil, time.Now().UTC()))
	r.resolve = func(_ context.Context, class *state.Class) error {
		audit.AssumeResolved(class, zones, r.tx.Now)
		return nil
	}
	result, err := r.run(ctx, docs, workloads, nil) // with no machine, there is no cluster to read
	for i := range r.Objects {
		r.Objects[i].Resolved = nil // its subnets and images were made up
	}
	return result, err
}

// GettingStarted returns what stands in if some manifests have no pool: that of Karpenter's guide, and its class unless they have one.
func GettingStarted(manifests []api.Manifest) (assumed []api.Manifest) {
	first := func(kind api.Kind) int {
		return slices.IndexFunc(manifests, func(m api.Manifest) bool { return m.Ref().Kind == kind })
	}
	if first(api.KindNodePool) >= 0 {
		return nil
	}
	class := audit.AssumedName
	if i := first(api.KindNodeClass); i >= 0 {
		class = manifests[i].Ref().Name
	} else {
		assumed = append(assumed, audit.GettingStartedClass(class))
	}
	return append(assumed, audit.GettingStartedPool(class, []string{"amd64"}, []string{string(compute.OnDemand)}))
}

// table is what a preview reads besides its transaction.
type table interface {
	Claims(ctx context.Context, pools ...string) iter.Seq2[*state.NodeClaim, error]
	InstanceIndexes(ctx context.Context, ids ...string) (map[string]*state.InstanceIndex, error)
	RevisionLoader(ctx context.Context) func([]state.RevisionID) ([]*state.Revision, error)
	MovesOf(ctx context.Context, u *state.Usage) ([]*state.Move, error)
	AllPending(ctx context.Context) ([]*state.PendingEntry, error)
	Cost(ctx context.Context, by state.Dimension, since time.Time) (cost.Report, error)
}

// emptyTable is that of a new deployment.
type emptyTable struct{}

func (emptyTable) Claims(context.Context, ...string) iter.Seq2[*state.NodeClaim, error] {
	return func(func(*state.NodeClaim, error) bool) {}
}

func (emptyTable) InstanceIndexes(context.Context, ...string) (map[string]*state.InstanceIndex, error) {
	return map[string]*state.InstanceIndex{}, nil
}

func (emptyTable) RevisionLoader(context.Context) func([]state.RevisionID) ([]*state.Revision, error) {
	return func([]state.RevisionID) ([]*state.Revision, error) { return nil, nil }
}

func (emptyTable) MovesOf(context.Context, *state.Usage) ([]*state.Move, error) { return nil, nil }
func (emptyTable) AllPending(context.Context) ([]*state.PendingEntry, error)    { return nil, nil }

func (emptyTable) Cost(context.Context, state.Dimension, time.Time) (cost.Report, error) {
	return cost.Report{}, nil
}
