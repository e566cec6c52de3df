package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/mirror"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// objectsPerChange leaves room in a transaction for the records that go with each.
const objectsPerChange = 16

// read reads the cluster, and then all configuration.
func (r *reconciler) read(ctx context.Context, resources []karpenter.Resource) (*karpenter.Cluster, *state.Txn, error) {
	cluster, err := r.client.ReadKarpenter(ctx, resources...)
	if err != nil {
		return nil, nil, err
	}
	tx, err := r.run.Store.Begin(ctx, state.Scope{All: true})
	return cluster, tx, err
}

// serve brings the cluster's objects in, and their status and machines out. One part that fails does not stop the rest.
func (r *reconciler) serve(ctx context.Context) error {
	resources, claimsDue := karpenter.Configuration, !time.Now().Before(r.claimsDue)
	if claimsDue {
		resources = karpenter.Served
	}
	cluster, tx, err := r.read(ctx, resources)
	if err != nil {
		return err
	}
	yielded, rivalErr := r.yieldToRival(ctx, cluster)
	if yielded {
		return rivalErr
	}
	importer := r.importer(cluster)
	importer.Move = r.isAsked(karpenter.AnnotationTakeover)
	refusals, tx, err := r.importObjects(ctx, tx, importer, cluster.Objects)
	if err != nil {
		return err
	}
	errs := []error{rivalErr, r.stampObjects(ctx, tx, cluster), r.showStatus(ctx, tx, cluster, refusals), r.serveBuffers(ctx, tx)}
	if _, lost := mirror.Missing(tx.Snapshot, cluster); len(lost) > 0 {
		errs = append(errs, fmt.Errorf("%v went with a CRD, and are served as they last were: apply the CRDs and the objects again", lost))
	}
	if claimsDue {
		r.claimsProblem = r.serveClaims(ctx, tx, cluster)
		r.claimsDue = time.Now().Add(time.Duration(len(cluster.Claims)) * gapPerClaim)
	} else {
		r.next = r.claimsDue
	}
	return errors.Join(append(errs, r.claimsProblem, r.answer(ctx, karpenter.AnnotationTakeover))...)
}

func (r *reconciler) importer(cluster *karpenter.Cluster) mirror.Importer {
	return mirror.Importer{Cluster: cluster, Hasher: r.Hasher, NewID: r.run.NewID}
}

// importObjects stores those of the objects that have changed, and deletes those that the cluster has. It returns the configuration as that leaves it.
func (r *reconciler) importObjects(
	ctx context.Context, config *state.Txn, importer mirror.Importer, objects []*karpenter.Object,
) (map[api.Ref]state.Reason, *state.Txn, error) {
	deleted, _ := mirror.Missing(config.Snapshot, importer.Cluster)
	refusals := map[api.Ref]state.Reason{}
	var changed []*karpenter.Object
	// This is a trial on the snapshot, so that an object which is as before costs no read.
	for _, o := range slices.Concat(objects, mirror.StandalonePools(importer.Cluster)) {
		if o.DeletionTimestamp == nil && importer.Cluster.Defines(o.Ref().Kind) {
			if refusals[o.Ref()] = importer.Import(config, o); !config.Flush().Empty() {
				changed = append(changed, o)
			}
		}
	}
	if len(changed)+len(deleted) == 0 {
		return refusals, config, config.Err()
	}
	for _, o := range changed {
		err := r.commit(ctx, state.Scope{Objects: []api.Ref{o.Ref()}}, func(tx *state.Txn) { refusals[o.Ref()] = importer.Import(tx, o) })
		if err != nil {
			return nil, nil, fmt.Errorf("storing %s: %w", o.Ref(), err)
		}
		r.requeueObject(o.Ref())
	}
	for _, ref := range deleted {
		if err := r.commit(ctx, state.Scope{Objects: []api.Ref{ref}}, func(tx *state.Txn) { tx.DeleteFromCluster(ref) }); err != nil {
			return nil, nil, fmt.Errorf("deleting %s: %w", ref, err)
		}
		r.requeueObject(ref)
	}
	r.run.Hops = 0
	r.run.Flush(ctx) // so that the edit takes effect while the status is written
	config, err := r.run.Store.Begin(ctx, state.Scope{All: true})
	return refusals, config, err
}

// requeueObject has an object's own controller take its edit from here.
func (r *reconciler) requeueObject(ref api.Ref) {
	subjects := map[api.Kind]reconcile.Subject{api.KindNodeClass: reconcile.Classes, api.KindNodePool: reconcile.Pools, api.KindNodeOverlay: reconcile.Overlays}
	r.run.Requeue(subjects[ref.Kind], ref.Name)
}

// stampObjects writes the objects' hashes and finalizers. Karpenter rehashes a claim only if its pool or class has another version than its own.
func (r *reconciler) stampObjects(ctx context.Context, tx *state.Txn, cluster *karpenter.Cluster) error {
	return r.editObjects(ctx, cluster, "", func(o *karpenter.Object) { mirror.SetMetadata(tx.Snapshot, cluster, o) })
}

// showStatus writes the status of the objects that are stored or refused.
func (r *reconciler) showStatus(ctx context.Context, tx *state.Txn, cluster *karpenter.Cluster, refusals map[api.Ref]state.Reason) error {
	return r.editObjects(ctx, cluster, "/status", func(o *karpenter.Object) {
		if tx.ObjectRecord(o.Ref()).FromCluster() || refusals[o.Ref()].Code != "" {
			mirror.SetStatus(tx, o, refusals[o.Ref()])
		}
	})
}

func (r *reconciler) editObjects(ctx context.Context, cluster *karpenter.Cluster, subresource string, change func(*karpenter.Object)) error {
	var errs []error
	for i, o := range cluster.Objects {
		edited, err := edit(ctx, r.client, karpenter.ResourceOf(o.Ref().Kind).PathOf(o.Name), subresource, o, change)
		if err == nil {
			cluster.Objects[i] = edited
		}
		errs = append(errs, unlessChanged(err))
	}
	return errors.Join(errs...)
}
