package client

import (
	"context"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/state/view"
)

// Quota reads a quota.
func (c *Client) Quota(ctx context.Context, name string) (*api.Quota, error) {
	tx, err := c.store.Begin(ctx, state.Scope{Quotas: []string{name}})
	if err != nil {
		return nil, err
	}
	if quota := tx.Quota(name); quota != nil {
		return view.Quota(tx.Snapshot, quota), tx.Err()
	}
	return nil, notFound(api.KindQuota, name)
}

// Quotas lists the quotas by name.
func (c *Client) Quotas(ctx context.Context) ([]*api.Quota, error) {
	snapshot, err := c.store.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	return views(snapshot.AllQuotas(), func(q *state.Quota) *api.Quota { return view.Quota(snapshot, q) }), nil
}

func (s *snapshot) quotaProgress(m *api.Quota) Progress {
	q := s.Quota(m.Metadata.Name)
	if q == nil || !state.SameJSON(q.Spec, m.Spec) {
		return superseded
	}
	return once(s.QuotaReadiness(q))
}
