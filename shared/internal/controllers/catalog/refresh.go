// Package catalog keeps a region's instance types, offerings and prices in the table.
package catalog

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
	"github.com/fleetwright/fleetwright/shared/internal/model/release"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// typesPerChunk keeps a chunk under the item limit even before compression.
	typesPerChunk = 350
	// completeEvery is how often types and on-demand prices are fetched. Spot prices are on every run.
	completeEvery = 12 * time.Hour
)

// Refresh fetches the catalog and stores it: the chunks, then the pointer.
func Refresh(ctx context.Context, run *reconcile.Run, cloud Cloud) error {
	tx, err := run.Store.Begin(ctx, state.Scope{Launching: true})
	if err != nil {
		return err
	}
	old := *tx.Catalog()
	previous, err := run.Store.Catalog(ctx, &old)
	if err != nil {
		// An unreadable catalog is not an error here, since the new one replaces it.
		run.Log.WarnContext(ctx, "fetching the catalog from scratch", "error", err)
		previous = &instancetype.Catalog{}
	}
	depth := SpotPrices
	if len(previous.Types) == 0 || old.Problem != "" || previous.Rates.Volumes == nil || tx.Now.Sub(old.Complete) >= completeEvery-time.Minute {
		depth = Everything
	}
	types, problem, fetchErr := Fetch(ctx, cloud, previous.Types, tx.Now, depth)
	rates := previous.Rates
	if fetchErr == nil && depth == Everything {
		var ratesProblem string
		rates, ratesProblem = FetchRates(ctx, cloud, types, rates)
		problem = cmp.Or(problem, ratesProblem) // both come from one API, so the first is likely the cause of the second
	}
	next := old
	next.Cluster, next.Pods = run.Deployment.Cluster, run.Deployment.Pods
	next.Release, next.Note = release.Version(), run.Deployment.PriceNote
	next.Problem = problem
	if fetchErr != nil {
		next.Problem = fmt.Sprintf("%.500s", fetchErr)
	} else {
		next.Updated = tx.Now
		if depth == Everything {
			next.Complete = tx.Now
		}
	}
	if fetchErr == nil && (!state.SameJSON(types, previous.Types) || !state.SameJSON(rates, previous.Rates)) {
		next.ID, next.Types = tx.Now.Format(store.SortableTime)+"-"+run.NewID()[:8], len(types)
		if next.Chunks, err = writeChunks(ctx, run, next.ID, types, &rates); err != nil {
			return err
		}
	}
	if err = run.Update(ctx, state.Scope{}, func(tx *state.Txn) error {
		if tx.Catalog().ID == old.ID { // or a concurrent run has stored one as fresh
			next.Versioned = tx.Catalog().Versioned
			tx.Put(&next)
		}
		return nil
	}); err != nil {
		return err
	}
	run.Log.InfoContext(ctx, "catalog refreshed", "types", next.Types, "complete", depth == Everything, "problem", next.Problem)
	if pending, err := run.Store.AllPending(ctx); err != nil || len(pending) > 0 {
		run.Requeue(reconcile.PendingRequests, reconcile.AllPending)
	}
	if fetchErr != nil || next.ID == old.ID {
		return fetchErr
	}
	return prune(ctx, run.Store, old.ID)
}

// Retry is Refresh, unless the last one got all that there is to get.
func Retry(ctx context.Context, run *reconcile.Run, cloud Cloud) error {
	tx, err := run.Store.Begin(ctx, state.Scope{})
	if err != nil {
		return err
	}
	if c := tx.Catalog(); c.Types > 0 && (c.Problem == "" || c.Problem == noPricingAPI) {
		return nil
	}
	return Refresh(ctx, run, cloud)
}

// writeChunks returns how many it wrote.
func writeChunks(ctx context.Context, run *reconcile.Run, id string, types []instancetype.Info, rates *price.Rates) (int, error) {
	chunks := []*state.CatalogChunk{{Catalog: id, Rates: rates}}
	for some := range slices.Chunk(types, typesPerChunk) {
		chunks = append(chunks, &state.CatalogChunk{Catalog: id, Index: len(chunks), Types: some})
	}
	for _, chunk := range chunks {
		change := state.Change{Puts: []state.Record{chunk}}
		if err := run.RetryOnConflict(ctx, func() error { return run.Store.Commit(ctx, change, time.Now()) }); err != nil {
			return 0, fmt.Errorf("storing the catalog: %w", err)
		}
	}
	return len(chunks), nil
}

// prune keeps the last catalog, for workers that have just read its pointer, and drops those before it.
func prune(ctx context.Context, s *store.Store, last string) error {
	for chunk, err := range s.CatalogChunks(ctx, "") {
		if err != nil || chunk.Catalog >= last {
			return err
		}
		// One at a time: deletes are billed by the KB, and twice over in a transaction.
		if err := s.Discard(ctx, []state.Record{chunk}); err != nil {
			return err
		}
	}
	return nil
}
