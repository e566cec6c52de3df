// Package move carries out the moves of static pools and standbys. The capacity function runs it, or the pods function for machines that have Nodes.
package move

import (
	"context"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// fullTransaction is the number of items after which no command is added to a change. It leaves room for one with disruption.MaxClaims.
const fullTransaction = 40

// Replicas names machines that a pool keeps at a count: its static ones, or its standbys.
type Replicas struct {
	Pool  string
	Owner state.OwnerKind
	// Cluster is nil unless the caller sees the cluster. Fence then guards each transaction.
	Cluster disruption.Cluster
	Fence   func(*state.Txn) error
}

// Reconcile starts and advances their moves until none can go on. It returns when time alone could change that.
// The claims are read after the usage, so a change of any of them fails its version check.
func Reconcile(ctx context.Context, run *reconcile.Run, tx *state.Txn, r Replicas) (requeueAt time.Time, _ error) {
	pool := tx.Pool(r.Pool)
	for {
		if reconcile.NearDeadline(ctx) {
			return time.Time{}, reconcile.ErrOutOfTime
		}
		if r.Owner == state.OwnedByStaticPool && !tx.UsageOf(r.Pool).Indexed() {
			if _, err := r.read(ctx, run.Store, tx, pool); err != nil { // only a rebuilt index says whether the pool has Nodes
				return time.Time{}, err
			}
		}
		if r.Owner == state.OwnedByStaticPool && tx.HasNodes(pool) && r.Cluster == nil {
			run.RequeueCluster(reconcile.WholeCluster)
			return time.Time{}, run.Commit(ctx, tx) // the index may have been rebuilt
		}
		in, err := r.read(ctx, run.Store, tx, pool)
		if err != nil {
			return time.Time{}, err
		}
		plan := disruption.DecideReplicas(tx, in, pool, r.Owner)
		if why, decided := plan.Stalled[pool.Name]; decided {
			tx.SetStalled(pool, why)
		}
		if err := r.apply(ctx, run, tx, plan.Commands); err != nil || len(plan.Commands) == 0 {
			return plan.RequeueAt, err
		}
	}
}

// read reads as few of a static pool's claims as its index allows.
func (r Replicas) read(ctx context.Context, table *store.Store, tx *state.Txn, pool *state.Pool) (in disruption.Input, err error) {
	in.Cluster = r.Cluster
	if r.Owner == state.OwnedByStandby {
		in.Claims = tx.Standbys(pool.Name)
		return in, tx.Err()
	}
	if ids, all := disruption.ClaimsNeeded(tx, pool, r.Cluster); all {
		in.Claims, err = store.Collect(table.Claims(ctx, pool.Name))
		tx.RebuildIndex(pool.Name, in.Claims)
	} else {
		in.Claims, err = table.ClaimsByID(ctx, ids)
	}
	if err != nil {
		return in, err
	}
	in.Moves, err = table.MovesOf(ctx, tx.UsageOf(pool.Name))
	return in, err
}

// apply commits commands, several to a transaction.
func (r Replicas) apply(ctx context.Context, run *reconcile.Run, tx *state.Txn, commands []disruption.Command) error {
	bytes := 0
	for i := range commands {
		commands[i].Apply(tx, run.NewID)
		bytes += 2 * state.SizeOf(commands[i].Machines) // each claim has an event of about its size
		if tx.Items() >= fullTransaction || bytes >= store.SafeBytes/4 {
			if err := r.commit(ctx, run, tx); err != nil {
				return err
			}
			bytes = 0
		}
	}
	return r.commit(ctx, run, tx)
}

func (r Replicas) commit(ctx context.Context, run *reconcile.Run, tx *state.Txn) error {
	if tx.Items() == 0 {
		return tx.Err()
	}
	if r.Fence != nil {
		if err := r.Fence(tx); err != nil {
			return err
		}
	}
	tx.DependOn(tx.Pool(r.Pool))
	return run.Commit(ctx, tx)
}
