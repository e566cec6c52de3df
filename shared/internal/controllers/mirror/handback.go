package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/mirror"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/restore"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// handBack lets go of the machines, drops the cluster's objects from the table, and releases the Lease.
// If the Lease is lost it writes no NodeClaim, since Karpenter would launch a machine for a new one.
func (r *reconciler) handBack(ctx context.Context) error {
	if r.isAsked(karpenter.AnnotationTakeover) && !r.takeover.RefusesTakeover() {
		return r.update(ctx, func(t *state.Takeover, now time.Time) {
			t.Enter(state.Checking, now)
			t.Cause, t.HeldUntil, t.AdoptAt = "", time.Time{}, time.Time{}
		})
	}
	if err := r.answer(ctx, karpenter.AnnotationTakeover); err != nil {
		return err
	}
	cluster, tx, err := r.read(ctx, karpenter.Served)
	if err != nil {
		return err
	}
	pairs, ofRequests, err := r.pairs(ctx, tx, cluster)
	if err != nil {
		return err
	}
	var unwritten error // it holds back only the machines that Karpenter would not know
	if r.holdsLease() {
		unwritten = r.leaveInOrder(ctx, tx, cluster, pairs)
	}
	if done, err := r.letGo(ctx, tx, cluster, pairs); err != nil || !done {
		return errors.Join(err, unwritten)
	}
	if done, err := r.dropObjects(ctx, tx, ofRequests); err != nil || !done {
		return err
	}
	if err := r.releaseLease(ctx); err != nil {
		return err
	}
	return r.update(ctx, func(t *state.Takeover, now time.Time) {
		t.Enter(state.NotTakenOver, now)
		t.HeldUntil, t.Unclaimed = time.Time{}, nil
	})
}

// leaveInOrder gives each machine the NodeClaim that Karpenter will know it by, and removes those of the machines that have ended.
func (r *reconciler) leaveInOrder(ctx context.Context, tx *state.Txn, cluster *karpenter.Cluster, pairs []*pair) error {
	machines, err := r.unclaimedMachines(ctx, withoutMachine(cluster, pairs))
	if err == nil {
		err = r.removeGone(ctx, machines)
	}
	if len(pairs) == 0 {
		return err
	}
	if err := r.stampObjects(ctx, tx, cluster); err != nil {
		return err
	}
	return errors.Join(err, r.showMachines(ctx, cluster, pairs))
}

// letGo reports whether Karpenter has all the machines. While we hold the Lease, none goes before all can, so that interruptions are still handled.
func (r *reconciler) letGo(ctx context.Context, tx *state.Txn, cluster *karpenter.Cluster, pairs []*pair) (done bool, _ error) {
	moves, err := r.run.Store.Moves(ctx)
	if err != nil {
		return false, err
	}
	overdue := tx.Now.Sub(r.takeover.Since) > state.HandbackSettleTimeout
	handback := mirror.Handback{Overdue: overdue, LeaseLost: !r.holdsLease()}
	if handback.Occupied, err = r.occupied(ctx, pairs); err != nil {
		return false, err
	}
	by, judged := map[mirror.Handover][]string{}, map[string]state.NodeStatus{}
	for _, p := range pairs {
		handover := mirror.HandoverOf(p.claim, p.object, moves, handback)
		by[handover], judged[p.claim.ID] = append(by[handover], p.claim.ID), p.claim.Node
	}
	err = r.run.UpdateClaims(ctx, by[mirror.End], func(tx *state.Txn, m state.ClaimLookup) error {
		if m.Claim != nil && m.Claim.Node == judged[m.Claim.ID] { // otherwise a cycle may have given it pods since
			tx.Drain(m.Claim, state.Unwanted, "the cluster was handed back before the machine came into use")
		}
		return r.fence(tx)
	})
	if err != nil {
		return false, err
	}
	busy, stranded := len(by[mirror.End])+len(by[mirror.Wait]), by[mirror.Stranded]
	if busy > 0 && !overdue {
		r.wait("%s: joining, draining or being replaced", plural.Count(busy, "machine"))
	} else if busy > 0 {
		r.waiting = fmt.Sprintf("%s: ending", plural.Count(busy, "machine"))
	}
	if len(stranded) > 0 {
		r.waiting = fmt.Sprintf("Karpenter cannot have machines without a NodeClaim: end them with `fleetwright delete nodeclaim %.400s`", strings.Join(stranded, " "))
	}
	done = busy+len(stranded) == 0
	if !done && r.holdsLease() {
		return false, nil
	}
	if tagged, err := r.confirmTags(ctx, by[mirror.Ready]); err != nil || !tagged {
		return false, err
	}
	if len(by[mirror.Ready]) > 0 { // a takeover must not find a machine that has lost our tags and still has its claim
		if err := r.setStranded(ctx, false); err != nil {
			return false, err
		}
	}
	if err := r.release(ctx, cluster, by[mirror.Ready]); err != nil || done || busy > 0 {
		return done, err
	}
	r.waiting += ", or keep them with `fleetwright takeover`"
	return false, r.setStranded(ctx, true)
}

