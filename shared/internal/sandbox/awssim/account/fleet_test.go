package account_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

// outcome sums up a fleet as "2 c6i.large, Code", or as "refused: Code".
func (w *world) outcome(in *ec2.CreateFleetInput) string {
	out, err := w.ec2.CreateFleet(w.t.Context(), in)
	if err != nil {
		return "refused: " + code(out, err)
	}
	var parts []string
	for _, group := range out.Instances {
		parts = append(parts, fmt.Sprint(len(group.InstanceIds), " ", group.InstanceType))
	}
	for _, e := range out.Errors {
		parts = append(parts, *e.ErrorCode)
	}
	return strings.Join(parts, ", ")
}

func (w *world) target(r ec2sim.Reservation, market types.MarketType) {
	r.InstanceType, r.Zone = "c6i.large", w.Zones[0]
	data := types.RequestLaunchTemplateData{CapacityReservationSpecification: &types.LaunchTemplateCapacityReservationSpecificationRequest{
		CapacityReservationTarget: &types.CapacityReservationTarget{CapacityReservationId: new(w.EC2.AddReservation(r))},
	}}
	if market != "" {
		data.InstanceMarketOptions = &types.LaunchTemplateInstanceMarketOptionsRequest{MarketType: market}
	}
	w.revise(data)
}

