package mirror

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/mirror"
	"github.com/fleetwright/fleetwright/shared/internal/model/condition"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// resolveTimeout lets a new instance profile reach EC2 before a class counts as one that we cannot launch from.
	resolveTimeout = 90 * time.Second
	// stopTime is twice the time in which a Karpenter that cannot renew its Lease has exited.
	stopTime = 30 * time.Second
	// takeoverTimeout is how long a phase of the takeover may go on failing before Karpenter gets the cluster back.
	takeoverTimeout = 5 * time.Minute
	// maxUnclaimed bounds the record.
	maxUnclaimed = 100
)

// check tries all that can be tried while Karpenter leads, with the workers' own rights, and then takes the Lease.
func (r *reconciler) check(ctx context.Context) error {
	cluster, tx, err := r.read(ctx, karpenter.Served)
	if err != nil {
		return err
	}
	refusals := slices.Concat(mirror.CheckLease(r.lease, r.holder(), tx.Now), mirror.Check(tx.Snapshot, cluster))
	if len(refusals) > 0 {
		return r.refuse(ctx, refusals)
	}
	if _, tx, err = r.importObjects(ctx, tx, r.importer(cluster), cluster.Objects); err != nil {
		return err
	}
	if refusals = unresolved(tx, cluster); len(refusals) > 0 {
		if tx.Now.Sub(r.takeover.Since) > resolveTimeout {
			return r.refuse(ctx, refusals)
		}
		r.wait("%s", refusals[0])
		return nil
	}
	if refusals, err = r.rehearseAdoption(ctx, tx, cluster); err != nil {
		return err
	} else if len(refusals) > 0 {
		return r.refuse(ctx, refusals)
	}
	return r.takeLease(ctx)
}

func (r *reconciler) refuse(ctx context.Context, refusals []string) error {
	return r.beginHandback(ctx, strings.Join(refusals, "\n"))
}

// unresolved lists the classes that are not Ready here, though they are for Karpenter or have machines.
func unresolved(tx *state.Txn, cluster *karpenter.Cluster) (refusals []string) {
	for _, class := range tx.AllClasses() {
		o := cluster.Live(api.KindNodeClass, class.Name)
		inUse := slices.ContainsFunc(cluster.Claims, func(c *karpenter.NodeClaim) bool { return c.Spec.NodeClassRef.Name == class.Name })
		if o != nil && !class.Ready() && (inUse || o.Status.Conditions.IsTrue(api.Ready)) {
			cause := condition.Cause(class.Status.Conditions)
			refusals = append(refusals, fmt.Sprintf("%s is not ready: %s: %s", o.Ref(), cause.Reason, cause.Message))
		}
	}
	return refusals
}

func (r *reconciler) takeLease(ctx context.Context) error {
	now, led := time.Now().UTC(), false
	err := r.editLease(ctx, func(l *coordinationv1.Lease) {
		led = karpenter.IsLed(l, now) // after a crash that is our own lead, which may have only just begun
		karpenter.Hold(l, r.holder(), now)
	})
	if err != nil || !r.holdsLease() {
		return err
	}
	return r.update(ctx, func(t *state.Takeover, taken time.Time) {
		if t.Phase == state.Checking { // the teardown may have asked for a handback
			t.Enter(state.Adopting, taken)
		}
		t.HeldUntil, t.AdoptAt = now.Add(heldFor), taken
		if led {
			t.AdoptAt = taken.Add(stopTime)
		}
	})
}

// takeOver adopts Karpenter's machines once it has stopped. No pool is served before all of them count.
func (r *reconciler) takeOver(ctx context.Context) error {
	if time.Now().Before(r.takeover.AdoptAt) {
		r.wait("Karpenter is stopping")
		return nil
	}
	cluster, tx, err := r.read(ctx, karpenter.Served)
	if err != nil {
		return err
	}
	// An edit since Karpenter stopped waits until the machines are adopted, so that it drifts them.
	// Applied objects keep their place until the phase Serving, so that a takeover which gives up leaves them as they were.
	unknown := slices.DeleteFunc(slices.Clone(cluster.Objects), func(o *karpenter.Object) bool { return tx.ObjectRecord(o.Ref()).FromCluster() })
	if _, tx, err = r.importObjects(ctx, tx, r.importer(cluster), unknown); err != nil {
		return err
	}
	if _, _, err := r.importBuffers(ctx, tx); err != nil { // or their Nodes would count as empty
		return err
	}
	machines, err := r.unclaimedMachines(ctx, cluster.Claims)
	if err != nil {
		return err
	}
	if _, err := r.adopt(ctx, tx, cluster, machines); err != nil {
		return err
	}
	if slices.ContainsFunc(machines, func(m mirror.Machine) bool { return m.IsHidden() && !m.IsGone(tx.Now) }) && tx.Now.Sub(r.takeover.AdoptAt) < time.Minute {
		r.wait("EC2 does not show all of Karpenter's new machines yet")
		return nil
	}
	unclaimed, err := r.Cloud.KarpenterInstances(ctx)
	if err != nil {
		return err
	}
	claimed := byInstance(cluster.Claims)
	unclaimed = slices.DeleteFunc(unclaimed, func(id string) bool { return claimed[id] != nil })
	err = r.update(ctx, func(t *state.Takeover, now time.Time) {
		if t.Phase == state.Adopting {
			t.Enter(state.Serving, now)
		}
		t.Unclaimed = unclaimed[:min(len(unclaimed), maxUnclaimed)]
	})
	if err != nil {
		return err
	}
	r.claimsDue = time.Time{}
	return r.wakePools(ctx)
}
