package mirror

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// heldFor ends our work two minutes before Karpenter can begin, which covers a cycle that is under way.
	heldFor    = karpenter.LeaseDuration - 2*time.Minute
	renewEvery = 30 * time.Second
)

func (r *reconciler) readLease(ctx context.Context, namespace string) error {
	err := r.connect(ctx)
	if err == nil {
		r.lease, err = kube.Get[coordinationv1.Lease](ctx, r.client, kube.LeasePath(namespace))
	}
	if err != nil {
		r.client = nil // its endpoint may have changed
	}
	return err
}

// editLease edits the Lease as it is now, since a Karpenter that leads writes it every two seconds.
func (r *reconciler) editLease(ctx context.Context, change func(*coordinationv1.Lease)) error {
	lease, err := kube.EditLatest(ctx, r.client, kube.LeasePath(r.takeover.Namespace), change)
	if err == nil {
		r.lease = lease
	}
	return err
}

func (r *reconciler) holdsLease() bool { return karpenter.HolderOf(r.lease) == r.holder() }

func (r *reconciler) isAsked(request string) bool {
	return r.lease != nil && r.lease.Annotations[request] == r.holder()
}

// answer removes a request from the Lease, so that it is never acted on twice.
func (r *reconciler) answer(ctx context.Context, request string) error {
	if !r.isAsked(request) {
		return nil
	}
	return r.editLease(ctx, func(l *coordinationv1.Lease) { delete(l.Annotations, request) })
}

// keepLease renews the Lease if it still names us, however long ago it lapsed. It begins the handback if the Lease is lost, or asks for that.
func (r *reconciler) keepLease(ctx context.Context) error {
	if err := r.readLease(ctx, r.takeover.Namespace); err != nil {
		return err
	}
	if err := r.renew(ctx); err != nil {
		return err
	}
	var err error
	switch phase := r.takeover.Phase; {
	case phase == state.HandingBack:
	case r.isAsked(karpenter.AnnotationHandback):
		err = r.beginHandback(ctx, "")
	case r.lease == nil:
		err = r.beginHandback(ctx, "Karpenter's Lease was deleted")
	case phase != state.Checking && !r.holdsLease():
		err = r.beginHandback(ctx, fmt.Sprintf("Karpenter's Lease was lost to %.100q", karpenter.HolderOf(r.lease)))
	}
	if err != nil {
		return err
	}
	return r.answer(ctx, karpenter.AnnotationHandback)
}

// releaseLease lets Karpenter lead, if the Lease still names us.
func (r *reconciler) releaseLease(ctx context.Context) error {
	return r.editLease(ctx, func(l *coordinationv1.Lease) {
		if karpenter.HolderOf(l) == r.holder() {
			karpenter.Release(l)
		}
	})
}

func (r *reconciler) renew(ctx context.Context) error {
	now, was := time.Now().UTC(), r.takeover.HeldUntil
	if !r.holdsLease() || was.Sub(now) > heldFor-renewEvery {
		return nil
	}
	err := r.editLease(ctx, func(l *coordinationv1.Lease) {
		if karpenter.HolderOf(l) == r.holder() {
			karpenter.Hold(l, r.holder(), now)
		}
	})
	if err != nil || !r.holdsLease() {
		return err
	}
	if err := r.update(ctx, func(t *state.Takeover, _ time.Time) { t.HeldUntil = now.Add(heldFor) }); err != nil || now.Before(was) {
		return err
	}
	return r.wakePools(ctx)
}

func (r *reconciler) beginHandback(ctx context.Context, cause string) error {
	if err := r.update(ctx, func(t *state.Takeover, now time.Time) { t.HandBack(cause, now) }); err != nil {
		return err
	}
	return r.wakePools(ctx)
}

// wakePools rewrites the cluster's pools when they begin or cease to be served. A launch or a move that was decided
// before then fails its version check, and what was worked out from them is worked out again.
func (r *reconciler) wakePools(ctx context.Context) error {
	config, err := r.run.Store.Snapshot(ctx)
	if err != nil {
		return err
	}
	return reconcile.InChunks(config.ClusterPools(), objectsPerChange, func(pools []*state.Pool) error {
		return r.commit(ctx, state.Scope{}, func(tx *state.Txn) {
			for _, p := range pools {
				if current := tx.Pool(p.Name); current != nil {
					tx.Put(current)
					r.run.Requeue(reconcile.Pools, p.Name)
				}
			}
		})
	})
}
