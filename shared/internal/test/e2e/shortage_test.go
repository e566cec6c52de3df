package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

func (w world) wantOnePlace() {
	w.T.Helper()
	live := w.live()
	for _, machine := range live {
		want(w.T, "a machine's place", machine.Type+" "+machine.Zone, live[0].Type+" "+live[0].Zone)
	}
}

func TestOnDemandFollowsASpotShortageInTheSameInvocation(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool("."+anyCapacity))
		w.Cloud.EC2.SetCapacity(ec2sim.Pool{CapacityType: ec2sim.Spot}, 0)
		w.send(request("job", "count: 2"))
		w.Deliver("capacity")
		w.wantMachines(2, 2)
		want(t, "the capacity type", w.live()[0].CapacityType, ec2sim.OnDemand)
		if tokens := w.tokens(); len(tokens) != 2 || tokens[0] == tokens[1] {
			t.Errorf("the tokens are %v, want two that differ", tokens)
		}

		w.Restart() // so only the table can tell the next worker
		w.apply(request("next"))
		want(t, "the number of calls", len(w.tokens()), 3)
	})
}

func TestAPartialLaunchIsCompletedElsewhere(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(".requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [m5.large]}]"))
		w.Cloud.EC2.SetCapacity(ec2sim.Pool{CapacityType: ec2sim.Spot}, 1)
		w.apply(request("job", "count: 5"))
		w.wantFilled("job")
		w.wantMachines(5, 5)
		want(t, "the number of spot machines", len(slices.DeleteFunc(w.live(), func(i ec2sim.Instance) bool { return i.CapacityType != ec2sim.Spot })), 3)
	})
}

func TestEachCauseHasItsReasonAndClearsByItself(t *testing.T) {
	spotRole := func(missing bool) func(world) {
		return func(w world) { w.Cloud.EC2.Configure(func(s *ec2sim.Settings) { s.SpotRoleMissing = missing }) }
	}
	addresses := func(n int) func(world) {
		return func(w world) {
			for _, subnet := range w.Cloud.Subnets {
				w.Cloud.EC2.SetFreeAddresses(subnet, n)
			}
		}
	}
	refuse := func(status int, code, message string) func(world) {
		return func(w world) {
			w.on("CreateFleet", func(call awssim.Call, _ func() *http.Response) (*http.Response, error) {
				return awssim.Refusal(call, status, code, message), nil
			})
		}
	}
	relent := func(w world) { w.Intercept = nil }
	for reason, c := range map[string]struct {
		cause, cure func(world)
		message     string
	}{
		"InsufficientCapacity": {
			func(w world) { w.Cloud.EC2.SetCapacity(ec2sim.Pool{CapacityType: ec2sim.Spot}, 0) },
			func(w world) { w.Cloud.EC2.ClearCapacity() }, "InsufficientInstanceCapacity",
		},
		"QuotaExceeded": {
			func(w world) { w.Cloud.EC2.SetQuota(ec2sim.Spot, 0) },
			func(w world) { w.Cloud.EC2.SetQuota(ec2sim.Spot, ec2sim.Unlimited) }, "Service Quotas",
		},
		"SubnetFull":                {addresses(0), addresses(5), "no free address in subnet-"},
		"SpotNotEnabled":            {spotRole(true), spotRole(false), "create-service-linked-role"},
		"Throttled":                 {func(w world) { w.on("CreateFleet", throttle) }, relent, "RequestLimitExceeded"},
		"Unauthorized":              {refuse(http.StatusForbidden, "UnauthorizedOperation", "no"), relent, "nodeRoles"},
		"InstanceProfileNotVisible": {refuse(http.StatusBadRequest, "InvalidParameterValue", "Value (x) for parameter iamInstanceProfile.name is invalid"), relent, "IAM"},
		"LaunchTemplateNotFound":    {refuse(http.StatusBadRequest, "InvalidLaunchTemplateName.NotFoundException", "no"), relent, "tried again"},
	} {
		t.Run(reason, func(t *testing.T) {
			scenario(t, func(t *testing.T, w world) {
				w.apply(class(), pool("."+spotOnly))
				c.cause(w)
				w.apply(request("job"))
				w.wantRequest("job", api.Pending, reason, c.message)
				w.wantMachines(0, 0) // spot-only never falls back
				c.cure(w)
				w.Advance(4 * time.Minute)
				w.wantFilled("job")
				want(t, "the number of dead letters", len(w.DeadLetters()), 0)
			})
		})
	}
}

