package client

import (
	"context"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// snapshot is what the table holds about the objects of some receipts.
type snapshot struct {
	*state.Txn
	machines map[string]state.ClaimLookup
}

func (c *Client) snapshot(ctx context.Context, receipts []Receipt) (s *snapshot, err error) {
	names := map[api.Kind][]string{}
	for _, r := range receipts {
		names[r.Ref.Kind] = append(names[r.Ref.Kind], r.Ref.Name)
	}
	scope := state.Scope{Classes: names[api.KindNodeClass], Pools: names[api.KindNodePool], Requests: names[api.KindRequest]}
	scope.Profiles, scope.Quotas = names[api.KindRunnerProfile], names[api.KindQuota]
	s = &snapshot{}
	if s.Txn, err = c.store.Begin(ctx, scope); err != nil {
		return nil, err
	}
	if s.machines, err = c.store.LookUpClaims(ctx, names[api.KindNodeClaim]...); err != nil {
		return nil, err
	}
	return s, nil
}

// version counts the writes of a class, pool or request, tombstone or not.
func (s *snapshot) version(ref api.Ref) int64 {
	switch {
	case ref.Kind == api.KindNodeClass:
		return s.ClassRecord(ref.Name).Version
	case ref.Kind == api.KindNodePool:
		return s.PoolRecord(ref.Name).Version
	case ref.Kind == api.KindQuota:
		return s.QuotaRecord(ref.Name).Version
	case ref.Kind == api.KindRunnerProfile:
		return s.ProfileRecord(ref.Name).Version
	case ref.Kind == api.KindRequest && s.Requests[ref.Name] != nil:
		return s.Requests[ref.Name].Version
	}
	return 0
}
