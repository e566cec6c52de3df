package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

// karpenterWait is the least that Karpenter waits before a launch. docs/internals/performance.md gives its origin.
const karpenterWait = 1035 * time.Millisecond

const callDelay = 5 * time.Millisecond

// launches is what each of several one-machine launches took.
type launches struct {
	waits                []time.Duration
	ec2, trips, requests []int
}

func (b *bench) latency(ctx context.Context) error {
	return b.withRig(ctx, func(r *rig) error {
		r.proxy.delay.Store(int64(callDelay))
		var cold, warm launches
		for i := range 9 {
			r.stop("capacity")
			if err := cold.time(ctx, r, fmt.Sprint("cold-", i)); err != nil {
				return err
			}
		}
		for i := range 51 {
			if err := warm.time(ctx, r, fmt.Sprint("warm-", i)); err != nil {
				return err
			}
		}
		// A busy machine can part two calls that were sent together, so round trips are a median.
		ec2, trips, requests := slices.Max(warm.ec2), median(warm.trips), slices.Max(warm.requests)
		b.target("Warm launch", "1 EC2 call; at most 3 DynamoDB round trips before it, 8 requests in all", ec2 == 1 && trips <= 3 && requests <= 8,
			"%d EC2 call; %d round trips, %d requests", ec2, trips, requests)
		b.waited("Message to CreateFleet, warm", median(warm.waits), 20)
		b.waited("The same from a cold process", median(cold.waits), 2)
		return nil
	})
}

func (b *bench) waited(what string, wait, fraction time.Duration) {
	limit := karpenterWait / fraction
	b.target(what, fmt.Sprintf("%s, 1/%d of Karpenter's 1.035 s", duration(limit), fraction), wait <= limit,
		"%s, 1/%.0f", duration(wait), karpenterWait.Seconds()/wait.Seconds())
}

func (l *launches) time(ctx context.Context, r *rig, name string) error {
	r.send(deployment.CapacityQueue, request(name, 1))
	received := time.Now()
	if _, err := r.deliver(ctx, deployment.CapacityQueue, deployment.BatchSize); err != nil {
		return err
	}
	made := r.proxy.take()
	fleets, table := made.of("CreateFleet"), made.of("dynamodb")
	if len(fleets) == 0 {
		return errors.New("a request launched nothing")
	}
	l.waits, l.ec2 = append(l.waits, fleets[0].arrived.Sub(received)), append(l.ec2, len(made.of("ec2")))
	l.trips, l.requests = append(l.trips, table.roundTrips(fleets[0].arrived, callDelay)), append(l.requests, len(table))
	return nil
}

// bulk launches 1,000 machines in both ways, and follows them until they run.
func (b *bench) bulk(ctx context.Context) error {
	const machines = 1000
	err := b.withRig(ctx, func(r *rig) error {
		r.send(deployment.CapacityQueue, request("job", machines))
		if err := r.settle(ctx, deployment.BatchSize, running(machines)); err != nil {
			return err
		}
		made, launching, following := r.proxy.take(), r.stop("capacity").cpu, r.stop("instance").cpu
		fleets, tagging := len(made.of("CreateFleet")), len(made.of("CreateTags"))
		b.target("One request for 1,000 machines", "2 CreateFleet, no CreateTags; 1 s of CPU",
			fleets == 2 && tagging == 0 && launching <= time.Second,
			"%d CreateFleet, %d CreateTags; %s (then %s to follow them to running)", fleets, tagging, duration(launching), duration(following))
		return nil
	})
	if err != nil {
		return err
	}
	return b.withRig(ctx, func(r *rig) error {
		for i := range machines {
			r.send(deployment.CapacityQueue, request(fmt.Sprint("job-", i), 1))
		}
		if err := r.settle(ctx, deployment.BatchSize, running(machines)); err != nil {
			return err
		}
		fleets := len(r.proxy.take().of("CreateFleet"))
		b.target("1,000 one-machine requests, in full batches", "At most 120 CreateFleet", fleets <= 120, "%d", fleets)
		return nil
	})
}
