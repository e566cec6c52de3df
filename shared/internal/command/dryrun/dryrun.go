// Package dryrun works out what manifests would do. It runs the workers' own
// decisions in a transaction that is never committed, and assumes that EC2 fills
// each call at its cheapest offering. It makes no call that changes anything.
package dryrun

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/nodeclass/resolve"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/route"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/workload"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/model/specdiff"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/state/view"
)

// dryRun is one preview under way.
type dryRun struct {
	Result
	store      table
	deployment deployment.Deployment
	// resolve fills in the status of a class.
	resolve func(context.Context, *state.Class) error
	planner *provisioning.Planner
	tx      *state.Txn

	// requests lists those to launch for. stopped are those to end, and leaving the single machines, with why.
	requests []string
	stopped  []*state.Request
	leaving  map[string]string
	serial   int
	launched launchedPrices
	pods
}

// Run previews manifests against a deployment, and prices workloads, which may be nil.
// An error that a worker would reject them with is an error here.
func Run(ctx context.Context, s *store.Store, connect func(deployment.Deployment) resolve.Cloud, d deployment.Deployment, docs []manifest.Document, workloads *workload.Set, readCluster ClusterReader) (*Result, error) {
	tx, err := s.Begin(ctx, state.Scope{All: true})
	if err != nil {
		return nil, err
	}
	types, err := s.Catalog(ctx, tx.Catalog())
	if err != nil {
		return nil, err
	}
	d.Cluster, d.Pods = tx.Catalog().Cluster, tx.Catalog().Pods
	r, resolver := newDryRun(s, d, types, tx), resolve.Resolver{Cloud: connect(d), Deployment: d, ReadOnly: true}
	r.resolve = func(ctx context.Context, class *state.Class) error {
		return resolver.Update(ctx, tx, class, specdiff.Current())
	}
	return r.run(ctx, docs, workloads, readCluster)
}

func newDryRun(s table, d deployment.Deployment, types *instancetype.Catalog, tx *state.Txn) *dryRun {
	tx.PodsOn = d.Pods
	return &dryRun{
		store: s, deployment: d, planner: provisioning.New(d, types), leaving: map[string]string{}, tx: tx,
		Result: Result{
			Objects: []Object{}, Launches: []Launch{}, Waiting: []Wait{}, Unready: []Wait{},
			Drifted: []Machine{}, Cleared: []Machine{}, Retagged: []Machine{}, Replaced: []Machine{}, Ended: []Machine{},
		},
	}
}

func (r *dryRun) run(ctx context.Context, docs []manifest.Document, workloads *workload.Set, readCluster ClusterReader) (*Result, error) {
	r.HourlyPriceBefore = r.cost()
	if err := r.readPods(ctx, docs, readCluster); err != nil {
		return nil, err
	}
	for _, step := range []func(context.Context, []manifest.Document) error{
		r.applyClassesAndPools, r.enforceQuotas, r.reviewPrices, r.applyRequests, r.reviewPools, r.movePods, r.fill, r.keepStandbys,
	} {
		if err := step(ctx, docs); err != nil {
			return nil, err
		}
	}
	r.priceWorkloads(workloads)
	r.HourlyPriceAfter = r.cost()
	r.reportPrices()
	return &r.Result, r.tx.Err()
}

func (r *dryRun) cost() (total api.Price) {
	for _, pool := range r.tx.PoolNames() {
		total += api.Price(r.tx.UsageOf(pool).Used[resources.HourlyPrice])
	}
	return total
}

// applyOptions makes each manifest later than all that is stored, whatever this machine's clock says.
func (r *dryRun) applyOptions() state.ApplyOptions {
	return state.ApplyOptions{Sent: state.Sent{Time: r.tx.Now.Add(time.Hour)}, UID: r.newID()}
}

func (r *dryRun) newID() string {
	r.serial++
	return fmt.Sprint("planned-", r.serial)
}

// applyClassesAndPools applies classes, pools and their Deletes, then resolves the classes.
func (r *dryRun) applyClassesAndPools(ctx context.Context, docs []manifest.Document) error {
	tx := r.tx
	if err := tx.AdmitQuotas(docs); err != nil {
		return err
	}
	for _, doc := range docs {
		object, ok := r.describeObject(doc.Manifest)
		if !ok {
			continue
		}
		if err := tx.Apply(doc, r.applyOptions(), specdiff.Current()); err != nil {
			return err
		}
		r.Objects = append(r.Objects, object)
	}
	for i, o := range r.Objects {
		if class := tx.Class(o.Name); o.Kind == api.KindNodeClass && class != nil && !class.Deleting() {
			if err := r.resolve(ctx, class); err != nil {
				return err
			}
			resolved := class.Status
			resolved.Conditions, resolved.CapacityReservations = nil, slices.Clone(resolved.CapacityReservations)
			r.Objects[i].Resolved, r.Objects[i].Ready = &resolved, r.readiness(class.Name)
		}
	}
	for _, name := range tx.ClassesBehindProfiles() {
		if err := r.resolve(ctx, tx.Class(name)); err != nil {
			return err
		}
	}
	for i, o := range r.Objects {
		if pool := tx.Pool(o.Name); o.Kind == api.KindNodePool && pool != nil && !pool.Deleting() {
			r.Objects[i].Ready = r.readiness(pool.ClassName())
		}
		if profile := tx.Profile(o.Name); o.Kind == api.KindRunnerProfile && profile != nil {
			r.Objects[i].Ready = new(tx.ProfileReadiness(profile))
		}
	}
	r.listUnready()
	tx.Flush()
	return nil
}

