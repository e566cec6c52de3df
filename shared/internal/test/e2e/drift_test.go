package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

// console is EC2 as a person or another tool uses it.
func (w world) console() *ec2.Client { return ec2.NewFromConfig(w.Cloud.Config("console", nil)) }

func TestEachEditOfTheSpecDriftsByItsFieldAndClearsWhenUndone(t *testing.T) {
	for reason, c := range map[string]struct {
		edit func(world) string
		says string
	}{
		"NodeClassDrift":      {func(world) string { return class(disk("100Gi")) }, "ebs.volumeSize: 50Gi -> 100Gi"},
		"NodePoolDrifted":     {func(world) string { return pool(".taints: [{key: k, effect: NoSchedule}]") }, "spec.template.spec.taints"},
		"RequirementsDrifted": {func(world) string { return pool("." + spotOnly) }, "on-demand -> karpenter.sh/capacity-type In [spot]"},
		"AMIDrift":            {func(world) string { return class(disk("50Gi"), "amiSelectorTerms: [{alias: al2023@v20240625}]") }, "status.amis: ami-"},
		"SubnetDrift": {func(w world) string {
			return class(disk("50Gi"), "subnetSelectorTerms: [{id: "+w.Cloud.EC2.AddSubnet(ec2sim.Subnet{Zone: w.Cloud.Zones[0]})+"}]")
		}, "status.subnets: subnet-"},
		"SecurityGroupDrift": {func(w world) string {
			return class(disk("50Gi"), "securityGroupSelectorTerms: [{id: "+w.Cloud.EC2.AddSecurityGroup(ec2sim.SecurityGroup{Name: "new"})+"}]")
		}, "status.securityGroups: sg-"},
	} {
		t.Run(reason, func(t *testing.T) {
			scenario(t, func(t *testing.T, w world) {
				w.apply(class(disk("50Gi")), pool(), request("job"))
				w.apply(c.edit(w))
				wantCondition(t, w.claims()[0].Status.Conditions, api.Drifted, api.True, reason, c.says)
				w.apply(class(disk("50Gi")), pool())
				want(t, "the number drifted", len(w.drifted()), 0)
				want(t, "the number of DriftCleared events", len(w.Events(api.NodeClaimDriftCleared)), 1)
				w.wantMachines(1, 1)
			})
		})
	}
}

func TestAChangeInWhatAClassResolvesToDrifts(t *testing.T) {
	for reason, arrange := range map[string]func(world) (class string, change func()){
		"AMIDrift": func(w world) (string, func()) {
			return class(), func() { must(w.Cloud.PublishImages("al2023", "v20270101")) }
		},
		"CapacityReservationDrift": func(w world) (string, func()) {
			id := w.Cloud.EC2.AddReservation(ec2sim.Reservation{InstanceType: "m5.large", Zone: w.Cloud.Zones[0], Count: 1})
			return class("capacityReservationSelectorTerms: [{id: " + id + "}]"), func() { w.Cloud.EC2.Remove(id) }
		},
		"PlacementGroupDrift": func(w world) (string, func()) {
			group := ec2sim.PlacementGroup{Name: "racks", Strategy: "spread"}
			id := w.Cloud.EC2.AddPlacementGroup(group)
			return class("placementGroupSelector: {name: racks}"), func() { w.Cloud.EC2.Remove(id); w.Cloud.EC2.AddPlacementGroup(group) }
		},
		"LaunchTemplateDrift": func(w world) (string, func()) {
			return class(existingTemplate...), func() {
				must(w.console().CreateLaunchTemplateVersion(w.T.Context(), &ec2.CreateLaunchTemplateVersionInput{
					LaunchTemplateName: aws.String("demo-existing"), SourceVersion: aws.String("1"),
					LaunchTemplateData: &types.RequestLaunchTemplateData{UserData: aws.String("bmV3")},
				}))
			}
		},
	} {
		t.Run(reason, func(t *testing.T) {
			scenario(t, func(t *testing.T, w world) {
				class, change := arrange(w)
				w.apply(class, pool("."+anyCapacity), request("job"))
				w.Advance(6 * time.Minute)
				want(t, "the number drifted before the change", len(w.drifted()), 0)
				change()
				w.Advance(5 * time.Minute)
				wantCondition(t, w.claims()[0].Status.Conditions, api.Drifted, api.True, reason, " -> ")
			})
		})
	}
}

