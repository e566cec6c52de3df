package e2e

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/operator"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/account"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

// refuseLaunches has EC2 refuse the launches and dry runs that a rule picks.
func (w world) refuseLaunches(code, message string, picks func(awssim.Call) bool) {
	w.Intercept = func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
		if (call.Action == "CreateFleet" || call.Action == "RunInstances") && picks(call) {
			return awssim.Refusal(call, http.StatusBadRequest, code, message), nil
		}
		return serve(), nil
	}
}

func everyCall(awssim.Call) bool { return true }

func TestAPolicyThatAllowsOnlyThePoolsTypesLeavesItsClassReady(t *testing.T) {
	for name, poolFirst := range map[string]bool{"the pool comes first": true, "the class comes first": false} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, w world) {
				w.refuseLaunches("UnauthorizedOperation", "explicit deny in a service control policy", func(call awssim.Call) bool {
					return slices.ContainsFunc(fleetValues(call, "InstanceType"), func(name string) bool { return !strings.HasPrefix(name, "c6") })
				})
				manifests := []string{class(), pool("." + only(requirement.Family, "c6a", "c6i"))}
				if poolFirst {
					slices.Reverse(manifests)
				}
				w.apply(manifests[0])
				w.apply(manifests[1], request("job"))
				w.wantFilled("job")

				w.apply(pool("." + only(requirement.Family, "m5")))
				w.Advance(6 * time.Minute)
				wantCondition(t, w.class("default").Status.Conditions, api.ValidationSucceeded, api.False, "CreateFleetAuthCheckFailed", "m5.large", `pool "default"`)
			})
		})
	}
}

func TestWhatEC2IsSureToRefuseMakesAClassFalse(t *testing.T) {
	ownTemplate := []string{"launchTemplate: own", "role:", "amiSelectorTerms:", "securityGroupSelectorTerms:"}
	addTemplate := func(template ec2sim.Template) func(world) {
		return func(w world) {
			template.Name, template.Groups = "own", []string{w.Cloud.SecurityGroup}
			template.Image, _ = w.Cloud.SSM.Get(account.PlainImageParameter)
			w.Cloud.EC2.AddTemplate(template)
		}
	}
	discovery := ec2sim.Tags{account.DiscoveryTag: account.Cluster}
	for name, row := range map[string]struct {
		class                   []string
		given                   func(world)
		condition, reason, says string
	}{
		"a root smaller than the image": {
			class:     []string{"blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 12Gi}}]"},
			condition: api.AMIsReady, reason: "InvalidBlockDeviceMapping", says: "needs 20Gi",
		},
		"the same in one's own template": {
			class: ownTemplate, given: addTemplate(ec2sim.Template{Disks: []ec2sim.Disk{{Device: "/dev/xvda", GiB: 4}}}),
			condition: api.AMIsReady, reason: "InvalidBlockDeviceMapping", says: `launch template "own"`,
		},
		"tags in the metadata": {
			class: ownTemplate, given: addTemplate(ec2sim.Template{TagsInMetadata: true}),
			condition: api.AMIsReady, reason: "InvalidLaunchTemplate", says: "InstanceMetadataTags",
		},
		"a Windows image with Linux boot data": {
			class:     []string{"amiFamily: AL2023", "amiSelectorTerms: [{name: 'Windows_Server-2022-*'}]"},
			condition: api.AMIsReady, reason: "AMIFamilyMismatch", says: "spec.amiFamily",
		},
		"subnets of two VPCs": {
			given: func(w world) {
				w.Cloud.EC2.AddSubnet(ec2sim.Subnet{Zone: w.Cloud.Zones[0], VPC: "vpc-other", Tags: discovery})
			},
			condition: api.SubnetsReady, reason: "SubnetsInSeveralVPCs", says: "vpc-other",
		},
		"a group of another VPC": {
			given: func(w world) {
				w.Cloud.EC2.AddSecurityGroup(ec2sim.SecurityGroup{Name: "far", VPC: "vpc-other", Tags: discovery})
			},
			condition: api.SecurityGroupsReady, reason: "SecurityGroupsInAnotherVPC", says: "vpc-other",
		},
		"any definite refusal of the dry run": {
			given:     func(w world) { w.refuseLaunches("OptInRequired", "Accept the terms in the AWS Marketplace", everyCall) },
			condition: api.ValidationSucceeded, reason: "LaunchRefused", says: "Accept the terms",
		},
		"an account that may make no fleet": {
			given: func(w world) {
				w.refuseLaunches("UnauthorizedOperation", "not authorized to perform: ec2:CreateFleet with an explicit deny in a service control policy", everyCall)
			},
			condition: api.ValidationSucceeded, reason: "CreateFleetAuthCheckFailed", says: `"project" accounts`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, w world) {
				if row.given != nil {
					row.given(w)
				}
				w.apply(class(row.class...), pool(), request("job"))
				wantCondition(t, w.class("default").Status.Conditions, row.condition, api.False, row.reason, row.says)
				w.wantRequest("job", api.Pending, "NodePoolNotReady", row.reason)
				want(t, "the number of launches", w.Count("capacity", "CreateFleet"), 0)
			})
		})
	}
}

