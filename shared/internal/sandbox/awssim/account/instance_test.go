package account_test

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/account"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

func TestInstances(t *testing.T) {
	run(t, "a machine has what its template and fleet asked for", func(t *testing.T, w *world) {
		userData := base64.StdEncoding.EncodeToString([]byte("#!/bin/sh"))
		w.revise(types.RequestLaunchTemplateData{
			UserData: &userData, IamInstanceProfile: &types.LaunchTemplateIamInstanceProfileSpecificationRequest{Name: new("demo-node")},
			MetadataOptions:   &types.LaunchTemplateInstanceMetadataOptionsRequest{HttpTokens: "required", HttpProtocolIpv6: "disabled"},
			NetworkInterfaces: []types.LaunchTemplateInstanceNetworkInterfaceSpecificationRequest{{Groups: []string{w.SecurityGroup}, Ipv4PrefixCount: new(int32(1))}},
			BlockDeviceMappings: []types.LaunchTemplateBlockDeviceMappingRequest{
				{DeviceName: new("/dev/xvdb"), Ebs: &types.LaunchTemplateEbsBlockDeviceRequest{VolumeSize: new(int32(100)), DeleteOnTermination: new(false)}},
			},
		})
		data := must(w.ec2.DescribeLaunchTemplateVersions(t.Context(), &ec2.DescribeLaunchTemplateVersionsInput{
			LaunchTemplateName: new(account.ExistingTemplate), Versions: []string{"$Latest"},
		})).LaunchTemplateVersions[0].LaunchTemplateData
		equal(t, "echo", []string{*data.UserData, data.NetworkInterfaces[0].Groups[0], string(data.MetadataOptions.HttpTokens)}, []string{userData, w.SecurityGroup, "required"})

		in := w.fleet(1, "c6i.large")
		in.TargetCapacitySpecification.DefaultTargetCapacityType = "spot"
		in.TagSpecifications = []types.TagSpecification{tagged("fleet", "k", "f"), tagged("instance", "k", "<i>"), tagged("volume", "k", "v")}
		out := must(w.ec2.CreateFleet(t.Context(), in))
		echo := out.Instances[0].LaunchTemplateAndOverrides
		equal(t, "override", []string{*echo.Overrides.ImageId, *echo.LaunchTemplateSpecification.Version, *out.Instances[0].AvailabilityZone}, []string{w.image, "2", "us-east-1a"})
		i := w.describe(&ec2.DescribeInstancesInput{Filters: slices.Concat(filter("tag:k", "<i>"), filter("tag:aws:ec2:fleet-id", *out.FleetId))})[0]
		equal(t, "instance",
			[]string{*i.PrivateIpAddress, string(i.InstanceLifecycle), *i.SecurityGroups[0].GroupId, *i.IamInstanceProfile.Arn, *i.BlockDeviceMappings[1].DeviceName, *i.ClientToken},
			[]string{"10.0.0.4", "spot", w.SecurityGroup, "arn:aws:iam::123456789012:instance-profile/demo-node", "/dev/xvdb", *out.FleetId + "-0"})
		equal(t, "listed fleets", len(must(w.ec2.DescribeFleets(t.Context(), nil)).Fleets), 0)
		equal(t, "fleet's tag", *must(w.ec2.DescribeFleets(t.Context(), &ec2.DescribeFleetsInput{FleetIds: []string{*out.FleetId}})).Fleets[0].Tags[0].Value, "f")

		w.EC2.Terminate(*i.InstanceId)
		time.Sleep(time.Second)
		left := must(w.ec2.DescribeVolumes(t.Context(), &ec2.DescribeVolumesInput{Filters: filter("tag:k", "v")})).Volumes
		equal(t, "volumes left", []any{len(left), *left[0].Size, left[0].State}, []any{1, int32(100), types.VolumeStateAvailable})
	})
	run(t, "a machine runs, ends and is forgotten", func(t *testing.T, w *world) {
		w.EC2.Configure(func(s *ec2sim.Settings) { s.InstanceDelay = time.Second })
		ids := w.launch(w.fleet(1, "c6i.large"))
		terminate := func() string {
			return code(w.ec2.TerminateInstances(t.Context(), &ec2.TerminateInstancesInput{InstanceIds: ids}))
		}
		due, _ := w.NextDue()
		equal(t, "next due", time.Until(due), 500*time.Millisecond)
		equal(t, "too early", terminate(), "InvalidInstanceID.NotFound")
		time.Sleep(time.Second)
		equal(t, "twice", terminate()+terminate(), "")
		time.Sleep(59 * time.Minute)
		equal(t, "state", w.describe(&ec2.DescribeInstancesInput{InstanceIds: ids})[0].State.Name, "terminated")
		equal(t, "events", w.events, []string{"pending", "running", "shutting-down", "terminated"})
		time.Sleep(2 * time.Minute)
		equal(t, "visible", len(w.describe(nil)), 0)
		equal(t, "terminator", w.EC2.Instances()[0].TerminatorKey, "tester")
	})
	run(t, "one unknown id stops a termination, and a protected one stops its zone's", func(t *testing.T, w *world) {
		ids := append(w.launch(w.fleet(2, "c6i.large")), must(w.EC2.LaunchForeign(ec2sim.Foreign{Subnet: w.Subnets[1]})))
		equal(t, "unknown", code(w.ec2.TerminateInstances(t.Context(), &ec2.TerminateInstancesInput{InstanceIds: []string{ids[0], "i-0123456789abcdef0"}})), "InvalidInstanceID.NotFound")
		w.EC2.Protect(ids[1], true)
		equal(t, "protected", code(w.ec2.TerminateInstances(t.Context(), &ec2.TerminateInstancesInput{InstanceIds: ids})), "OperationNotPermitted")
		all := w.EC2.Instances()
		equal(t, "live", []bool{all[0].Live(), all[1].Live(), all[2].Live()}, []bool{true, true, false})
	})
	run(t, "a failed boot never runs", func(t *testing.T, w *world) {
		w.EC2.FailBoots(1, ec2sim.KMSFailure)
		w.launch(w.fleet(2, "c6i.large"))
		time.Sleep(time.Second)
		all := w.describe(nil)
		equal(t, "results", []string{*all[0].StateReason.Code, string(all[1].State.Name)}, []string{ec2sim.KMSFailure.Code, "running"})
	})
	run(t, "incidents give notice first", func(t *testing.T, w *world) {
		spot, plain := must(w.EC2.LaunchForeign(ec2sim.Foreign{Spot: true})), must(w.EC2.LaunchForeign(ec2sim.Foreign{}))
		time.Sleep(time.Second)
		w.Tick()
		w.events = nil
		equal(t, "applied", []bool{w.EC2.InterruptSpot(plain), w.EC2.InterruptSpot(spot), w.EC2.ScheduleRetirement(plain, time.Hour)}, []bool{false, true, true})
		time.Sleep(2 * time.Hour)
		w.Tick()
		equal(t, "events", w.events, []string{"EC2 Spot Instance Interruption Warning", "AWS Health Event", "shutting-down", "terminated", "stopping", "stopped"})
	})
	run(t, "tags change on all resources or none", func(t *testing.T, w *world) {
		ids := w.launch(w.fleet(1, "c6i.large"))
		tags := []types.Tag{{Key: new("a"), Value: new("1")}, {Key: new("b"), Value: new("")}}
		before := w.EC2.Instances()[0].Tags
		equal(t, "unknown", code(w.ec2.CreateTags(t.Context(), &ec2.CreateTagsInput{Resources: []string{ids[0], "vol-01234567"}, Tags: tags})), "InvalidVolume.NotFound")
		equal(t, "tags after a refusal", w.EC2.Instances()[0].Tags, before)
		must(w.ec2.CreateTags(t.Context(), &ec2.CreateTagsInput{Resources: ids, Tags: tags}))
		must(w.ec2.DeleteTags(t.Context(), &ec2.DeleteTagsInput{Resources: ids, Tags: []types.Tag{{Key: new("a"), Value: new("2")}, {Key: new("b")}}}))
		equal(t, "with a", len(w.describe(&ec2.DescribeInstancesInput{Filters: filter("tag-key", "a")})), 1)
		equal(t, "with b", len(w.describe(&ec2.DescribeInstancesInput{Filters: filter("tag-key", "b")})), 0)
	})
}