func TestWhatMakesNoDifferenceIsNoDrift(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		const a, b = "{deviceName: /dev/xvda, ebs: {volumeSize: 1Ti}}", "{deviceName: /dev/xvdb, ebs: {volumeSize: 9Gi}}"
		w.apply(class("blockDeviceMappings: ["+a+", "+b+"]"), pool(), request("job"))
		w.apply(
			class("blockDeviceMappings: ["+b+", "+strings.Replace(a, "1Ti", "1024Gi", 1)+"]", "securityGroupSelectorTerms: [{id: "+w.Cloud.SecurityGroup+"}]"),
			pool("weight: 5", "limits: {cpu: 1}", ".expireAfter: 1s"))
		w.Cloud.EC2.AddSubnet(ec2sim.Subnet{Zone: w.Cloud.Zones[0], Tags: ec2sim.Tags{"karpenter.sh/discovery": "demo"}})
		w.Cloud.EC2.AttachGroup(w.live()[0].ID, w.Cloud.EC2.AddSecurityGroup(ec2sim.SecurityGroup{Name: "company-policy"}))
		w.Advance(11 * time.Minute)
		want(t, "the number of Drifted events", len(w.Events(api.NodeClaimDrifted)), 0)
	})
}

func TestALaunchInFlightDuringAnEditIsStillJudged(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool())
		w.on("CreateFleet", loseReply)
		w.apply(request("job"))
		w.apply(class(disk("50Gi"), "tags: {team: ci}"))
		w.Intercept = nil
		w.Advance(2 * time.Minute)
		want(t, "the number drifted", len(w.drifted()), 1)
		want(t, "the new tag", w.live()[0].Tags["team"], "ci")
	})
}

func TestMachinesAreNotReadWhileNothingChanges(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(), request("job"))
		w.ResetCalls()
		w.Advance(8 * time.Minute)
		for _, call := range slices.Concat(w.Calls("nodeclass", ""), w.Calls("capacity", "")) {
			if strings.Contains(string(call.Body), "claim#") {
				t.Errorf("%s read claims", call.Caller)
			}
		}
		want(t, "whether the class was resolved again", w.Count("nodeclass", "DescribeSubnets") > 0, true)
	})
}

func TestTagEditsAreAppliedInPlace(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class("tags: {Name: mine, cost-centre: a, job: none}"), pool(), request("job", "tags: {job: j1}"))
		machine, volume := w.live()[0].ID, w.Cloud.EC2.Volumes()[0].ID
		must(w.console().CreateTags(t.Context(), &ec2.CreateTagsInput{
			Resources: []string{machine, volume}, Tags: []types.Tag{{Key: aws.String("backup"), Value: aws.String("daily")}},
		}))
		w.crashAfter("CreateTags") // the key "passing" lands, and no claim says so
		w.apply(class("tags: {passing: x, cost-centre: a}"))
		w.apply(class("tags: {cost-center: a}"))
		for _, got := range []ec2sim.Tags{w.live()[0].Tags, w.Cloud.EC2.Volumes()[0].Tags} {
			for key, value := range map[string]string{
				"cost-center": "a", "cost-centre": "", "passing": "", "backup": "daily", "job": "j1", "Name": "karpenter.sh/cluster/demo/provisioner/default",
			} {
				want(t, "tag "+key, got[key], value)
			}
		}
		want(t, "the number of Drifted events", len(w.Events(api.NodeClaimDrifted)), 0)
	})
}

func TestAMinimumAgeHoldsANewImageBack(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class("amiMinimumAge: 1h"), pool("."+arch("amd64")), request("before"))
		image := must(w.Cloud.PublishImages("al2023", "v20270101"))[0]
		w.Advance(55 * time.Minute)
		w.apply(request("during"))
		want(t, "the image", w.machineOf("during").Image, w.machineOf("before").Image)
		want(t, "the number drifted", len(w.drifted()), 0)
		w.Advance(11 * time.Minute)
		w.apply(request("after"))
		want(t, "the image once old enough", w.machineOf("after").Image, image)
	})
}

func TestATagEditThatCannotFitIsNotBegunAndSaysSo(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		many := func(prefix string, n int) string {
			var pairs []string
			for i := range n {
				pairs = append(pairs, fmt.Sprintf("%s%d: x", prefix, i))
			}
			return "tags: {" + strings.Join(pairs, ", ") + "}"
		}
		w.apply(class(many("old", 1)), pool(), request("job", many("job", 31)))
		want(t, "what plan says", w.plan(class(many("new", 12))).Waiting[0].Reason, "TooManyTags")
		w.apply(class(many("new", 12)))
		wantCondition(t, w.pool("default").Status.Conditions, api.TagsApplied, api.False, "RetagFailed", `request "job"`)
		want(t, "the old tag", w.live()[0].Tags["old0"], "x")

		w.apply(class(many("new", 11)))
		want(t, "the last tag that fits", w.live()[0].Tags["new10"], "x")
		want(t, "TagsApplied", w.pool("default").Status.Conditions.Get(api.TagsApplied).Status, api.Unknown)
	})
}
