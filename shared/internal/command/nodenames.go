package command

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/client"
)

// resolveNodeNames replaces each Node's name among some refs with its machine's instance id. A name that no machine has stays as it is.
func (r *remote) resolveNodeNames(ctx context.Context, refs []api.Ref) error {
	if !slices.ContainsFunc(refs, namesNode) {
		return nil
	}
	claims, err := r.NodeClaims(ctx, client.ClaimFilter{})
	if err != nil {
		return fmt.Errorf("finding the machine of a Node: %w", err)
	}
	// A new machine may have been given the name of one that is terminating.
	slices.SortStableFunc(claims, func(x, y *api.NodeClaim) int {
		return y.Metadata.CreationTimestamp.Compare(x.Metadata.CreationTimestamp)
	})
	for i, ref := range refs {
		if j := slices.IndexFunc(claims, func(c *api.NodeClaim) bool { return c.Status.NodeName == ref.Name }); j >= 0 && namesNode(ref) {
			refs[i].Name = claims[j].Metadata.Name
		}
	}
	return nil
}

// namesNode reports whether a ref to a machine is by something other than an instance id. A Node may be named i-….ec2.internal.
func namesNode(ref api.Ref) bool {
	return ref.Kind == api.KindNodeClaim && ref.Name != "" && (!strings.HasPrefix(ref.Name, "i-") || strings.Contains(ref.Name, "."))
}

// connectFor connects, and resolves the Nodes' names among some refs.
func (a *app) connectFor(ctx context.Context, refs []api.Ref) (*remote, error) {
	r, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	return r, r.resolveNodeNames(ctx, refs)
}