func TestListing(t *testing.T) {
	run(t, "wildcards and escapes", func(t *testing.T, w *world) {
		for _, name := range []string{"a*", "ab", "a", `a\b`, "a.c"} {
			w.EC2.AddSecurityGroup(ec2sim.SecurityGroup{Name: name})
		}
		for pattern, want := range map[string]string{`a*`: `a* ab a a\b a.c`, `a\*`: "a*", `a?`: "a* ab a", `a\\b`: `a\b`, `a.*`: "a.c", `A*`: ""} {
			var names []string
			for _, g := range must(w.ec2.DescribeSecurityGroups(t.Context(), &ec2.DescribeSecurityGroupsInput{Filters: filter("group-name", pattern)})).SecurityGroups {
				names = append(names, *g.GroupName)
			}
			equal(t, pattern, strings.Join(names, " "), want)
		}
	})
	run(t, "limits hold", func(t *testing.T, w *world) {
		describe := func(in ec2.DescribeInstancesInput) string { return code(w.ec2.DescribeInstances(t.Context(), &in)) }
		equal(t, "unknown filter", describe(ec2.DescribeInstancesInput{Filters: filter("color", "red")}), "InvalidParameterValue")
		equal(t, "200 values", describe(ec2.DescribeInstancesInput{Filters: filter("instance-id", slices.Repeat([]string{"x"}, 200)...)}), "")
		equal(t, "201 values", describe(ec2.DescribeInstancesInput{Filters: filter("instance-id", slices.Repeat([]string{"x"}, 201)...)}), "FilterLimitExceeded")
		equal(t, "small page", describe(ec2.DescribeInstancesInput{MaxResults: new(int32(4))}), "InvalidParameterValue")
		equal(t, "ids and a page", describe(ec2.DescribeInstancesInput{MaxResults: new(int32(5)), InstanceIds: []string{"i-01234567"}}), "InvalidParameterCombination")
		equal(t, "bad token", describe(ec2.DescribeInstancesInput{NextToken: new("x")}), "InvalidPaginationToken")
		equal(t, "unknown action", code(w.ec2.DescribeVpcs(t.Context(), nil)), "InvalidAction")
		for size, want := range map[int]string{16384: "", 16385: "InvalidUserData.Malformed"} {
			equal(t, "user data", code(w.ec2.CreateLaunchTemplate(t.Context(), &ec2.CreateLaunchTemplateInput{
				LaunchTemplateName: new("big"), LaunchTemplateData: &types.RequestLaunchTemplateData{UserData: new(base64.StdEncoding.EncodeToString(make([]byte, size)))},
			})), want)
		}
	})
	run(t, "deleting between pages skips nothing", func(t *testing.T, w *world) {
		for _, name := range []string{"one", "two", "three", "four"} {
			w.EC2.AddTemplate(ec2sim.Template{Name: name})
		}
		w.EC2.SetPageSize(2)
		w.EC2.Configure(func(s *ec2sim.Settings) { s.EmptyPages = true })
		var sizes []int
		for pages := ec2.NewDescribeLaunchTemplatesPaginator(w.ec2, nil); pages.HasMorePages(); {
			page := must(pages.NextPage(t.Context())).LaunchTemplates
			sizes = append(sizes, len(page))
			for _, lt := range page {
				must(w.ec2.DeleteLaunchTemplate(t.Context(), &ec2.DeleteLaunchTemplateInput{LaunchTemplateId: lt.LaunchTemplateId}))
			}
		}
		equal(t, "pages", sizes, []int{0, 2, 2, 1})
		equal(t, "left", len(w.EC2.Templates()), 0)
	})
	run(t, "the network, reservations and placement groups read back", func(t *testing.T, w *world) {
		w.EC2.AddReservation(ec2sim.Reservation{InstanceType: "c6i.large", Zone: w.Zones[0], Count: 5, MatchCriteria: "open"})
		w.EC2.AddPlacementGroup(ec2sim.PlacementGroup{Name: "parts", Strategy: "partition", Partitions: 3})
		w.launch(w.fleet(2, "c6i.large"))
		subnets := must(w.ec2.DescribeSubnets(t.Context(), &ec2.DescribeSubnetsInput{Filters: filter("tag:"+account.DiscoveryTag, "demo")})).Subnets
		equal(t, "subnets", []any{len(subnets), *subnets[0].AvailableIpAddressCount, *subnets[2].AvailabilityZoneId}, []any{3, int32(65529), "use1-az3"})
		equal(t, "reserved room", *must(w.ec2.DescribeCapacityReservations(t.Context(), nil)).CapacityReservations[0].AvailableInstanceCount, 3)
		equal(t, "partitions", *must(w.ec2.DescribePlacementGroups(t.Context(), &ec2.DescribePlacementGroupsInput{GroupNames: []string{"parts"}})).PlacementGroups[0].PartitionCount, 3)
	})
}
