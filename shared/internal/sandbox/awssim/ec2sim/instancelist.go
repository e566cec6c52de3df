package ec2sim

import (
	"cmp"
	"strconv"
	"time"
)

var instanceKind = kind[*instance]{
	noun: "instance", errorCode: "InvalidInstanceID", idPrefix: "i-", idFilter: "instance-id", minPage: 5, maxPage: 1000,
	tags: func(i *instance) Tags { return i.Tags },
	visible: func(s *Service, i *instance) bool {
		return !s.now.Before(i.visibleFrom) && (i.Live() || s.now.Sub(i.Ended) < terminatedVisible+TransitionTime)
	},
	fields: map[string]field[*instance]{
		"instance-id":             one(func(i *instance) string { return i.ID }),
		"instance-state-name":     one(func(i *instance) string { return string(i.State) }),
		"instance-type":           one(func(i *instance) string { return i.Type }),
		"instance-lifecycle":      one((*instance).lifecycle),
		"image-id":                one(func(i *instance) string { return i.Image }),
		"availability-zone":       one(func(i *instance) string { return i.Zone }),
		"subnet-id":               one(func(i *instance) string { return i.Subnet }),
		"vpc-id":                  one(func(i *instance) string { return i.from.subnet.VPC }),
		"client-token":            one((*instance).clientToken),
		"capacity-reservation-id": one(func(i *instance) string { return i.Reservation }),
		"placement-group-name":    one(func(i *instance) string { return i.PlacementGroup }),
		"private-ip-address":      one(func(i *instance) string { return i.PrivateIP.String() }),
		"instance.group-id":       anyOf(func(i *instance) []string { return i.Groups }),

		"iam-instance-profile.arn": one(func(i *instance) string { return i.Profile }),
	},
}

func (i *instance) lifecycle() string {
	if i.from.market == marketOnDemand {
		return ""
	}
	return i.from.market
}

// clientToken is the fleet's own, so the caller's token does not find a fleet's instances.
func (i *instance) clientToken() string {
	if i.Fleet == "" {
		return ""
	}
	return i.Fleet + "-0"
}

type stateView struct {
	Code int
	Name State
}

var stateCodes = map[State]int{Pending: 0, Running: 16, ShuttingDown: 32, Terminated: 48, Stopping: 64, Stopped: 80}

func (state State) view() stateView { return stateView{stateCodes[state], state} }

type groupView struct{ GroupID, GroupName string }

type profileView struct {
	ARN string
	ID  string `xml:"id"`
}

type attachmentView struct {
	VolumeID, InstanceID, Device, Status string
	AttachTime                           time.Time
	DeleteOnTermination                  bool
}

type mappingView struct {
	DeviceName string
	Ebs        attachmentView
}

type interfaceView struct {
	NetworkInterfaceID, SubnetID, VpcID, PrivateIPAddress, Status string
	GroupSet                                                      []groupView
}

type instanceView struct {
	InstanceID, ImageID, InstanceType, InstanceLifecycle, Architecture, Platform string
	ClientToken, CapacityReservationID, KeyName, RootDeviceName, RootDeviceType  string
	SubnetID, VpcID, PrivateIPAddress, PrivateDNSName                            string

	AmiLaunchIndex      int
	LaunchTime          time.Time
	InstanceState       *stateView
	StateReason         StateReason
	Placement           placement
	IamInstanceProfile  profileView
	MetadataOptions     *metadataOptions
	GroupSet            []groupView
	BlockDeviceMapping  []mappingView
	NetworkInterfaceSet []interfaceView
	TagSet              Tags
}

