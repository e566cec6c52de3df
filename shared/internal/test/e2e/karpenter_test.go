package e2e

import (
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

func (w world) machineOf(request string) ec2sim.Instance {
	w.T.Helper()
	machine, _ := w.Cloud.EC2.Instance(w.wantFilled(request)[0])
	return machine
}

func (w world) templateOf(machine ec2sim.Instance) ec2sim.Template {
	all := w.templates()
	return all[slices.IndexFunc(all, func(t ec2sim.Template) bool { return t.Name == machine.Template })]
}

// templateData returns what the template of a request's machine was created with.
func (w world) templateData(request string) url.Values {
	w.T.Helper()
	for _, call := range w.Calls("capacity", "CreateLaunchTemplate") {
		if form := must(url.ParseQuery(string(call.Body))); form.Get("LaunchTemplateName") == w.machineOf(request).Template {
			data := url.Values{}
			for name, values := range form {
				data[strings.TrimPrefix(name, "LaunchTemplateData.")] = values
			}
			return data
		}
	}
	w.T.Fatal("no call created the template")
	return nil
}

func TestEachFamilyBootsWithThePoolsLabelsAndTaints(t *testing.T) {
	for alias, marker := range map[string]string{
		"al2023@latest": "application/node.eks.aws", "al2023@v20240625": "application/node.eks.aws",
		"bottlerocket@latest": "[settings.kubernetes", "windows2022@latest": "Start-EKSBootstrap.ps1",
	} {
		t.Run(alias, func(t *testing.T) {
			scenario(t, func(t *testing.T, w world) {
				labelled := strings.Replace(pool(".taints: [{key: dedicated, value: ci, effect: NoSchedule}]"), "  template:\n", "  template:\n    metadata: {labels: {team: search}}\n", 1)
				w.apply(class("amiSelectorTerms: [{alias: "+alias+"}]"), labelled, request("job", "nodePool: default"))
				machine := w.machineOf("job")
				userData := w.templateOf(machine).UserData
				wantText(t, userData, marker, "search", "dedicated", api.LabelNodePool, machine.Image)
				if strings.Contains(userData, "karpenter.sh/nodepool") || strings.Contains(userData, "unregistered") {
					t.Error("a Karpenter in the cluster would claim this node")
				}
				want(t, "the claim's label", w.claim(machine.ID).Metadata.Labels["team"], "search")
			})
		})
	}
}

func TestReservationsAreUsedFirstAndThenSpillOver(t *testing.T) {
	for name, reservation := range map[string]ec2sim.Reservation{
		"plain":          {},
		"capacity block": {Type: "capacity-block", End: testenv.Epoch.Add(24 * time.Hour)},
		"interruptible":  {Interruptible: true},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, w world) {
				reservation.InstanceType, reservation.Zone, reservation.Count = "m5.2xlarge", w.Cloud.Zones[1], 2
				id := w.Cloud.EC2.AddReservation(reservation)
				w.apply(class("capacityReservationSelectorTerms: [{id: "+id+"}]"), pool("."+anyCapacity), request("job", "count: 3"))
				w.wantFilled("job")
				for i, machine := range w.live() {
					labels := w.claim(machine.ID).Metadata.Labels
					want(t, "whether a machine is in the reservation", machine.Reservation == id, i < 2)
					want(t, "its label", labels[requirement.ReservationID], machine.Reservation)
					want(t, "its capacity type", labels[requirement.CapacityType], string(machine.CapacityType))
				}
			})
		})
	}
}

func TestMachinesDrainBeforeEC2TakesTheirReservation(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.Cloud.EC2.AddReservation(ec2sim.Reservation{
			InstanceType: "m5.large", Zone: w.Cloud.Zones[0], Count: 1, Type: "capacity-block", End: time.Now().Add(time.Hour), Tags: ec2sim.Tags{"for": "ci"},
		})
		w.Cloud.EC2.AddReservation(ec2sim.Reservation{InstanceType: "m5.xlarge", Zone: w.Cloud.Zones[0], Count: 1, Interruptible: true, Tags: ec2sim.Tags{"for": "ci"}})
		w.apply(class("capacityReservationSelectorTerms: [{tags: {for: ci}}]"), pool("."+anyCapacity), request("job", "count: 2"))
		w.Cloud.EC2.InterruptReservation(w.live()[1].ID)
		w.Advance(time.Minute)
		want(t, "the number draining", len(w.draining()), 1)
		w.Advance(24 * time.Minute)
		want(t, "the number draining", len(w.draining()), 1)
		w.wantMachines(1, 2)
		w.Advance(6 * time.Minute) // EC2 starts on a block 30 minutes before its end
		w.wantRequest("job", api.Ended, "ReservationInterrupted", "Capacity Block")
		want(t, "the number of Draining events", len(w.Events(api.NodeClaimDraining)), 2)
	})
}

