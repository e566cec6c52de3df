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
	scope := state.Scope{Objects: views(receipts, func(r Receipt) api.Ref { return r.Ref }), Requests: names[api.KindRequest]}
	s = &snapshot{}
	if s.Txn, err = c.store.Begin(ctx, scope); err != nil {
		return nil, err
	}
	if s.machines, err = c.store.LookUpClaims(ctx, names[api.KindNodeClaim]...); err != nil {
		return nil, err
	}
	return s, nil
}

// version counts the writes of a request or of configuration, tombstone or not.
func (s *snapshot) version(ref api.Ref) int64 {
	if r := s.Requests[ref.Name]; ref.Kind == api.KindRequest && r != nil {
		return r.Version
	}
	return s.ObjectRecord(ref).Version
}
