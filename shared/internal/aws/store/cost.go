package store

import (
	"context"
	"crypto/sha256"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/aws/retry"
	"github.com/fleetwright/fleetwright/shared/internal/decide/cost"
	"github.com/fleetwright/fleetwright/shared/internal/model/backoff"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	ledgerPartition = "ledger"
	// Each dimension's totals have a partition, in the order of their days.
	costPartition = "cost#"
)

// costKey hashes the name, since a tag's value can be longer than a key.
func costKey(k state.CostKey) key {
	name := sha256.Sum256([]byte(k.Name))
	return key{costPartition + string(k.Dimension), fmt.Sprintf("%s#%x", k.Day, name[:16])}
}

// Ledger lists the entries that are not in the totals yet.
func (s *Store) Ledger(ctx context.Context) iter.Seq2[*state.LedgerEntry, error] {
	return records[state.LedgerEntry](ctx, s, s.query(ledgerPartition, "", ""))
}

// Together, the tries outlast the longest sweep.
const costTries = 12

var costBackoff = backoff.Policy{Base: 100 * time.Millisecond, Cap: 15 * time.Second}

// Cost reports what machines have cost from the start of since's day. It reads again if the sweep folded the ledger meanwhile.
func (s *Store) Cost(ctx context.Context, by state.Dimension, since time.Time) (cost.Report, error) {
	for try := range costTries {
		found, settled, err := s.costRecords(ctx, by, since)
		if err != nil {
			return cost.Report{}, err
		}
		if settled {
			return cost.Sum(found, by, since, time.Now()), nil
		}
		if err := retry.Sleep(ctx, costBackoff.Delay(try, string(by))); err != nil {
			return cost.Report{}, err
		}
	}
	return cost.Report{}, fmt.Errorf("the totals were updated during each of %d reads: try again, or ask for fewer days", costTries)
}

func (s *Store) costRecords(ctx context.Context, by state.Dimension, since time.Time) (found cost.Records, settled bool, err error) {
	before, after := &state.LedgerRevision{}, &state.LedgerRevision{}
	if err := fill(ctx, s, []state.Record{before}); err != nil {
		return found, false, err
	}
	for _, d := range slices.Compact([]state.Dimension{state.ByPool, by}) {
		totals, err := Collect(records[state.CostTotal](ctx, s, s.query(costPartition+string(d), isAfter, since.UTC().Format(time.DateOnly))))
		if err != nil {
			return found, false, err
		}
		found.Totals = append(found.Totals, totals...)
	}
	if by == state.ByRepository || by == state.ByWorkflow {
		days, err := s.jobCosts(ctx, since)
		if err != nil {
			return found, false, err
		}
		found.Totals = append(found.Totals, cost.JobTotals(days, by)...)
	}
	if found.Ledger, err = Collect(s.Ledger(ctx)); err != nil {
		return found, false, err
	}
	err = fill(ctx, s, []state.Record{after})
	return found, before.Version == after.Version, err
}
