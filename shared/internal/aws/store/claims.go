package store

import (
	"context"
	"iter"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// InstanceIndexes reads those of the instances' index entries that are stored.
func (s *Store) InstanceIndexes(ctx context.Context, ids ...string) (map[string]*state.InstanceIndex, error) {
	return lookUp(ctx, s, ids, func(id string) *state.InstanceIndex { return &state.InstanceIndex{ID: id} })
}

// LookUpClaims returns an entry for each id. When none is ours, that takes one batched read.
func (s *Store) LookUpClaims(ctx context.Context, ids ...string) (map[string]state.ClaimLookup, error) {
	indexes, err := s.InstanceIndexes(ctx, ids...)
	if err != nil {
		return nil, err
	}
	var ours []string
	for _, id := range ids {
		if indexes[id] == nil {
			indexes[id] = &state.InstanceIndex{ID: id}
		} else if indexes[id].Pool != "" {
			ours = append(ours, id)
		}
	}
	claims, err := lookUp(ctx, s, ours, func(id string) *state.NodeClaim {
		return &state.NodeClaim{ID: id, Request: indexes[id].Request, ClaimTemplate: state.ClaimTemplate{Pool: indexes[id].Pool}}
	})
	machines := map[string]state.ClaimLookup{}
	for id, index := range indexes {
		machines[id] = state.ClaimLookup{Index: index, Claim: claims[id]}
	}
	return machines, err
}

// Claims lists the claims of pools.
func (s *Store) Claims(ctx context.Context, pools ...string) iter.Seq2[*state.NodeClaim, error] {
	return func(yield func(*state.NodeClaim, error) bool) {
		for _, pool := range pools {
			for c, err := range records[state.NodeClaim](ctx, s, s.query(claimPartition+pool, "", "")) {
				if !yield(c, err) || err != nil {
					return
				}
			}
		}
	}
}

// ClaimsByID reads the claims of those instances that have one, in the order asked.
func (s *Store) ClaimsByID(ctx context.Context, ids []string) ([]*state.NodeClaim, error) {
	found, err := s.LookUpClaims(ctx, ids...)
	var claims []*state.NodeClaim
	for _, id := range ids {
		if c := found[id].Claim; c != nil {
			claims = append(claims, c)
		}
	}
	return claims, err
}

// InstanceIDs returns the ids of a request's machines, sorted, as the transaction has them. deleted is what it is about to delete.
func (s *Store) InstanceIDs(ctx context.Context, tx *state.Txn, r *state.Request, deleted ...state.Record) ([]string, error) {
	ids, complete := tx.InstancesOf(r)
	if complete || tx.Err() != nil {
		return ids, tx.Err()
	}
	return s.instancesOfFormat1(ctx, r, ids, deleted)
}

// CurrentInstanceIDs is InstanceIDs for a request that was read outside a transaction.
func (s *Store) CurrentInstanceIDs(ctx context.Context, r *state.Request) ([]string, error) {
	return s.InstanceIDs(ctx, state.NewTxn(source{ctx, s}, time.Now()), r)
}

// ClaimsOf reads a request's claims, by instance id.
func (s *Store) ClaimsOf(ctx context.Context, r *state.Request) ([]*state.NodeClaim, error) {
	ids, err := s.CurrentInstanceIDs(ctx, r)
	if err != nil {
		return nil, err
	}
	return s.ClaimsByID(ctx, ids)
}
