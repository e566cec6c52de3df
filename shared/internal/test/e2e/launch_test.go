package e2e

import (
	"maps"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

var existingTemplate = []string{"launchTemplate: demo-existing", "role:", "amiSelectorTerms:", "securityGroupSelectorTerms:"}

func arch(name string) string {
	return "requirements: [{key: kubernetes.io/arch, operator: In, values: [" + name + "]}]"
}

// fleetValues returns the values of the CreateFleet parameters whose name ends so.
func fleetValues(call awssim.Call, suffix string) (values []string) {
	form := must(url.ParseQuery(string(call.Body)))
	for _, name := range slices.Sorted(maps.Keys(form)) {
		if strings.HasSuffix(name, suffix) {
			values = append(values, form.Get(name))
		}
	}
	return values
}

func TestEveryClaimNamesTheImageThatEC2Launched(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(), request("x86", arch("amd64")), request("arm", arch("arm64")), request("gpu", "resources: {nvidia.com/gpu: 1}"))
		images := map[string]bool{}
		for _, machine := range w.live() {
			claim := w.claim(machine.ID)
			want(t, "status.imageID", claim.Status.ImageID, machine.Image)
			want(t, "the image label", claim.Metadata.Labels[api.LabelImageID], machine.Image)
			want(t, "the type", claim.Metadata.Labels[requirement.InstanceType], machine.Type)
			want(t, "providerID", claim.Status.ProviderID, "aws:///"+machine.Zone+"/"+machine.ID)
			want(t, "privateIP", claim.Status.PrivateIP, machine.PrivateIP.String())
			want(t, "the price", int64(claim.Status.HourlyPrice), machine.HourlyPrice)
			images[machine.Image] = true
		}
		want(t, "the number of images", len(images), 3)
	})
}

func TestAnExistingTemplatesImageIsLookedUpWhenTheClassResolves(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(existingTemplate...), pool())
		w.ResetCalls()
		w.apply(request("first"))
		w.apply(request("second"))
		want(t, "the number of lookups", w.Count("", "DescribeLaunchTemplateVersions"), 0)
		want(t, "the number of our templates", len(w.templates()), 0)
		w.wantMachines(2, 2)
		for _, machine := range w.live() {
			want(t, "the template", machine.Template, "demo-existing")
			want(t, "status.imageID", w.claim(machine.ID).Status.ImageID, w.Cloud.EC2.Templates()[0].Image)
		}
	})
}

func TestDefaultTagsAreMergedWithTheUsers(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class("tags: {team: ci, job: none}"), pool(), request("job", `tags: {job: "4812"}`))
		onTemplates := map[string]string{
			"Name": "karpenter.sh/cluster/demo/provisioner/default", "team": "ci", "job": "none",
			"karpenter.sh/provisioner-name": "default", "karpenter.sh/cluster/demo": "owned", "kubernetes.io/cluster/demo": "owned",
			"fleetwright:deployment": "demo", "fleetwright:nodeclass": "default", "fleetwright:nodepool": "default",
		}
		machine := w.live()[0]
		onMachines := maps.Clone(onTemplates)
		onMachines["job"], onMachines[tags.Launch] = "4812", machine.Token
		check := func(what string, got, want map[string]string) {
			got = maps.Clone(got)
			maps.DeleteFunc(got, func(key, _ string) bool { return strings.HasPrefix(key, "aws:") })
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("the %s's tags differ:\n%s", what, diff)
			}
		}
		check("template", w.templates()[0].Tags, onTemplates)
		check("instance", machine.Tags, onMachines)
		check("network interface", machine.InterfaceTags, onMachines)
		check("volume", w.Cloud.EC2.Volumes()[0].Tags, onMachines)
		if tagged := fleetValues(w.Calls("capacity", "CreateFleet")[0], ".ResourceType"); !slices.Contains(tagged, "fleet") {
			t.Errorf("the call tags %v, and not the fleet", tagged)
		}

		templates := len(w.templates())
		w.apply(request("named", "tags: {Name: mine}"))
		want(t, "the user's Name", w.live()[1].Tags["Name"], "mine")
		want(t, "the number of templates", len(w.templates()), templates)
	})
}

func TestTheCheapestFitIsLaunchedWithAlternatives(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(), request("job", "resources: {cpu: 4, memory: 16Gi}"))
		cheapest := int64(1 << 62)
		for _, it := range w.Cloud.Catalog.Types() {
			if it.VCPUs >= 4 && it.MemoryMiB >= 16<<10 {
				cheapest = min(cheapest, it.OnDemand)
			}
		}
		want(t, "the price", w.live()[0].HourlyPrice, cheapest)
		want(t, "the request's price", int64(w.request("job").HourlyPrice), cheapest)
		offered := fleetValues(w.Calls("capacity", "CreateFleet")[0], ".InstanceType")
		want(t, "the number of types offered", len(slices.Compact(slices.Sorted(slices.Values(offered)))), 60)
	})
}

func TestSpotComesFirstWhereAllowed(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool("."+anyCapacity), request("any"), request("steady", onDemand))
		want(t, "the capacity type", w.claim(w.wantFilled("any")[0]).Metadata.Labels[requirement.CapacityType], "spot")
		machine, _ := w.Cloud.EC2.Instance(w.wantFilled("steady")[0])
		want(t, "the narrowed capacity type", machine.CapacityType, ec2sim.OnDemand)
	})
}

func TestPoolsAreTriedByWeight(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(), namedPool("heavy", "weight: 10", "limits: {nodes: 2}"),
			namedPool("tainted", "weight: 90", ".taints: [{key: gpu, effect: NoSchedule}]"))
		w.apply(request("job", "count: 3"))
		want(t, "the request's machines", len(w.wantFilled("job")), 3)
		for name, nodes := range map[string]int{"heavy": 2, "default": 1, "tainted": 0} {
			want(t, "the machines of pool "+name, w.pool(name).Status.Nodes, nodes)
		}
	})
}

func TestADuplicateLaunchesNothing(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool())
		w.apply(request("job", "count: 2"), request("job", "count: 2"))
		w.apply(request("job", "count: 2", "resources: {cpu: 2000m, memory: 4096Mi}"))
		w.wantMachines(2, 2)
		want(t, "the number of dead letters", len(w.DeadLetters()), 0)
	})
}

func TestUserDataStaysOutOfEventsAndLogs(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(`userData: "#!/bin/sh\necho hunter2"`), pool(), request("job"))
		w.apply(class(`userData: "#!/bin/sh\necho hunter22"`))
		wantText(t, w.templates()[0].UserData, "hunter2")
		wantCondition(t, w.claims()[0].Status.Conditions, api.Drifted, api.True, "NodeClassDrift", "spec.userData")
		w.apply(deletion(api.KindRequest, "job"), deletion(api.KindNodeClass, "default"))
		for _, e := range w.Events() {
			if strings.Contains(string(e.Detail), "hunter2") {
				t.Errorf("event %s holds the user data", e.DetailType)
			}
		}
		if strings.Contains(w.Logs(), "hunter2") {
			t.Error("the logs hold the user data")
		}
	})
}