func TestFleetOutcomes(t *testing.T) {
	type input = ec2.CreateFleetInput
	both := func(code string) string { return code + ", " + code }
	invalid := func(code string) string { return both(code) + ", UnfulfillableCapacity" }
	onlyCheapest := func(in *input) { in.LaunchTemplateConfigs[0].Overrides = in.LaunchTemplateConfigs[0].Overrides[1:] }
	tests := []struct {
		name, want string
		arrange    func(*world, *input)
	}{
		{"the cheapest pool wins", "10 c6i.large", func(*world, *input) {}},
		{"priority wins where the strategy reads it", "10 m6i.large", func(_ *world, in *input) {
			in.OnDemandOptions = &types.OnDemandOptionsRequest{AllocationStrategy: "prioritized"}
			in.LaunchTemplateConfigs[0].Overrides[0].Priority = new(1.0)
		}},
		{"a shortage spills over, and errors accompany the full launch", "4 c6i.large, 6 m6i.large, InsufficientInstanceCapacity", func(w *world, _ *input) {
			w.EC2.SetCapacity(ec2sim.Pool{Type: "c6i.*"}, 4)
		}},
		{"capacity is used up by earlier launches", "1 c6i.large, 4 m6i.large, " + both("InsufficientInstanceCapacity"), func(w *world, _ *input) {
			w.EC2.SetCapacity(ec2sim.Pool{}, 4)
			w.launch(w.fleet(3, "c6i.large"))
		}},
		{"a spot shortage leaves on-demand alone", "10 c6i.large", func(w *world, _ *input) { w.EC2.SetCapacity(ec2sim.Pool{CapacityType: ec2sim.Spot}, 0) }},
		{"a quota is shared by all pools", "3 c6i.large, " + both("VcpuLimitExceeded"), func(w *world, _ *input) { w.EC2.SetQuota(ec2sim.OnDemand, 7) }},
		{"a full subnet", "2 c6i.large, " + both("InsufficientFreeAddressesInSubnet"), func(w *world, _ *input) { w.EC2.SetFreeAddresses(w.Subnets[0], 2) }},
		{"below the minimum nothing launches", "UnfulfillableCapacity", func(w *world, in *input) {
			w.EC2.SetCapacity(ec2sim.Pool{}, 9)
			in.OnDemandOptions = &types.OnDemandOptionsRequest{MinTargetCapacity: new(int32(10)), SingleInstanceType: new(true)}
		}},
		{"a minimum needs a single type or zone", "refused: InvalidParameterCombination", func(_ *world, in *input) {
			in.OnDemandOptions = &types.OnDemandOptionsRequest{MinTargetCapacity: new(int32(10))}
		}},
		{"spot without its role", both("AuthFailure.ServiceLinkedRoleCreationNotPermitted"), func(w *world, in *input) {
			w.EC2.Configure(func(s *ec2sim.Settings) { s.SpotRoleMissing = true })
			in.TargetCapacitySpecification.DefaultTargetCapacityType = "spot"
		}},
		{"duplicate pools", "refused: InvalidFleetConfig", func(_ *world, in *input) { in.LaunchTemplateConfigs[0].Overrides[0].InstanceType = "c6i.large" }},
		{"a missing template", "refused: InvalidLaunchTemplateName.NotFoundException", func(w *world, _ *input) { w.EC2.Remove(w.EC2.Templates()[0].ID) }},
		{"a missing image", invalid("InvalidAMIID.NotFound"), func(w *world, _ *input) { w.EC2.Remove(w.image) }},
		{"a missing subnet", invalid("InvalidSubnetID.NotFound"), func(w *world, _ *input) { w.EC2.Remove(w.Subnets[0]) }},
		{"a missing group", invalid("InvalidGroup.NotFound"), func(w *world, _ *input) { w.EC2.Remove(w.SecurityGroup) }},
		{"a missing profile", invalid("InvalidParameterValue"), func(w *world, _ *input) { w.IAM.RemoveProfile("demo-node") }},
		{"the wrong architecture", "10 c6i.large, InvalidParameterValue", func(_ *world, in *input) { in.LaunchTemplateConfigs[0].Overrides[0].InstanceType = "c7g.large" }},
		{"a disk smaller than its snapshot", invalid("InvalidBlockDeviceMapping"), func(w *world, _ *input) {
			w.revise(types.RequestLaunchTemplateData{BlockDeviceMappings: []types.LaunchTemplateBlockDeviceMappingRequest{
				{DeviceName: new("/dev/xvda"), Ebs: &types.LaunchTemplateEbsBlockDeviceRequest{VolumeSize: new(int32(4))}},
			}})
		}},
		{"a reservation fills up", "3 c6i.large, ReservationCapacityExceeded", func(w *world, in *input) {
			onlyCheapest(in)
			w.target(ec2sim.Reservation{Count: 3}, "")
		}},
		{"a capacity block launches in its own market", "10 c6i.large", func(w *world, in *input) {
			onlyCheapest(in)
			w.target(ec2sim.Reservation{Count: 10, Type: "capacity-block"}, "capacity-block")
			in.TargetCapacitySpecification.DefaultTargetCapacityType = "capacity-block"
		}},
		{"a capacity block refuses on-demand", invalid("InvalidParameterCombination"), func(w *world, _ *input) {
			w.target(ec2sim.Reservation{Count: 10, Type: "capacity-block"}, "")
		}},
		{"a spread group holds seven a zone", "7 c6i.large, " + both("InsufficientInstanceCapacity"), func(w *world, _ *input) {
			id := w.EC2.AddPlacementGroup(ec2sim.PlacementGroup{Name: "apart", Strategy: "spread"})
			w.revise(types.RequestLaunchTemplateData{Placement: &types.LaunchTemplatePlacementRequest{GroupId: &id}})
		}},
		{"a dry run", "refused: DryRunOperation", func(_ *world, in *input) { in.DryRun = new(true) }},
		{"a denial", "refused: UnauthorizedOperation", func(w *world, _ *input) { w.EC2.Deny("CreateFleet") }},
		{"a reserved tag", "refused: InvalidParameterValue", func(_ *world, in *input) {
			in.TagSpecifications = []types.TagSpecification{tagged("instance", "aws:x", "")}
		}},
		{"a parameter that is not simulated", "refused: UnknownParameter", func(_ *world, in *input) { in.ValidUntil = new(time.Now()) }},
		{"the 51st call in a burst", "refused: RequestLimitExceeded", func(w *world, _ *input) {
			w.EC2.Configure(func(s *ec2sim.Settings) { s.Throttle = true })
			for range 50 {
				w.launch(w.fleet(1, "c6i.large"))
			}
		}},
	}
	for _, tt := range tests {
		run(t, tt.name, func(t *testing.T, w *world) {
			in := w.fleet(10, "m6i.large", "c6i.large")
			tt.arrange(w, in)
			equal(t, "outcome", w.outcome(in), tt.want)
		})
	}
}

