package provisioning_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
)

const (
	spotOrNot = "requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}]"
	spotOnly  = "requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}]"
)

// pricedWorld adds three types of two CPUs to the fixture's, and rates. A GiB of gp3 costs $0.0001 an hour.
//
//	t3.medium  $0.08, and $0.03 for credits at half use
//	m2.small   $0.105
//	x1.small   no price
func pricedWorld(t *testing.T) *fixture.World {
	w, catalog := fixture.New(t), fixture.Catalog()
	for name, onDemand := range map[string]int64{"t3.medium": 80_000, "m2.small": 105_000, "x1.small": 0} {
		info := catalog.Types[3]
		info.Name, info.OnDemand, info.Spot = name, onDemand, nil
		catalog.Types = append(catalog.Types, info)
	}
	slices.SortFunc(catalog.Types, func(x, y instancetype.Info) int { return strings.Compare(x.Name, y.Name) })
	catalog.Rates = price.Rates{
		Volumes: map[string]price.VolumeRates{"gp3": {GiB: 73_000}}, PublicAddress: 5_000, CPUCredits: map[string]int64{"t3": 50_000},
		Licenses: map[api.License]map[string]int64{api.RHELLicense: {"m1.small": 200_000, "m2.small": 20_000, "t3.medium": 200_000}},
	}
	w.Planner = provisioning.New(fixture.Deployment, catalog)
	return w
}

// firstTypes describes a launch by its first three types.
func firstTypes(l *state.Launch, why state.Reason) string {
	if l == nil {
		return why.Code
	}
	text := fmt.Sprint(l.Call.Count, " ", l.CapacityType(), ":")
	for _, c := range l.Candidates[:min(len(l.Candidates), 3)] {
		text += " " + c.Name
	}
	if l.Call.Prioritized {
		text += ", prioritized"
	}
	return text
}

func named(instanceType string) string {
	return "requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [" + instanceType + "]}]"
}

