package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

func TestABurstNeverPassesALimitAndLoweringItEndsNothing(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(fewTypes, "limits: {nodes: 10}"))
		for i := range 50 {
			w.send(request(fmt.Sprint("job-", i)))
		}
		w.deliverTogether(1)
		w.Settle()
		w.wantMachines(10, 10)

		w.apply(pool(fewTypes, "limits: {nodes: 2}"))
		w.Advance(11 * time.Minute)
		w.wantMachines(10, 10)
		want(t, "the number of dead letters", len(w.DeadLetters()), 0)
	})
}

func TestEachKindOfLimitCanBeFilledExactlyAndNoFurther(t *testing.T) {
	for limit, c := range map[string]struct {
		each     string
		machines int
	}{
		"cpu: 12":           {"{cpu: 4}", 3},
		"nodes: 4":          {"{cpu: 2}", 4},
		"memory: 30310Mi":   {"{memory: 16Gi}", 2}, // capacity is 7.5% under the nominal size
		"nvidia.com/gpu: 2": {"{nvidia.com/gpu: 1}", 2},
	} {
		t.Run(limit, func(t *testing.T) {
			scenario(t, func(_ *testing.T, w world) {
				w.apply(class(), pool("limits: {"+limit+"}"), request("job", "count: 5", "resources: "+c.each, arch("amd64")))
				w.wantMachines(c.machines, c.machines)
				w.wantRequest("job", api.Pending, "LimitReached", "raise it")
			})
		})
	}
}

func TestAPriceLimitCountsLaunchPrices(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(), request("probe"))
		price := api.Price(w.live()[0].HourlyPrice)
		w.apply(pool(fmt.Sprintf("limits: {hourlyPrice: %s}", 3*price)))
		w.apply(request("job", "count: 5"))
		w.wantMachines(3, 3)
		want(t, "the pool's price", w.pool("default").Status.Resources["hourlyPrice"], api.Quantity((3 * price).String()))
	})
}

func TestTheWorstCaseIsWhatMustFit(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool("limits: {cpu: 8}"))
		for _, it := range w.Cloud.Catalog.Types() {
			if it.VCPUs <= 4 {
				w.Cloud.EC2.SetCapacity(ec2sim.Pool{Type: it.Name}, 0)
			}
		}
		w.apply(request("job", "count: 2")) // EC2 would gladly give two of 8 CPUs
		w.wantMachines(1, 1)
		want(t, "the machine's CPUs", w.live()[0].VCPUs, 8)
	})
}

func TestFreedCapacityWakesWaitersOldestFirst(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool("limits: {nodes: 1}"), request("holder"))
		for _, name := range []string{"z-first", "a-second", "m-third"} {
			w.apply(request(name, "deadline: 5h"))
		}
		w.Advance(3 * time.Hour) // far longer than SQS would retry
		w.ResetCalls()
		w.apply(deletion(api.KindRequest, "holder"))
		w.apply(signal(w.wantFilled("z-first")[0], api.SignalDone))
		w.wantFilled("a-second")
		w.wantRequest("m-third", api.Pending, "LimitReached")
		w.apply(pool("limits: {nodes: 2}"))
		w.wantFilled("m-third")
		want(t, "the number of sweep calls", w.Count("sweep", ""), 0)
	})
}

func TestALimitHoldsWhenAnotherCandidateUsesNoneOfIt(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		types := ".requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [c6a.large, g5.xlarge], minValues: 2}, " +
			"{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]"
		w.Cloud.EC2.SetCapacity(ec2sim.Pool{Type: "c6a.large"}, 0)
		// With so little memory and disk, any number of the plain type would fit.
		small := class("blockDeviceMappings: [{deviceName: /dev/xvdb, rootVolume: true, ebs: {volumeSize: 3Gi}}]")
		w.apply(small, pool(types, "limits: {nvidia.com/gpu: 1}"), request("job", "count: 3"))
		want(t, "whether a launch was tried", w.Count("capacity", "CreateFleet") > 0, true)
		if live := w.live(); len(live) > 1 {
			t.Errorf("%d of %s run, under a limit of one GPU", len(live), live[0].Type)
		}
	})
}
