package mirror

import (
	"cmp"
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
	"github.com/fleetwright/fleetwright/shared/internal/decide/registration"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// gapPerClaim spaces out the comparison of all claims, whose cost grows with the cluster. A thousand are compared every ten seconds at most.
const gapPerClaim = 10 * time.Millisecond

// showTimeout leaves a run the time to store what it has shown. Otherwise each run would begin with the same machines, and none would finish.
const showTimeout = 15 * time.Second

// pair is a machine of one of the cluster's pools, and its NodeClaim if it has one.
type pair struct {
	claim  *state.NodeClaim
	object *karpenter.NodeClaim
	// consolidatable is left false in a handback, so that Karpenter judges that for itself.
	consolidatable bool
	// mirror and deletion are what the table is to learn.
	mirror   state.Mirror
	deletion mirror.Deletion
	// recheck is set if this run has failed to bring the NodeClaim in line, or has changed it, perhaps after somebody else did.
	recheck bool
}

// pairVersions is equal for two readings of a pair between which nothing has changed that its NodeClaim shows.
type pairVersions struct {
	id, object     string
	claim          int64
	consolidatable bool
	deletion       mirror.Deletion
}

func (p *pair) versions() pairVersions {
	v := pairVersions{id: p.claim.ID, claim: p.claim.Version, consolidatable: p.consolidatable, deletion: p.deletion}
	if p.object != nil {
		v.object = p.object.ResourceVersion
	}
	return v
}

// isSettled reports whether a pair needs no call until one of its versions changes.
func (p *pair) isSettled() bool {
	return !p.recheck && p.object != nil && p.mirror == state.Mirror{UID: string(p.object.UID), Node: p.claim.Node.UID}
}

// pairs leaves out the machines of requests, which a pool may have from before it came from the cluster.
func (r *reconciler) pairs(ctx context.Context, tx *state.Txn, cluster *karpenter.Cluster) (pairs []*pair, ofRequests map[string]int, _ error) {
	objects, ofRequests := byInstance(cluster.Claims), map[string]int{}
	unlaunched := map[string]*karpenter.NodeClaim{}
	for _, o := range cluster.Claims {
		if o.InstanceID() == "" {
			unlaunched[string(o.UID)] = o
		}
	}
	for _, p := range tx.ClusterPools() {
		for c, err := range r.run.Store.Claims(ctx, p.Name) {
			if err != nil {
				return nil, nil, err
			}
			if c.Owner == state.OwnedByRequest {
				ofRequests[p.Name]++
				continue
			}
			both := &pair{claim: c, object: cmp.Or(objects[c.ID], unlaunched[c.Order]), mirror: c.Mirror}
			delete(unlaunched, c.Order)
			both.deletion = mirror.DeletionOf(c, both.object, cluster, p)
			pairs = append(pairs, both)
		}
	}
	return pairs, ofRequests, nil
}

// withoutMachine returns the NodeClaims that are in no pair.
func withoutMachine(cluster *karpenter.Cluster, pairs []*pair) []*karpenter.NodeClaim {
	paired := map[*karpenter.NodeClaim]bool{}
	for _, p := range pairs {
		paired[p.object] = true
	}
	return slices.DeleteFunc(slices.Clone(cluster.Claims), func(o *karpenter.NodeClaim) bool { return paired[o] })
}

// serveClaims gives each machine a NodeClaim, and each NodeClaim a machine or an end.
func (r *reconciler) serveClaims(ctx context.Context, tx *state.Txn, cluster *karpenter.Cluster) error {
	pairs, _, err := r.pairs(ctx, tx, cluster)
	if err != nil {
		return err
	}
	var report state.SavingsReport
	if err := r.run.Store.Fill(ctx, &report); err != nil {
		return err
	}
	moves, err := r.run.Store.Moves(ctx)
	if err != nil {
		return err
	}
	consolidatable := mirror.Consolidatable(&report, moves)
	for _, p := range pairs {
		p.consolidatable = consolidatable[p.claim.ID]
	}
	unpaired := withoutMachine(cluster, pairs)
	// A machine that has ended loses its NodeClaim before its replacement gets one, or the pool would seem to be over its limit.
	machines, err := r.unclaimedMachines(ctx, unpaired)
	errs := []error{err, r.removeGone(ctx, machines), r.showMachines(ctx, cluster, pairs)}
	refusals, err := r.adopt(ctx, tx, cluster, machines)
	if len(refusals) > 0 {
		errs = append(errs, errors.New(strings.Join(refusals, "\n")))
	}
	r.announce(ctx, eventsOf(cluster, pairs, &report))
	return errors.Join(append(errs, err, r.serveUnlaunched(ctx, tx, unpaired), r.dropStandalonePools(ctx, tx, cluster))...)
}

// showMachines brings the NodeClaims in line with their machines, and drains the machines whose NodeClaims have been deleted.
func (r *reconciler) showMachines(ctx context.Context, cluster *karpenter.Cluster, pairs []*pair) error {
	if cluster.CRDs[api.KindNodeClaim] == nil {
		return fmt.Errorf("machines have no NodeClaims, since the CRD %s is missing: apply it again", karpenter.NodeClaims.CRD())
	}
	showing, cancel := context.WithTimeout(ctx, showTimeout)
	defer cancel()
	due := slices.DeleteFunc(slices.Clone(pairs), func(p *pair) bool { return r.shown[p.versions()] })
	showErr := each(due, func(p *pair) error {
		before, err := p.versions(), showing.Err()
		if err == nil {
			err = r.show(showing, cluster, p)
		}
		if p.recheck = err != nil || p.versions() != before; unlessChanged(err) != nil {
			return fmt.Errorf("machine %s: %w", p.claim.ID, err)
		}
		return nil
	})
	changed := map[string]*pair{}
	r.shown = map[pairVersions]bool{}
	for _, p := range pairs {
		if p.mirror != p.claim.Mirror || p.deletion == mirror.Drain {
			changed[p.claim.ID] = p
		} else if p.isSettled() {
			r.shown[p.versions()] = true
		}
	}
	if errors.Is(showErr, context.DeadlineExceeded) && showing.Err() != nil && len(changed) > 0 { // it is slow work, and no failure
		showErr = nil
		r.wait("machines are getting their NodeClaims")
	}
	return errors.Join(showErr, r.run.UpdateClaims(ctx, slices.Sorted(maps.Keys(changed)), func(tx *state.Txn, m state.ClaimLookup) error {
		if p := changed[m.Index.ID]; m.Claim != nil {
			tx.SetMirror(m.Claim, p.mirror)
			if p.deletion == mirror.Drain {
				tx.Drain(m.Claim, state.Deleted, "its NodeClaim was deleted")
			}
			p.claim = m.Claim
		}
		return r.fence(tx)
	}))
}

func (r *reconciler) show(ctx context.Context, cluster *karpenter.Cluster, p *pair) error {
	c, o := p.claim, p.object
	var err error
	switch pool := cluster.Live(api.KindNodePool, c.Pool); {
	case p.deletion == mirror.Detach:
		return r.detach(ctx, p)
	case o != nil:
		o, err = edit(ctx, r.client, pathOf(o), "", o, func(o *karpenter.NodeClaim) { mirror.SetClaimMetadata(o, c) })
	case p.deletion == mirror.NotDeleted && c.Active() && cluster.Defines(api.KindNodeClaim) && (pool != nil || !mirror.HasPool(c)):
		o, err = kube.Create(ctx, r.client, karpenter.NodeClaims.Path(), mirror.NewNodeClaim(c, pool))
	default:
		return nil
	}
	if err == nil {
		o, err = edit(ctx, r.client, pathOf(o), "/status", o, func(o *karpenter.NodeClaim) { mirror.SetClaimStatus(o, c, p.consolidatable, time.Now()) })
	}
	if err != nil {
		return err
	}
	p.object = o
	if !c.Active() && o.DeletionTimestamp == nil { // so that Karpenter would finish what we have begun
		err = r.client.Delete(ctx, pathOf(o), o.UID)
	}
	return errors.Join(err, r.link(ctx, p))
}

// link tags a machine only once its NodeClaim names it: Karpenter terminates, with no drain, what has its tags and no claim.
func (r *reconciler) link(ctx context.Context, p *pair) error {
	c, o, d := p.claim, p.object, r.run.Deployment
	if p.mirror.UID != string(o.UID) {
		if err := r.Cloud.Retag(ctx, []string{c.ID}, karpenter.Tags(d.Cluster, c.Class(), c.Labels[requirement.NodePool], o.Name), nil); err != nil {
			return unlessHidden(err)
		}
		p.mirror = state.Mirror{UID: string(o.UID)}
	}
	if p.mirror.Node == c.Node.UID {
		return nil
	}
	err := r.editNode(ctx, c.Node.Name, c.Node.UID, func(n *corev1.Node) { mirror.Attach(n, o, c, d.Name) })
	if err == nil {
		p.mirror.Node = c.Node.UID
	}
	return err
}

// detach lets a NodeClaim go without its Node.
func (r *reconciler) detach(ctx context.Context, p *pair) error {
	if err := r.editNode(ctx, p.claim.Node.Name, p.claim.Node.UID, mirror.DetachNode); err != nil {
		return err
	}
	_, err := edit(ctx, r.client, pathOf(p.object), "", p.object, mirror.RemoveFinalizer)
	p.object = nil
	return err
}

// editNode does nothing if that Node is gone.
func (r *reconciler) editNode(ctx context.Context, name, uid string, change func(*corev1.Node)) error {
	if name == "" {
		return nil
	}
	_, err := kube.EditLatest(ctx, r.client, kube.NodePath(name), func(n *corev1.Node) {
		if string(n.UID) == uid {
			change(n)
		}
	})
	return err
}

// removeGone deletes the NodeClaims whose machines have ended, each after its Node.
func (r *reconciler) removeGone(ctx context.Context, machines []mirror.Machine) error {
	return each(machines, func(m mirror.Machine) error {
		if !m.IsGone(time.Now()) || m.IsHidden() && m.Node != nil && registration.IsReady(m.Node) {
			return nil
		}
		if n := m.Node; n != nil {
			if err := r.client.DeleteNode(ctx, n); err != nil {
				return err
			}
			if err := r.editNode(ctx, n.Name, string(n.UID), registration.RemoveFinalizers); unlessChanged(err) != nil {
				return err
			}
		}
		return r.remove(ctx, m.Object)
	})
}

func (r *reconciler) remove(ctx context.Context, o *karpenter.NodeClaim) error {
	o, err := edit(ctx, r.client, pathOf(o), "", o, mirror.RemoveFinalizer)
	if err == nil {
		err = r.client.Delete(ctx, pathOf(o), o.UID)
	}
	return unlessChanged(err)
}

func pathOf(o *karpenter.NodeClaim) string { return karpenter.NodeClaims.PathOf(o.Name) }

// unlessHidden drops the error about a machine that EC2 does not show yet. Its next change of state brings on another run.
func unlessHidden(err error) error {
	if errors.Is(err, compute.ErrNotFound) {
		return nil
	}
	return err
}
