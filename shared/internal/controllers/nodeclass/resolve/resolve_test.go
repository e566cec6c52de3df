package resolve_test

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/account"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

func TestAnUnchangedWorldGivesTheSameStatusInFewCalls(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.resolveReady()
		first := w.class.Status
		if len(first.Subnets) != 3 || len(first.SecurityGroups) != 1 || len(first.AMIs) != 5 || w.class.Cluster.Version != "1.35" {
			t.Errorf("got %+v", first)
		}
		time.Sleep(29 * time.Minute)
		w.resolve()
		steady := []string{"DescribeCluster", "GetParameters", "DescribeImages", "DescribeSubnets", "DescribeSecurityGroups", "GetInstanceProfile"}
		if !slices.Equal(w.calls, steady) {
			t.Errorf("called %v", w.calls)
		}
		time.Sleep(time.Minute)
		w.resolve()
		if !slices.Contains(w.calls, "RunInstances") || len(w.EC2.Templates()) != 1 || len(w.EC2.Instances()) != 0 {
			t.Errorf("after 30 minutes, called %v and left %+v", w.calls, w.EC2.Templates())
		}
		if diff := cmp.Diff(first, w.class.Status); diff != "" {
			t.Error(diff)
		}
	})
}

func TestTheDryRunIsRepeatedForItsInputsAlone(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.resolveReady()
		w.EC2.SetFreeAddresses(w.class.Status.Subnets[0].ID, 1)
		if w.resolve(); slices.Contains(w.calls, "CreateFleet") {
			t.Error("a new order of subnets repeated it")
		}
		w.spec.Tags = map[string]string{"team": "ml"}
		if w.resolve(); !slices.Contains(w.calls, "CreateFleet") {
			t.Error("a new tag did not repeat it")
		}
	})
}

func TestEachNoNamesItsCause(t *testing.T) {
	deny := func(action string) func(*world) { return func(w *world) { w.EC2.Deny(action) } }
	for _, tc := range []struct {
		name                    string
		change                  func(*world)
		condition, reason, says string
	}{
		{"no subnet", func(w *world) { w.spec.SubnetSelectorTerms[0].Tags = map[string]string{"team": "ml"} }, api.SubnetsReady, "SubnetsNotFound", "tag team=ml"},
		{"no group", func(w *world) { w.EC2.Remove(w.SecurityGroup) }, api.SecurityGroupsReady, "SecurityGroupsNotFound", "spec.securityGroupSelectorTerms"},
		{"a failed dependency", func(w *world) { w.EC2.Remove(w.SecurityGroup) }, api.ValidationSucceeded, "DependenciesNotReady", "SecurityGroupsReady"},
		{"no such release", func(w *world) { w.images("", api.AMISelectorTerm{Alias: "al2023@v1"}) }, api.AMIsReady, "AMINotFound", "al2023@v1"},
		{"al2 on a new cluster", func(w *world) { w.images("", api.AMISelectorTerm{Alias: "al2@latest"}) }, api.AMIsReady, "UnsupportedAlias", "al2023"},
		{"a parameter that is no image", func(w *world) {
			w.SSM.Put("/mine", "secret")
			w.images(api.Custom, api.AMISelectorTerm{SSMParameter: "/mine"})
		}, api.AMIsReady, "AMINotFound", "/mine does not exist or holds no image id"},
		{"no template", func(w *world) { w.useTemplate("absent") }, api.AMIsReady, "LaunchTemplateNotFound", `"absent"`},
		{"no placement group", func(w *world) { w.spec.PlacementGroupSelector = &api.PlacementGroupSelector{Name: "hpc"} }, api.PlacementGroupReady, "PlacementGroupNotFound", `"hpc"`},
		{"no role", func(w *world) { w.spec.Role = "absent" }, api.InstanceProfileReady, "RoleNotFound", `"absent"`},
		{"no profile", func(w *world) { w.spec.Role, w.spec.InstanceProfile = "", "absent" }, api.ValidationSucceeded, "InstanceProfileNotFound", `"absent"`},
		{"no cluster set", func(w *world) { w.deployment.Cluster = "" }, api.AMIsReady, "AMINotFound", "amiFamily: Custom"},
		{"no such cluster", func(w *world) { w.EKS.RemoveCluster(account.Cluster) }, api.ValidationSucceeded, "ClusterCIDRResolutionFailed", "FLEETWRIGHT_CLUSTER"},
		{"boot data too large", func(w *world) { w.spec.UserData = "#!/bin/sh\n" + strings.Repeat("#", 16000) }, api.ValidationSucceeded, "UserDataSizeLimitExceeded", "16 KB"},
		{"may not make templates", deny("CreateLaunchTemplate"), api.ValidationSucceeded, "CreateLaunchTemplateAuthCheckFailed", "ec2:CreateLaunchTemplate"},
		{"may not make fleets", deny("CreateFleet"), api.ValidationSucceeded, "CreateFleetAuthCheckFailed", "ec2:CreateFleet"},
		{"may not run instances", deny("RunInstances"), api.ValidationSucceeded, "RunInstancesAuthCheckFailed", "ec2:RunInstances"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				w.resolveReady()
				time.Sleep(time.Hour)
				tc.change(w)
				w.resolve()
				w.want(tc.condition, api.False, tc.reason, tc.says)
				w.want(api.Ready, api.False, "UnhealthyDependents", tc.condition+"=False")
				before := w.class.Status
				time.Sleep(time.Minute)
				w.resolve()
				if diff := cmp.Diff(before, w.class.Status); diff != "" || len(w.EC2.Templates()) != 1 {
					t.Errorf("left %d templates, and changed: %s", len(w.EC2.Templates()), diff)
				}
			})
		})
	}
}

