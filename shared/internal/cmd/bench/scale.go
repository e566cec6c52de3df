package main

import (
	"context"
	"fmt"

	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// edit makes every machine drift, which is the most that a plan has to list and a drift pass to write.
const edit = class + "  detailedMonitoring: true\n"

// load is what a fleet of one size costs.
type load struct {
	sweepReads  int
	sweepUnits  float64
	plan, drift footprint
}

func (b *bench) scale(ctx context.Context) error {
	var loads []load
	for _, machines := range []int{2000, 20_000} {
		err := b.withRig(ctx, func(r *rig) error {
			l, err := r.load(ctx, machines)
			loads = append(loads, l)
			return err
		})
		if err != nil {
			return fmt.Errorf("with %d machines: %w", machines, err)
		}
	}
	few, many := loads[0], loads[1]
	b.target("A sweep with nothing due, at 2,000 and 20,000 machines", "The same number of reads", few.sweepReads == many.sweepReads,
		"%d and %d reads, of %g and %g units", few.sweepReads, many.sweepReads, few.sweepUnits, many.sweepUnits)
	b.linear("`plan` over 2,000 and 20,000 machines", few.plan, many.plan)
	b.linear("A drift pass over the same", few.drift, many.drift)
	return nil
}

// linear allows ten times the machines twelve times the CPU, for noise.
func (b *bench) linear(what string, few, many footprint) {
	b.target(what, "Linear (at most 12 times the CPU), under 128 MB", many.cpu <= 12*few.cpu && few.small() && many.small(), "%s; %s", few, many)
}

// launch returns once that many machines run.
func (r *rig) launch(ctx context.Context, machines int) error {
	for left := machines; left > 0; left -= manifest.MaxMachines {
		r.send(deployment.CapacityQueue, request(fmt.Sprint("job-", left), min(left, manifest.MaxMachines)))
	}
	return r.settle(ctx, largeBatch, running(machines))
}

func (r *rig) load(ctx context.Context, machines int) (l load, err error) {
	if err := r.launch(ctx, machines); err != nil {
		return l, err
	}
	for range 2 { // the first sweep makes the ten-minute comparison
		r.proxy.take()
		before := r.Cloud.DynamoDB.Usage().ReadUnits
		if err := r.tick(ctx, "sweep"); err != nil {
			return l, err
		}
		l.sweepReads = len(r.proxy.take().of("Query", "Scan", "GetItem", "BatchGetItem", "ec2"))
		l.sweepUnits = r.Cloud.DynamoDB.Usage().ReadUnits - before
	}

	var p printed
	if p, l.plan, err = r.plan(ctx, edit, 3); err != nil {
		return l, err
	}
	r.stop("nodeclass")
	r.send(deployment.NodeClassQueue, edit)
	if err := r.settle(ctx, deployment.BatchSize, func(c *state.Snapshot) bool { return !c.NeedsDriftCheck(c.Pool("default")) }); err != nil {
		return l, err
	}
	l.drift = r.stop("nodeclass")
	drifted := 0
	for c, err := range r.table.Claims(ctx, "default") {
		if err != nil {
			return l, err
		}
		if c.Drifted() {
			drifted++
		}
	}
	if len(p.Drifted) != machines || drifted != machines {
		return l, fmt.Errorf("plan listed %d as drifted, and the pass marked %d", len(p.Drifted), drifted)
	}
	return l, nil
}
