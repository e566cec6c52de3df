package command_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/command/dryrun"
	"github.com/fleetwright/fleetwright/shared/internal/model/commitment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/pricingsim"
)

func pricing(spec string) string {
	return "{apiVersion: fleetwright/v1, kind: Pricing, metadata: {name: default}, spec: {" + spec + "}}\n---\n"
}

func nodeOverlay(name, spec string) string {
	return "{apiVersion: karpenter.sh/v1alpha1, kind: NodeOverlay, metadata: {name: " + name + "}, spec: {" + spec + "}}\n---\n"
}

func TestPricing(t *testing.T) {
	start(t, sandbox.Options{})
	pools, machines := class+pool("default", ""), request("name: r", "count: 2, requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [m6i.large]}]")
	small := pricing("perNode: 0.03, commitments: [{name: compute, hourlyCommitment: 0.01, discount: 50%}]")
	large := pricing("perNode: 0.03, commitments: [{name: compute, hourlyCommitment: 10, discount: 50%}]")

	has(t, ok(t, "plan -f -", pools+large+machines), "+ Pricing/default", "Disks", "Fees for each Node", "$0.0600", "Covered by commitments")
	plan := decode[dryrun.Result](t, "plan -f -", pools+large+machines)
	const disks = 2 * 2192 // 20 GiB of gp3 on each
	if parts := plan.PriceParts; plan.EffectiveHourlyPrice != 60_000+disks || parts.Instances != plan.HourlyPrice.Dollars() || parts.Covered != parts.Instances {
		t.Errorf("a list price of %s comes to %s, from %+v", plan.HourlyPrice, plan.EffectiveHourlyPrice, parts)
	}

	ok(t, "apply -f - --wait", pools+large)
	ok(t, "apply -f - --wait", machines)
	has(t, ok(t, "get pricing"), "default", "True", "$0.0300")
	has(t, ok(t, "describe pricing default"), "compute", "$10.0000", "Pricing Applied")
	has(t, ok(t, "cost"), "Disks", "Fees for each Node")
	has(t, ok(t, "plan -f - --detailed-exitcode", large), "Plan: no changes.")
	has(t, ok(t, "plan -f -", small), "spec.commitments[compute].hourlyCommitment: 10 -> 0.01", "0 to drift")
	if got := decode[struct{ Commitments []commitment.Status }](t, "status").Commitments; len(got) != 1 || got[0].Used != plan.HourlyPrice/2 {
		t.Errorf("machines of $%s use %+v", plan.HourlyPrice, got)
	}
	ok(t, "apply -f - --wait", small)
	has(t, ok(t, "status"), "compute", "100.0%")

	has(t, ok(t, "plan -f - --prune --all", pools), "- Pricing/default")
	ok(t, "apply -f - --prune --all --wait", pools)
	has(t, fails(t, "get pricing default"), "not found")
}

func TestNodeOverlays(t *testing.T) {
	start(t, sandbox.Options{})
	pools, b := class+pool("default", ""), nodeOverlay("b", "priceAdjustment: -10%, capacity: {example.com/widget: 2}")
	conflicting := nodeOverlay("a", "price: '1'")
	ok(t, "apply -f - --wait", pools+b)
	has(t, ok(t, "get nodeoverlays"), "True", "-10%", "example.com/widget=2")
	has(t, fails(t, "plan -f - --strict", conflicting), "NodeOverlay/a")

	ok(t, "apply -f -", conflicting)
	eventually(t, "the conflict", func() bool { return strings.Contains(ok(t, "get overlays"), "Conflict") })
	has(t, ok(t, "describe overlay a"), "ValidationSucceeded", `overlay "b" has the same weight`)
	has(t, ok(t, "status"), `overlay "a"`)

	ok(t, "apply -f - --prune --all --wait", pools+conflicting)
	ok(t, "wait overlay a")
	has(t, fails(t, "get overlay b"), "not found")
}

