package cycle

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// StoreReport writes a report unless its digest is the stored one.
func (cy *Cycle) StoreReport(ctx context.Context, report state.Record, digestIn func(*state.ClusterStatus) *string) error {
	digest := DigestOf(report)
	if *digestIn(&cy.Status) == digest {
		return nil
	}
	err := cy.Update(ctx, state.Scope{}, func(tx *state.Txn) error {
		*digestIn(tx.Cluster()) = digest
		tx.Put(tx.Cluster())
		tx.Put(report)
		return nil
	})
	if err != nil {
		return fmt.Errorf("storing a report: %w", err)
	}
	*digestIn(&cy.Status) = digest
	return nil
}

// DigestOf returns a report's Digest.
func DigestOf(report state.Record) string {
	text, _ := json.Marshal(report) // a record always encodes
	return Digest(text)
}

// Digest returns a short hash.
func Digest(text []byte) string {
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8])
}

// MaxReport keeps a report well within one item. EntryOverhead is about what an entry's JSON adds to its text.
const (
	MaxReport     = 200 << 10
	EntryOverhead = 70
)
