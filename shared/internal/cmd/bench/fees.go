package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"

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
	baselines, err := b.baselines()
	if err != nil {
		return err
	}
	c, err := newChecker(b.data)
	if err != nil {
		return err
	}
	return b.withRig(ctx, func(r *rig) error {
		worstGap, worstCPU := 0.0, 0.0
		for _, name := range smallestFirst(baselines) {
			text, err := os.ReadFile(filepath.Join(b.data, "packing", name+".yaml"))
			if err != nil {
				return err
			}
			ignoring, plain, errIgnoring := r.solve(ctx, c, string(text), 5)
			counting, used, errCounting := r.solve(ctx, c, string(text)+pricing, 5)
			bound, errBound := c.boundWithFee(string(text))
			if err := errors.Join(errIgnoring, errCounting, errBound); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			worstGap = max(worstGap, baseline{Bound: bound}.above(counting.withFee()))
			worstCPU = max(worstCPU, float64(used.cpu)/float64(plain.cpu))
			karpenter := verdict{baselines[name].Karpenter, baselines[name].KarpenterMachines}
			b.feePlans.add(name, fmt.Sprintf("%.3f", bound), fmt.Sprintf("%.3f", counting.withFee()), fmt.Sprintf("%.3f", ignoring.withFee()),
				fmt.Sprintf("%.3f", karpenter.withFee()), strconv.Itoa(counting.machines), duration(used.cpu), duration(plain.cpu))
		}
		b.target("Cost with `perNode: 0.03`, on every problem", "Within 2% of a bound that counts it, in 1.25 times the CPU", worstGap <= 2 && worstCPU <= 1.25,
			"At worst %.2f%% above the bound, and %.2f times the CPU of `plan` without it", worstGap, worstCPU)
		return nil
	})
}

// mostPlansToTry is where finding the best plan outright becomes too slow.
const mostPlansToTry = 2000

// boundWithFee returns dollars an hour that no plan for a request can beat. It is the best plan's, for a small one.
func (c *checker) boundWithFee(request string) (float64, error) {
	var doc struct{ Spec problem }
	if err := yaml.Unmarshal([]byte(request), &doc); err != nil {
		return 0, err
	}
	p, plans := binpack.Problem{Headroom: binpacktest.Room()}, 1.0
	for _, w := range doc.Spec.Workloads {
		amounts := api.Resources{"pods": "1"}
		for name, amount := range w.Resources {
			amounts[name] = api.Quantity(amount)
		}
		p.Items, plans = append(p.Items, binpack.Item{Size: resources.Of(amounts), Count: w.Count}), plans*float64(w.Count+1)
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
	if plans <= mostPlansToTry {
		return float64(binpacktest.Optimum(p)) / 1e6, nil
	}
	return binpacktest.LowerBound(p) / 1e6, nil
}