func TestLaunchesGoByEffectivePrice(t *testing.T) {
	for _, test := range []struct {
		name, pricing, request, want string
		overlays                     []string
		license                      api.License
	}{
		{name: "credits make a burstable type dear", want: "1 on-demand: m1.small m2.small t3.medium, prioritized"},
		{name: "unless it is idle", pricing: "burstableUtilization: 0%", want: "1 on-demand: t3.medium m1.small m2.small"},
		{name: "a fee changes no order", pricing: "burstableUtilization: 20%, perNode: 0.03", want: "1 on-demand: t3.medium m1.small m2.small"},
		{name: "a license does", license: api.RHELLicense, want: "1 on-demand: m2.small m1.medium m1.small, prioritized"},
		{name: "so does a premium", pricing: "generationPremium: 6%, burstableUtilization: 100%", want: "1 on-demand: m2.small m1.small t3.medium, prioritized"},
		{name: "a price cap counts the list price", pricing: "perNode: 1", request: "maxHourlyPrice: 0.1", want: "1 on-demand: m1.small t3.medium, prioritized"},
		{name: "an overlay's zero is a price", overlays: []string{"price: '0', " + named("m1.large")}, want: "1 on-demand: m1.large m1.small m2.small, prioritized"},
		{name: "and so is less", overlays: []string{"priceAdjustment: '-5', " + named("m1.large")}, want: "1 on-demand: m1.large m1.small m2.small, prioritized"},
		{name: "a percentage", overlays: []string{"priceAdjustment: +7.5%, " + named("m1.small")}, want: "1 on-demand: m2.small m1.small t3.medium, prioritized"},
		{
			name:     "the heaviest overlay wins, and they do not stack",
			overlays: []string{"weight: 2, priceAdjustment: '+0.001', " + named("m1.small"), "priceAdjustment: '+1', " + named("m1.small")},
			want:     "1 on-demand: m1.small m2.small t3.medium, prioritized",
		},
		{
			name:     "an overlay for another pool",
			overlays: []string{"price: '0', requirements: [{key: karpenter.sh/nodepool, operator: In, values: [other]}]"},
			want:     "1 on-demand: m1.small m2.small t3.medium, prioritized",
		},
		{name: "a type with no price cannot launch", request: named("x1.small"), want: provisioning.NothingFits},
		{name: "an adjustment gives it none", overlays: []string{"priceAdjustment: '+1'"}, request: named("x1.small"), want: provisioning.NothingFits},
		{name: "a price does", overlays: []string{"price: '1'"}, request: named("x1.small"), want: "1 on-demand: x1.small"},
		{
			name:     "capacity merges by resource",
			overlays: []string{"weight: 2, capacity: {nvidia.com/gpu: 4}, " + named("g1.medium"), "capacity: {nvidia.com/gpu: 2, example.com/widget: 1}"},
			request:  "resources: {nvidia.com/gpu: 4, example.com/widget: 1}", want: "1 on-demand: g1.medium",
		},
		{
			name:     "capacity goes to the whole type, whatever the pool allows",
			overlays: []string{"capacity: {example.com/widget: 1}, " + spotOnly},
			request:  "resources: {example.com/widget: 1, cpu: 8}", want: "1 on-demand: m1.large",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			w := pricedWorld(t)
			w.Class("default").Status.AMIs[0].License = test.license
			w.AddPool("default", "", "")
			w.Add(api.KindPricing, "default", test.pricing)
			for i, spec := range test.overlays {
				w.Add(api.KindNodeOverlay, fmt.Sprint("overlay-", i), spec)
			}
			if got := firstTypes(w.Plan(w.AddRequest("r", test.request))); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestPrioritiesFollowTheCandidates(t *testing.T) {
	w := pricedWorld(t)
	w.AddPool("default", "", "")
	l, _ := w.Plan(w.AddRequest("r", "maxHourlyPrice: 0.2"))
	got := map[string]int{}
	for _, config := range l.Call.Configs {
		for _, o := range config.Overrides {
			got[o.InstanceType] = o.Priority
		}
	}
	if want := map[string]int{"m1.small": 0, "m2.small": 1, "t3.medium": 2}; !maps.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

// With priorities EC2 buys spot by spare capacity first, whatever it costs.
func TestAPrioritizedSpotCallOffersNothingFarDearer(t *testing.T) {
	const variety = "requirements: [{key: node.kubernetes.io/instance-type, operator: Exists, minValues: 3}]"
	for _, test := range []struct{ name, overlay, request, want string }{
		{"EC2 weighs its own prices", "priceAdjustment: +1%", "", "1 spot: m1.small m1.medium m1.large"},
		{"but not ours", "price: '0.03', " + named("m1.medium"), "", "1 spot: m1.medium m1.small, prioritized"},
		{"minValues comes first", "price: '0.03', " + named("m1.medium"), variety, "1 spot: m1.medium m1.small m1.large, prioritized"},
	} {
		w := fixture.New(t)
		w.AddPool("default", "", spotOnly)
		w.Add(api.KindNodeOverlay, "o", test.overlay)
		if got := firstTypes(w.Plan(w.AddRequest("r", test.request))); got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}

// A T2 is slowed down when its credits run out, so leaving one saves no more than its list price.
func TestT2CreditsSteerChoicesAndAreOnNoBill(t *testing.T) {
	w, catalog := fixture.New(t), fixture.Catalog()
	t2 := catalog.Types[3]
	t2.Name, t2.OnDemand, t2.Spot = "t2.medium", 80_000, nil
	catalog.Types, catalog.Rates.CPUCredits = append(catalog.Types, t2), map[string]int64{"t2": 50_000}
	w.Planner = provisioning.New(fixture.Deployment, catalog)
	w.AddPool("default", "", "")
	if got := firstTypes(w.Plan(w.AddRequest("any", ""))); got != "1 on-demand: m1.small t2.medium m1.medium, prioritized" {
		t.Errorf("got %q", got)
	}
	c := w.Fill(w.Plan(w.AddRequest("t2", named("t2.medium"))))[0]
	if got := w.Planner.Appraiser(w.Txn).PriceOf(c).Price(); got != 80_000 || c.Extras.Total() != 0 {
		t.Errorf("it costs %s, and was launched with %+v", got, c.Extras)
	}
}

func TestACommitmentThatBarelyBeatsSpotStillLaunches(t *testing.T) {
	w := fixture.New(t)
	w.AddPool("default", "", spotOrNot)
	w.Add(api.KindNodeOverlay, "o", "price: '0.00001', "+spotOnly)
	w.Add(api.KindPricing, "default", "commitments: [{name: plan, hourlyCommitment: 0.09998, discount: 50%}]")
	if got := len(fill(w, w.AddRequest("r", "count: 2"))); got != 2 {
		t.Errorf("it launched %d machines", got)
	}
}

func TestAFeeForEachNodeBuysFewerMachines(t *testing.T) {
	for fee, want := range map[string]int{"0": 7, "0.1": 1} {
		w := fixture.New(t)
		w.AddPool("default", "", "")
		w.Add(api.KindPricing, "default", "perNode: "+fee)
		if got := len(fill(w, w.AddRequest("r", "workloads: [{name: w, count: 7, resources: {cpu: 1900m}}]"))); got != want {
			t.Errorf("at $%s: %d machines, want %d", fee, got, want)
		}
	}
}

func TestAMachineIsJudgedAtTodaysPrice(t *testing.T) {
	w := pricedWorld(t)
	disk := "associatePublicIPAddress: true, blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeType: gp3, volumeSize: %dGi}}]"
	w.AddClass("default", fmt.Sprintf(disk, 100))
	w.AddPool("default", "", spotOnly)
	c := w.Fill(w.Plan(w.AddRequest("r", "")))[0]
	if want := (price.Extras[int64]{Disks: 10_000, PublicAddress: 5_000}); c.ListPrice() != 40_000 || c.Extras != want {
		t.Fatalf("it was launched at %s and %+v", c.ListPrice(), c.Extras)
	}
	// Its disk stays what it was. Its spot price and the fee are today's.
	w.AddClass("default", fmt.Sprintf(disk, 500))
	w.Add(api.KindPricing, "default", "perNode: 0.03")
	dearer := fixture.Catalog()
	dearer.Types[3].Spot[c.Zone()] = 70_000
	if got := provisioning.New(fixture.Deployment, dearer).Appraiser(w.Txn).PriceOf(c).Price(); got != 115_000 {
		t.Errorf("it costs %s today", got)
	}
}

func TestOverlaysOfEqualWeightConflict(t *testing.T) {
	const onDemandOnly = "requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]"
	for name, test := range map[string]struct {
		overlays []string
		dropped  string
	}{
		"on one price, even to the same value":  {[]string{"price: '1'", "price: '1'"}, "[a]"},
		"not with different weights":            {[]string{"price: '1'", "price: '2', weight: 1"}, "[]"},
		"not on different offerings":            {[]string{"price: '1', " + spotOnly, "price: '2', " + onDemandOnly}, "[]"},
		"not on different types":                {[]string{"price: '1', " + named("m1.small"), "price: '2', " + named("m1.large")}, "[]"},
		"on a resource, for whatever offerings": {[]string{"capacity: {a.b/c: 1}, " + spotOnly, "capacity: {a.b/c: 2}, " + onDemandOnly}, "[a]"},
		"not on different resources":            {[]string{"capacity: {a.b/c: 1}", "capacity: {a.b/d: 1}, price: '1'"}, "[]"},
		"one that is dropped drops no other":    {[]string{"price: '1', " + spotOnly, "price: '1'", "price: '1', " + onDemandOnly}, "[b]"},
	} {
		w := fixture.New(t)
		w.AddPool("default", "", "")
		for i, spec := range test.overlays {
			w.Add(api.KindNodeOverlay, string(rune('a'+i)), spec)
		}
		if got := fmt.Sprint(slices.Sorted(maps.Keys(w.Planner.OverlayConflicts(w.Txn)))); got != test.dropped {
			t.Errorf("%s: dropped %s", name, got)
		}
	}
}

func TestAnOverlayThatConflictsIsDroppedEverywhere(t *testing.T) {
	w := fixture.New(t)
	w.AddPool("default", "", "")
	w.Add(api.KindNodeOverlay, "a", "price: '0', "+named("m1.large, m1.medium"))
	w.Add(api.KindNodeOverlay, "b", "price: '5', "+named("m1.medium"))
	w.RecordOverlayCheck(w.Planner.OverlayConflicts(w.Txn))
	if got := firstTypes(w.Plan(w.AddRequest("r", ""))); got != "1 on-demand: m1.small m1.large m1.medium, prioritized" {
		t.Errorf("got %q", got)
	}
}

func TestSpotThatKeepsBeingInterruptedIsAvoided(t *testing.T) {
	for _, test := range []struct {
		interruptions int
		later         time.Duration
		request, want string
	}{
		{1, 4 * time.Minute, "", "m1.small"},
		{2, 29 * time.Minute, "", "m1.medium"},
		{2, 31 * time.Minute, "", "m1.small"},
		{3, 59 * time.Minute, "", "m1.medium"},
		{9, 121 * time.Minute, "", "m1.small"},
		{2, 4 * time.Minute, "workloads: [{name: w, resources: {cpu: 1}}]", "m1.medium"},
		{2, 4 * time.Minute, named("m1.small"), "m1.small"}, // it is better than nothing
	} {
		w := fixture.New(t)
		status := &w.Class("default").Status
		status.Subnets = status.Subnets[:1]
		w.AddPool("default", "", spotOnly)
		for _, c := range w.Fill(w.Plan(w.AddRequest("first", fmt.Sprint("count: ", test.interruptions)))) {
			w.Advance(time.Minute)
			w.Interrupt(c, state.SpotInterrupted, "")
		}
		w.Advance(test.later)
		if l, why := w.Plan(w.AddRequest("r", test.request)); l == nil || l.Candidates[0].Name != test.want {
			t.Errorf("%+v: got %s", test, firstTypes(l, why))
		}
	}
}

func TestInterruptedSpotIsLaunchedIfLimitsAllowNothingElse(t *testing.T) {
	w := fixture.New(t)
	status := &w.Class("default").Status
	status.Subnets = status.Subnets[:1]
	w.AddPool("default", "limits: {cpu: 6}", spotOnly)
	for _, c := range w.Fill(w.Plan(w.AddRequest("first", "count: 2"))) {
		w.Interrupt(c, state.SpotInterrupted, "")
	}
	w.Advance(4 * time.Minute)
	if got := firstTypes(w.Plan(w.AddRequest("r", ""))); got != "1 spot: m1.small" {
		t.Errorf("got %q", got)
	}
}