func (r *dryRun) listUnready() {
	listed := map[api.Ref]bool{}
	for _, o := range r.Objects {
		listed[o.Ref] = true
		if o.Ready != nil && o.Ready.Status != api.True {
			r.Unready = append(r.Unready, Wait{o.Ref, o.Ready.Reason, o.Ready.Message})
		}
	}
	for _, pool := range r.tx.AllPools() {
		ref, class := api.Ref{Kind: api.KindNodePool, Name: pool.Name}, r.tx.ClassReadiness(pool.ClassName())
		if !listed[ref] && listed[api.Ref{Kind: api.KindNodeClass, Name: pool.ClassName()}] && !pool.Deleting() && class.Status != api.True {
			r.Unready = append(r.Unready, Wait{ref, class.Reason, class.Message})
		}
	}
}

func (r *dryRun) readiness(class string) *api.Condition {
	c := r.tx.ClassReadiness(class)
	c.Type = api.Ready
	if c.Status == api.True {
		// That message says when the role could not be checked.
		c.Reason, c.Message = api.Ready, r.tx.Class(class).Status.Conditions.Get(api.InstanceProfileReady).Message
	}
	return &c
}

// afterDeletion says what follows from deleting an object of each kind.
var afterDeletion = map[api.Kind]string{
	api.KindNodeClass:     "its templates and profiles go once it has no machines",
	api.KindNodePool:      "its machines end, but for those of requests, and then it goes",
	api.KindQuota:         "its pools are no longer limited by it",
	api.KindRunnerProfile: "running jobs finish, and queued ones get no runner",
	api.KindPricing:       "fees and commitments no longer count, so consolidation may move machines to spot",
	api.KindNodeOverlay:   "its prices and capacity no longer apply to new machines",
}

// describeObject says what a manifest does to the configuration that it names, if it names some.
func (r *dryRun) describeObject(m api.Manifest) (Object, bool) {
	o := Object{Ref: m.Ref(), Action: Create}
	switch m := m.(type) {
	case *api.EC2NodeClass:
		if old := r.tx.Class(o.Name); old != nil {
			o.update(&old.ObjectMeta, m.Metadata, specdiff.Class(&old.Spec, &m.Spec))
		}
	case *api.NodePool:
		if old := r.tx.Pool(o.Name); old != nil {
			o.update(&old.ObjectMeta, m.Metadata, specdiff.Pool(&old.Spec, &m.Spec))
			o.Note = cmp.Or(view.DescribeLateCancel(r.tx.Snapshot, old), o.Note)
		}
	case *api.Quota:
		if old := r.tx.Quota(o.Name); old != nil {
			o.update(&old.ObjectMeta, m.Metadata, specdiff.Quota(&old.Spec, &m.Spec))
		}
	case *api.RunnerProfile:
		if old := r.tx.Profile(o.Name); old != nil {
			o.update(&old.ObjectMeta, m.Metadata, specdiff.Profile(&old.Spec, &m.Spec))
		}
	case *api.Pricing:
		if old := r.tx.Pricing(); old.Exists() {
			o.update(&old.ObjectMeta, m.Metadata, specdiff.Pricing(&old.Spec, &m.Spec))
		}
	case *api.NodeOverlay:
		if old := r.tx.OverlayRecord(o.Name); old.Exists() {
			o.update(&old.ObjectMeta, m.Metadata, specdiff.Overlay(&old.Spec, &m.Spec))
		}
	case *api.Delete:
		o = Object{Ref: m.Target, Action: Unchanged, Note: "it does not exist, or is being deleted already"}
		if old := r.tx.ObjectRecord(m.Target); old.Exists() && !old.Deleting() {
			o.Action, o.Note = Delete, afterDeletion[o.Kind]
		}
	}
	return o, route.IsConfiguration(o.Kind)
}

func (o *Object) update(old *state.ObjectMeta, meta api.ObjectMeta, changes []specdiff.Change) {
	for _, c := range changes {
		o.Fields = append(o.Fields, Change{c.Field, c.Old, c.New})
	}
	o.Fields = slices.Concat(mapChanges("metadata.labels.", old.Labels, meta.Labels), mapChanges("metadata.annotations.", old.Annotations, meta.Annotations), o.Fields)
	o.Action = Unchanged
	if len(o.Fields) > 0 || old.Deleting() {
		o.Action = Update
	}
	if slices.ContainsFunc(changes, func(c specdiff.Change) bool {
		return strings.HasSuffix(c.Field, ".expireAfter") || strings.HasSuffix(c.Field, ".readyTimeout")
	}) {
		o.Note = "expireAfter and readyTimeout are fixed at launch, so they change for new machines only"
	}
	if old.Deleting() {
		o.Note = "this cancels its deletion"
	}
}
