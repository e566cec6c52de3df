package ec2sim

import (
	"cmp"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

const (
	maxFleetConfigs  = 50
	maxFleetCapacity = 10000
	maxMinCapacity   = 1000
)

type override struct {
	InstanceType, SubnetID, AvailabilityZone, ImageID, MaxPrice string
	WeightedCapacity, Priority                                  *float64
	Placement                                                   *placement
}

type fleetConfig struct {
	LaunchTemplateSpecification versionReference
	Overrides                   []override
}

type marketOptions struct {
	AllocationStrategy                         string
	SingleInstanceType, SingleAvailabilityZone bool
	MinTargetCapacity                          int
}

type targetCapacity struct {
	TotalTargetCapacity, OnDemandTargetCapacity, SpotTargetCapacity int
	DefaultTargetCapacityType                                       string
}

type fleetInput struct {
	common
	ClientToken, Type, Context  string
	LaunchTemplateConfigs       []fleetConfig
	TargetCapacitySpecification targetCapacity
	TagSpecifications           []tagSpecification `query:"TagSpecification"`
	OnDemandOptions             marketOptions
	SpotOptions                 struct {
		marketOptions
		InstanceInterruptionBehavior string
	}
	ReservedCapacityOptions struct {
		Types []string `query:"ReservationType"`
	}
}

var (
	markets            = map[string]string{"on-demand": marketOnDemand, "spot": marketSpot, "capacity-block": marketBlock, "reserved-capacity": marketInterruptible}
	onDemandStrategies = []string{"", "lowest-price", "prioritized"}
	spotStrategies     = []string{"", "lowest-price", "price-capacity-optimized", "capacity-optimized", "capacity-optimized-prioritized", "diversified"}
)

func invalidFleet(format string, args ...any) *wire.Error {
	return wire.Errorf("InvalidFleetConfig", format, args...)
}

func (in *fleetInput) validate() error {
	target := in.TargetCapacitySpecification
	market := markets[target.DefaultTargetCapacityType]
	switch {
	case in.Type != "instant":
		return invalidValue("Only fleets of type instant are simulated.")
	case len(in.LaunchTemplateConfigs) == 0:
		return missing("LaunchTemplateConfigs")
	case len(in.LaunchTemplateConfigs) > maxFleetConfigs:
		return invalidFleet("A fleet takes at most %d launch template configurations.", maxFleetConfigs)
	case target.TotalTargetCapacity < 1 || min(target.OnDemandTargetCapacity, target.SpotTargetCapacity) < 0 ||
		target.OnDemandTargetCapacity > target.TotalTargetCapacity-target.SpotTargetCapacity:
		return wire.Errorf("InvalidTargetCapacitySpecification", "TotalTargetCapacity must be positive, and at least the sum of the on-demand and spot targets.")
	case target.TotalTargetCapacity > maxFleetCapacity:
		return wire.Errorf("TargetCapacityLimitExceededException", "A fleet's target capacity is limited to %d.", maxFleetCapacity)
	case market == "":
		return invalidValue("Invalid value '%s' for DefaultTargetCapacityType.", target.DefaultTargetCapacityType)
	case (market == marketInterruptible) != slices.Equal(in.ReservedCapacityOptions.Types, []string{marketInterruptible}):
		return invalidCombination("The capacity type reserved-capacity and the reservation type %s go together.", marketInterruptible)
	}
	for _, config := range in.LaunchTemplateConfigs {
		if config.LaunchTemplateSpecification.Version == "" {
			return missing("LaunchTemplateSpecification.Version")
		}
		if slices.ContainsFunc(config.Overrides, func(o override) bool { return !(o.weight() >= 0.001) }) {
			return invalidValue("WeightedCapacity must be at least 0.001.")
		}
	}
	return cmp.Or(in.OnDemandOptions.validate(onDemandStrategies, target), in.SpotOptions.validate(spotStrategies, target))
}

func (o marketOptions) validate(strategies []string, target targetCapacity) error {
	switch {
	case !slices.Contains(strategies, o.AllocationStrategy):
		return invalidValue("Invalid value '%s' for AllocationStrategy.", o.AllocationStrategy)
	case o.MinTargetCapacity < 0 || o.MinTargetCapacity > min(maxMinCapacity, target.TotalTargetCapacity):
		return invalidValue("MinTargetCapacity must be at most %d, and at most the target capacity.", maxMinCapacity)
	case o.MinTargetCapacity > 0 && !o.SingleInstanceType && !o.SingleAvailabilityZone:
		return invalidCombination("MinTargetCapacity needs SingleInstanceType or SingleAvailabilityZone.")
	}
	return nil
}

func (o override) weight() float64 {
	if o.WeightedCapacity == nil {
		return 1
	}
	return *o.WeightedCapacity
}

// share is the part of a fleet that one market fills.
type share struct {
	marketOptions
	market string
	target int
}

func (in *fleetInput) shares() []share {
	t := in.TargetCapacitySpecification
	targets := map[string]int{marketOnDemand: t.OnDemandTargetCapacity, marketSpot: t.SpotTargetCapacity}
	targets[markets[t.DefaultTargetCapacityType]] += t.TotalTargetCapacity - t.OnDemandTargetCapacity - t.SpotTargetCapacity
	options := map[string]marketOptions{marketOnDemand: in.OnDemandOptions, marketSpot: in.SpotOptions.marketOptions}
	var shares []share
	for _, market := range []string{marketBlock, marketInterruptible, marketOnDemand, marketSpot} {
		if targets[market] > 0 {
			shares = append(shares, share{options[market], market, targets[market]})
		}
	}
	return shares
}

type runInput struct {
	common
	templateData
	LaunchTemplate        *versionReference
	MinCount, MaxCount    int
	SubnetID, ClientToken string
}

func (s *Service) runInstances(in *runInput) (any, error) {
	if !in.DryRun {
		return nil, wire.Errorf("UnsupportedOperation", "RunInstances is simulated only with DryRun. Launch with CreateFleet.")
	}
	if in.MinCount < 1 || in.MaxCount < in.MinCount {
		return nil, invalidValue("MinCount must be from 1 to MaxCount.")
	}
	if _, err := in.prepare(); err != nil {
		return nil, err
	}
	if len(in.TagSpecifications) > 0 && s.Denied("CreateTags") {
		return nil, unauthorized("CreateTags")
	}
	if in.LaunchTemplate != nil {
		if _, err := s.findVersion(*in.LaunchTemplate); err != nil {
			return nil, err
		}
	}
	return nil, errDryRun
}
