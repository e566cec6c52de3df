package client

import (
	"context"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// snapshot is what the table holds about the objects of some receipts.
type snapshot struct {
	state.Txn
	machines map[string]state.ClaimLookup
}

func (c *Client) snapshot(ctx context.Context, receipts []Receipt) (s *snapshot, err error) {
	names := map[api.Kind][]string{}
	for _, r := range receipts {
		names[r.Ref.Kind] = append(names[r.Ref.Kind], r.Ref.Name)
	}
	s = &snapshot{Txn: state.Txn{Snapshot: state.NewSnapshot(), Now: time.Now()}}
	if len(names[api.KindNodeClass])+len(names[api.KindNodePool]) > 0 {
		if s.Snapshot, err = c.store.Snapshot(ctx); err != nil {
			return nil, err
		}
	}
	if s.Requests, err = c.store.Requests(ctx, names[api.KindRequest]...); err != nil {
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
	case ref.Kind == api.KindNodeClass && s.Classes[ref.Name] != nil:
		return s.Classes[ref.Name].Version
	case ref.Kind == api.KindNodePool && s.Pools[ref.Name] != nil:
		return s.Pools[ref.Name].Version
	case ref.Kind == api.KindRequest && s.Requests[ref.Name] != nil:
		return s.Requests[ref.Name].Version
	}
	return 0
}
