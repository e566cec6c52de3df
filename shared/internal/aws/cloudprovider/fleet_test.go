package cloudprovider_test

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/launchtemplate"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

func TestFleetIsReadFromTheResponseAndReplaysToTheSameMachines(t *testing.T) {
	for _, market := range []compute.Market{compute.MarketOnDemand, compute.MarketSpot} {
		simulate(t, func(t *testing.T, w *world) {
			call := w.call(demo, "token", 2)
			call.Market = market
			first, err := w.client.CreateFleet(t.Context(), call)
			must(t, err)
			again, err := w.client.CreateFleet(t.Context(), call)
			must(t, err)

			var want []compute.LaunchedInstance
			for _, i := range w.EC2.Instances() {
				want = append(want, compute.LaunchedInstance{ID: i.ID, Override: call.Configs[0].Overrides[0], Spot: market == compute.MarketSpot})
			}
			if len(want) != 2 || !cmp.Equal(first.Instances, want) || !cmp.Equal(first, again) {
				t.Errorf("got %+v, then %+v; EC2 has %+v", first, again, want)
			}
			instance := w.EC2.Instances()[0]
			for part, got := range map[string]ec2sim.Tags{"instance": instance.Tags, "interface": instance.InterfaceTags, "volume": w.EC2.Volumes()[0].Tags} {
				for key, value := range call.Tags {
					if got[key] != value {
						t.Errorf("%s has %s=%q, want %q", part, key, got[key], value)
					}
				}
			}
		})
	}
}

func TestOnlyADefiniteRefusalIsAFailure(t *testing.T) {
	for _, tc := range []struct {
		status        int // 0 loses the reply
		code, message string
		want          compute.Cause
	}{
		{503, "RequestLimitExceeded", "", compute.Throttled},
		{400, "MaxFleetCountExceeded", "", compute.Quota},
		{400, "VcpuLimitExceeded", "", compute.Quota},
		{400, "UnfulfillableCapacity", "", compute.InsufficientCapacity},
		{400, "InsufficientFreeAddressesInSubnet", "", compute.SubnetFull},
		{403, "AuthFailure.ServiceLinkedRoleCreationNotPermitted", "", compute.SpotNotEnabled},
		{403, "UnauthorizedOperation", "", compute.Unauthorized},
		{400, "InvalidLaunchTemplateName.NotFoundException", "", compute.TemplateMissing},
		{400, "InvalidAMIID.Unavailable", "", compute.ImageMissing},
		{400, "InvalidParameterValue", "Value (p) for parameter iamInstanceProfile.name is invalid", compute.ProfileNotVisible},
		{400, "InvalidParameterValue", "Bad volume type", compute.Other},
		{400, "IdempotentParameterMismatch", "", ""},
		{400, "IdempotentCallInProgress", "", ""},
		{408, "Timeout", "", ""},
		{500, "InternalError", "", ""},
		{500, "InsufficientInstanceCapacity", "", ""},
		{503, "Unavailable", "", ""},
		{0, "lost reply", "", ""},
	} {
		t.Run(tc.code, func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				call := w.call(demo, "token", 1)
				w.calls = nil
				w.intercept = func(call awssim.Call, _ func() *http.Response) (*http.Response, error) {
					if tc.status == 0 {
						return nil, io.ErrUnexpectedEOF
					}
					return awssim.Refusal(call, tc.status, tc.code, tc.message), nil
				}
				_, err := w.client.CreateFleet(t.Context(), call)
				var got compute.Cause
				if failure, ok := errors.AsType[*compute.Failure](err); ok {
					got = failure.Cause
				}
				if err == nil || got != tc.want || len(w.calls) != 1 {
					t.Errorf("%d attempts gave %v with cause %q, want one and %q", len(w.calls), err, got, tc.want)
				}
			})
		})
	}
}

func TestShortageNamesItsOverride(t *testing.T) {
	for allOrNothing, want := range map[bool]int{false: 3, true: 0} {
		simulate(t, func(t *testing.T, w *world) {
			w.EC2.SetCapacity(ec2sim.Pool{}, 3)
			call := w.call(demo, "token", 8)
			call.AllOrNothing = allOrNothing
			result, err := w.client.CreateFleet(t.Context(), call)
			must(t, err)
			if len(result.Instances) != want || len(result.Failures) == 0 {
				t.Fatalf("allOrNothing %t: got %+v, want %d machines and a failure", allOrNothing, result, want)
			}
			if f := result.Failures[0]; f.Cause != compute.InsufficientCapacity || f.Override != call.Configs[0].Overrides[0] {
				t.Errorf("got %+v", f)
			}
		})
	}
}