func TestPlacementTenancyAndEFAReachEC2(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		group := w.Cloud.EC2.AddPlacementGroup(ec2sim.PlacementGroup{Name: "racks", Strategy: "partition", Partitions: 3})
		w.apply(class("placementGroupSelector: {name: racks}"), pool(),
			request("placed", "requirements: [{key: karpenter.k8s.aws/placement-group-partition, operator: Gt, values: [1]}]"),
			request("alone", "requirements: [{key: karpenter.k8s.aws/instance-tenancy, operator: In, values: [dedicated]}]"),
			request("fast", "resources: {vpc.amazonaws.com/efa: 1}"))
		want(t, "the group", w.machineOf("placed").PlacementGroup, "racks")
		want(t, "the group's label", w.claim(w.machineOf("placed").ID).Metadata.Labels[requirement.PlacementGroupID], group)
		want(t, "the partition", w.templateData("placed").Get("Placement.PartitionNumber"), "2")
		want(t, "the tenancy", w.templateData("alone").Get("Placement.Tenancy"), "dedicated")
		want(t, "the interface", w.templateData("fast").Get("NetworkInterface.1.InterfaceType"), "efa")
		want(t, "the claim's EFA", w.claim(w.machineOf("fast").ID).Status.Capacity["vpc.amazonaws.com/efa"], "1")
	})
}

func TestRequirementsOnLabelsOfOnesOwn(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		team := func(name string) string { return "requirements: [{key: team, operator: In, values: [" + name + "]}]" }
		w.apply(class(), pool("."+team("ads, search")), request("search", team("search")), request("sales", team("sales")))
		machine := w.machineOf("search")
		want(t, "the label", w.claim(machine.ID).Metadata.Labels["team"], "search")
		wantText(t, w.templateOf(machine).UserData, "team=search")
		w.wantRequest("sales", api.Pending, "NoInstanceTypeFits", "team In")
	})
}

func TestMinValuesHoldsALaunchBack(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(".requirements: [{key: karpenter.k8s.aws/instance-family, operator: Exists, minValues: 4}]"))
		w.apply(request("narrow", "requirements: [{key: karpenter.k8s.aws/instance-family, operator: In, values: [m5, c5]}]"), request("wide"))
		w.wantRequest("narrow", api.Pending, "MinValuesNotMet", "2 values")
		w.wantFilled("wide")
		families := map[string]bool{}
		for _, name := range fleetValues(w.Calls("capacity", "CreateFleet")[0], ".InstanceType") {
			families[strings.Split(name, ".")[0]] = true
		}
		if len(families) < 4 {
			t.Errorf("the call offers only %v", slices.Sorted(maps.Keys(families)))
		}
	})
}

func TestAShortageOfPlainTypesNeverBuysAGPU(t *testing.T) {
	scenario(t, func(_ *testing.T, w world) {
		w.Cloud.EC2.SetCapacity(ec2sim.Pool{Type: "m5.*"}, 0)
		w.apply(class(), pool(".requirements: [{key: karpenter.k8s.aws/instance-family, operator: In, values: [m5, g5]}]"), request("job"))
		w.wantRequest("job", api.Pending, "InsufficientCapacity")
	})
}

func TestAMissingPermissionShowsBeforeAnyLaunch(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.Cloud.EC2.Deny("CreateFleet")
		w.apply(class())
		wantCondition(t, w.class("default").Status.Conditions, api.ValidationSucceeded, api.False, "CreateFleetAuthCheckFailed")
		w.Cloud.EC2.Allow("CreateFleet")
		w.Advance(time.Minute)
		wantCondition(t, w.class("default").Status.Conditions, api.Ready, api.True, api.Ready)
	})
}

func TestAFieldWithNoEffectIsNamedInStatus(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool("disruption: {consolidationPolicy: WhenEmpty}"))
		wantCondition(t, w.pool("default").Status.Conditions, api.ValidationSucceeded, api.True, api.ValidationSucceeded, "consolidationPolicy")
	})
}

// TestDataUpstreamExamplesLaunch applies each of Karpenter's examples, and asks each of its pools for a machine.
func TestDataUpstreamExamplesLaunch(t *testing.T) {
	data := os.Getenv("FLEETWRIGHT_DATA")
	if data == "" {
		t.Skip("make check-data runs this")
	}
	catalog := testenv.WithCatalog(must(os.ReadFile(filepath.Join(data, "catalog.json"))))
	files := must(filepath.Glob(filepath.Join(data, "manifests", "upstream", "*.yaml")))
	if len(files) == 0 {
		t.Fatal("there are no examples")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			scenario(t, func(t *testing.T, w world) {
				w.Cloud.EC2.AddImage(ec2sim.Image{ID: "ami-123", Name: "custom"})
				text := strings.NewReplacer("KarpenterNodeRole-${CLUSTER_NAME}", "demo-node", "${CLUSTER_NAME}", "demo").Replace(string(must(os.ReadFile(file))))
				w.Send(deployment.NodeClassQueue, text)
				w.Settle()
				invalid := filepath.Base(file) == "windows-custom-userdata.yaml"
				want(t, "whether it is rejected", len(w.DeadLetters()) == 1, invalid)
				want(t, "whether it has pools", len(w.config().AllPools()) > 0, !invalid)
				for _, p := range w.config().AllPools() {
					w.apply(request(p.Name, "nodePool: "+p.Name))
					w.wantFilled(p.Name)
				}
			}, catalog)
		})
	}
}

func TestMinValuesDoesNotTurnSpotIntoOnDemand(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		types := ".requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [m5.large, m5.4xlarge], minValues: 2}]"
		w.apply(class(), pool(types), request("job"))
		want(t, "the capacity type", w.machineOf("job").CapacityType, ec2sim.Spot)
	})
}
