package command

import (
	"context"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/client"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/state/view"
)

// A pool may have thousands of claims, and these read few of them.

// firstMachines returns up to a number of a request's or a pool's machines, and how many it has in all.
func (r *remote) firstMachines(ctx context.Context, of client.ClaimFilter, most int) (first []object, total int, _ error) {
	if of.Request != "" {
		all, err := r.list(ctx, api.KindNodeClaim, query{ClaimFilter: of})
		return all[:min(len(all), most)], len(all), err
	}
	for c, err := range r.store.Claims(ctx, of.NodePool) {
		if err != nil {
			return nil, 0, err
		}
		if len(first) == most {
			usage := &state.Usage{Pool: of.NodePool}
			err := r.store.Fill(ctx, usage)
			return byName(first), usage.Machines, err
		}
		first = append(first, claimObject(view.NodeClaim(c)))
	}
	return byName(first), len(first), nil
}

func byName(objects []object) []object {
	slices.SortFunc(objects, func(x, y object) int { return strings.Compare(x.meta.Name, y.meta.Name) })
	return objects
}

// unreadyClaims returns a pool's machines that are booting. It reads the whole pool only if the index of joining machines lacks some.
func unreadyClaims(ctx context.Context, table *store.Store, u *state.Usage) ([]*state.NodeClaim, error) {
	hasBooted := func(c *state.NodeClaim) bool { return !c.Active() || c.IsReady() }
	claims, err := table.ClaimsByID(ctx, u.Nodes.Joining)
	if claims = slices.DeleteFunc(claims, hasBooted); err != nil || len(claims) >= u.Active-u.Ready {
		return claims, err
	}
	claims, err = store.Collect(table.Claims(ctx, u.Pool))
	return slices.DeleteFunc(claims, hasBooted), err
}
