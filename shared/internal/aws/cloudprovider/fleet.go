package cloudprovider

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
)

var machineParts = []types.ResourceType{types.ResourceTypeInstance, types.ResourceTypeVolume, types.ResourceTypeNetworkInterface}

// CreateFleet makes one attempt at the call. The error holds a *compute.Failure only
// if EC2 certainly launched nothing for this attempt.
func (c *Client) CreateFleet(ctx context.Context, call compute.Call) (compute.Result, error) {
	if call.Token == "" {
		return compute.Result{}, errors.New("a fleet call with no client token could not be replayed")
	}
	// With retries, a refusal of the last attempt could hide a launch by the first.
	out, err := c.sendFleet(ctx, fleetInput(call), func(o *ec2.Options) { o.Retryer = aws.NopRetryer{} })
	if err != nil {
		return compute.Result{}, translate(err)
	}
	result := compute.Result{FleetID: value(out.FleetId)}
	for _, group := range out.Instances {
		where := echoed(group.LaunchTemplateAndOverrides)
		where.InstanceType = cmp.Or(string(group.InstanceType), where.InstanceType)
		where.Zone = cmp.Or(value(group.AvailabilityZone), where.Zone)
		where.Subnet = cmp.Or(value(group.SubnetId), where.Subnet)
		for _, id := range group.InstanceIds {
			result.Instances = append(result.Instances, compute.LaunchedInstance{ID: id, Override: where, Spot: group.Lifecycle == types.InstanceLifecycleSpot})
		}
	}
	for _, e := range out.Errors {
		failure := newFailure(value(e.ErrorCode), value(e.ErrorMessage))
		failure.Override = echoed(e.LaunchTemplateAndOverrides)
		result.Failures = append(result.Failures, failure)
	}
	return result, nil
}

// DryRunFleet asks whether CreateFleet would be allowed to make the call.
func (c *Client) DryRunFleet(ctx context.Context, call compute.Call) error {
	in := fleetInput(call)
	in.DryRun = new(true)
	_, err := c.sendFleet(ctx, in)
	return dryRunResult(err)
}

// sendFleet leaves the network interfaces untagged if EC2 refuses to tag them, which its older documents say that it does.
// That refusal comes before the token is looked at, so a replay takes the same two steps.
func (c *Client) sendFleet(ctx context.Context, in *ec2.CreateFleetInput, options ...func(*ec2.Options)) (*ec2.CreateFleetOutput, error) {
	out, err := c.ec2.CreateFleet(ctx, in, options...)
	if f := refusal(translate(err)); f.Cause != compute.Other || !strings.Contains(f.Message, string(types.ResourceTypeNetworkInterface)) {
		return out, err
	}
	in.TagSpecifications = slices.DeleteFunc(in.TagSpecifications, func(s types.TagSpecification) bool {
		return s.ResourceType == types.ResourceTypeNetworkInterface
	})
	return c.ec2.CreateFleet(ctx, in, options...)
}

// DryRunInstances asks whether the call's first override could be run. A fleet
// needs that permission too, and its own dry run does not check it. The groups
// are those on the template's first interface, or none for a user's template.
func (c *Client) DryRunInstances(ctx context.Context, call compute.Call, groups []string) error {
	config := call.Configs[0]
	where := config.Overrides[0]
	in := &ec2.RunInstancesInput{
		DryRun:            new(true),
		MinCount:          new(int32(1)),
		MaxCount:          new(int32(1)),
		LaunchTemplate:    &types.LaunchTemplateSpecification{LaunchTemplateName: &config.Template, Version: version(config)},
		ImageId:           &where.Image,
		InstanceType:      types.InstanceType(where.InstanceType),
		TagSpecifications: tagSpecifications(call.Tags, machineParts...),
	}
	if len(groups) == 0 {
		in.SubnetId = &where.Subnet
	} else { // EC2 refuses an instance-level subnet beside network interfaces.
		in.NetworkInterfaces = []types.InstanceNetworkInterfaceSpecification{{DeviceIndex: new(int32(0)), SubnetId: &where.Subnet, Groups: groups}}
	}
	if call.Market == compute.MarketSpot {
		in.InstanceMarketOptions = &types.InstanceMarketOptionsRequest{MarketType: types.MarketTypeSpot}
	}
	_, err := c.ec2.RunInstances(ctx, in)
	err = dryRunResult(err)
	if f := refusal(err); f.Code == "InvalidParameterCombination" && strings.Contains(strings.ToLower(f.Message), "network interface") {
		return nil // it is about how this call names the subnet, which a fleet does in its own way
	}
	return err
}