func (r *reconciler) setStranded(ctx context.Context, stranded bool) error {
	if r.takeover.Stranded == stranded {
		return nil
	}
	return r.update(ctx, func(t *state.Takeover, _ time.Time) { t.Stranded = stranded })
}

// occupied finds the joining machines that have pods: a cycle may have bound some, and stopped before it opened the Node.
func (r *reconciler) occupied(ctx context.Context, pairs []*pair) (map[string]bool, error) {
	occupied := map[string]bool{}
	for _, p := range pairs {
		if !p.claim.Joining() || !p.claim.Joined() || mirror.IsShown(p.claim, p.object) {
			continue
		}
		pods, err := r.client.PodsOn(ctx, p.claim.Node.Name)
		if err != nil {
			return nil, err
		}
		occupied[p.claim.ID] = slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return (&scheduling.Pod{Pod: pod}).Reschedulable() })
	}
	return occupied, nil
}

// confirmTags reports whether EC2 shows Karpenter's tags on all the machines, and has the next run tag the others again.
// Ours cannot come off before then, and a machine that kept them without a claim would be collected as an orphan.
func (r *reconciler) confirmTags(ctx context.Context, ids []string) (bool, error) {
	instances, err := r.Cloud.Ownerships(ctx, ids)
	untagged := slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		i := instances[id]
		return i.Karpenter || i.Deployment != r.run.Deployment.Name || i.State.IsLeaving()
	})
	if err != nil || len(untagged) == 0 {
		return err == nil, err
	}
	r.waiting, r.next = "EC2 does not show Karpenter's tags on "+plural.Count(len(untagged), "machine"), time.Now().Add(poll)
	return false, r.run.UpdateClaims(ctx, untagged, func(tx *state.Txn, m state.ClaimLookup) error {
		if m.Claim != nil {
			tx.SetMirror(m.Claim, state.Mirror{})
		}
		return r.fence(tx)
	})
}

// release takes the tags off first: with them and without a claim, a machine would be collected as an orphan.
// Its Node is last, or it would be registered again.
func (r *reconciler) release(ctx context.Context, cluster *karpenter.Cluster, ids []string) error {
	// A crash may have left machines tagged that never got a claim.
	objects := slices.Sorted(maps.Keys(byInstance(cluster.Claims)))
	stored, err := r.run.Store.LookUpClaims(ctx, objects...)
	if err != nil {
		return err
	}
	theirs := slices.Concat(ids, slices.DeleteFunc(objects, func(id string) bool { return stored[id].Claim != nil }))
	if err := r.Cloud.Disown(ctx, theirs); err != nil {
		return fmt.Errorf("removing the deployment's tags: %w", err)
	}
	err = r.run.UpdateClaims(ctx, ids, func(tx *state.Txn, m state.ClaimLookup) error {
		if m.Claim != nil {
			tx.LetGo(m, r.run.Deployment.Prefix())
		}
		return r.fence(tx)
	})
	if err != nil {
		return err
	}
	nodes, err := r.nodesByInstance(ctx, slices.Sorted(slices.Values(theirs)))
	if err != nil {
		return err
	}
	return each(theirs, func(id string) error {
		if n := nodes[id]; n != nil && n.Labels[api.LabelDeployment] == r.run.Deployment.Name {
			onNode := kube.Selector("spec.nodeName=" + n.Name)
			if err := restore.Owners(ctx, r.run.Log, r.client, onNode); err != nil {
				return err
			}
			if err := restore.Costs(ctx, r.client, onNode); err != nil { // a cost that stays only orders a scale-down
				r.run.Log.WarnContext(ctx, "pods may still have our deletion costs", "node", n.Name, "error", err)
			}
			return r.editNode(ctx, n.Name, string(n.UID), mirror.HandBackNode)
		}
		return nil
	})
}

// dropObjects deletes the cluster's objects from the table. It reports whether no launch has come in between.
func (r *reconciler) dropObjects(ctx context.Context, config *state.Txn, ofRequests map[string]int) (done bool, _ error) {
	for _, p := range config.ClusterPools() {
		err := r.commit(ctx, state.Scope{Pools: []string{p.Name}}, func(tx *state.Txn) {
			u := tx.UsageOf(p.Name)
			if done = u.Machines <= ofRequests[p.Name] && len(u.InFlight) == 0; done {
				tx.Check(u)
				tx.DeleteFromCluster(api.Ref{Kind: api.KindNodePool, Name: p.Name})
			}
		})
		if err != nil {
			return false, err
		}
		if r.run.Requeue(reconcile.Pools, p.Name); !done {
			r.waiting, r.next = fmt.Sprintf("a launch in pool %q is still open", p.Name), time.Now().Add(poll)
			return false, nil
		}
	}
	for _, ref := range mirror.Stored(config.Snapshot) {
		if err := r.commit(ctx, state.Scope{Objects: []api.Ref{ref}}, func(tx *state.Txn) { mirror.Drop(tx, ref) }); err != nil {
			return false, err
		}
		r.requeueObject(ref)
	}
	return true, nil
}
