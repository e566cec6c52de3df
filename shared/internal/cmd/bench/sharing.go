package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// quota times warm launches in one pool of many that share a quota.
func (b *bench) quota(ctx context.Context) error {
	const pools = 50
	return b.withRig(ctx, func(r *rig) error {
		for i := range pools - 1 {
			r.send(deployment.NodeClassQueue, strings.Replace(pool, "metadata: {name: default}", fmt.Sprintf("metadata: {name: another-%d}", i), 1))
		}
		r.send(deployment.NodeClassQueue, "{apiVersion: fleetwright/v1, kind: Quota, metadata: {name: all}, spec: {limits: {cpu: 100000}}}")
		err := r.settle(ctx, deployment.BatchSize, func(c *state.Snapshot) bool {
			q := c.Quota("all")
			return q != nil && q.IsEnforced() && len(q.Members) == pools
		})
		if err != nil {
			return err
		}
		r.proxy.delay.Store(int64(callDelay))
		var warm launches
		for i := range 51 {
			r.proxy.take()
			if err := warm.time(ctx, r, fmt.Sprint("job-", i)); err != nil {
				return err
			}
		}
		const limit = karpenterWait / 10
		b.target(fmt.Sprintf("Message to CreateFleet, warm, under a quota over %d pools", pools), duration(limit)+", 1/10 of Karpenter's 1.035 s",
			median(warm.waits) <= limit, "%s; %d round trips", duration(median(warm.waits)), median(warm.trips))
		return nil
	})
}

// standby times requests that each adopt a machine, until their last event is on the bus.
func (b *bench) standby(ctx context.Context) error {
	const requests = 21
	return b.withRig(ctx, func(r *rig) error {
		r.send(deployment.NodeClassQueue, pool+"  standby: {count: 5, resources: {cpu: 2, memory: 4Gi}}\n")
		var waits []time.Duration
		for i := range requests {
			r.proxy.delay.Store(0)
			if err := r.settle(ctx, deployment.BatchSize, running(5+i)); err != nil {
				return err
			}
			r.proxy.delay.Store(int64(callDelay))
			wait, err := r.timeAdoption(ctx, fmt.Sprint("job-", i))
			if err != nil {
				return err
			}
			waits = append(waits, wait)
		}
		const limit = 250 * time.Millisecond
		b.target("Message to `Fulfilled` on the bus, with a standby", duration(limit), median(waits) <= limit, "%s", duration(median(waits)))
		return nil
	})
}

func (r *rig) timeAdoption(ctx context.Context, name string) (time.Duration, error) {
	r.proxy.take()
	r.send(deployment.CapacityQueue, request(name, 1))
	received := time.Now()
	if _, err := r.deliver(ctx, deployment.CapacityQueue, deployment.BatchSize); err != nil {
		return 0, err
	}
	made := r.proxy.take()
	stored, err := r.table.Requests(ctx, name)
	if err != nil {
		return 0, err
	}
	events := made.of("PutEvents")
	if len(events) == 0 || stored[name] == nil || stored[name].Ready != 1 {
		return 0, errors.New("a request adopted no standby")
	}
	return slices.MaxFunc(events, func(a, b call) int { return a.arrived.Compare(b.arrived) }).arrived.Sub(received), nil
}
