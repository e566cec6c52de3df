package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

func pricing(spec ...string) string { return document(api.KindPricing, api.PricingName, spec) }

// covering returns a Pricing with a commitment that covers an amount of list price, in microdollars.
func covering(list int64) string {
	return pricing(fmt.Sprintf("commitments: [{name: plan, hourlyCommitment: %s, discount: 50%%}]", api.Price(list/2)))
}

func ofTypes(types string) string {
	return "requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [" + types + "]}]"
}

func (w world) listPrice(instanceType string) int64 {
	types := w.Cloud.Catalog.Types()
	return types[slices.IndexFunc(types, func(t *ec2sim.InstanceType) bool { return t.Name == instanceType })].OnDemand
}

func (w world) onDemandMachines() []ec2sim.Instance {
	return slices.DeleteFunc(w.live(), func(m ec2sim.Instance) bool { return m.CapacityType != ec2sim.OnDemand })
}

func TestEC2BuysWhatIsCheapestInEffect(t *testing.T) {
	t.Parallel()
	for capacity, strategies := range map[string][2]string{
		"on-demand": {"prioritized", "lowest-price"}, "spot": {"capacity-optimized-prioritized", "price-capacity-optimized"},
	} {
		t.Run(capacity, func(t *testing.T) {
			scenario(t, func(t *testing.T, w world) {
				w.apply(class(), pool(".requirements: [{key: karpenter.sh/capacity-type, operator: In, values: ["+capacity+"]}]"))
				busy := map[string]string{"on-demand": "100%", "spot": "45%"} // any busier, and a spot call would leave the T type out
				for i, utilization := range []string{busy[capacity], "0%"} {
					w.ResetCalls()
					w.apply(pricing("burstableUtilization: " + utilization))
					w.apply(request(fmt.Sprint("r", i), "resources: {cpu: 1}", ofTypes("t4g.small, c6g.large")))
					machine, _ := w.Cloud.EC2.Instance(w.wantFilled(fmt.Sprint("r", i))[0])
					want(t, "the type at "+utilization, machine.Type, []string{"c6g.large", "t4g.small"}[i])
					want(t, "the strategy", fleetValues(w.Calls("capacity", "CreateFleet")[0], ".AllocationStrategy")[0], strategies[i])
				}
				want(t, "machines that drifted", len(w.Events(api.NodeClaimDrifted)), 0)
			})
		})
	}
}

func TestTheLedgerCountsWhatComesWithAMachine(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		public := w.Cloud.EC2.AddSubnet(ec2sim.Subnet{Zone: w.Cloud.Zones[0], MapPublicIPOnLaunch: true})
		w.apply(pricing("perNode: 0.03"), pool(), class("amiSelectorTerms: [{alias: windows2022@latest}]", "subnetSelectorTerms: [{id: "+public+"}]"))
		w.apply(request("r", ofTypes("t3.large")))
		w.Advance(time.Hour)
		w.apply(deletion(api.KindRequest, "r"), pricing("perNode: 1"))
		w.Advance(time.Hour)
		total := must(w.store.Cost(t.Context(), state.ByPool, testenv.Epoch)).Total
		got := price.Extras[float64]{}.Plus(total.Extras, 1/total.Hours)
		// 50 GiB of gp3, and two vCPUs at 20% above their baseline.
		want(t, "the extras of an hour", fmt.Sprintf("%.4f", got), "{0.0055 0.0050 0.0920 0.0384 0.0300}")
	})
}

func TestPricesComeThroughTheBusAndOnlyOnTheNodeClassQueue(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		const manifest = `{"apiVersion": "fleetwright/v1", "kind": "Pricing", "metadata": {"name": "default"}, "spec": {"perNode": 0.03}}`
		w.Send(deployment.CapacityQueue, manifest)
		w.Settle()
		if w.config().Pricing().Exists() || len(w.DeadLetters()) != 1 {
			t.Fatal("the capacity queue took a Pricing")
		}
		w.Put(api.SendNodeClass, manifest)
		w.Settle()
		want(t, "the fee in the event", details[api.Pricing](w, api.PricingApplied)[0].Spec.PerNode, 30_000)
		w.Advance(time.Second)
		w.apply(deletion(api.KindPricing, api.PricingName))
		want(t, "deletions", len(w.Events(api.PricingDeleted)), 1)
		want(t, "the fee afterwards", w.config().Pricing().Spec.PerNode, 0)
	})
}

func TestAnOverlayLetsAWaitingRequestThroughAndFollowsThePools(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(), request("slices", ofTypes("g4dn.xlarge"), "resources:", "workloads: [{name: w, count: 8, resources: {nvidia.com/gpu: 2}}]"))
		w.wantRequest("slices", api.Pending, "NoInstanceTypeFits")
		inTeam := "requirements: [{key: team, operator: Exists}]"
		w.apply(document(api.KindNodeOverlay, "slicing", []string{"capacity: {nvidia.com/gpu: 8}"}),
			document(api.KindNodeOverlay, "a", []string{"price: '1'", inTeam}), document(api.KindNodeOverlay, "b", []string{"price: '2'", inTeam}))
		want(t, "machines", len(w.wantFilled("slices")), 2)

		validation := func() string { c := w.config(); return c.OverlayValidation(c.OverlayRecord("a")).Reason }
		want(t, "while no pool has the label", validation(), api.ValidationSucceeded)
		w.apply(`{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: team},
			spec: {template: {metadata: {labels: {team: a}}, spec: {nodeClassRef: {name: default}}}}}`)
		w.Advance(time.Minute)
		want(t, "once one has", validation(), "Conflict")
	})
}

func TestRequestsInOneBatchShareACommitment(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), namedPool("a", "."+anyCapacity), namedPool("b", "."+anyCapacity), covering(5*w.listPrice("m6i.large")))
		for i := range 8 {
			w.send(request(fmt.Sprint("r", i), "nodePool: "+string(rune('a'+i%2)), ofTypes("m6i.large"), fmt.Sprintf("tags: {n: '%d'}", i)))
		}
		w.Settle()
		w.wantMachines(8, 8)
		want(t, "on-demand machines", len(w.onDemandMachines()), 5)
	})
}