func TestReservedLaunchesLandInTheirReservation(t *testing.T) {
	for market, reservation := range map[compute.Market]ec2sim.Reservation{
		compute.MarketOnDemand:      {},
		compute.MarketCapacityBlock: {Type: "capacity-block"},
		compute.MarketInterruptible: {Interruptible: true},
	} {
		simulate(t, func(t *testing.T, w *world) {
			reservation.InstanceType, reservation.Zone, reservation.Count = "m5.large", w.Zones[1], 1
			template := w.template(demo, "class", "plain")
			template.Name, template.Reservation, template.Market = "reserved", w.EC2.AddReservation(reservation), market
			must(t, w.client.CreateTemplate(t.Context(), template))
			call := w.call(demo, "token", 1)
			call.Market, call.Configs[0].Template = market, template.Name
			result, err := w.client.CreateFleet(t.Context(), call)
			if got := w.EC2.Instances(); len(got) != 1 || got[0].Reservation != template.Reservation {
				t.Errorf("%s: launched %+v: %v, %v", market, got, result.Failures, err)
			}
		})
	}
}

func TestEveryFieldOfATemplateIsSent(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		must(t, w.client.CreateTemplate(t.Context(), launchtemplate.Template{
			Name: "full", Image: w.image, UserData: "hi", InstanceProfile: "profile", DetailedMonitoring: true, NestedVirtualization: "enabled",
			Metadata:  api.MetadataOptions{HTTPEndpoint: "enabled", HTTPProtocolIPv6: "disabled", HTTPPutResponseHopLimit: new(int32(2)), HTTPTokens: "required"},
			Placement: launchtemplate.Placement{Dedicated: true, GroupID: "pg-1", Partition: 3},
			Disks: []launchtemplate.Disk{{Device: "/dev/xvda", SizeGiB: 50, EBS: api.EBS{
				DeleteOnTermination: new(false), Encrypted: new(true), IOPS: new(int32(4000)), Throughput: new(int32(250)),
				KMSKeyID: "key", SnapshotID: "snap-1", VolumeType: "gp3", VolumeInitializationRate: new(int32(100)),
			}}},
			Interfaces: []launchtemplate.Interface{{
				Card: 1, Device: 2, Type: "efa", SecurityGroups: []string{"sg-1"}, PublicIP: new(false), PrimaryIPv6: true,
				IPv4Prefixes: new(int32(4)), IPv6Prefixes: new(int32(5)),
				ConnectionTracking: &api.ConnectionTracking{TCPEstablishedTimeout: new(int32(300)), UDPStreamTimeout: new(int32(90)), UDPTimeout: new(int32(45))},
			}},
		}))
		sent, err := url.ParseQuery(string(w.calls[0].Body))
		must(t, err)
		for prefix, fields := range map[string]map[string]string{
			"": {
				"ImageId": w.image, "UserData": "aGk=", "IamInstanceProfile.Name": "profile", "Monitoring.Enabled": "true",
				"CpuOptions.NestedVirtualization": "enabled", "BlockDeviceMapping.1.DeviceName": "/dev/xvda",
				"CapacityReservationSpecification.CapacityReservationPreference": "none",
			},
			"MetadataOptions.": {"HttpEndpoint": "enabled", "HttpProtocolIpv6": "disabled", "HttpPutResponseHopLimit": "2", "HttpTokens": "required", "InstanceMetadataTags": "disabled"},
			"Placement.":       {"Tenancy": "dedicated", "GroupId": "pg-1", "PartitionNumber": "3"},
			"BlockDeviceMapping.1.Ebs.": {
				"VolumeSize": "50", "DeleteOnTermination": "false", "Encrypted": "true", "Iops": "4000", "Throughput": "250",
				"KmsKeyId": "key", "SnapshotId": "snap-1", "VolumeType": "gp3", "VolumeInitializationRate": "100",
			},
			"NetworkInterface.1.": {
				"NetworkCardIndex": "1", "DeviceIndex": "2", "InterfaceType": "efa", "SecurityGroupId.1": "sg-1", "AssociatePublicIpAddress": "false",
				"PrimaryIpv6": "true", "Ipv6AddressCount": "1", "Ipv4PrefixCount": "4", "Ipv6PrefixCount": "5", "DeleteOnTermination": "true",
			},
			"NetworkInterface.1.ConnectionTrackingSpecification.": {"TcpEstablishedTimeout": "300", "UdpStreamTimeout": "90", "UdpTimeout": "45"},
		} {
			for field, want := range fields {
				if got := sent.Get("LaunchTemplateData." + prefix + field); got != want {
					t.Errorf("%s%s = %q, want %q", prefix, field, got, want)
				}
			}
		}
	})
}
