package mirror

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/mirror"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func byInstance(claims []*karpenter.NodeClaim) map[string]*karpenter.NodeClaim {
	all := map[string]*karpenter.NodeClaim{}
	for _, o := range claims {
		if id := o.InstanceID(); id != "" && (all[id] == nil || o.CreationTimestamp.Before(&all[id].CreationTimestamp)) { // a copy of a claim does not displace it
			all[id] = o
		}
	}
	return all
}

// nodesByInstance finds the Nodes of some machines, whose ids are sorted. It keeps no more than it must, since the pods' view takes most of the memory.
func (r *reconciler) nodesByInstance(ctx context.Context, ids []string) (map[string]*corev1.Node, error) {
	nodes := map[string]*corev1.Node{}
	_, err := r.client.List(ctx, kube.Nodes, "", func(o runtime.Object) {
		n := o.(*corev1.Node)
		if i, wanted := slices.BinarySearch(ids, path.Base(n.Spec.ProviderID)); wanted {
			n.ManagedFields, n.Status.Images = nil, nil
			nodes[ids[i]] = n
		}
	})
	return nodes, err
}

// unclaimedMachines describes the machines of those NodeClaims that have no claim in the table.
func (r *reconciler) unclaimedMachines(ctx context.Context, claims []*karpenter.NodeClaim) (machines []mirror.Machine, _ error) {
	objects := byInstance(claims)
	ids := slices.Sorted(maps.Keys(objects))
	stored, err := r.run.Store.LookUpClaims(ctx, ids...)
	if ids = slices.DeleteFunc(ids, func(id string) bool { return stored[id].Claim != nil }); err != nil || len(ids) == 0 {
		return nil, err
	}
	instances, err := r.Cloud.Ownerships(ctx, ids)
	if err != nil {
		return nil, err
	}
	nodes, err := r.nodesByInstance(ctx, ids)
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		machines = append(machines, mirror.Machine{Object: objects[id], Instance: instances[id], Node: nodes[id]})
	}
	return machines, nil
}

// adoptable divides the machines that run into those that we may take, and the reasons against the others.
func (r *reconciler) adoptable(tx *state.Txn, machines []mirror.Machine) (ours []mirror.Machine, refusals []string) {
	for _, m := range machines {
		if m.IsHidden() || m.IsGone(tx.Now) {
			continue
		}
		if why := m.WhyNotAdoptable(tx.Snapshot, r.run.Deployment.Name); why != "" {
			refusals = append(refusals, fmt.Sprintf("NodeClaim/%s cannot be adopted: %s", m.Object.Name, why))
		} else {
			ours = append(ours, m)
		}
	}
	return ours, refusals
}

func (r *reconciler) adopter(ctx context.Context, tx *state.Txn, cluster *karpenter.Cluster) (mirror.Adopter, error) {
	planner, err := r.run.Planner(ctx, tx.Catalog())
	if err != nil {
		return mirror.Adopter{}, err
	}
	return mirror.Adopter{Txn: tx, Cluster: cluster, Appraiser: planner.Appraiser(tx), Hasher: r.Hasher, ClusterName: r.run.Deployment.Cluster}, nil
}

// rehearseAdoption lists the machines that could not be adopted, and those that we would replace though a Karpenter at work keeps them.
func (r *reconciler) rehearseAdoption(ctx context.Context, tx *state.Txn, cluster *karpenter.Cluster) ([]string, error) {
	machines, err := r.unclaimedMachines(ctx, cluster.Claims)
	if err != nil {
		return nil, err
	}
	machines, refusals := r.adoptable(tx, machines)
	if len(machines) == 0 || !karpenter.IsLed(r.lease, tx.Now) {
		return refusals, nil
	}
	adopter, err := r.adopter(ctx, tx, cluster)
	if err != nil {
		return nil, err
	}
	for _, m := range machines {
		c := adopter.ClaimOf(m)
		if c.Drift.Reason != "" && c.PriorDrift == "" && !m.Object.Status.Conditions.IsTrue(api.Drifted) && m.Object.DeletionTimestamp == nil {
			refusals = append(refusals, fmt.Sprintf("NodeClaim/%s would be replaced, though Karpenter sees no drift (%s): "+
				"try again in a few minutes, or pin that value in its class", m.Object.Name, c.Drift.Message))
		}
	}
	return refusals, tx.Err()
}

// adopt tags machines before it stores their claims, so that every claim's machine is one that we may terminate. It returns the reasons against the rest.
func (r *reconciler) adopt(ctx context.Context, config *state.Txn, cluster *karpenter.Cluster, machines []mirror.Machine) ([]string, error) {
	machines, refusals := r.adoptable(config, machines)
	type place struct{ class, pool string }
	var places []place
	untagged := map[place][]string{}
	for _, m := range machines {
		if at := (place{m.Object.Spec.NodeClassRef.Name, m.Pool()}); m.Instance.Deployment == "" {
			if untagged[at] = append(untagged[at], m.Instance.ID); len(untagged[at]) == 1 {
				places = append(places, at)
			}
		}
	}
	for _, at := range places {
		if err := r.Cloud.Own(ctx, untagged[at], at.class, at.pool); err != nil {
			return refusals, fmt.Errorf("tagging the machines of pool %q: %w", at.pool, err)
		}
	}
	return refusals, reconcile.InChunks(machines, objectsPerChange, func(chunk []mirror.Machine) error {
		return r.run.Update(ctx, state.Scope{Prices: true}, func(tx *state.Txn) error { return r.storeClaims(ctx, tx, cluster, chunk) })
	})
}

func (r *reconciler) storeClaims(ctx context.Context, tx *state.Txn, cluster *karpenter.Cluster, machines []mirror.Machine) error {
	var ids []string
	for _, m := range machines {
		ids = append(ids, m.Instance.ID)
	}
	stored, err := r.run.Store.LookUpClaims(ctx, ids...)
	if err != nil {
		return err
	}
	adopter, err := r.adopter(ctx, tx, cluster)
	if err != nil {
		return err
	}
	machines, _ = r.adoptable(tx, machines)
	for _, m := range machines {
		if found := stored[m.Instance.ID]; found.Claim == nil {
			tx.TakeOver(adopter.ClaimOf(m), found.Index)
			r.run.RequeueCluster(m.Instance.ID)
		}
	}
	return r.fence(tx)
}
