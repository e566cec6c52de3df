package ec2sim

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

type fleet struct {
	fleetResult
	ClientToken, Type, FleetState, ActivityStatus string
	CreateTime                                    time.Time
	FulfilledCapacity, FulfilledOnDemandCapacity  float64
	TargetCapacitySpecification                   targetCapacity
	TagSet                                        Tags

	instances []*instance
}

type fleetResult struct {
	FleetID          string
	FleetInstanceSet []fleetInstances
	ErrorSet         []fleetError
}

// poolEcho names a pool in a response. The template comes back as its id and a number, however it was asked for.
type poolEcho struct {
	LaunchTemplateAndOverrides struct {
		LaunchTemplateSpecification versionReference
		Overrides                   override
	}
	Lifecycle string
}

type fleetInstances struct {
	poolEcho
	InstanceIDs                                                            []string
	InstanceType, Platform, AvailabilityZone, AvailabilityZoneID, SubnetID string
}

type fleetError struct {
	poolEcho
	ErrorCode, ErrorMessage string
}

func (p *pool) echo() poolEcho {
	e := poolEcho{Lifecycle: p.market}
	e.LaunchTemplateAndOverrides.Overrides = p.override
	e.LaunchTemplateAndOverrides.LaunchTemplateSpecification = versionReference{
		templateReference{LaunchTemplateID: p.version.LaunchTemplateID}, strconv.Itoa(p.version.VersionNumber),
	}
	return e
}

func (f *fleet) refuse(p *pool, err error) {
	if e, ok := errors.AsType[*wire.Error](err); ok {
		f.ErrorSet = append(f.ErrorSet, fleetError{p.echo(), e.Code, e.Message})
	}
}

// openFleet does the work of a CreateFleet that is not a replay.
func (s *Service) openFleet(in *fleetInput) (*fleet, error) {
	tags, err := readTagSpecifications(in.TagSpecifications, "fleet", "instance", "volume", "network-interface")
	if err := cmp.Or(in.validate(), err); err != nil {
		return nil, err
	}
	delete(tags, s.settings.FleetTagsSkip)
	shares, target := in.shares(), in.TargetCapacitySpecification
	pools := make([][]*pool, len(shares))
	for i, share := range shares {
		if pools[i], err = s.rankPools(in.LaunchTemplateConfigs, share); err != nil {
			return nil, err
		}
	}
	if in.DryRun {
		return nil, errDryRun
	}
	if s.settings.FleetsDrainLaunchBucket && !s.take("launched instances", launchedRate, target.TotalTargetCapacity) {
		return nil, errThrottled
	}
	f := &fleet{
		fleetResult: fleetResult{FleetID: s.newFleetID()}, ClientToken: in.ClientToken, Type: in.Type, FleetState: "active",
		ActivityStatus: "fulfilled", CreateTime: s.now, TargetCapacitySpecification: target, TagSet: tags["fleet"],
	}
	for i, share := range shares {
		s.fill(f, share, pools[i], tags)
	}
	if f.FulfilledCapacity < float64(target.TotalTargetCapacity) {
		f.ActivityStatus = "error"
	}
	s.fleets.put(f.FleetID, f)
	s.tagged[f.FleetID] = &f.TagSet
	s.changes++
	return f, nil
}

// newFleetID returns an id in the shape of a UUID, as fleets have.
func (s *Service) newFleetID() string {
	d := s.newID("")[2:] + s.newID("")[2:]
	return strings.Join([]string{"fleet", d[:8], d[8:12], d[12:16], d[16:20], d[20:]}, "-")
}