func TestTheSandboxSaysThatItsPricesAreSimulated(t *testing.T) {
	start(t, sandbox.Options{})
	for line, want := range map[string]bool{"status": true, "get instance-types": true, "get nodeclasses": false, "status -o json": false} {
		if _, stderr := run(t, 0, line, ""); strings.Contains(stderr, "simulated") != want {
			t.Errorf("%s: got %q", line, stderr)
		}
	}
}

func TestCommitmentsArePrintedAsAPricing(t *testing.T) {
	s, _ := start(t, sandbox.Options{})
	end, listOf := time.Now().AddDate(1, 0, 0), map[string]float64{}
	for _, instanceType := range s.Cloud.Catalog.Types() {
		listOf[instanceType.Name] = float64(instanceType.OnDemand) / 1e6
	}
	s.Cloud.SavingsPlans.SetPageSize(2)
	for _, plan := range []pricingsim.Plan{
		{ID: "11111111-a", Commitment: 12.5, Discount: 0.28, End: end},
		{ID: "22222222-a", Family: "m6i", Region: "us-east-1", Commitment: 3.1, Discount: 0.4, End: end},
		{ID: "33333333-a", Family: "m6i", Region: "eu-west-1", Commitment: 1, Discount: 0.4, End: end},
		{ID: "44444444-a", Commitment: 1, Discount: 0.2, End: time.Now().Add(-time.Hour)},
	} {
		s.Cloud.SavingsPlans.Add(plan)
	}
	const hoursInYear, windows = 8760, 2 * pricingsim.WindowsPerVCPU / 1e6
	for _, reserved := range []ec2sim.ReservedInstances{
		{InstanceType: "c5.large", InstanceCount: 2, Hourly: listOf["c5.large"] * 0.6, End: end},
		{InstanceType: "c5.xlarge", InstanceCount: 1, FixedPrice: listOf["c5.xlarge"] * 0.6 * hoursInYear, End: end},
		{InstanceType: "m5.large", InstanceCount: 1, AvailabilityZone: "us-east-1a", ProductDescription: "Windows", Hourly: listOf["m5.large"]/2 + windows, End: end},
		{InstanceType: "r5.large", InstanceCount: 1, ProductDescription: "SUSE Linux", Hourly: 1, End: end},
	} {
		s.Cloud.EC2.AddReservedInstances(reserved)
	}
	ok(t, "apply -f - --wait", pricing("perNode: 0.03, commitments: [{name: compute-44444444, hourlyCommitment: 1, discount: 20%}]"))
	has(t, ok(t, "doctor"), "no Pricing mentions m6i-22222222", `commitment "compute-44444444" has ended`)

	printed, notes := run(t, 0, "commitments", "")
	has(t, notes, "3 Reserved Instances", "left out 1 reserved r5.large for SUSE Linux")
	ok(t, "apply -f - --wait", printed)
	has(t, ok(t, "doctor"), "the Pricing mentions the account's 4 commitments")
	spec := decode[api.Pricing](t, "get pricing default").Spec
	var got []string
	for _, c := range spec.Commitments {
		got = append(got, fmt.Sprintf("%s %.4f %s %d", c.Name, c.HourlyCommitment.Dollars(), c.Discount, len(c.Requirements)))
	}
	want := []string{
		"compute-11111111 12.5000 28% 0", "m6i-22222222 3.1000 40% 1",
		fmt.Sprintf("reserved-c5-linux %.4f 40%% 3", (2*listOf["c5.large"]+listOf["c5.xlarge"])*0.6),
		fmt.Sprintf("reserved-m5.large-windows-us-east-1a %.4f 50%% 4", listOf["m5.large"]/2+windows),
	}
	if !slices.Equal(got, want) || spec.PerNode != 30_000 {
		t.Errorf("got %q and a fee of %s, want %q", got, spec.PerNode, want)
	}

	s.Cloud.SavingsPlans.Deny("DescribeSavingsPlans")
	has(t, fails(t, "commitments"), "this needs savingsplans:DescribeSavingsPlans")
}