func TestAFreeSubnetIsUsedWhenAnotherInItsZoneIsFull(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		spare := w.Cloud.EC2.AddSubnet(ec2sim.Subnet{Zone: w.Cloud.Zones[0], Tags: ec2sim.Tags{"karpenter.sh/discovery": "demo"}})
		w.Cloud.EC2.SetFreeAddresses(spare, 10)
		w.apply(class(), pool())
		for _, subnet := range w.Cloud.Subnets {
			w.Cloud.EC2.SetFreeAddresses(subnet, 0)
		}
		w.apply(request("job"))
		w.wantFilled("job")
		want(t, "the subnet", w.live()[0].Subnet, spare)
	})
}

func TestNothingFitsSaysHowManyTypesEachFilterLeft(t *testing.T) {
	scenario(t, func(_ *testing.T, w world) {
		w.apply(class(), pool(), request("job", arch("arm64"), "resources: {cpu: 64}", "maxHourlyPrice: 0.01"))
		all, arm, large := w.Cloud.Catalog.Types(), 0, 0
		for _, it := range all {
			if slices.Contains(it.Architectures, "arm64") && !strings.HasPrefix(it.Name, "a1.") { // AL2023 does not run on a1
				if arm++; it.VCPUs >= 64 {
					large++
				}
			}
		}
		w.wantRequest("job", api.Pending, "NoInstanceTypeFits", fmt.Sprintf("%d instance types", len(all)),
			fmt.Sprintf("%d meet kubernetes.io/arch In [arm64]", arm), fmt.Sprintf("%d have cpu 64", large), "0 cost at most $0.01")
	})
}

func TestWithHalfOfAllCallsThrottledEveryRequestGetsOneMachine(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(fewTypes))
		var mu sync.Mutex
		coin := rand.New(rand.NewPCG(1, 2))
		w.Intercept = func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
			mu.Lock()
			defer mu.Unlock()
			if coin.IntN(2) == 0 {
				return awssim.Throttle(call), nil
			}
			return serve(), nil
		}
		for i := range 200 {
			w.send(request(fmt.Sprint("job-", i), fmt.Sprintf("tags: {job: j%d}", i%40)))
		}
		w.Advance(30 * time.Minute)
		w.wantMachines(200, 200)
		want(t, "the number of NotReady events", len(w.Events(api.NodeClassNotReady)), 0)
	})
}

func TestAllOrNothingTriesZonesAndTypesInTurn(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(fewTypes))
		w.Cloud.EC2.SetCapacity(ec2sim.Pool{}, 7)
		w.apply(request("never", "count: 8", "allOrNothing: true", "deadline: 2m"))
		w.Advance(2 * time.Minute)
		w.wantRequest("never", api.Failed, "DeadlineExceeded", "InsufficientCapacity")
		w.wantMachines(0, 0)

		w.Advance(3 * time.Minute)
		w.Cloud.EC2.SetCapacity(ec2sim.Pool{Type: "m5.xlarge", Zone: w.Cloud.Zones[2]}, 8)
		w.apply(request("job", "count: 8", "allOrNothing: true"))
		w.wantMachines(8, 8)
		w.wantOnePlace()
		want(t, "the capacity type", w.live()[0].CapacityType, ec2sim.OnDemand)

		w.apply(request("small", "requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]"))
		machine, _ := w.Cloud.EC2.Instance(w.wantFilled("small")[0])
		want(t, "the type of one machine, where eight were short", machine.Type, "m6g.large")
	})
}

func TestNoOverrideCostsMoreThanTheCapOrSpotMoreThanOnDemand(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool("."+anyCapacity))
		w.apply(request("spot"))
		w.apply(request("capped", onDemand, "maxHourlyPrice: 0.1"))
		types, cheapestFit := map[string]*ec2sim.InstanceType{}, int64(1<<62)
		for _, it := range w.Cloud.Catalog.Types() {
			burstable := strings.HasPrefix(it.Name, "t") // it costs more than its list price
			if types[it.Name] = it; it.VCPUs >= 2 && it.MemoryMiB >= 4096 && !burstable {
				cheapestFit = min(cheapestFit, it.OnDemand)
			}
		}
		calls := w.Calls("capacity", "CreateFleet")
		subnets := fleetValues(calls[0], ".SubnetId")
		for i, name := range fleetValues(calls[0], ".InstanceType") {
			if price := types[name].Spot(w.Cloud.Zones[slices.Index(w.Cloud.Subnets, subnets[i])]); price > cheapestFit {
				t.Errorf("spot %s costs %d, and on-demand only %d", name, price, cheapestFit)
			}
		}
		for _, name := range fleetValues(calls[1], ".InstanceType") {
			if types[name].OnDemand > 100_000 {
				t.Errorf("%s costs %d, over the cap", name, types[name].OnDemand)
			}
		}
		w.wantMachines(2, 2)
	})
}