func (s *Service) viewInstance(i *instance) instanceView {
	p, data := i.from, i.from.version.LaunchTemplateData
	v := instanceView{
		InstanceID: i.ID, ImageID: i.Image, InstanceType: i.Type, InstanceLifecycle: i.lifecycle(), Architecture: p.image.Architecture,
		Platform: p.image.Platform, ClientToken: i.clientToken(), CapacityReservationID: i.Reservation, KeyName: data.KeyName,
		RootDeviceName: p.image.Disks[0].Device, RootDeviceType: "ebs", AmiLaunchIndex: i.index, LaunchTime: i.Launched.Truncate(time.Second),
		InstanceState: new(i.State.view()), StateReason: i.Reason, MetadataOptions: data.MetadataOptions, TagSet: i.Tags,
		Placement: placement{
			AvailabilityZone: i.Zone, GroupName: i.PlacementGroup, GroupID: valueOf(p.placement).ID,
			Tenancy: cmp.Or(p.place.Tenancy, "default"), PartitionNumber: p.place.PartitionNumber,
		},
		GroupSet: []groupView{}, NetworkInterfaceSet: []interfaceView{},
		BlockDeviceMapping: mapped(i.volumes, func(v *Volume) mappingView {
			return mappingView{v.Device, attachmentView{VolumeID: v.ID, Status: "attached", AttachTime: v.Created, DeleteOnTermination: v.DeleteOnTermination}}
		}),
	}
	if v.Placement.PartitionNumber == nil && valueOf(p.placement).Partitions > 0 {
		v.Placement.PartitionNumber = new(1 + i.index%p.placement.Partitions)
	}
	if i.State == Terminated {
		return v // EC2 forgets a terminated instance's network and profile
	}
	v.SubnetID, v.VpcID, v.PrivateIPAddress, v.GroupSet, v.IamInstanceProfile = i.Subnet, p.subnet.VPC, i.PrivateIP.String(), p.groups, p.profile
	v.PrivateDNSName = s.hostname(i)
	v.NetworkInterfaceSet = []interfaceView{{i.interfaceID, v.SubnetID, v.VpcID, v.PrivateIPAddress, "in-use", p.groups}}
	return v
}

type describeInstancesInput struct {
	listInput
	IDs []string `query:"InstanceId"`
}

func (s *Service) describeInstances(in *describeInstancesInput) (any, error) {
	type launchGroup struct {
		ReservationID, OwnerID string
		InstancesSet           []instanceView
	}
	page, next, err := instanceKind.list(s, &s.instances, in.IDs, in.listInput)
	var groups []launchGroup
	for _, i := range page {
		if len(groups) == 0 || groups[len(groups)-1].ReservationID != i.group {
			groups = append(groups, launchGroup{ReservationID: i.group, OwnerID: s.opts.Account})
		}
		last := &groups[len(groups)-1]
		last.InstancesSet = append(last.InstancesSet, s.viewInstance(i))
	}
	return struct {
		ReservationSet []launchGroup
		NextToken      string
	}{groups, next}, err
}

func (v *Volume) status() string {
	if v.Instance == "" {
		return "available"
	}
	return "in-use"
}

var volumeKind = kind[*Volume]{
	noun: "volume", errorCode: "InvalidVolume", idFilter: "volume-id", minPage: 5, maxPage: 1000,
	tags:    func(v *Volume) Tags { return v.Tags },
	visible: func(s *Service, v *Volume) bool { return !v.deleted && !s.now.Before(v.visibleFrom) },
	fields: map[string]field[*Volume]{
		"volume-id":              one(func(v *Volume) string { return v.ID }),
		"volume-type":            one(func(v *Volume) string { return v.Type }),
		"status":                 one((*Volume).status),
		"availability-zone":      one(func(v *Volume) string { return v.Zone }),
		"attachment.instance-id": func(v *Volume, m *matcher) bool { return v.Instance != "" && m.match(v.Instance) },
		"attachment.device":      func(v *Volume, m *matcher) bool { return v.Instance != "" && m.match(v.Device) },

		"attachment.delete-on-termination": func(v *Volume, m *matcher) bool {
			return v.Instance != "" && m.match(strconv.FormatBool(v.DeleteOnTermination))
		},
	},
}

type describeVolumesInput struct {
	listInput
	IDs []string `query:"VolumeId"`
}

func (s *Service) describeVolumes(in *describeVolumesInput) (any, error) {
	type view struct {
		Volume
		Status        string
		AttachmentSet []attachmentView
	}
	page, next, err := volumeKind.list(s, &s.volumes, in.IDs, in.listInput)
	return struct {
		VolumeSet []view
		NextToken string
	}{mapped(page, func(v *Volume) view {
		attachments := []attachmentView{}
		if v.Instance != "" {
			attachments = append(attachments, attachmentView{v.ID, v.Instance, v.Device, "attached", v.Created, v.DeleteOnTermination})
		}
		return view{*v, v.status(), attachments}
	}), next}, err
}
