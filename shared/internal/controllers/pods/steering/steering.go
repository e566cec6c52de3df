// Package steering writes the deletion costs that steer scale-downs.
package steering

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/decide/steering"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
)

const (
	// maxPatches bounds the time that one cycle spends, and the load on the API server.
	maxPatches = 256
	// refusedGap is how long nothing is written once a webhook has refused every patch.
	refusedGap = time.Hour
)

// Controller is what a process remembers between cycles. All of it can be lost.
type Controller struct {
	// next is the earliest time of the next run, since its cost grows with the cluster.
	next time.Time
}

// Steer gives pods the ranks of their machines. A pod that has changed meanwhile is left for the next run.
func (ctl *Controller) Steer(ctx context.Context, c *cycle.Cycle) error {
	if time.Now().Before(ctl.next) || c.Status.PatchDenied {
		return nil
	}
	ctl.next = time.Now().Add(c.ScanGap())
	claims, err := c.AllClaims(ctx)
	if err != nil {
		return err
	}
	if err := restoreLeftOver(ctx, c, claims); err != nil {
		return err
	}
	edits := steering.Decide(c.Cluster(), c.Config, slices.Collect(maps.Values(claims)), time.Now())
	if len(edits) == 0 || c.IsLeaving() {
		return c.Config.Err()
	}
	more := len(edits) > maxPatches
	answers := make([]error, min(len(edits), maxPatches))
	err = c.UnderLease(ctx, len(answers), func(ctx context.Context, i int) error {
		answers[i] = c.Client.PatchPod(ctx, edits[i].Pod.Pod, edits[i].Apply)
		return nil
	})
	// A failure only costs evictions later, so it does not fail the cycle.
	if i := slices.IndexFunc(answers, func(err error) bool { return err != nil && !kube.IsGone(err) }); i >= 0 {
		c.Run.Log.WarnContext(ctx, "deletion costs were not written", "error", answers[i])
	}
	switch {
	case !slices.ContainsFunc(answers, func(err error) bool { return !kube.IsRefused(err) }):
		ctl.next = time.Now().Add(refusedGap)
	case more && slices.Contains(answers, nil):
		c.RequeueAt(ctl.next)
	}
	return err
}
