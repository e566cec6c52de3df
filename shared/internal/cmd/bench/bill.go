package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/test/measure"
)

type durations = map[string]time.Duration

// The first sweep of a deployment is one that compares, so the order matters.
var idling = []activity{
	{"Sweep that compares with EC2", measure.HoursAMonth * 6, 1, durations{"sweep": time.Second}, (*rig).sweep},
	{"Other sweep", measure.HoursAMonth * 54, 1, durations{"sweep": 200 * time.Millisecond}, (*rig).sweep},
	{"Class resolved again", measure.HoursAMonth * 12, 1, durations{"nodeclass": 1500 * time.Millisecond}, (*rig).resolve},
	{"Catalog refreshed", measure.HoursAMonth, 1, durations{"catalog": 15 * time.Second}, (*rig).refresh},
}

var launching = activity{
	"Machine launched and deleted", 1000, sampledLaunches, durations{"capacity": 2 * time.Second, "instance": 300 * time.Millisecond}, (*rig).lives,
}

// ageCatalog prepares for a refresh like any later one, which also deletes the catalog before last.
func (r *rig) ageCatalog(ctx context.Context) error {
	for _, step := range []func(context.Context) error{r.outdateCatalog, r.refresh, r.outdateCatalog} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// bill models an idle month without pods, and 1,000 launches, with no free tier.
func (b *bench) bill(ctx context.Context) error {
	return b.withRig(ctx, func(r *rig) error {
		if err := r.ageCatalog(ctx); err != nil {
			return err
		}
		idle, err := b.total(ctx, r, measure.Standing(), idling...)
		if err != nil {
			return err
		}
		// Launches that are spread over the month keep three metrics alive for all of it: their count, the queue delay and the time to launch.
		busy, err := b.total(ctx, r, measure.Usage{Metrics: 3}, launching)
		if err != nil {
			return err
		}
		var month, launches float64
		for _, t := range measure.Tariff {
			month, launches = month+t.Dollars(idle), launches+t.Dollars(busy)
			b.prices.add(t.Item, t.Price, fmt.Sprintf("$%.3f", t.Dollars(idle)), fmt.Sprintf("$%.3f", t.Dollars(busy)))
		}
		b.prices.add("**Total**", "", fmt.Sprintf("**$%.2f**", month), fmt.Sprintf("**$%.2f**", launches))
		b.target("An idle month, modelled", "Under $2 (Karpenter on Fargate: $72)", month < 2, "$%.2f", month)
		return nil
	})
}

func (b *bench) total(ctx context.Context, r *rig, sum measure.Usage, activities ...activity) (measure.Usage, error) {
	for _, a := range activities {
		u, err := r.meter(ctx, a)
		if err != nil {
			return sum, err
		}
		var assumed []string
		for _, function := range slices.Sorted(maps.Keys(a.durations)) {
			assumed = append(assumed, fmt.Sprintf("`%s` %s", function, duration(a.durations[function])))
		}
		row := []string{a.name, fmt.Sprint(a.times), strings.Join(assumed, ", ")}
		for _, n := range []float64{u.Invocations, u.Reads, u.Writes, u.SQS, u.Events, u.LogBytes} {
			row = append(row, strings.TrimSuffix(fmt.Sprintf("%.1f", n), ".0"))
		}
		b.counts.add(row...)
		sum = sum.Plus(u, a.times)
	}
	return sum, nil
}
