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

// news is all that a batch says about one instance.
type news struct {
	notices []inbox.Notice
	// look is set when EC2 is to be asked. Then seen is its answer, unless it gave none (blind).
	look, blind bool
	seen        *compute.Instance
}

// Handle serves one batch of the instance queue. Signals go first, so that one beats a timeout in the same batch.
func Handle(ctx context.Context, run *reconcile.Run, cloud Cloud, messages []*inbox.Message) {
	Obey(ctx, run, messages, false)
	err := follow(ctx, run, cloud, gather(messages))
	for _, m := range messages {
		if m.Notice.Type != "" {
			m.Fail(err)
		}
	}
	if err != nil {
		run.Log.ErrorContext(ctx, "machines left to the sweep", "error", err)
	}
}

func gather(messages []*inbox.Message) map[string]*news {
	all := map[string]*news{}
	about := func(id string) *news {
		if all[id] == nil {
			all[id] = &news{}
		}
		return all[id]
	}
	for _, m := range messages {
		for _, id := range m.Notice.Instances {
			n := about(id)
			// An event has neither the private IP nor the reason for a stop.
			n.notices, n.look = append(n.notices, m.Notice), n.look || m.Notice.Type == deployment.StateChange
		}
		for _, id := range m.Wake.Names {
			about(id).look = about(id).look || m.Wake.Subject == reconcile.Suspects
		}
	}
	return all
}

func follow(ctx context.Context, run *reconcile.Run, cloud Cloud, all map[string]*news) error {
	ids := slices.Sorted(maps.Keys(all))
	machines, err := run.Store.Machines(ctx, ids...)
	if err != nil {
		return err
	}
	var ours, asked []string
	for _, id := range ids {
		c, n, now := machines[id].Claim, all[id], time.Now()
		if c == nil {
			continue
		}
		if n.look = n.look || c.NeedsLook(now); n.look {
			asked = append(asked, id)
		}
		if n.look || len(n.notices) > 0 || c.IsDue(now) {
			ours = append(ours, id)
		}
		if c.Doomed(now) {
			run.Doom(id)
		}
	}
	ask(ctx, run, cloud, asked, all)
	return run.UpdateMachines(ctx, ours, func(b *state.Books, m state.Machine) error {
		if m.Claim != nil {
			all[m.Claim.ID].apply(run, b, m)
		}
		return nil
	})
}

// ask does not fail the batch: an interruption or a timeout must not wait for DescribeInstances.
func ask(ctx context.Context, run *reconcile.Run, cloud Cloud, ids []string, all map[string]*news) {
	instances, err := cloud.Instances(ctx, ids)
	if err != nil {
		run.Log.WarnContext(ctx, "machines will be looked at again", "error", err)
		for _, id := range ids {
			all[id].blind = true
			run.WakeAt(reconcile.Suspects, id, time.Now().Add(run.Backoff()))
		}
		return
	}
	for _, seen := range instances {
		if n := all[seen.ID]; n != nil {
			n.seen = &seen
		}
	}
}

// progress orders the states as a machine passes through them.
var progress = []compute.State{compute.Pending, compute.Running, compute.Stopping, compute.Stopped, compute.ShuttingDown, compute.Terminated}

func over(s compute.State) bool {
	return slices.Index(progress, s) > slices.Index(progress, compute.Running)
}

func (n *news) apply(run *reconcile.Run, b *state.Books, m state.Machine) {
	c := m.Claim
	var latest compute.Instance
	if n.seen != nil {
		latest = *n.seen
	}
	for _, notice := range n.notices {
		switch notice.Type {
		case deployment.SpotInterruption:
			b.Interrupt(c, state.SpotInterrupted, "EC2 takes the spot instance back within two minutes")
		case deployment.ReservationInterruption:
			b.Interrupt(c, state.ReservationInterrupted, "the reservation's owner takes it back within two minutes")
		case deployment.Health:
			b.Interrupt(c, state.ScheduledMaintenance, "AWS Health has scheduled "+notice.Code)
		case deployment.Rebalance:
			b.Rebalance(c)
		case deployment.StateChange:
			if notice.State == compute.Running {
				b.Observe(m, compute.Instance{State: compute.Running, PrivateIP: latest.PrivateIP})
			} else if slices.Index(progress, notice.State) > slices.Index(progress, latest.State) {
				latest.State = notice.State
			}
		}
	}
	if latest.State == compute.Terminated && n.seen != nil && n.seen.State != compute.Terminated && n.seen.State != compute.ShuttingDown {
		latest.State = compute.ShuttingDown // its room is not freed while EC2 shows it alive
	}
	switch {
	case !c.IsReady() && c.Active() && over(latest.State) && (n.seen == nil || !over(n.seen.State)):
		// Whether it failed to boot or ran and stopped is in the reason, which only Describe has.
		run.WakeAt(reconcile.Suspects, c.ID, b.Now.Add(run.Backoff()))
	case latest.State != "":
		b.Observe(m, latest)
	case n.look && !n.blind:
		b.Miss(m)
	}
	b.Age(c)
}
