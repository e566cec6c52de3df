package e2e

import (
	"maps"
	"slices"
	"testing"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

func workloads(web, cache string, more ...string) string {
	list := "{name: web, count: " + web + ", resources: {cpu: 500m, memory: 1Gi}}, {name: cache, count: " + cache + ", resources: {cpu: 1, memory: 12Gi}}"
	for _, w := range more {
		list += ", " + w
	}
	return "workloads: [" + list + "]"
}

// wantPlaced checks that a request's claims carry each replica once, and that each share fits its machine.
func (w world) wantPlaced(name string) {
	w.T.Helper()
	spec := must(w.store.Requests(w.T.Context(), name))[name].Spec
	placed, asked := map[string]int{}, map[string]int{}
	for _, id := range w.wantFilled(name) {
		status := w.claim(id).Status
		var load resources.Vector
		for _, workload := range spec.Workloads {
			replicas := status.Workloads[workload.Name]
			load = load.Plus(resources.Of(workload.Resources).Times(replicas))
			load[resources.Pods] += int64(replicas)
			placed[workload.Name], asked[workload.Name] = placed[workload.Name]+replicas, workload.Count
		}
		if fit, scarce := resources.Of(status.Allocatable).Holds(load); fit == 0 {
			w.T.Errorf("%s has too little %s for %v", id, scarce, status.Workloads)
		}
	}
	if !maps.Equal(placed, asked) {
		w.T.Errorf("placed %v, want %v", placed, asked)
	}
}

func TestWorkloadsArePackedAndEachCallCarriesAlternatives(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(), request("job", "resources:", workloads("200", "30", "{name: train, count: 2, resources: {cpu: 2, nvidia.com/gpu: 1}}")))
		w.wantPlaced("job")
		for _, call := range w.Calls("capacity", "CreateFleet") {
			if types := slices.Compact(slices.Sorted(slices.Values(fleetValues(call, ".InstanceType")))); len(types) < 2 {
				t.Errorf("a call offers only %v", types)
			}
		}
	})
}

func TestWhatDidNotLaunchIsPackedAgain(t *testing.T) {
	scenario(t, func(_ *testing.T, w world) {
		w.Cloud.EC2.SetCapacity(ec2sim.Pool{}, 0)
		w.Cloud.EC2.SetCapacity(ec2sim.Pool{Type: "*.2xlarge"}, 1)
		w.apply(class(), pool(fewTypes), request("job", "resources:", workloads("40", "8")))
		w.wantPlaced("job")
	})
}

func TestAWorkloadsMachineThatFailsToBootIsPackedAgain(t *testing.T) {
	scenario(t, func(_ *testing.T, w world) {
		w.Cloud.EC2.FailBoots(1, ec2sim.InternalFailure)
		w.apply(class(), pool(), request("job", "resources:", workloads("40", "8")))
		w.wantPlaced("job")
	})
}

func TestPackingKeepsWithinLimitsAndPriceCaps(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool("limits: {nodes: 1}"), namedPool("open"))
		w.apply(request("one", "nodePool: default", "resources:", workloads("40", "8")))
		w.wantPlaced("one")
		w.apply(request("capped", "nodePool: open", "maxHourlyPrice: 0.11", "resources:", workloads("40", "8")))
		w.wantPlaced("capped")
		for _, machine := range w.live()[1:] {
			want(t, "whether a machine is under the cap", machine.HourlyPrice <= 110_000, true)
		}
	})
}

func TestWorkloadsAreSplitOverThePoolsThatHoldThem(t *testing.T) {
	scenario(t, func(_ *testing.T, w world) {
		w.apply(class(), pool(fewTypes, "weight: 9"), namedPool("gpu", ".requirements: [{key: karpenter.k8s.aws/instance-category, operator: In, values: [g]}]"))
		w.apply(request("job", "resources:", workloads("10", "1", "{name: train, resources: {nvidia.com/gpu: 1}}")))
		w.wantPlaced("job")
	})
}

func TestWorkThatCanNeverBeFilledLaunchesNothing(t *testing.T) {
	scenario(t, func(_ *testing.T, w world) {
		w.apply(class(), pool(), request("huge", "resources:", workloads("10", "1", "{name: whale, resources: {cpu: 5000}}")))
		w.wantRequest("huge", api.Pending, "NoInstanceTypeFits", `workload "whale"`)
		w.apply(request("many", "resources:", "maxHourlyPrice: 0.11", workloads("1", "20000")))
		w.wantRequest("many", api.Pending, "TooManyMachines")
		w.wantMachines(0, 0)
	})
}
