package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// baseline is what is known of a problem, in dollars an hour.
type baseline struct {
	Bound             float64 `json:"lower_bound_usd_hour"`
	Karpenter         float64 `json:"karpenter_usd_hour"`
	KarpenterTuned    float64 `json:"karpenter_tuned_usd_hour"`
	KarpenterMachines int     `json:"karpenter_nodes"`
}

// outcome is our plan for one problem.
type outcome struct {
	name string
	baseline
	verdict
}

// above is by how many percent a price exceeds the bound.
func (b baseline) above(dollars float64) float64 { return max(dollars/b.Bound-1, 0) * 100 }

// sample is a request of the comparison data.
type sample struct {
	name, request string
	baseline
}

// withSamples measures on a rig, given the samples with the smallest first.
func (b *bench) withSamples(ctx context.Context, measure func(*rig, *checker, []sample) error) error {
	var baselines map[string]baseline
	if err := readJSON(filepath.Join(b.data, "packing", "baseline.json"), &baselines); err != nil {
		return err
	}
	var samples []sample
	for name, known := range baselines {
		request, err := os.ReadFile(filepath.Join(b.data, "packing", name+".yaml"))
		if err != nil {
			return err
		}
		samples = append(samples, sample{name, string(request), known})
	}
	slices.SortFunc(samples, func(x, y sample) int { return cmp.Compare(x.Bound, y.Bound) })
	c, err := newChecker(b.data)
	if err != nil {
		return err
	}
	return b.withRig(ctx, func(r *rig) error { return measure(r, c, samples) })
}

func (b *bench) packing(ctx context.Context) error {
	return b.withSamples(ctx, func(r *rig, c *checker, samples []sample) error {
		// A plan with nothing to do starts up, and reads the configuration and the catalog.
		_, overhead, err := r.plan(ctx, deletion("absent"), 5)
		if err != nil {
			return err
		}
		worstGap, worstShare := 0.0, 0.0
		for _, s := range samples {
			v, used, err := r.solve(ctx, c, s.request, 5)
			if err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
			o, ours := outcome{s.name, s.baseline, v}, max(used.cpu-overhead.cpu, time.Millisecond)
			worstGap, worstShare = max(worstGap, o.above(o.dollars)), max(worstShare, o.dollars/o.Karpenter)
			b.outcomes = append(b.outcomes, o)
			b.plans.add(s.name, fmt.Sprintf("%.3f", o.Bound), fmt.Sprintf("%.3f", o.dollars), fmt.Sprintf("%.3f", o.Karpenter),
				strconv.Itoa(o.machines), strconv.Itoa(o.KarpenterMachines), duration(ours), duration(used.cpu))
		}
		b.target("Cost, on every problem", "Within 3% of the bound, and never above Karpenter's", worstGap <= 3 && worstShare <= 1+1e-9,
			"At worst %.2f%% above the bound, and %.0f%% of Karpenter's", worstGap, worstShare*100)
		return nil
	})
}

func (r *rig) solve(ctx context.Context, c *checker, request string, runs int) (verdict, footprint, error) {
	p, used, err := r.plan(ctx, request, runs)
	if err != nil {
		return verdict{}, used, err
	}
	v, err := c.check(request, p)
	return v, used, err
}

func (b *bench) largest(ctx context.Context) error {
	c, err := newChecker(b.data)
	if err != nil {
		return err
	}
	return b.withRig(ctx, func(r *rig) error {
		v, used, err := r.solve(ctx, c, largestRequest(), 3)
		if err != nil {
			return err
		}
		b.target("`plan` of the largest request: 500 workloads, 100,000 replicas", "5 s of CPU, under 128 MB", used.cpu <= 5*time.Second && used.small(),
			"%s, for %d machines", used, v.machines)

		r.send(deployment.CapacityQueue, largestRequest())
		fulfilled := func(*state.Snapshot) bool {
			stored, err := r.table.Requests(ctx, "largest")
			return err == nil && stored["largest"].Phase == api.Fulfilled
		}
		if err := r.settle(ctx, largeBatch, fulfilled); err != nil {
			return err
		}
		used = r.stop("capacity")
		b.target("Launching the same", "Under 128 MB", used.small(), "%s, in %d CreateFleet", used, len(r.proxy.take().of("CreateFleet")))
		return nil
	})
}

// largestRequest draws sizes that are not round, so that no two workloads merge.
func largestRequest() string {
	random := rand.New(rand.NewPCG(1, 1))
	counts := slices.Repeat([]int{1}, manifest.MaxWorkloads)
	for range manifest.MaxReplicas - len(counts) {
		counts[random.IntN(1+random.IntN(len(counts)))]++ // some large, and many small
	}
	var text strings.Builder
	fmt.Fprintf(&text, requestHead, "largest")
	text.WriteString("  requirements: [{key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}]\n  workloads:\n")
	for i, count := range counts {
		cpu := 50 + random.IntN(2000)
		fmt.Fprintf(&text, "    - {name: w%d, count: %d, resources: {cpu: %dm, memory: %dMi}}\n", i, count, cpu, cpu+random.IntN(7*cpu))
	}
	return text.String()
}
