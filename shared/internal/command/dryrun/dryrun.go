// Package dryrun works out what manifests would do. It runs the workers' own
// decisions on books that are never committed, and supposes that EC2 grants
// each call at its cheapest offering. It makes no call that changes anything.
package dryrun

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/catalog"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/nodeclass"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/nodeclass/resolve"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/model/specdiff"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// rehearsal is one preview under way.
type rehearsal struct {
	Result
	store      *store.Store
	deployment deployment.Deployment
	classes    nodeclass.Worker
	planner    *provisioning.Planner
	books      *state.Books

	// requests lists those to launch for. stopped are those to end, and leaving the single machines, with why.
	requests []string
	stopped  []*state.Request
	leaving  map[string]string
	serial   int
}

// Run previews manifests against a deployment. An error that a worker would reject them with is an error here.
func Run(ctx context.Context, s *store.Store, connect func(deployment.Deployment) resolve.Cloud, d deployment.Deployment, docs []manifest.Document) (*Result, error) {
	config, err := s.Config(ctx)
	if err != nil {
		return nil, err
	}
	types, err := catalog.Load(ctx, s, config.Catalog)
	if err != nil {
		return nil, err
	}
	d.Cluster = config.Catalog.Cluster
	r := &rehearsal{
		store: s, deployment: d, planner: provisioning.New(d, types), leaving: map[string]string{},
		classes: nodeclass.Worker{Resolver: resolve.Resolver{Cloud: connect(d), Deployment: d, ReadOnly: true}, Hasher: specdiff.Current()},
		books:   &state.Books{Config: config, Requests: map[string]*state.Request{}, Now: time.Now().UTC()},
		Result: Result{
			Objects: []Object{}, Launches: []Launch{}, Waiting: []Wait{},
			Drifted: []Machine{}, Cleared: []Machine{}, Retagged: []Machine{}, Replaced: []Machine{}, Ended: []Machine{},
		},
	}
	r.HourlyPriceBefore = r.cost()
	for _, step := range []func(context.Context, []manifest.Document) error{r.enterOwners, r.enterRequests, r.reviewPools, r.fill} {
		if err := step(ctx, docs); err != nil {
			return nil, err
		}
	}
	r.HourlyPriceAfter = r.cost()
	return &r.Result, nil
}

func (r *rehearsal) cost() (total api.Price) {
	for _, u := range r.books.Usage {
		total += api.Price(u.Used[resources.HourlyPrice])
	}
	return total
}

// arrival makes each manifest later than all that is stored, whatever this machine's clock says.
func (r *rehearsal) arrival() state.Arrival {
	return state.Arrival{Sent: state.Sent{Time: r.books.Now.Add(time.Hour)}, UID: r.newID()}
}

func (r *rehearsal) newID() string {
	r.serial++
	return fmt.Sprint("planned-", r.serial)
}

// enterOwners applies classes, pools and their Deletes, then resolves the classes.
func (r *rehearsal) enterOwners(ctx context.Context, docs []manifest.Document) error {
	b := r.books
	for _, doc := range docs {
		object, ok := r.describeOwner(doc.Manifest)
		if !ok {
			continue
		}
		if err := nodeclass.Apply(b, doc, r.arrival(), r.classes.Hasher); err != nil {
			return err
		}
		r.Objects = append(r.Objects, object)
	}
	for i, o := range r.Objects {
		if class := b.Class(o.Name); o.Kind == api.KindNodeClass && class != nil && !class.Deleting() {
			if err := r.classes.Resolve(ctx, b, class); err != nil {
				return err
			}
			resolved := class.Status
			resolved.Conditions, resolved.CapacityReservations = nil, slices.Clone(resolved.CapacityReservations)
			r.Objects[i].Resolved, r.Objects[i].Ready = &resolved, r.readiness(class.Name)
		}
	}
	for i, o := range r.Objects {
		if pool := b.Pool(o.Name); o.Kind == api.KindNodePool && pool != nil && !pool.Deleting() {
			r.Objects[i].Ready = r.readiness(pool.ClassName())
		}
	}
	b.Take()
	return nil
}

func (r *rehearsal) readiness(class string) *api.Condition {
	c := r.books.ClassReadiness(class)
	if c.Type = api.Ready; c.Status == api.True {
		// That message says when the role could not be checked.
		c.Reason, c.Message = api.Ready, r.books.Class(class).Status.Conditions.Get(api.InstanceProfileReady).Message
	}
	return &c
}

// describeOwner says what a manifest does to the class or pool that it names, if it names one.
func (r *rehearsal) describeOwner(m api.Manifest) (Object, bool) {
	o := Object{Ref: m.Ref(), Action: Create}
	switch m := m.(type) {
	case *api.EC2NodeClass:
		if old := r.books.Class(o.Name); old != nil {
			o.update(&old.Owner, m.Metadata, specdiff.Class(&old.Spec, &m.Spec))
		}
	case *api.NodePool:
		if old := r.books.Pool(o.Name); old != nil {
			o.update(&old.Owner, m.Metadata, specdiff.Pool(&old.Spec, &m.Spec))
		}
	case *api.Delete:
		o = Object{Ref: m.Target, Action: Unchanged, Note: "it does not exist, or is being deleted already"}
		if class := r.books.Class(o.Name); o.Kind == api.KindNodeClass && class != nil && !class.Deleting() {
			o.Action, o.Note = Delete, "its templates and profiles go once it has no machines"
		} else if pool := r.books.Pool(o.Name); o.Kind == api.KindNodePool && pool != nil && !pool.Deleting() {
			o.Action, o.Note = Delete, "it goes once it has no machines"
		}
	}
	return o, o.Kind == api.KindNodeClass || o.Kind == api.KindNodePool
}

func (o *Object) update(old *state.Owner, meta api.ObjectMeta, changes []specdiff.Change) {
	for _, c := range changes {
		o.Fields = append(o.Fields, Change{c.Field, c.Old, c.New})
	}
	o.Fields = slices.Concat(mapChanges("metadata.labels.", old.Labels, meta.Labels), mapChanges("metadata.annotations.", old.Annotations, meta.Annotations), o.Fields)
	if o.Action = Unchanged; len(o.Fields) > 0 || old.Deleting() {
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
