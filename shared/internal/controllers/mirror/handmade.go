package mirror

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/explain"
	"github.com/fleetwright/fleetwright/shared/internal/decide/mirror"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/launch"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// launchTimeout is Karpenter's. A NodeClaim that has had no machine for so long is deleted.
const launchTimeout = 5 * time.Minute

// serveUnlaunched launches the NodeClaims that were made by hand. Those that Karpenter made and did not get to launch
// are removed, since their pods are planned for afresh. The configuration must have been read before the table's claims.
func (r *reconciler) serveUnlaunched(ctx context.Context, config *state.Txn, claims []*karpenter.NodeClaim) error {
	claims = slices.DeleteFunc(slices.Clone(claims), func(o *karpenter.NodeClaim) bool { return o.InstanceID() != "" })
	if len(claims) == 0 {
		return nil
	}
	launching := ordersInFlight(config)
	var errs []error
	var all []*demand
	var valid []launch.Demand
	for _, o := range claims {
		if o.Pool() != nil || o.DeletionTimestamp != nil {
			errs = append(errs, r.remove(ctx, o))
		} else if !launching[string(o.UID)] {
			d := &demand{object: o, fence: r.fence}
			if d.Order, d.why = mirror.OrderOf(config.Snapshot, o); d.why.Code == "" {
				valid = append(valid, d)
			}
			all = append(all, d)
		}
	}
	r.Launcher.Provision(ctx, r.run.NewSession(), nil, valid)
	return errors.Join(append(errs, each(all, func(d *demand) error { return r.showFailure(ctx, d) }))...)
}

// ordersInFlight returns the UIDs of the NodeClaims whose launches were open when the configuration was read.
func ordersInFlight(config *state.Txn) map[string]bool {
	orders := map[string]bool{}
	for _, p := range config.ClusterPools() {
		for _, open := range config.UsageOf(p.Name).InFlight {
			orders[open.Order] = true
		}
	}
	return orders
}

func (r *reconciler) showFailure(ctx context.Context, d *demand) error {
	o, now := d.object, time.Now()
	if d.why.Code == "" {
		return nil
	}
	if now.Sub(o.CreationTimestamp.Time) > launchTimeout && now.Sub(r.takeover.Since) > launchTimeout {
		event := claimEvent(o, explain.Event{Type: corev1.EventTypeWarning, Reason: "InsufficientCapacityError", Message: d.why.Message})
		return errors.Join(r.client.CreateEvent(ctx, event), r.remove(ctx, o))
	}
	_, err := kube.Edit(ctx, r.client, pathOf(o)+"/status", o, func(o *karpenter.NodeClaim) { mirror.SetUnlaunched(o, d.why, now) })
	return unlessChanged(err)
}

// dropStandalonePools deletes those that no NodeClaim and no machine needs.
func (r *reconciler) dropStandalonePools(ctx context.Context, config *state.Txn, cluster *karpenter.Cluster) error {
	var errs []error
	for _, p := range config.ClusterPools() {
		if !mirror.IsStandalone(&p.ObjectMeta) || slices.ContainsFunc(cluster.Claims, func(o *karpenter.NodeClaim) bool { return mirror.PoolOf(o) == p.Name }) {
			continue
		}
		errs = append(errs, r.commit(ctx, state.Scope{Pools: []string{p.Name}}, func(tx *state.Txn) {
			if u := tx.UsageOf(p.Name); u.Idle() && !tx.PoolRecord(p.Name).Deleting() {
				tx.Check(u)
				tx.DeleteFromCluster(api.Ref{Kind: api.KindNodePool, Name: p.Name})
				r.run.Requeue(reconcile.Pools, p.Name)
			}
		}))
	}
	return errors.Join(errs...)
}

// demand is one NodeClaim. It implements launch.Demand.
type demand struct {
	mirror.Order
	object *karpenter.NodeClaim
	fence  func(*state.Txn) error
	asked  int
	why    state.Reason
}

func (d *demand) Scope() state.Scope { return state.Scope{Pools: []string{d.Demand.Pool}} }

func (d *demand) Next(_ context.Context, turn launch.Turn) (*state.Launch, state.Reason, error) {
	if d.asked > turn.Shortfall {
		return nil, state.Reason{}, nil
	}
	d.Demand.History = turn.History
	l, why := turn.Planner.Next(turn.Txn, d.Demand)
	if l != nil {
		d.Apply(&l.ClaimTemplate)
	}
	return l, why, d.fence(turn.Txn)
}

func (d *demand) Opened(*state.Launch) { d.asked++ }

func (d *demand) Finish(_ *state.Txn, why state.Reason) { d.why = why }

func (*demand) Postpone() {} // the next run finds the NodeClaim as it was
