package store

import (
	"context"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Begin starts a transaction, and reads what the scope names. Its later reads use ctx too.
func (s *Store) Begin(ctx context.Context, scope state.Scope) (*state.Txn, error) {
	tx := state.NewTxn(source{ctx, s}, time.Time{})
	tx.PodsOn = s.pods
	if err := tx.Prefetch(scope); err != nil {
		return nil, err
	}
	tx.Now = time.Now().UTC()
	return tx, nil
}

// Snapshot reads all classes, pools and usage.
func (s *Store) Snapshot(ctx context.Context) (*state.Snapshot, error) {
	tx, err := s.Begin(ctx, state.Scope{All: true})
	if err != nil {
		return nil, err
	}
	return tx.Snapshot, nil
}

// source implements state.Source.
type source struct {
	ctx   context.Context
	store *Store
}

func (s source) Fill(records []state.Record) error { return fill(s.ctx, s.store, records) }

func (s source) Config() (records []state.Record, _ error) {
	for it, err := range s.store.items(s.ctx, s.store.query(configPartition, "", "")) {
		if err != nil {
			return nil, err
		}
		kind, _, _ := strings.Cut(keyOf(it).sort, "#")
		r := newConfigRecord(kind)
		if r == nil {
			continue // a later release's
		}
		if err := decode(it, r); err != nil {
			return nil, err
		}
		records = append(records, r)
	}
	return records, nil
}

func newConfigRecord(kind string) state.Record {
	switch kind {
	case "class":
		return &state.Class{}
	case "pool":
		return &state.Pool{}
	case "profile":
		return &state.Profile{}
	case "quota":
		return &state.Quota{}
	case "overlay":
		return &state.Overlay{}
	case "index-of-overlays":
		return &state.OverlayIndex{}
	case "pricing":
		return &state.Pricing{}
	case "usage":
		return &state.Usage{}
	case "shortages":
		return &state.UnavailableOfferings{}
	case "catalog":
		return &state.CatalogPointer{}
	case "takeover":
		return &state.Takeover{}
	case "buffers":
		return &state.Buffers{}
	case "gate":
		return &state.LaunchFreeze{}
	case "heartbeat":
		return &state.Heartbeat{}
	case "cluster":
		return &state.ClusterStatus{}
	case "directory":
		return &state.PoolDirectory{}
	default:
		return nil
	}
}