func TestAnOrdinaryEditSendsNoNotReadyEvent(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool())
		w.apply(class("detailedMonitoring: true"))
		w.apply(class("tags: {team: ml}"), pool("weight: 5"))
		want(t, "the number of NotReady events", len(w.Events(api.NodePoolNotReady, api.NodeClassNotReady)), 0)
		w.apply(class("subnetSelectorTerms: [{tags: {a: b}}]"))
		want(t, "their number after a bad edit", len(w.Events(api.NodePoolNotReady)), 1)
	})
}

func TestAFreePlanAccountIsToldItsTypes(t *testing.T) {
	scenario(t, func(_ *testing.T, w world) {
		w.refuseLaunches("InvalidParameterCombination", "The specified instance type is not eligible for Free Tier.", everyCall)
		w.apply(class(), pool(), request("job"))
		w.wantRequest("job", api.Pending, "LaunchFailed", "free plan", "t3.small")
	})
}

func TestALaunchSucceedsWhereInterfacesCannotBeTagged(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.refuseLaunches("InvalidParameterValue", "'network-interface' is not a valid taggable resource type for this operation.", func(call awssim.Call) bool {
			return call.Action == "CreateFleet" && slices.Contains(fleetValues(call, ".ResourceType"), "network-interface")
		})
		w.apply(class("tags: {team: ml}"), pool(), request("job"))
		w.wantMachines(1, 1)
		want(t, "the machine's tag", w.machineOf("job").Tags["team"], "ml")
	})
}

func TestARequestSaysWhyThereAreNoPricesUntilARetryGetsThem(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		retry := func() {
			if err := operator.New(w.Config("catalog", nil), w.Deployment, operator.Options{}).RetryCatalog(t.Context()); err != nil {
				t.Fatal(err)
			}
			w.Settle()
		}
		w.Cloud.Pricing.Deny("GetProducts")
		retry()
		w.apply(class(), pool(), request("job"))
		w.wantRequest("job", api.Pending, "NoInstanceTypeFits", "pricing:GetProducts was denied")

		w.Cloud.Pricing.Allow("GetProducts")
		retry()
		w.wantFilled("job")
		refreshed := w.config().Catalog().Updated
		time.Sleep(time.Minute)
		retry()
		want(t, "the time of the last refresh", w.config().Catalog().Updated, refreshed)
	}, testenv.WithEmptyTable())
}

func TestOnePoolsBadConfigurationIsNoShortageForAnother(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		group := w.Cloud.EC2.AddSecurityGroup(ec2sim.SecurityGroup{Name: "deleted"})
		w.apply(class(), pool(), namedClass("broken", "securityGroupSelectorTerms: [{id: "+group+"}]"), namedPool("broken", ".nodeClassRef: {name: broken}"))
		overrides := func(name string) int {
			w.ResetCalls()
			w.apply(request(name, "nodePool: default"))
			w.wantFilled(name)
			return len(fleetValues(w.Calls("capacity", "CreateFleet")[0], ".InstanceType"))
		}
		before := overrides("before")
		w.Cloud.EC2.Remove(group)
		w.apply(request("refused", "nodePool: broken"))
		w.wantRequest("refused", api.Pending, "LaunchFailed", group)
		want(t, "the number of overrides", overrides("after"), before)
	})
}

func TestAllOrNothingMovesOnFromAZoneThatEC2RefusesInItsOwnWords(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool())
		w.Cloud.EC2.SetCapacity(ec2sim.Pool{Zone: w.Cloud.Zones[0]}, 0)
		w.Cloud.EC2.SetCapacity(ec2sim.Pool{Zone: w.Cloud.Zones[1]}, 0)
		w.on("CreateFleet", func(_ awssim.Call, serve func() *http.Response) (*http.Response, error) {
			response := serve()
			body := bytes.ReplaceAll(must(io.ReadAll(response.Body)), []byte("InsufficientInstanceCapacity"), []byte("InvalidFleetConfiguration"))
			response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
			return response, nil
		})
		w.apply(request("group", "count: 2", "allOrNothing: true"))
		want(t, "the zone", w.machineOf("group").Zone, w.Cloud.Zones[2])
		want(t, "the number of calls", w.Count("capacity", "CreateFleet"), 3)
	})
}

func TestALapsedShortageIsForgotten(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.Cloud.EC2.SetCapacity(ec2sim.Pool{CapacityType: ec2sim.Spot}, 0)
		w.apply(class(), pool("."+anyCapacity), request("job"))
		want(t, "whether it is stored", len(w.config().Unavailable().Entries) > 0, true)
		w.Advance(5 * time.Minute)
		want(t, "the number of entries", len(w.config().Unavailable().Entries), 0)
	})
}