func fleetInput(call compute.Call) *ec2.CreateFleetInput {
	count := new(int32(call.Count))
	in := &ec2.CreateFleetInput{
		Type:        types.FleetTypeInstant,
		ClientToken: optional(call.Token),
		Context:     optional(call.Context),
		TargetCapacitySpecification: &types.TargetCapacitySpecificationRequest{
			TotalTargetCapacity:       count,
			DefaultTargetCapacityType: types.DefaultTargetCapacityType(call.Market),
		},
		TagSpecifications: tagSpecifications(call.Tags, append([]types.ResourceType{types.ResourceTypeFleet}, machineParts...)...),
	}
	for _, config := range call.Configs {
		in.LaunchTemplateConfigs = append(in.LaunchTemplateConfigs, templateConfig(config, call.Prioritized))
	}

	var least *int32
	if call.AllOrNothing {
		least = count
	}
	single := optional(call.AllOrNothing)
	spot, onDemand := types.SpotAllocationStrategyPriceCapacityOptimized, types.FleetOnDemandAllocationStrategyLowestPrice
	if call.Prioritized {
		spot, onDemand = types.SpotAllocationStrategyCapacityOptimizedPrioritized, types.FleetOnDemandAllocationStrategyPrioritized
	}
	if call.Market == compute.MarketSpot {
		in.SpotOptions = &types.SpotOptionsRequest{
			AllocationStrategy: spot,
			MinTargetCapacity:  least, SingleInstanceType: single, SingleAvailabilityZone: single,
		}
		return in
	}
	if call.Market == compute.MarketOnDemand || call.AllOrNothing {
		in.OnDemandOptions = &types.OnDemandOptionsRequest{MinTargetCapacity: least, SingleInstanceType: single, SingleAvailabilityZone: single}
	}
	if call.Market == compute.MarketOnDemand { // Capacity Blocks take no strategy
		in.OnDemandOptions.AllocationStrategy = onDemand
	}
	if call.Market == compute.MarketInterruptible {
		in.ReservedCapacityOptions = &types.ReservedCapacityOptionsRequest{
			ReservationTypes: []types.FleetReservationType{types.FleetReservationTypeInterruptibleCapacityReservation},
		}
	}
	return in
}

func templateConfig(config compute.Config, prioritized bool) types.FleetLaunchTemplateConfigRequest {
	request := types.FleetLaunchTemplateConfigRequest{
		LaunchTemplateSpecification: &types.FleetLaunchTemplateSpecificationRequest{LaunchTemplateName: &config.Template, Version: version(config)},
	}
	for _, o := range config.Overrides {
		// The response echoes the override, which is the only way to learn each machine's image from it.
		override := types.FleetLaunchTemplateOverridesRequest{
			InstanceType:     types.InstanceType(o.InstanceType),
			SubnetId:         optional(o.Subnet),
			AvailabilityZone: optional(o.Zone),
			ImageId:          optional(o.Image),
		}
		if prioritized {
			override.Priority = new(float64(o.Priority))
		}
		request.Overrides = append(request.Overrides, override)
	}
	return request
}

func version(config compute.Config) *string { return new(strconv.FormatInt(config.Version, 10)) }

func echoed(response *types.LaunchTemplateAndOverridesResponse) compute.Override {
	o := value(value(response).Overrides)
	return compute.Override{InstanceType: string(o.InstanceType), Subnet: value(o.SubnetId), Zone: value(o.AvailabilityZone), Image: value(o.ImageId)}
}
