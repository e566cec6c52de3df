// Package noderelease takes our finalizer off the cluster's Nodes when the pods function is about to be removed.
// Nothing else would, and a Node that has it could then never be deleted. It also undoes what we have done to pods.
package noderelease

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/registration"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/restore"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const concurrentPatches = 16

// Reconcile releases the Nodes if the teardown is waiting for that, and tells it so. The teardown asks again after a failure.
func Reconcile(ctx context.Context, run *reconcile.Run, connect func(context.Context) (*kube.Client, error)) error {
	tx, err := run.Store.Begin(ctx, state.Scope{})
	if err != nil {
		return err
	}
	if !tx.Now.Before(tx.Freeze().ReleaseNodesBy) {
		return tx.Err()
	}
	// A cycle that began before the request may still release a pod, so the teardown is left to ask again.
	inCycle := tx.Cluster().Held(tx.Now)
	if !inCycle {
		tx.Put(tx.Cluster()) // a cycle that has yet to take the lease must now begin again
		if err := run.Commit(ctx, tx); err != nil {
			return err
		}
	}
	client, err := connect(ctx)
	if err != nil {
		return err
	}
	// The costs are last: a large cluster may have more of them than there is time for, and one that stays only orders a scale-down.
	err = errors.Join(tx.Err(), restore.Owners(ctx, run.Log, client, kube.Bound), release(ctx, client, run.Deployment.Name), restore.Costs(ctx, client, kube.Bound))
	if err != nil || inCycle {
		return err
	}
	return run.Update(ctx, state.Scope{}, func(tx *state.Txn) error {
		tx.MarkNodesReleased()
		return nil
	})
}

func release(ctx context.Context, client *kube.Client, deployment string) error {
	var held []*corev1.Node
	_, err := client.List(ctx, kube.Nodes, "", func(o runtime.Object) {
		if n := o.(*corev1.Node); n.Labels[api.LabelDeployment] == deployment && slices.Contains(n.Finalizers, registration.Finalizer) {
			held = append(held, n)
		}
	})
	if err != nil {
		return err
	}
	var patches errgroup.Group
	patches.SetLimit(concurrentPatches)
	for _, n := range held {
		patches.Go(func() error {
			_, err := client.UpdateNode(ctx, n, registration.RemoveFinalizer)
			return err
		})
	}
	return patches.Wait()
}