func TestClientTokens(t *testing.T) {
	type input = ec2.CreateFleetInput
	wait := func(d time.Duration) func(*world, *input) { return func(*world, *input) { time.Sleep(d) } }
	end := func(w *world, _ *input) {
		w.EC2.Terminate(w.EC2.Instances()[0].ID)
		time.Sleep(time.Second)
	}
	tests := []struct {
		name      string
		settings  ec2sim.Settings
		between   func(*world, *input)
		want      string
		instances int
	}{
		{"a replay launches nothing", ec2sim.Settings{}, wait(48 * time.Hour), "2 c6i.large", 2},
		{"a replay after termination launches nothing", ec2sim.Settings{}, end, "2 c6i.large", 2},
		{"a replay outlives its template", ec2sim.Settings{}, func(w *world, _ *input) { w.EC2.Remove(w.EC2.Templates()[0].ID) }, "2 c6i.large", 2},
		{"changed parameters mismatch", ec2sim.Settings{}, func(_ *world, in *input) { in.Context = new("x") }, "refused: IdempotentParameterMismatch", 2},
		{"a token lasts an hour at least", ec2sim.Settings{TokenLifetime: time.Minute}, wait(59 * time.Minute), "2 c6i.large", 2},
		{"a forgotten token launches again", ec2sim.Settings{TokenLifetime: time.Hour}, wait(time.Hour), "2 c6i.large", 4},
		{"a late replay may fail", ec2sim.Settings{LateReplayFails: true}, end, "refused: IdempotentInstanceTerminated", 2},
		{"an early replay may fail", ec2sim.Settings{CallInProgressFor: time.Second}, wait(0), "refused: IdempotentCallInProgress", 2},
	}
	for _, tt := range tests {
		run(t, tt.name, func(t *testing.T, w *world) {
			w.EC2.Configure(func(s *ec2sim.Settings) { *s = tt.settings })
			in := w.fleet(2, "c6i.large")
			in.ClientToken = new("token")
			w.launch(in)
			tt.between(w, in)
			equal(t, "replay", w.outcome(in), tt.want)
			equal(t, "instances", len(w.EC2.Instances()), tt.instances)
		})
	}
	run(t, "an empty launch binds the token", func(t *testing.T, w *world) {
		w.EC2.SetCapacity(ec2sim.Pool{}, 0)
		in := w.fleet(1, "c6i.large")
		in.ClientToken = new("token")
		w.launch(in)
		w.EC2.ClearCapacity()
		equal(t, "replay", w.outcome(in), "InsufficientInstanceCapacity")
	})
	for binds, want := range map[bool]string{false: "1 c6i.large", true: "refused: InvalidLaunchTemplateName.NotFoundException"} {
		run(t, fmt.Sprint("a refusal binds the token: ", binds), func(t *testing.T, w *world) {
			w.EC2.Configure(func(s *ec2sim.Settings) { s.RefusalBindsToken, s.TemplateDelay = binds, time.Second })
			must(w.ec2.CreateLaunchTemplate(t.Context(), &ec2.CreateLaunchTemplateInput{
				LaunchTemplateName: new("late"), LaunchTemplateData: &types.RequestLaunchTemplateData{ImageId: &w.image},
			}))
			in := w.fleet(1, "c6i.large")
			in.ClientToken, in.LaunchTemplateConfigs[0].LaunchTemplateSpecification.LaunchTemplateName = new("token"), new("late")
			equal(t, "first call", w.outcome(in), "refused: InvalidLaunchTemplateName.NotFoundException")
			time.Sleep(time.Second)
			equal(t, "replay", w.outcome(in), want)
		})
	}
}
