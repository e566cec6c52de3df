package client

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/state/view"
)

func notFound(kind api.Kind, name string) error {
	return fmt.Errorf("%s %q %w", kind, name, ErrNotFound)
}

// NodeClass reads a class.
func (c *Client) NodeClass(ctx context.Context, name string) (*api.EC2NodeClass, error) {
	tx, err := c.store.Begin(ctx, state.Scope{Classes: []string{name}})
	if err != nil {
		return nil, err
	}
	if class := tx.Class(name); class != nil {
		return view.Class(class), nil
	}
	return nil, notFound(api.KindNodeClass, name)
}

// NodeClasses lists the classes by name.
func (c *Client) NodeClasses(ctx context.Context) ([]*api.EC2NodeClass, error) {
	snapshot, err := c.store.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	return views(snapshot.AllClasses(), view.Class), nil
}

// NodePool reads a pool.
func (c *Client) NodePool(ctx context.Context, name string) (*api.NodePool, error) {
	tx, err := c.store.Begin(ctx, state.Scope{Pools: []string{name}})
	if err != nil {
		return nil, err
	}
	if pool := tx.Pool(name); pool != nil {
		return view.Pool(tx.Snapshot, pool), tx.Err()
	}
	return nil, notFound(api.KindNodePool, name)
}

// NodePools lists the pools by name.
func (c *Client) NodePools(ctx context.Context) ([]*api.NodePool, error) {
	snapshot, err := c.store.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	return views(snapshot.AllPools(), func(p *state.Pool) *api.NodePool { return view.Pool(snapshot, p) }), nil
}

// Request reads a request. One that was deleted is not found once its last machine is gone.
func (c *Client) Request(ctx context.Context, name string) (*api.CapacityRequest, error) {
	r, err := c.request(ctx, name)
	if err != nil {
		return nil, err
	}
	return c.viewRequest(ctx, r)
}

func (c *Client) request(ctx context.Context, name string) (*state.Request, error) {
	found, err := c.store.Requests(ctx, name)
	switch r := found[name]; {
	case err != nil:
		return nil, err
	case !holdsName(r):
		return nil, notFound(api.KindRequest, name)
	case !r.Visible():
		return nil, fmt.Errorf("%w: %s", notFound(api.KindRequest, name), whyNameIsTaken(r))
	default:
		return r, nil
	}
}

// holdsName is false for what has expired, which the table drops only days late.
func holdsName(r *state.Request) bool {
	return r != nil && (r.Expires().IsZero() || time.Now().Before(r.Expires()))
}

// whyNameIsTaken says why sending a request of that name launches nothing, or is empty if it still can.
func whyNameIsTaken(r *state.Request) string {
	if !holdsName(r) || !r.Deleting() && r.Termination == nil && r.Finished.IsZero() {
		return ""
	}
	what, until := "it has "+strings.ToLower(string(r.Phase)), "for 14 days after its last machine"
	if r.Deleting() {
		what = "it was deleted"
	} else if r.Phase != api.Ended && r.Phase != api.Failed {
		what = "it is ending"
	}
	if !r.Expires().IsZero() {
		until = "until " + r.Expires().UTC().Format(time.RFC3339)
	}
	return fmt.Sprintf("%s, and its name stays taken %s; a new request needs a new name", what, until)
}

// Requests lists the requests by name, with those that ended or failed in the last 14 days.
func (c *Client) Requests(ctx context.Context) ([]*api.CapacityRequest, error) {
	var all []*api.CapacityRequest
	for r, err := range c.store.AllRequests(ctx) {
		if err != nil {
			return nil, err
		}
		if holdsName(r) && r.Visible() {
			shown, err := c.viewRequest(ctx, r)
			if err != nil {
				return nil, err
			}
			all = append(all, shown)
		}
	}
	return all, nil
}

func (c *Client) viewRequest(ctx context.Context, r *state.Request) (*api.CapacityRequest, error) {
	nodes, err := c.store.CurrentInstanceIDs(ctx, r)
	if err != nil {
		return nil, err
	}
	return view.Request(r, nodes), nil
}

// NodeClaim reads the claim of a machine that has not been terminated.
func (c *Client) NodeClaim(ctx context.Context, instanceID string) (*api.NodeClaim, error) {
	machines, err := c.store.LookUpClaims(ctx, instanceID)
	if err != nil {
		return nil, err
	}
	if claim := machines[instanceID].Claim; claim != nil {
		return view.NodeClaim(claim), nil
	}
	return nil, notFound(api.KindNodeClaim, instanceID)
}

// ClaimFilter narrows a list of claims. An empty field allows any.
type ClaimFilter struct {
	Request  string
	NodePool string
}

// NodeClaims lists, by instance id, the machines that have not been terminated. A request or pool that does not exist has none.
func (c *Client) NodeClaims(ctx context.Context, filter ClaimFilter) ([]*api.NodeClaim, error) {
	claims, err := c.claims(ctx, filter)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(claims, func(a, b *state.NodeClaim) int { return strings.Compare(a.ID, b.ID) })
	return views(claims, view.NodeClaim), nil
}

func (c *Client) claims(ctx context.Context, filter ClaimFilter) ([]*state.NodeClaim, error) {
	switch {
	case filter.Request != "":
		found, err := c.store.Requests(ctx, filter.Request)
		if found[filter.Request] == nil {
			return nil, err
		}
		claims, err := c.store.ClaimsOf(ctx, found[filter.Request])
		return slices.DeleteFunc(claims, func(c *state.NodeClaim) bool { return filter.NodePool != "" && c.Pool != filter.NodePool }), err
	case filter.NodePool != "":
		return store.Collect(c.store.Claims(ctx, filter.NodePool))
	}
	snapshot, err := c.store.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	return store.Collect(c.store.Claims(ctx, snapshot.PoolNames()...))
}

func views[R, V any](records []R, show func(R) V) []V {
	all := make([]V, len(records))
	for i, r := range records {
		all[i] = show(r)
	}
	return all
}
