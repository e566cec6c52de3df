package ec2sim

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

// The markets, named as an instance's lifecycle.
const (
	marketOnDemand      = "on-demand"
	marketSpot          = "spot"
	marketBlock         = "capacity-block"
	marketInterruptible = "interruptible-capacity-reservation"
)

// pool is one override of a fleet: a type in a subnet, with a template.
type pool struct {
	version      *version
	override     override
	market       string
	capacityType CapacityType
	// zone, instanceType and subnet are set by locate. The last two are nil where the override names nothing real.
	zone         string
	instanceType *InstanceType
	subnet       *subnet
	price        int64

	// The rest is set by resolve.
	image       *Image
	disks       []blockDevice
	groups      []groupView
	profile     profileView
	place       placement
	placement   *PlacementGroup
	reservation *Reservation
	tags        map[string]Tags
}

func (p *pool) typeName() string {
	return cmp.Or(p.override.InstanceType, p.version.LaunchTemplateData.InstanceType)
}

func (p *pool) subnetID() string {
	id := p.override.SubnetID
	for _, nic := range p.version.LaunchTemplateData.NetworkInterfaces {
		id = cmp.Or(id, nic.SubnetID)
	}
	return id
}

func (p *pool) reservationID() string {
	return valueOf(valueOf(p.version.LaunchTemplateData.CapacityReservationSpecification).CapacityReservationTarget).CapacityReservationID
}

// locate finds just enough of a pool to rank it. Most of a fleet's pools are never tried.
func (s *Service) locate(v *version, o override, market string) *pool {
	p := &pool{version: v, override: o, market: market, capacityType: OnDemand}
	p.instanceType, p.subnet = s.opts.Catalog.types.get(p.typeName()), s.subnets.get(p.subnetID())
	p.zone = o.AvailabilityZone
	if p.subnet != nil {
		p.zone = p.subnet.Zone
	}
	switch {
	case market == marketSpot:
		p.capacityType = Spot
		if p.instanceType != nil {
			p.price = p.instanceType.Spot(p.zone)
		}
	case market != marketOnDemand || p.reservationID() != "":
		p.capacityType = Reserved
	case p.instanceType != nil:
		p.price = p.instanceType.OnDemand
	}
	return p
}

// resolve checks everything about a pool but its room.
func (s *Service) resolve(p *pool, fleetTags map[string]Tags) error {
	if s.Denied("RunInstances") {
		return unauthorized("RunInstances")
	}
	steps := []func(*pool) error{s.resolveOffering, s.resolveDisks, s.resolveGroups, s.resolveProfile, s.resolvePlacement, s.resolveReservation}
	for _, step := range steps {
		if err := step(p); err != nil {
			return err
		}
	}
	return p.resolveTags(fleetTags)
}

func (s *Service) resolveOffering(p *pool) error {
	zone := p.override.AvailabilityZone
	switch {
	case p.instanceType == nil:
		return invalidValue("Invalid value '%s' for InstanceType.", p.typeName())
	case p.subnetID() == "":
		return wire.Errorf("VPCIdNotSpecified", "No default VPC for this user")
	case p.subnet == nil:
		return subnetKind.notFound(p.subnetID())
	case zone != "" && zone != p.zone:
		return invalidValue("Value (%s) for parameter availabilityZone is invalid. Subnet '%s' is in the availability zone %s", zone, p.subnet.ID, p.zone)
	case s.zoneID(p.zone) == "" || p.capacityType != Reserved && !slices.Contains(p.instanceType.UsageClasses, p.market):
		return wire.Errorf("Unsupported", "Your requested instance type (%s) is not supported in your requested Availability Zone (%s).", p.typeName(), p.zone)
	case p.market == marketSpot && s.settings.SpotRoleMissing:
		return wire.Errorf("AuthFailure.ServiceLinkedRoleCreationNotPermitted", "The provided credentials do not have permission to create the service-linked role for EC2 Spot Instances.")
	}
	if limit, err := strconv.ParseFloat(p.override.MaxPrice, 64); err == nil && p.market == marketSpot && limit < float64(p.price)/1e6 {
		return wire.Errorf("SpotMaxPriceTooLow", "Your Spot request price of %s is lower than the minimum required Spot request fulfillment price of %s.", p.override.MaxPrice, dollars(p.price))
	}
	return nil
}

// resolveDisks finds the image, and lays the template's mappings over its own.
func (s *Service) resolveDisks(p *pool) error {
	data := p.version.LaunchTemplateData
	id := s.resolveImage(cmp.Or(p.override.ImageID, data.ImageID))
	if id == "" {
		return missing("ImageId")
	}
	if _, err := imageKind.find(s, &s.images, id); err != nil {
		return err
	}
	p.image = s.images.get(id)
	if p.image.State != "available" {
		return wire.Errorf("InvalidAMIID.Unavailable", "The image id '[%s]' is not available", id)
	}
	if !slices.Contains(p.instanceType.Architectures, p.image.Architecture) {
		return invalidValue("The architecture '%s' of the specified instance type does not match the architecture '%s' of the specified AMI.", p.instanceType.Architectures, p.image.Architecture)
	}
	p.disks = p.image.blockDevices()
	for _, m := range data.BlockDevices {
		var own ebs
		if i := slices.IndexFunc(p.disks, func(d blockDevice) bool { return d.DeviceName == m.DeviceName }); i >= 0 {
			own = *p.disks[i].Ebs
			p.disks = slices.Delete(p.disks, i, i+1)
		}
		if m.NoDevice != nil || m.VirtualName != "" {
			continue
		}
		e := valueOf(m.Ebs)
		e.VolumeSize, e.VolumeType = cmp.Or(e.VolumeSize, own.VolumeSize), cmp.Or(e.VolumeType, own.VolumeType)
		switch {
		case m.DeviceName == "":
			return wire.Errorf("InvalidBlockDeviceMapping", "Missing device name")
		case e.VolumeSize == nil && e.SnapshotID == "":
			return wire.Errorf("InvalidBlockDeviceMapping", "The device %s needs a size or a snapshotId", m.DeviceName)
		case valueOf(e.VolumeSize) < valueOf(own.VolumeSize):
			return wire.Errorf("InvalidBlockDeviceMapping", "Volume of size %dGB is smaller than snapshot, expect size >= %dGB", *e.VolumeSize, *own.VolumeSize)
		case e.KmsKeyID != "" && !valueOf(e.Encrypted):
			return wire.Errorf("InvalidParameterDependency", "The parameter KmsKeyId requires the parameter Encrypted to be set.")
		}
		p.disks = append(p.disks, blockDevice{DeviceName: m.DeviceName, Ebs: &e})
	}
	slices.SortFunc(p.disks, func(a, b blockDevice) int { return cmp.Compare(a.DeviceName, b.DeviceName) })
	return nil
}

