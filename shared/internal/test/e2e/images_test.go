package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/account"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

const ubuntu = "amiSelectorTerms: [{name: 'ubuntu/images/*-amd64-server-*'}]"

func only(key string, values ...string) string {
	return "requirements: [{key: " + key + ", operator: In, values: [" + strings.Join(values, ", ") + "]}]"
}

func (w world) imageNameOf(request string) string {
	images, id := w.Cloud.EC2.Images(), w.machineOf(request).Image
	return images[slices.IndexFunc(images, func(i ec2sim.Image) bool { return i.ID == id })].Name
}

// volumesOf returns the GiB of a request's machine, by device.
func (w world) volumesOf(request string) map[string]int {
	sizes := map[string]int{}
	for _, v := range w.Cloud.EC2.Volumes() {
		if v.Instance == w.machineOf(request).ID {
			sizes[v.Device] = v.GiB
		}
	}
	return sizes
}

func TestWorkloadsArePackedByThePodLimitInBootData(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(
			class(`userData: "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: {kubelet: {config: {maxPods: 10}}}"`),
			pool("."+only(requirement.InstanceType, "m5.2xlarge")),
			request("web", "resources:", "workloads: [{name: web, count: 25, resources: {cpu: 100m}}]"))
		want(t, "the number of machines", len(w.wantFilled("web")), 3)
		want(t, "the pods", w.claims()[0].Status.Allocatable["pods"], "10")
	})
}

func TestAClaimsStorageIsThatOfTheVolumeThatItBootsFrom(t *testing.T) {
	disk := func(device string) string {
		return "blockDeviceMappings: [{deviceName: " + device + ", rootVolume: true, ebs: {volumeSize: 150Gi}}]"
	}
	const large = "resources: {ephemeral-storage: 100Gi}"
	scenario(t, func(t *testing.T, w world) {
		w.apply(class("amiFamily: Custom", ubuntu, disk("/dev/xvda")), pool(), request("small"), request("large", large))
		wantCondition(t, w.class("default").Status.Conditions, api.AMIsReady, api.True, api.AMIsReady, "boots from /dev/sda1")
		want(t, "the root", w.volumesOf("small")["/dev/sda1"], 8)
		want(t, "the claim's storage", w.claim(w.machineOf("small").ID).Status.Capacity["ephemeral-storage"], "8Gi")
		w.wantRequest("large", api.Pending, "NoInstanceTypeFits", "name that instead of /dev/xvda")

		w.apply(class("amiFamily: Custom", ubuntu, disk("/dev/sda1")))
		want(t, "the root", w.volumesOf("large")["/dev/sda1"], 150)

		w.apply(class("amiFamily: AL2", ubuntu), request("default"))
		want(t, "the number of volumes", len(w.volumesOf("default")), 1)
		want(t, "the family's default, on the image's root", w.volumesOf("default")["/dev/sda1"], 20)
	})
}

func TestAGPUMachineBootsTheImageWithItsDriver(t *testing.T) {
	for _, names := range [][]string{{"base-plain", "base-nvidia"}, {"base-nvidia", "base-plain"}} {
		t.Run(names[1]+" is newer", func(t *testing.T) {
			scenario(t, func(t *testing.T, w world) {
				for _, name := range names {
					time.Sleep(time.Minute)
					w.Cloud.EC2.AddImage(ec2sim.Image{Name: name})
				}
				w.apply(class("amiFamily: AL2023", "amiSelectorTerms: [{name: 'base-*'}]"), pool())
				w.apply(request("gpu", "resources: {nvidia.com/gpu: 1}"), request("cpu"))
				want(t, "the GPU machine's image", w.imageNameOf("gpu"), "base-nvidia")
				want(t, "the other's", w.imageNameOf("cpu"), "base-plain")
			})
		})
	}
}

func TestACustomClassTakesItsSystemFromItsImage(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class("amiFamily: Custom", "amiSelectorTerms: [{name: 'Windows_Server-2022-*'}]"), pool())
		w.apply(request("windows", only(requirement.OS, "windows")), request("linux", only(requirement.OS, "linux")))
		want(t, "the build", w.claim(w.machineOf("windows").ID).Metadata.Labels[requirement.WindowsBuild], "10.0.20348")
		w.wantRequest("linux", api.Pending, "NoInstanceTypeFits")

		w.apply(deletion(api.KindRequest, "linux"))
		w.apply(class("amiFamily: Custom", "amiSelectorTerms: [{name: 'al2023-ami-2023.*-arm64'}]"))
		w.apply(request("first-graviton", only(requirement.Family, "a1")), request("later", only(requirement.Family, "a1", "m6g")))
		w.wantRequest("first-graviton", api.Pending, "NoInstanceTypeFits")
		wantText(t, w.machineOf("later").Type, "m6g.")
	})
}

func TestAMinimumAgeTakesTheNewestReleaseThatIsOldEnough(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		must(w.Cloud.PublishImages("al2023", "v20270101"))
		w.apply(class("amiMinimumAge: 1h"), pool("."+arch("amd64")), request("first"))
		wantText(t, w.imageNameOf("first"), "standard", "v20250915")

		w.Advance(40 * time.Minute)
		must(w.Cloud.PublishImages("al2023", "v20270102"))
		w.Advance(30 * time.Minute)
		w.apply(request("second"))
		wantText(t, w.imageNameOf("second"), "standard", "v20270101")
	})
}

func TestUnusualAcceleratedTypes(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool("limits: {nvidia.com/gpu: 1}"), namedPool("large"))
		w.apply(request("slices", "nodePool: default", "count: 2", only(requirement.Family, "g6f")))
		w.wantRequest("slices", api.Pending, "LimitReached", "nvidia.com/gpu")
		w.wantMachines(1, 1)

		w.apply(request("whole", "nodePool: large", "resources: {nvidia.com/gpu: 1}"))
		want(t, "the GPUs that EC2 counts", w.machineOf("whole").GPUs, 1)

		w.apply(request("b300", "nodePool: large", "resources: {vpc.amazonaws.com/efa: 1}", only(requirement.Family, "p6-b300")))
		data := w.templateData("b300")
		want(t, "the first interface's type", data.Get("NetworkInterface.1.InterfaceType"), "")
		want(t, "the last interface", data.Get("NetworkInterface.17.NetworkCardIndex")+" "+data.Get("NetworkInterface.17.InterfaceType"), "16 efa-only")
	}, testenv.WithCatalog(must(account.FullCatalog())))
}

func TestAStaticPoolWithZoneMinValuesIsSpread(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		zones := func(least string) string {
			return ".requirements: [{key: topology.kubernetes.io/zone, operator: Exists, minValues: " + least + "}]"
		}
		w.apply(class(), pool("replicas: 6", zones("3")), namedPool("too-wide", "replicas: 4", zones("4")))
		w.wantMachines(6, 6)
		perZone := map[string]int{}
		for _, machine := range w.live() {
			perZone[machine.Zone]++
		}
		for _, zone := range w.Cloud.Zones {
			want(t, "the machines in "+zone, perZone[zone], 2)
		}
		wantCondition(t, w.pool("too-wide").Status.Conditions, api.Progressing, api.False, "MinValuesNotMet")
	})
}