func TestAClassRecoversAsSoonAsItsCauseClears(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.EC2.Deny("DescribeSubnets")
		w.EC2.Deny("RunInstances")
		if w.try() == nil {
			t.Error("no error")
		}
		w.want(api.SubnetsReady, api.Unknown, "Unauthorized", "ec2:DescribeSubnets was denied")
		w.want(api.AMIsReady, api.True, api.AMIsReady, "")
		w.EC2.Allow("DescribeSubnets")
		w.resolve()
		w.want(api.ValidationSucceeded, api.False, "RunInstancesAuthCheckFailed", "")
		w.EC2.Allow("RunInstances")
		w.resolveReady()
	})
}

// Every call of a full resolution fails in turn, in each way that can pass.
func TestPassingErrorsAreNeverAVerdict(t *testing.T) {
	prepare := func(w *world) {
		w.EC2.AddPlacementGroup(ec2sim.PlacementGroup{Name: "hpc", Strategy: "cluster"})
		w.spec.PlacementGroupSelector = &api.PlacementGroupSelector{Name: "hpc"}
		w.spec.CapacityReservationSelectorTerms = []api.ReservationSelectorTerm{
			{ID: w.EC2.AddReservation(ec2sim.Reservation{InstanceType: "m5.large", Zone: w.Zones[0], Count: 1})},
		}
	}
	var actions []string
	simulate(t, func(_ *testing.T, w *world) { prepare(w); w.resolveReady(); actions = w.calls })
	for _, action := range actions {
		for _, fault := range []string{"throttle", "5xx", "lost reply"} {
			t.Run(action+"/"+fault, func(t *testing.T) {
				simulate(t, func(t *testing.T, w *world) {
					prepare(w)
					failing := func(call awssim.Call, serve func() *http.Response) (*http.Response, error) {
						switch {
						case call.Action != action:
							return serve(), nil
						case fault == "throttle":
							return awssim.Throttle(call), nil
						case fault == "5xx":
							return awssim.ServerError(call), nil
						}
						serve().Body.Close()
						return nil, io.ErrUnexpectedEOF
					}
					w.intercept = failing
					if err := w.try(); err == nil || !strings.Contains(err.Error(), action) {
						t.Errorf("got error %v", err)
					}
					if c := w.class.Status.Conditions.Get(api.Ready); c.Status == api.False {
						t.Errorf("a new class got %+v", w.class.Status.Conditions)
					}

					w.intercept = nil
					w.resolveReady()
					if profiles := w.IAM.Profiles(); len(profiles) != 2 || profiles[1].Role != account.NodeRole {
						t.Errorf("profiles are %+v", profiles)
					}
					before := w.class.Status
					time.Sleep(time.Hour)
					w.intercept = failing
					if err := w.try(); (err != nil) != slices.Contains(w.calls, action) {
						t.Errorf("calls %v gave error %v", w.calls, err)
					}
					if diff := cmp.Diff(before, w.class.Status); diff != "" || w.class.Cluster == nil {
						t.Errorf("a ready class changed: %s", diff)
					}
				})
			})
		}
	}
}

func TestWhatIsNotVisibleYetIsWaitedFor(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.EC2.Configure(func(s *ec2sim.Settings) { s.TemplateDelay = 2 * time.Second })
		w.IAM.SetProfileDelay(3 * time.Second)
		if w.resolveReady(); len(w.EC2.Templates()) != 1 {
			t.Errorf("left %+v", w.EC2.Templates())
		}
	})
	simulate(t, func(t *testing.T, w *world) {
		w.EC2.Configure(func(s *ec2sim.Settings) { s.TemplateDelay = time.Minute })
		if w.try() == nil {
			t.Error("no error")
		}
		w.want(api.ValidationSucceeded, api.Unknown, "AwaitingReconciliation", "tried again")
		time.Sleep(time.Minute)
		if w.resolveReady(); len(w.EC2.Templates()) != 1 {
			t.Errorf("left %+v", w.EC2.Templates())
		}
	})
}

