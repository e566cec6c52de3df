// Package billing folds the ledger of machines that started and stopped into the daily totals of cost.
package billing

import (
	"context"
	"errors"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// period only bounds the ledger's length: readers add what it holds to the totals.
// It falls half a minute short, so that a sweep which runs a little early does not skip its turn.
const period = 10*time.Minute - 30*time.Second

// Fold empties the ledger if that is due, and notes it in the heartbeat. What it has no time for, the next sweep does.
func Fold(ctx context.Context, run *reconcile.Run, heartbeat *state.Heartbeat) error {
	if heartbeat.Swept.Sub(heartbeat.Folded) < period {
		return nil
	}
	err := foldAll(ctx, run)
	if errors.Is(err, store.ErrConflict) || errors.Is(err, reconcile.ErrOutOfTime) {
		return nil // after a conflict, another sweep is at it
	}
	if err == nil {
		heartbeat.Folded = heartbeat.Swept
	}
	return err
}

func foldAll(ctx context.Context, run *reconcile.Run) error {
	var entries []*state.LedgerEntry
	for entry, err := range run.Store.Ledger(ctx) {
		if err != nil {
			return err
		}
		entries = append(entries, entry)
		if len(entries) == store.MaxWrites {
			if err := fold(ctx, run, entries); err != nil {
				return err
			}
			entries = nil
		}
	}
	return fold(ctx, run, entries)
}

func fold(ctx context.Context, run *reconcile.Run, entries []*state.LedgerEntry) error {
	for len(entries) > 0 {
		if reconcile.NearDeadline(ctx) {
			return reconcile.ErrOutOfTime
		}
		tx, err := run.Store.Begin(ctx, state.Scope{})
		if err != nil {
			return err
		}
		entries = tx.FoldLedger(entries, store.MaxWrites)
		if err := run.Commit(ctx, tx); err != nil {
			return err
		}
	}
	return nil
}