// rankPools returns a fleet's pools in the order of trying: by priority where the strategy reads it, then by price.
func (s *Service) rankPools(configs []fleetConfig, share share) ([]*pool, error) {
	var pools []*pool
	seen := map[Pool]bool{}
	for _, config := range configs {
		v, err := s.findVersion(config.LaunchTemplateSpecification)
		if err != nil {
			return nil, err
		}
		overrides := config.Overrides
		if len(overrides) == 0 {
			overrides = []override{{}}
		}
		for _, o := range overrides {
			p := s.locate(v, o, share.market)
			key := Pool{Type: p.typeName(), Zone: cmp.Or(p.zone, p.subnetID())}
			if seen[key] {
				return nil, invalidFleet("The fleet configuration contains duplicate instance pools.")
			}
			seen[key], pools = true, append(pools, p)
		}
	}
	priority := func(p *pool) float64 {
		if p.override.Priority == nil || !strings.HasSuffix(share.AllocationStrategy, "prioritized") {
			return math.Inf(1)
		}
		return *p.override.Priority
	}
	slices.SortStableFunc(pools, func(a, b *pool) int {
		return cmp.Or(cmp.Compare(priority(a), priority(b)), cmp.Compare(a.unitPrice(), b.unitPrice()))
	})
	// Users report that such a fleet does not go on to another type or zone, so it gets the first alone.
	first := pools[0]
	return slices.DeleteFunc(pools, func(p *pool) bool {
		return share.SingleInstanceType && p.typeName() != first.typeName() || share.SingleAvailabilityZone && p.zone != first.zone
	}), nil
}

// unitPrice puts a type that the catalog does not price last.
func (p *pool) unitPrice() float64 {
	if p.instanceType != nil && p.price == 0 && p.capacityType != Reserved {
		return math.Inf(1)
	}
	return float64(p.price) / p.override.weight()
}

// fill plans a share before it launches any of it, since below MinTargetCapacity nothing may start.
func (s *Service) fill(f *fleet, share share, pools []*pool, tags map[string]Tags) {
	counts, planned, filled := make([]int, len(pools)), map[meter]int{}, 0.0
	for i, p := range pools {
		wanted := int(math.Ceil((float64(share.target) - filled) / p.override.weight()))
		if wanted <= 0 {
			break
		}
		err := s.resolve(p, tags)
		if err == nil {
			counts[i], err = s.room(p, wanted, planned)
		}
		f.refuse(p, err)
		filled += float64(counts[i]) * p.override.weight()
	}
	misconfigured := func(e fleetError) bool { return strings.HasPrefix(e.ErrorCode, "Invalid") }
	if filled == 0 && slices.ContainsFunc(f.ErrorSet, misconfigured) { // as users report it, with no override
		echo := pools[0].echo()
		echo.LaunchTemplateAndOverrides.Overrides = override{}
		f.ErrorSet = append(f.ErrorSet, fleetError{echo, "UnfulfillableCapacity", "Failed to fulfill capacity. Please review errors in the response."})
	}
	if filled < float64(share.MinTargetCapacity) {
		for i, e := range f.ErrorSet {
			if e.ErrorCode == "InsufficientInstanceCapacity" && filled > 0 {
				f.ErrorSet[i] = fleetError{e.poolEcho, "UnfulfillableCapacity", "Unable to fulfill request due to MinTargetCapacity constraints. Please adjust your request and try again."}
			}
		}
		return
	}
	f.FulfilledCapacity += filled
	if share.market == marketOnDemand {
		f.FulfilledOnDemandCapacity = filled
	}
	for m, n := range planned {
		if m.rule != nil {
			s.used[m] += n
		}
	}
	for i, p := range pools {
		if counts[i] == 0 {
			continue
		}
		launched := s.launch(p, counts[i], f.FleetID, f.ClientToken)
		f.instances = append(f.instances, launched...)
		f.FleetInstanceSet = append(f.FleetInstanceSet, fleetInstances{
			p.echo(), mapped(launched, func(i *instance) string { return i.ID }),
			p.typeName(), p.image.Platform, p.zone, p.subnet.AvailabilityZoneID, p.subnet.ID,
		})
	}
}

var fleetKind = kind[*fleet]{
	noun: "fleet", errorCode: "InvalidFleetId", minPage: 1, maxPage: 1000, pagesIDs: true,
	fields: map[string]field[*fleet]{
		"type":            one(func(f *fleet) string { return f.Type }),
		"fleet-state":     one(func(f *fleet) string { return f.FleetState }),
		"activity-status": one(func(f *fleet) string { return f.ActivityStatus }),
	},
}

type describeFleetsInput struct {
	listInput
	IDs []string `query:"FleetId"`
}

// describeFleets shows an instant fleet only to a caller who knows its id.
func (s *Service) describeFleets(in *describeFleetsInput) (any, error) {
	page, next, err := fleetKind.list(s, &s.fleets, in.IDs, in.listInput, where(func(*fleet) bool { return len(in.IDs) > 0 }))
	return struct {
		FleetSet  []fleet
		NextToken string
	}{mapped(page, copied), next}, err
}
