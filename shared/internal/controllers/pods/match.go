package pods

import (
	"cmp"
	"context"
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
)

const (
	// A Node without a claim is looked up again after as long as it has existed, within these bounds.
	minRecheck = 5 * time.Second
	maxRecheck = time.Hour
	// neverRecorded is the age at which a Node's launch must have been settled, so that no claim is still to come.
	neverRecorded = time.Hour
)

// matchNodes adds to the inventory the claims of the Nodes that need attention.
func (p *pass) matchNodes(ctx context.Context) error {
	var nodes []*scheduling.Node
	known := map[types.UID]time.Time{}
	for _, n := range p.cluster().Nodes() {
		named := slices.Contains(p.gone, n.InstanceID())
		if recheck := p.claimless[n.UID]; time.Now().Before(recheck) && !named && !isAwaitingUs(n) {
			known[n.UID] = recheck
		} else if p.mayBeOurs(n) && (named || !isSettled(n.Node)) {
			nodes = append(nodes, n)
		}
	}
	p.claimless = known
	return p.lookUp(ctx, nodes)
}

func (p *pass) mayBeOurs(n *scheduling.Node) bool {
	return strings.HasPrefix(n.InstanceID(), "i-") && cmp.Or(n.Labels[api.LabelDeployment], p.run.Deployment.Name) == p.run.Deployment.Name
}

// isSettled reports whether a Node is ours, at work, and in need of nothing.
func isSettled(n *corev1.Node) bool {
	return registration.IsRegistered(n) && registration.IsInitialized(n) && registration.IsReady(n) &&
		!registration.IsClosed(n) && !drain.IsTainted(n) && n.DeletionTimestamp == nil
}

func isAwaitingUs(n *scheduling.Node) bool {
	return n.DeletionTimestamp != nil && slices.Contains(n.Finalizers, registration.Finalizer)
}

// lookUp reads the claims of Nodes, and clears away those of ours that have none.
func (p *pass) lookUp(ctx context.Context, nodes []*scheduling.Node) error {
	if err := p.readClaims(ctx, instancesOf(nodes)); err != nil {
		return err
	}
	var ours []*scheduling.Node
	for _, n := range nodes {
		if p.claims[n.InstanceID()] != nil {
			continue
		}
		longest := maxRecheck
		if n.Labels[api.LabelDeployment] != "" {
			ours, longest = append(ours, n), time.Minute
		}
		p.claimless[n.UID] = time.Now().Add(min(max(time.Since(n.CreationTimestamp.Time), minRecheck), longest))
	}
	return p.removeNodes(ctx, ours)
}

// removeNodes deletes the Nodes whose machines are gone. That they have no claim is not proof: the table may be a new one.
func (p *pass) removeNodes(ctx context.Context, nodes []*scheduling.Node) error {
	if len(nodes) == 0 {
		return nil
	}
	call, cancel := context.WithTimeout(ctx, ec2Timeout)
	defer cancel()
	instances, err := p.Cloud.Instances(call, instancesOf(nodes))
	if err != nil {
		p.noteFailure(err)
		return nil
	}
	states := map[string]compute.State{}
	for _, instance := range instances {
		states[instance.ID] = instance.State
	}
	var gone []*scheduling.Node
	edits := map[*scheduling.Node]func(*corev1.Node){}
	for _, n := range nodes {
		s, old := states[n.InstanceID()], time.Since(n.CreationTimestamp.Time) > neverRecorded
		hidden := s == "" && !registration.IsReady(n.Node) && (registration.IsRegistered(n.Node) || old)
		if s == compute.Terminated || s == compute.ShuttingDown || hidden || n.DeletionTimestamp != nil {
			gone = append(gone, n)
		} else if old {
			edits[n] = registration.Open
		}
	}
	if err := p.editNodes(ctx, edits); err != nil {
		return err
	}
	return p.deleteNodes(ctx, gone)
}

func (p *pass) deleteNodes(ctx context.Context, nodes []*scheduling.Node) error {
	deleted := make([]bool, len(nodes))
	err := p.underLease(ctx, len(nodes), func(ctx context.Context, i int) error {
		// Deleted first, so that a crash in between leaves a Node that waits for us.
		err := p.client.DeleteNode(ctx, nodes[i].Node)
		if err == nil {
			_, err = p.client.UpdateNode(ctx, nodes[i].Node, registration.RemoveFinalizer)
		}
		deleted[i] = err == nil
		return err
	})
	for i, n := range nodes {
		if deleted[i] {
			p.view.Store.Delete(n.Node)
		} else {
			delete(p.claimless, n.UID)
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

func byName(x, y *scheduling.Node) int { return cmp.Compare(x.Name, y.Name) }
