package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

const hoursAMonth = 730

// tariff holds list prices in us-east-1.
var tariff = []struct {
	item, price string
	dollars     func(usage) float64
}{
	{"SQS", "$0.40 a million requests", func(u usage) float64 { return u.sqs * 0.40e-6 }},
	{"Alarms", "$0.10 a month for each metric watched", func(u usage) float64 { return u.alarms * 0.10 }},
	{"Custom metrics", "$0.30 a month, by the hour with data", func(u usage) float64 { return u.metrics * 0.30 }},
	{"Lambda, arm64", "$0.0000133334 a GB-second, $0.20 a million requests", func(u usage) float64 { return u.gbSeconds*0.0000133334 + u.invocations*0.20e-6 }},
	{"DynamoDB", "$0.125 a million read units, $0.625 write", func(u usage) float64 { return u.reads*0.125e-6 + u.writes*0.625e-6 }},
	{"Logs", "$0.50 a GB, and $0.03 to keep it a month", func(u usage) float64 { return u.logBytes * 0.53e-9 }},
	{"EventBridge", "$1 a million events", func(u usage) float64 { return u.events * 1e-6 }},
}

type durations = map[string]time.Duration

// The first sweep of a deployment is one that compares, so the order matters.
var idling = []activity{
	{"Sweep that compares with EC2", hoursAMonth * 6, 1, durations{"sweep": time.Second}, (*rig).sweep},
	{"Other sweep", hoursAMonth * 54, 1, durations{"sweep": 200 * time.Millisecond}, (*rig).sweep},
	{"Class resolved again", hoursAMonth * 12, 1, durations{"nodeclass": 1500 * time.Millisecond}, (*rig).resolve},
	{"Catalog refreshed", hoursAMonth, 1, durations{"catalog": 15 * time.Second}, (*rig).refresh},
}

var launching = activity{
	"Machine launched and deleted", 1000, sampledLaunches, durations{"capacity": 2 * time.Second, "instance": 300 * time.Millisecond}, (*rig).lives,
}

// standing is what the stack costs though no function runs.
func standing(features ...deployment.Feature) usage {
	// The four alarms watch seven metrics, and none of our own has data.
	u := usage{alarms: 7}
	for _, f := range deployment.Functions(features...) {
		if f.Queue != "" {
			u.sqs += 5 * hoursAMonth * 3600 / 20 // Lambda keeps five long polls of 20 seconds open
		}
	}
	return u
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

// bill models an idle month, without pods and with them, and 1,000 launches, with no free tier.
func (b *bench) bill(ctx context.Context) error {
	return b.withRig(ctx, func(r *rig) error {
		if err := r.ageCatalog(ctx); err != nil {
			return err
		}
		idle, err := b.total(ctx, r, standing(), idling...)
		if err != nil {
			return err
		}
		// Launches that are spread over the month keep three metrics alive for all of it: their count, the queue delay and the time to launch.
		busy, err := b.total(ctx, r, usage{metrics: 3}, launching)
		if err != nil {
			return err
		}
		pods, err := b.idleWithPods(ctx)
		if err != nil {
			return err
		}
		var month, podsMonth, launches float64
		for _, t := range tariff {
			month, podsMonth, launches = month+t.dollars(idle), podsMonth+t.dollars(pods), launches+t.dollars(busy)
			b.prices.add(t.item, t.price, fmt.Sprintf("$%.3f", t.dollars(idle)), fmt.Sprintf("$%.3f", t.dollars(pods)), fmt.Sprintf("$%.3f", t.dollars(busy)))
		}
		b.prices.add("**Total**", "", fmt.Sprintf("**$%.2f**", month), fmt.Sprintf("**$%.2f**", podsMonth), fmt.Sprintf("**$%.2f**", launches))
		b.target("An idle month, modelled", "Under $2 (Karpenter on Fargate: $72)", month < 2, "$%.2f", month)
		b.target("An idle month with pods, modelled", "Under $8 (Karpenter on Fargate: $72)", podsMonth < 8, "$%.2f", podsMonth)
		return nil
	})
}

func (b *bench) total(ctx context.Context, r *rig, sum usage, activities ...activity) (usage, error) {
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
		for _, n := range []float64{u.invocations, u.reads, u.writes, u.sqs, u.events, u.logBytes} {
			row = append(row, strings.TrimSuffix(fmt.Sprintf("%.1f", n), ".0"))
		}
		b.counts.add(row...)
		sum = sum.plus(u, a.times)
	}
	return sum, nil
}
