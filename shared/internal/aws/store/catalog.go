package store

import (
	"context"
	"fmt"
	"iter"

	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Catalog reads the catalog that a pointer names. It returns ErrConflict if that one has been replaced twice since.
func (s *Store) Catalog(ctx context.Context, pointer *state.CatalogPointer) (*instancetype.Catalog, error) {
	c := &instancetype.Catalog{ID: pointer.ID, Updated: pointer.Updated}
	if pointer.ID == "" {
		return c, nil
	}
	chunks, err := Collect(s.CatalogChunks(ctx, pointer.ID))
	if err != nil {
		return nil, fmt.Errorf("loading the catalog: %w", err)
	}
	if len(chunks) != pointer.Chunks {
		return nil, fmt.Errorf("catalog %s has %d of %d chunks: %w", pointer.ID, len(chunks), pointer.Chunks, ErrConflict)
	}
	for _, chunk := range chunks {
		c.Types = append(c.Types, chunk.Types...)
		if chunk.Rates != nil {
			c.Rates = *chunk.Rates
		}
	}
	return c, nil
}

// CatalogChunks lists the chunks of a catalog in order, or with no id those of all catalogs.
func (s *Store) CatalogChunks(ctx context.Context, id string) iter.Seq2[*state.CatalogChunk, error] {
	return records[state.CatalogChunk](ctx, s, s.query(catalogPartition, startsWith, id))
}
