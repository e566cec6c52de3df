package registration

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/drain"
	"github.com/fleetwright/fleetwright/shared/internal/decide/registration"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	ec2Timeout = 10 * time.Second
	// A Node without a claim is looked up again after as long as it has existed, within these bounds.
	minRecheck = 5 * time.Second
	maxRecheck = time.Hour
	// neverRecorded is the age at which no claim is still to come for a Node, unless its launch is open.
	neverRecorded = time.Hour
)

// matchNodes adds to the inventory the claims of the Nodes that need attention.
func (r reconciler) matchNodes(ctx context.Context, gone []string) error {
	var nodes []*scheduling.Node
	known := map[types.UID]time.Time{}
	for _, n := range r.Cluster().Nodes() {
		named := slices.Contains(gone, n.InstanceID())
		if recheck := r.claimless[n.UID]; time.Now().Before(recheck) && time.Until(recheck) <= longestRecheck(n) && !named && !isAwaitingUs(n) {
			known[n.UID] = recheck
		} else if r.mayBeOurs(n) && (named || !isSettled(n.Node)) {
			nodes = append(nodes, n)
		}
	}
	r.claimless = known
	return r.lookUp(ctx, nodes)
}

func (r reconciler) mayBeOurs(n *scheduling.Node) bool {
	return strings.HasPrefix(n.InstanceID(), "i-") && cmp.Or(n.Labels[api.LabelDeployment], r.Run.Deployment.Name) == r.Run.Deployment.Name
}

// isSettled reports whether a Node is ours, at work, and in need of nothing.
func isSettled(n *corev1.Node) bool {
	return registration.IsRegistered(n) && registration.IsInitialized(n) && registration.IsReady(n) &&
		!registration.IsClosed(n) && !drain.IsTainted(n) && n.DeletionTimestamp == nil
}

func isAwaitingUs(n *scheduling.Node) bool {
	return n.DeletionTimestamp != nil && slices.Contains(n.Finalizers, registration.Finalizer)
}

// longestRecheck is short for a Node with our label, which one of Karpenter's gets in a takeover.
func longestRecheck(n *scheduling.Node) time.Duration {
	if n.Labels[api.LabelDeployment] != "" {
		return time.Minute
	}
	return maxRecheck
}

// lookUp reads the claims of Nodes, and clears away those of ours that have none.
func (r reconciler) lookUp(ctx context.Context, nodes []*scheduling.Node) error {
	if err := r.ReadClaims(ctx, instancesOf(nodes)); err != nil {
		return err
	}
	var ours []*scheduling.Node
	for _, n := range nodes {
		if r.Claims[n.InstanceID()] != nil {
			continue
		}
		if n.Labels[api.LabelDeployment] != "" {
			ours = append(ours, n)
		}
		r.claimless[n.UID] = time.Now().Add(min(max(time.Since(n.CreationTimestamp.Time), minRecheck), longestRecheck(n)))
	}
	return r.removeNodes(ctx, ours)
}

// removeNodes deletes the Nodes whose machines are gone. That they have no claim is not proof: the table may be a new one.
func (r reconciler) removeNodes(ctx context.Context, nodes []*scheduling.Node) error {
	if len(nodes) == 0 {
		return nil
	}
	call, cancel := context.WithTimeout(ctx, ec2Timeout)
	defer cancel()
	instances, err := r.Cloud.Instances(call, instancesOf(nodes))
	if err != nil {
		r.NoteFailure(err)
		return nil
	}
	byID := map[string]compute.Instance{}
	for _, instance := range instances {
		byID[instance.ID] = instance
	}
	var gone []*scheduling.Node
	edits := map[*scheduling.Node]func(*corev1.Node){}
	for _, n := range nodes {
		instance := byID[n.InstanceID()]
		s, old := instance.State, time.Since(n.CreationTimestamp.Time) > neverRecorded
		hidden := s == "" && !registration.IsReady(n.Node) && (registration.IsRegistered(n.Node) || old)
		deleted := n.DeletionTimestamp != nil && !slices.Contains(n.Finalizers, karpenter.Finalizer) // one that was handed back is Karpenter's to drain
		if s.IsLeaving() || hidden || deleted {
			gone = append(gone, n)
		} else if old && !r.isOpen(instance.Launch) { // it may yet be recorded as a standby, which must have no pods
			edits[n] = registration.Open
		}
	}
	if err := r.EditNodes(ctx, edits); err != nil {
		return err
	}
	return r.deleteNodes(ctx, gone)
}

// isOpen reports whether a launch has yet to record its machines.
func (r reconciler) isOpen(launchID string) bool {
	return slices.ContainsFunc(r.Config.PoolNames(), func(pool string) bool {
		_, inFlight := r.Config.UsageOf(pool).InFlight[launchID]
		return inFlight
	})
}

func (r reconciler) deleteNodes(ctx context.Context, nodes []*scheduling.Node) error {
	deleted := make([]bool, len(nodes))
	err := r.UnderLease(ctx, len(nodes), func(ctx context.Context, i int) error {
		// Deleted first, so that a crash in between leaves a Node that waits for us.
		err := r.Client.DeleteNode(ctx, nodes[i].Node)
		if err == nil {
			_, err = r.Client.UpdateNode(ctx, nodes[i].Node, registration.RemoveFinalizers)
		}
		deleted[i] = err == nil
		return err
	})
	for i, n := range nodes {
		if deleted[i] {
			r.Cluster().Delete(n.Node)
		} else {
			delete(r.claimless, n.UID)
		}
	}
	return err
}

func instancesOf(nodes []*scheduling.Node) (ids []string) {
	for _, n := range nodes {
		ids = append(ids, n.InstanceID())
	}
	return ids
}

// endStrays finds what no message told of: machines whose Node has gone, and Nodes whose machine has.
func (r reconciler) endStrays(ctx context.Context) error {
	all, err := r.AllClaims(ctx)
	if err != nil {
		return err
	}
	var withoutNode []*state.NodeClaim
	for _, id := range slices.Sorted(maps.Keys(all)) {
		if c := all[id]; r.hasLostNode(c) {
			withoutNode = append(withoutNode, c)
		}
	}
	if err := r.endWithoutNode(ctx, withoutNode); err != nil {
		return err
	}
	return r.lookUp(ctx, slices.DeleteFunc(r.Cluster().Nodes(), func(n *scheduling.Node) bool {
		return !r.mayBeOurs(n) || !isSettled(n.Node) || all[n.InstanceID()] != nil || time.Now().Before(r.claimless[n.UID])
	}))
}
