// Package nodeclaim follows machines through their life: their Signals, EC2's events, and their timeouts.
package nodeclaim

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/inbox"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Cloud is what the instance function needs of EC2.
type Cloud interface {
	// Instances leaves out those that EC2 does not show, which may yet be running.
	Instances(ctx context.Context, ids []string) ([]compute.Instance, error)
}

// Handle serves one batch of the instance queue. Signals go first, so that one beats a timeout in the same batch.
func Handle(ctx context.Context, run *reconcile.Run, cloud Cloud, messages []*inbox.Message) {
	HandleSignalsAndDeletes(ctx, run, messages, AnyMachine)
	err := reconcileClaims(ctx, run, cloud, gather(messages))
	for _, m := range messages {
		if m.EC2Event.Type != "" {
			m.Fail(err)
		}
	}
	if err != nil {
		run.Log.ErrorContext(ctx, "machines left to the sweep", "error", err)
	}
}

func reconcileClaims(ctx context.Context, run *reconcile.Run, cloud Cloud, all map[string]*observations) error {
	ids := slices.Sorted(maps.Keys(all))
	machines, err := run.Store.LookUpClaims(ctx, ids...)
	if err != nil {
		return err
	}
	var ours, warned, toDescribe []string
	for _, id := range ids {
		c, n, now := machines[id].Claim, all[id], time.Now()
		hasWarning := slices.ContainsFunc(n.events, func(e inbox.EC2Event) bool { return e.Type != deployment.StateChange })
		if c != nil && (hasWarning || c.IsPastDeadline(now)) || machines[id].IsPartial() && hasWarning {
			warned = append(warned, id)
		}
		if c == nil {
			continue
		}
		n.describe = n.describe || c.NeedsDescribe(now)
		if n.describe {
			toDescribe = append(toDescribe, id)
		}
		if n.describe || c.IsDue(now) {
			ours = append(ours, id)
		}
		if c.Terminating() {
			run.QueueTermination(id)
		}
	}
	// A warning gives two minutes, so it does not wait for DescribeInstances. Nor does the end of a drain.
	err = run.UpdateClaims(ctx, warned, func(tx *state.Txn, m state.ClaimLookup) error {
		if m.Claim != nil {
			all[m.Claim.ID].applyWarnings(tx, m.Claim)
			tx.ApplyDeadline(m.Claim)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if len(toDescribe) > 0 {
		run.Flush(ctx)
		describe(ctx, run, cloud, toDescribe, all)
	}
	return run.UpdateClaims(ctx, ours, func(tx *state.Txn, m state.ClaimLookup) error {
		if m.Claim == nil {
			return nil
		}
		all[m.Claim.ID].apply(run, tx, m)
		return followReservation(ctx, run, tx, m.Claim, all[m.Claim.ID].described)
	})
}

// describeTimeout leaves the batch time to apply its timeouts when EC2 does not answer.
const describeTimeout = 15 * time.Second

// describe does not fail the batch: a timeout must not wait for DescribeInstances.
func describe(ctx context.Context, run *reconcile.Run, cloud Cloud, ids []string, all map[string]*observations) {
	call, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	instances, err := cloud.Instances(call, ids)
	if err != nil {
		run.Log.WarnContext(ctx, "instances will be described again", "error", err)
		for _, id := range ids {
			all[id].describeFailed = true
			run.RequeueWithBackoff(reconcile.ClaimsToVerify, id)
		}
		return
	}
	for _, seen := range instances {
		if n := all[seen.ID]; n != nil {
			n.described = &seen
		}
	}
}
