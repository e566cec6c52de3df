package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/binpack"
	"github.com/fleetwright/fleetwright/shared/internal/decide/binpack/binpacktest"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// perNode is a monitoring agent's fee, in dollars an hour.
const perNode = 0.03

var pricing = fmt.Sprintf("\n---\napiVersion: fleetwright/v1\nkind: Pricing\nmetadata: {name: default}\nspec: {perNode: %v}\n", perNode)

func (v verdict) withFee() float64 { return v.dollars + perNode*float64(v.machines) }

// fees plans each packing problem with and without a fee for each machine, and charges the fee to both plans.
func (b *bench) fees(ctx context.Context) error {
	return b.withSamples(ctx, func(r *rig, c *checker, samples []sample) error {
		var worstGap float64
		var with, without time.Duration
		for _, s := range samples {
			ignoring, plain, errIgnoring := r.solve(ctx, c, s.request, 5)
			counting, used, errCounting := r.solve(ctx, c, s.request+pricing, 5)
			bound, errBound := c.boundWithFee(s.request, s.Bound)
			if err := errors.Join(errIgnoring, errCounting, errBound); err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
			worstGap = max(worstGap, baseline{Bound: bound}.above(counting.withFee()))
			with, without = with+used.cpu, without+plain.cpu
			karpenter := verdict{s.Karpenter, s.KarpenterMachines}
			b.feePlans.add(s.name, fmt.Sprintf("%.3f", bound), fmt.Sprintf("%.3f", counting.withFee()), fmt.Sprintf("%.3f", ignoring.withFee()),
				fmt.Sprintf("%.3f", karpenter.withFee()), strconv.Itoa(counting.machines), duration(used.cpu), duration(plain.cpu))
		}
		slowdown := float64(with) / float64(without)
		b.target("Cost with `perNode: 0.03`, on every problem", "Within 2% of a bound that counts it, in 1.25 times the CPU", worstGap <= 2 && slowdown <= 1.25,
			"At worst %.2f%% above the bound, and %.2f times the CPU of `plan` without it", worstGap, slowdown)
		return nil
	})
}

// fewMachines is how many are few enough to try each set of them.
const fewMachines = 3

// boundWithFee returns dollars an hour that no plan for a request can beat, given such a bound without the fee. It is
// the higher of two: a linear program, and the lesser of what few machines cost and what more must pay in fees.
func (c *checker) boundWithFee(request string, withoutFee float64) (float64, error) {
	var doc struct{ Spec problem }
	if err := yaml.Unmarshal([]byte(request), &doc); err != nil {
		return 0, err
	}
	p, total := binpack.Problem{Headroom: binpacktest.Room()}, resources.Vector{}
	for _, w := range doc.Spec.Workloads {
		amounts := api.Resources{"pods": "1"}
		for name, amount := range w.Resources {
			amounts[name] = api.Quantity(amount)
		}
		size := resources.Of(amounts)
		p.Items, total = append(p.Items, binpack.Item{Size: size, Count: w.Count}), total.Plus(size.Times(w.Count))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Types)) {
		empty := group{InstanceType: name, CapacityType: "on-demand", Count: 1}
		if c.checkGroup(doc.Spec, empty) != nil {
			continue
		}
		amounts := api.Resources{}
		for resource, amount := range c.Types[name].Resources {
			amounts[resource] = api.Quantity(amount.String())
		}
		p.Bins = append(p.Bins, binpack.Bin{Holds: resources.Of(amounts), Price: int64(math.Round((c.OnDemandPrices[name] + perNode) * 1e6))})
	}
	linear := binpacktest.LowerBound(p)
	slices.SortFunc(p.Bins, func(x, y binpack.Bin) int { return cmp.Compare(x.Price, y.Price) })
	byCount := cheapestSet(undominated(p.Bins, total), total, fewMachines, 1e6*(withoutFee+(fewMachines+1)*perNode))
	return max(linear, byCount) / 1e6, nil
}

// undominated drops each bin that holds no more of a total than an earlier one does.
func undominated(bins []binpack.Bin, total resources.Vector) (kept []binpack.Bin) {
	for _, b := range bins {
		useful := b.Holds.Min(total)
		if !slices.ContainsFunc(kept, func(earlier binpack.Bin) bool { return earlier.Holds.Min(useful) == useful }) {
			kept = append(kept, b)
		}
	}
	return kept
}

// cheapestSet returns the price of at most n bins that together hold a total, or limit if that is less. The bins are in order of price.
func cheapestSet(bins []binpack.Bin, total resources.Vector, n int, limit float64) float64 {
	if none := (resources.Vector{}); total.Max(none) == none {
		return 0
	}
	for i := 0; n > 0 && i < len(bins) && float64(bins[i].Price) < limit; i++ {
		price := float64(bins[i].Price)
		limit = price + cheapestSet(bins[i:], total.Minus(bins[i].Holds), n-1, limit-price)
	}
	return limit
}