func (s *Service) resolveGroups(p *pool) error {
	data := p.version.LaunchTemplateData
	if len(data.SecurityGroupIDs) > 0 && len(data.NetworkInterfaces) > 0 {
		return invalidCombination("Network interfaces and an instance-level security groups may not be specified on the same request")
	}
	for _, id := range data.groupIDs() {
		g := s.groups.get(id)
		if g == nil {
			return groupKind.notFound(id)
		}
		if g.VPC != p.subnet.VPC {
			return wire.Errorf("InvalidParameter", "Security group %s and subnet %s belong to different networks.", id, p.subnet.ID)
		}
		p.groups = append(p.groups, groupView{g.ID, g.Name})
	}
	return nil
}

func (s *Service) resolveProfile(p *pool) error {
	ref := p.version.LaunchTemplateData.IamInstanceProfile
	if ref == nil {
		return nil
	}
	var ok bool
	if p.profile.ARN, p.profile.ID, ok = s.opts.Profile(cmp.Or(ref.Name, ref.ARN)); ok {
		return nil
	}
	if ref.Name == "" {
		return invalidValue("Value (%s) for parameter iamInstanceProfile.arn is invalid. Invalid IAM Instance Profile ARN", ref.ARN)
	}
	return invalidValue("Value (%s) for parameter iamInstanceProfile.name is invalid. Invalid IAM Instance Profile name", ref.Name)
}

func (s *Service) resolvePlacement(p *pool) (err error) {
	p.place = valueOf(cmp.Or(p.override.Placement, p.version.LaunchTemplateData.Placement))
	if p.place.GroupID != "" && p.place.GroupName != "" {
		return invalidCombination("A placement takes a group's name or its ID, not both.")
	}
	if name := cmp.Or(p.place.GroupID, p.place.GroupName); name != "" {
		if p.placement, err = s.findPlacementGroup(name); err != nil {
			return err
		}
		if supported := p.instanceType.PlacementStrategies; len(supported) > 0 && !slices.Contains(supported, p.placement.Strategy) {
			return invalidCombination("%s placement groups are not supported by the '%s' instance type.", p.placement.Strategy, p.typeName())
		}
	}
	if n := p.place.PartitionNumber; n != nil && (*n < 1 || *n > valueOf(p.placement).Partitions) {
		return invalidValue("The placement group has no partition %d.", *n)
	}
	return nil
}

func (s *Service) resolveReservation(p *pool) error {
	id := p.reservationID()
	if asked := valueOf(p.version.LaunchTemplateData.InstanceMarketOptions).MarketType; asked != p.market && (asked != "" || p.market == marketBlock || p.market == marketInterruptible) {
		return invalidCombination("The launch template's market type '%s' does not match the fleet's '%s'.", asked, p.market)
	}
	if id == "" && p.capacityType != Reserved {
		return nil
	}
	p.reservation = s.reservations.get(id)
	switch r := p.reservation; {
	case r == nil:
		return reservationKind.notFound(id)
	case r.market() != p.market:
		return invalidCombination("The capacity reservation %s cannot be used with the market type '%s'.", id, p.market)
	case r.InstanceType != p.typeName() || r.Zone != p.zone:
		return invalidValue("The attributes of capacity reservation %s do not match the requested instance parameters.", id)
	}
	return nil
}

var metadataTagKey = regexp.MustCompile(`^[\w+\-=,.:@]+$`)

func (p *pool) resolveTags(fleetTags map[string]Tags) error {
	own := p.version.tags
	if own["spot-instances-request"] != nil && p.market != marketSpot {
		return invalidValue("'spot-instances-request' is not a valid taggable resource type for this operation.")
	}
	p.tags = map[string]Tags{}
	for _, resource := range []string{"instance", "volume", "network-interface"} {
		p.tags[resource] = merged(own[resource], fleetTags[resource])
		if err := checkTagCount(p.tags[resource]); err != nil {
			return err
		}
	}
	tags := p.tags["instance"]
	if valueOf(p.version.LaunchTemplateData.MetadataOptions).InstanceMetadataTags == "enabled" {
		for _, key := range slices.Sorted(maps.Keys(tags)) {
			if !metadataTagKey.MatchString(key) {
				return invalidValue("'%s' is not a valid tag key. Tag keys in instance metadata must match pattern %s", key, metadataTagKey)
			}
		}
	}
	if id := p.version.LaunchTemplateID; id != "" {
		tags["aws:ec2launchtemplate:id"], tags["aws:ec2launchtemplate:version"] = id, strconv.Itoa(p.version.VersionNumber)
	}
	return nil
}
