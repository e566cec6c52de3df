package provisioning

import (
	"context"
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// standbys returns the standby machines that pods could be bound to at once.
func (r reconciler) standbys(tx *state.Txn) (claims []*state.NodeClaim) {
	for _, name := range tx.PodPools() {
		if pool := tx.Pool(name); pool != nil {
			claims = append(claims, tx.AdoptableStandbys(pool)...)
		}
	}
	return slices.DeleteFunc(claims, func(c *state.NodeClaim) bool { return c.Node.Initialized.IsZero() || r.NodeOf(c) == nil })
}

// assignRoom stores the places that the plan has found on Nodes which kube-scheduler cannot use: those
// of standby machines, which are adopted, and those that stay unschedulable for the rest of their planned pods.
func (r reconciler) assignRoom(ctx context.Context) (adopted bool, _ error) {
	// early holds the machines that have a place for a pod which could be bound before their Node is initialized.
	placed, early := map[string]map[string]int{}, map[string]bool{}
	for _, where := range r.Plan.Placed {
		if where.Machine != "" && where.Node != "" {
			if placed[where.Machine] == nil {
				placed[where.Machine] = map[string]int{}
			}
			placed[where.Machine][where.Pod.Shape]++
			if n := r.Cluster().Node(where.Node); n != nil && where.Pod.Spec.NodeName == "" && n.IsToleratedBy(where.Pod) {
				early[where.Machine] = true
			}
		}
	}
	grown := r.ClaimsWhere(func(c *state.NodeClaim) bool {
		return c.Joining() && (!c.Node.Initialized.IsZero() || early[c.ID]) && !maps.Equal(r.plannedWith(c, placed[c.ID]), c.Workloads)
	})
	err := r.UpdateClaims(ctx, cycle.IDs(grown), func(tx *state.Txn, c *state.NodeClaim) { tx.SetPlannedPods(c, r.plannedWith(c, placed[c.ID])) })
	adopted = slices.ContainsFunc(r.standbys(r.Config), func(c *state.NodeClaim) bool { return placed[c.ID] != nil })
	if adopted || len(grown) > 0 {
		r.RequeueAfter(0)
	}
	if err != nil || !adopted {
		return false, err
	}
	return true, r.Update(ctx, state.Scope{AnyPool: true}, func(tx *state.Txn) error {
		chosen := slices.DeleteFunc(r.standbys(tx), func(c *state.NodeClaim) bool { return placed[c.ID] == nil })
		for _, c := range chosen[:min(len(chosen), provisioning.MaxStandbyChanges)] {
			tx.Adopt(c, state.Adopter{Kind: state.OwnedByPods, Workloads: placed[c.ID]})
		}
		return nil
	})
}

// plannedWith returns a machine's planned pods, raised to cover the pods that it has and some more.
func (r reconciler) plannedWith(c *state.NodeClaim, more map[string]int) map[string]int {
	if len(more) == 0 {
		return c.Workloads
	}
	plannedPods, bound := map[string]int{}, r.NodeOf(c).Shapes()
	maps.Copy(plannedPods, c.Workloads)
	for shape, count := range more {
		plannedPods[shape] = max(plannedPods[shape], bound[shape]+count)
	}
	return plannedPods
}