func TestARoleChangeMakesANewProfile(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.resolveReady()
		first := w.class.Status.InstanceProfile
		w.IAM.AddRole("next")
		w.spec.Role = "arn:aws:iam::123456789012:role/nodes/next"
		w.resolveReady()
		roles := map[string]string{}
		for _, p := range w.IAM.Profiles() {
			if p.Path == "/fleetwright/us-east-1/demo/uid-1/" && p.Tags[tags.Deployment] == "demo" && p.Tags[tags.NodeClass] == "default" && p.Tags[tags.Region] == awssim.Region {
				roles[p.Name] = p.Role
			}
		}
		if diff := cmp.Diff(map[string]string{first: account.NodeRole, w.class.Status.InstanceProfile: "next"}, roles); diff != "" {
			t.Error(diff)
		}
	})
}

func TestAUsersProfileNeedsNoRightInIAM(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.spec.Role, w.spec.InstanceProfile = "", account.NodeRole
		w.IAM.Deny("GetInstanceProfile")
		before := w.IAM.Changes()
		if w.resolveReady(); w.IAM.Changes() != before || w.class.Status.InstanceProfile != account.NodeRole {
			t.Errorf("called %v, and uses profile %q", w.calls, w.class.Status.InstanceProfile)
		}
	})
}

func TestReadOnlyPredictsTheStatus(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.readOnly = true
		w.resolveReady()
		for _, action := range w.calls {
			if !strings.HasPrefix(action, "Describe") && !strings.HasPrefix(action, "Get") {
				t.Errorf("called %s", action)
			}
		}
		predicted := w.class.Status
		w.readOnly = false
		w.resolveReady()
		if !cmp.Equal(predicted, w.class.Status) || predicted.InstanceProfile != w.deployment.ManagedProfile(w.class.UID, w.class.Spec.Role) || !slices.Contains(w.calls, "CreateFleet") {
			t.Errorf("called %v: %s", w.calls, cmp.Diff(predicted, w.class.Status))
		}
	})
}

func TestReadOnlyChecksTheRoleIfItMay(t *testing.T) {
	simulate(t, func(_ *testing.T, w *world) {
		w.readOnly, w.spec.Role = true, "missing"
		w.resolve()
		w.want(api.InstanceProfileReady, api.False, "RoleNotFound", `"missing"`)

		w.IAM.Deny("GetRole")
		w.class.Generation++
		w.resolveReady()
		w.want(api.InstanceProfileReady, api.True, api.InstanceProfileReady, "was not checked")
	})
}

func TestTermsAreORedAndTheirFieldsANDed(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		extra := w.EC2.AddSubnet(ec2sim.Subnet{Zone: w.Zones[0], Tags: ec2sim.Tags{"tier": "web", "env": ""}})
		w.EC2.AddSubnet(ec2sim.Subnet{Zone: w.Zones[0], Tags: ec2sim.Tags{"tier": "web"}})
		w.EC2.SetFreeAddresses(w.Subnets[0], 5)
		w.spec.SubnetSelectorTerms = []api.SubnetSelectorTerm{
			{ID: w.Subnets[0]}, {ID: "subnet-0123456789abcdef0"}, {Tags: map[string]string{"Name": "demo-*1a"}}, {Tags: map[string]string{"tier": "w?b", "env": "*"}},
		}
		w.EC2.AddSecurityGroup(ec2sim.SecurityGroup{Name: "ssh-office"})
		w.EC2.AddSecurityGroup(ec2sim.SecurityGroup{Name: "db"})
		w.spec.SecurityGroupSelectorTerms = []api.SecurityGroupSelectorTerm{{ID: w.SecurityGroup}, {Name: "ssh-*"}, {Name: account.NodeRole}}
		w.resolveReady()
		if s := w.class.Status; len(s.Subnets) != 2 || s.Subnets[0].ID != extra || s.Subnets[1].ID != w.Subnets[0] || len(s.SecurityGroups) != 2 {
			t.Errorf("got %+v and %+v", s.Subnets, s.SecurityGroups)
		}
	})
}

func TestACapacityBlockExpiresAndThenGoes(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		ml := ec2sim.Tags{"team": "ml"}
		w.EC2.AddReservation(ec2sim.Reservation{InstanceType: "m5.large", Zone: w.Zones[0], Count: 4, Type: "capacity-block", End: time.Now().Add(time.Hour), Tags: ml})
		w.EC2.AddReservation(ec2sim.Reservation{InstanceType: "m5.large", Zone: w.Zones[0], Count: 1, MatchCriteria: "open", Tags: ml})
		w.spec.CapacityReservationSelectorTerms = []api.ReservationSelectorTerm{
			{Tags: ml, OwnerID: awssim.Account, InstanceMatchCriteria: "targeted"}, {ID: "cr-0123456789abcdef0"},
		}
		for _, want := range []string{"active", "expiring"} {
			w.resolveReady()
			if got := w.class.Status.CapacityReservations; len(got) != 1 || got[0].State != want || got[0].AvailableInstanceCount != 4 {
				t.Errorf("got %+v, want one that is %s", got, want)
			}
			time.Sleep(20 * time.Minute)
		}
		time.Sleep(20 * time.Minute)
		w.resolveReady()
		w.want(api.CapacityReservationsReady, api.True, api.CapacityReservationsReady, "none is used")
	})
}
