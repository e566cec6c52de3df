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

// observations is all that a batch says about one instance.
type observations struct {
	events []inbox.EC2Event
	// describe is set when EC2 is to be asked. Unless that failed, described is its answer, or nil if it does not show the instance.
	describe, describeFailed bool
	described                *compute.Instance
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

func gather(messages []*inbox.Message) map[string]*observations {
	all := map[string]*observations{}
	about := func(id string) *observations {
		if all[id] == nil {
			all[id] = &observations{}
		}
		return all[id]
	}
	for _, m := range messages {
		for _, id := range m.EC2Event.Instances {
			n := about(id)
			// An event has neither the private IP nor the reason for a stop.
			n.events, n.describe = append(n.events, m.EC2Event), n.describe || m.EC2Event.Type == deployment.StateChange
		}
		for _, id := range m.Requeue.Names {
			about(id).describe = about(id).describe || m.Requeue.Subject == reconcile.ClaimsToVerify
		}
	}
	return all
}

func reconcileClaims(ctx context.Context, run *reconcile.Run, cloud Cloud, all map[string]*observations) error {
	ids := slices.Sorted(maps.Keys(all))
	machines, err := run.Store.LookUpClaims(ctx, ids...)
	if err != nil {
		return err
	}
	var ours, toDescribe []string
	for _, id := range ids {
		c, n, now := machines[id].Claim, all[id], time.Now()
		if c == nil {
			continue
		}
		n.describe = n.describe || c.NeedsDescribe(now)
		if n.describe {
			toDescribe = append(toDescribe, id)
		}
		if n.describe || len(n.events) > 0 || c.IsDue(now) {
			ours = append(ours, id)
		}
		if c.ShouldTerminate(now) {
			run.QueueTermination(id)
		}
	}
	describe(ctx, run, cloud, toDescribe, all)
	return run.UpdateClaims(ctx, ours, func(tx *state.Txn, m state.ClaimLookup) error {
		if m.Claim != nil {
			all[m.Claim.ID].apply(run, tx, m)
		}
		return nil
	})
}

// describe does not fail the batch: an interruption or a timeout must not wait for DescribeInstances.
func describe(ctx context.Context, run *reconcile.Run, cloud Cloud, ids []string, all map[string]*observations) {
	instances, err := cloud.Instances(ctx, ids)
	if err != nil {
		run.Log.WarnContext(ctx, "instances will be described again", "error", err)
		for _, id := range ids {
			all[id].describeFailed = true
			run.RequeueAt(reconcile.ClaimsToVerify, id, time.Now().Add(run.Backoff()))
		}
		return
	}
	for _, seen := range instances {
		if n := all[seen.ID]; n != nil {
			n.described = &seen
		}
	}
}

// stateOrder orders the states as a machine passes through them.
var stateOrder = []compute.State{compute.Pending, compute.Running, compute.Stopping, compute.Stopped, compute.ShuttingDown, compute.Terminated}

func stopped(s compute.State) bool {
	return slices.Index(stateOrder, s) > slices.Index(stateOrder, compute.Running)
}

func (n *observations) apply(run *reconcile.Run, tx *state.Txn, m state.ClaimLookup) {
	c := m.Claim
	var latest compute.Instance
	if n.described != nil {
		latest = *n.described
	}
	for _, event := range n.events {
		switch event.Type {
		case deployment.SpotInterruption:
			tx.Interrupt(c, state.SpotInterrupted, "EC2 takes the spot instance back within two minutes")
		case deployment.ReservationInterruption:
			tx.Interrupt(c, state.ReservationInterrupted, "the reservation's owner takes it back within two minutes")
		case deployment.Health:
			tx.Interrupt(c, state.ScheduledMaintenance, "AWS Health has scheduled "+event.Code)
		case deployment.Rebalance:
			tx.Rebalance(c)
		case deployment.StateChange:
			if event.State == compute.Running {
				tx.Observe(m, compute.Instance{State: compute.Running, PrivateIP: latest.PrivateIP})
			} else if slices.Index(stateOrder, event.State) > slices.Index(stateOrder, latest.State) {
				latest.State = event.State
			}
		}
	}
	if latest.State == compute.Terminated && n.described != nil && n.described.State != compute.Terminated && n.described.State != compute.ShuttingDown {
		latest.State = compute.ShuttingDown // its room is not freed while EC2 shows it alive
	}
	switch {
	case !c.IsReady() && c.Active() && stopped(latest.State) && (n.described == nil || !stopped(n.described.State)):
		// Whether it failed to boot or ran and stopped is in the reason, which only Describe has.
		run.RequeueAt(reconcile.ClaimsToVerify, c.ID, tx.Now.Add(run.Backoff()))
	case latest.State != "":
		tx.Observe(m, latest)
	case n.describe && !n.describeFailed:
		tx.MarkNotFound(m)
	}
	tx.ApplyClaimTimeouts(c)
}
