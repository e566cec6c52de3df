// Package explanation tells each Node, in events, why it is going or why it stays.
package explanation

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/decide/explain"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// stayingEvery spaces out the events of the Nodes that stay, since their number grows with the cluster.
const stayingEvery = 30 * time.Second

// Controller is what a process remembers between cycles. All of it can be lost.
type Controller struct {
	// staying is what the savings report with this digest says, by instance id.
	digest  string
	staying map[string]explain.Event
	due     time.Time
}

// Announce sends the events. Those of ending machines go first, as a cycle sends only so many.
func (ctl *Controller) Announce(ctx context.Context, c *cycle.Cycle) error {
	var events []*corev1.Event
	now := time.Now()
	add := func(instanceID string, e explain.Event) {
		if n := c.Cluster().NodeOf(instanceID); n != nil {
			events = append(events, e.About("v1", "Node", n.Node, now))
		}
	}
	for _, claim := range c.ClaimsWhere(cycle.IsEnding) {
		add(claim.ID, explain.Ending(claim.Termination))
	}
	if !now.Before(ctl.due) {
		if err := ctl.readReport(ctx, c); err != nil {
			return err
		}
		for _, id := range slices.Sorted(maps.Keys(ctl.staying)) {
			add(id, ctl.staying[id])
		}
		ctl.due = now.Add(stayingEvery)
	}
	if len(events) > 0 {
		c.Announce(ctx, events...)
	}
	return nil
}

func (ctl *Controller) readReport(ctx context.Context, c *cycle.Cycle) error {
	if ctl.digest == c.Status.SavingsDigest {
		return nil
	}
	var report state.SavingsReport
	if err := c.Run.Store.Fill(ctx, &report); err != nil {
		return err
	}
	ctl.digest, ctl.staying = c.Status.SavingsDigest, explain.Staying(&report)
	return nil
}
