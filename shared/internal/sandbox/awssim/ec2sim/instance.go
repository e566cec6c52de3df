package ec2sim

import (
	"cmp"
	"net/netip"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

const (
	// TransitionTime is how long an instance stays pending, stopping or shutting down.
	TransitionTime = 500 * time.Millisecond
	// terminatedVisible is how long a terminated instance can still be described.
	terminatedVisible = time.Hour
)

// State is an instance's state, as EC2 names it.
type State string

// The states.
const (
	Pending      State = "pending"
	Running      State = "running"
	Stopping     State = "stopping"
	Stopped      State = "stopped"
	ShuttingDown State = "shutting-down"
	Terminated   State = "terminated"
)

// CapacityType is how an instance is paid for.
type CapacityType string

// The capacity types. Reserved is a launch that targeted a reservation.
const (
	OnDemand CapacityType = "on-demand"
	Spot     CapacityType = "spot"
	Reserved CapacityType = "reserved"
)

// Terminator is who ended an instance.
type Terminator string

// The terminators. ByAPI is TerminateInstances, and ByOutsider the control Terminate.
const (
	ByAPI         Terminator = "api"
	ByOutsider    Terminator = "outsider"
	BySpot        Terminator = "spot"
	ByReservation Terminator = "reservation"
	ByBootFailure Terminator = "boot-failure"
)

// StateReason is EC2's account of why an instance stopped or ended.
type StateReason struct{ Code, Message string }

// Reasons for a boot to fail.
var (
	KMSFailure      = StateReason{"Client.InvalidKMSKey.InvalidState", "Client.InvalidKMSKey.InvalidState: The KMS key provided is in an incorrect state"}
	InternalFailure = StateReason{"Server.InternalError", "Server.InternalError: Internal error on launch"}
)

var (
	reasonUser      = StateReason{"Client.UserInitiatedShutdown", "Client.UserInitiatedShutdown: User initiated shutdown"}
	reasonSpot      = StateReason{"Server.SpotInstanceTermination", "Server.SpotInstanceTermination: Spot instance termination"}
	reasonReclaimed = StateReason{"Server.CapacityReservationInterruption", "Server.CapacityReservationInterruption: The reserved capacity was reclaimed"}
)

// Instance is a machine as it really is, whatever DescribeInstances shows. Its maps and slices must not be changed.
type Instance struct {
	ID, Type, Zone, Subnet, Image string
	VCPUs, MemoryMiB, GPUs        int
	CapacityType                  CapacityType
	// HourlyPrice is in microdollars, at launch. It is zero for Reserved, which is paid for already.
	HourlyPrice int64
	PrivateIP   netip.Addr
	// Profile is an ARN, and PlacementGroup a name.
	Profile, Reservation, PlacementGroup string
	Groups                               []string
	Tags, InterfaceTags                  Tags

	// Fleet, Token (the caller's ClientToken) and Template (a name) are empty for a foreign instance.
	Fleet, Token, Template string
	Launched               time.Time

	State     State
	Reason    StateReason
	Protected bool
	// TerminatedBy and Ended are set once it starts shutting down. With ByAPI, TerminatorKey is the caller's access key id.
	TerminatedBy  Terminator
	TerminatorKey string
	Ended         time.Time
}

// Live reports whether the instance has not begun to terminate.
func (i *Instance) Live() bool { return i.State != ShuttingDown && i.State != Terminated }

type instance struct {
	Instance
	// from is shared with the rest of its launch group.
	from        *pool
	group       string
	index       int
	interfaceID string
	volumes     []*Volume
	// impaired holds since when each status check has failed.
	impaired    map[Check]time.Time
	scheduled   []scheduledEvent
	visibleFrom time.Time
}

// Volume is an EBS volume. Instance is empty once it has outlived its machine.
type Volume struct {
	ID                  string `xml:"volumeId"`
	Zone                string `xml:"availabilityZone"`
	Type                string `xml:"volumeType"`
	GiB                 int    `xml:"size"`
	Iops, Throughput    *int
	Encrypted           bool
	KmsKeyID            string
	SnapshotID          string
	Created             time.Time `xml:"createTime"`
	Tags                Tags      `xml:"tagSet"`
	Instance, Device    string    `xml:"-"`
	DeleteOnTermination bool      `xml:"-"`

	deleted     bool
	visibleFrom time.Time
}

// launch starts n instances from a pool that has room for them, as one launch group.
func (s *Service) launch(p *pool, n int, fleetID, token string) []*instance {
	group, tags := s.newID("r"), p.tags["instance"]
	if fleetID != "" {
		tags = merged(tags, Tags{"aws:ec2:fleet-id": fleetID})
	}
	shared := Instance{
		Type: p.instanceType.Name, Zone: p.subnet.Zone, Subnet: p.subnet.ID, Image: p.image.ID,
		VCPUs: p.instanceType.VCPUs, MemoryMiB: p.instanceType.MemoryMiB, GPUs: p.instanceType.GPUs,
		CapacityType: p.capacityType, HourlyPrice: p.price, Profile: p.profile.ARN, PlacementGroup: valueOf(p.placement).Name,
		Groups: mapped(p.groups, func(g groupView) string { return g.GroupID }), Tags: tags, InterfaceTags: p.tags["network-interface"],
		Fleet: fleetID, Token: token, Template: p.version.LaunchTemplateName, Launched: s.now,
		Protected: valueOf(p.version.LaunchTemplateData.DisableAPITermination),
	}
	launched := make([]*instance, n)
	for index := range launched {
		i := &instance{Instance: shared, from: p, group: group, index: index, interfaceID: s.newID("eni"), visibleFrom: s.now.Add(s.settings.InstanceDelay)}
		i.ID, i.PrivateIP, i.Reservation = s.newID("i"), p.subnet.takeAddress(), s.reservationFor(p)
		for _, disk := range p.disks {
			s.attach(i, disk)
		}
		s.instances.put(i.ID, i)
		s.tagged[i.ID], s.tagged[i.interfaceID] = &i.Tags, &i.InterfaceTags
		s.count(i, +1)
		s.boot(i)
		launched[index] = i
	}
	return launched
}

func (s *Service) attach(i *instance, disk blockDevice) {
	e := disk.Ebs
	v := &Volume{
		ID: s.newID("vol"), Zone: i.Zone, Type: cmp.Or(e.VolumeType, "gp2"), GiB: *cmp.Or(e.VolumeSize, new(8)), Iops: e.Iops, Throughput: e.Throughput,
		Encrypted: valueOf(e.Encrypted), KmsKeyID: e.KmsKeyID, SnapshotID: e.SnapshotID, Created: s.now, Tags: i.from.tags["volume"],
		Instance: i.ID, Device: disk.DeviceName, DeleteOnTermination: *cmp.Or(e.DeleteOnTermination, new(true)), visibleFrom: i.visibleFrom,
	}
	s.volumes.put(v.ID, v)
	s.tagged[v.ID] = &v.Tags
	i.volumes = append(i.volumes, v)
}

func (s *Service) boot(i *instance) {
	reason, fails := s.failingImages[i.Image]
	if !fails && len(s.failingBoots) > 0 {
		reason, fails, s.failingBoots = s.failingBoots[0], true, s.failingBoots[1:]
	}
	s.setState(i, Pending)
	s.after(TransitionTime, func() {
		switch {
		case i.State != Pending:
		case fails:
			s.terminate(i, ByBootFailure, reason)
		default:
			s.setState(i, Running)
		}
	})
}

// terminate reports whether it was this call that ended the instance.
func (s *Service) terminate(i *instance, by Terminator, reason StateReason) bool {
	if !i.Live() {
		return false
	}
	i.TerminatedBy, i.Reason, i.Ended = by, reason, s.now
	s.setState(i, ShuttingDown)
	s.after(TransitionTime, func() {
		s.count(i, -1)
		i.from.subnet.returnAddress(i.PrivateIP)
		delete(s.tagged, i.interfaceID)
		for _, v := range i.volumes {
			v.Instance, v.deleted = "", v.DeleteOnTermination
		}
		i.volumes = nil
		s.setState(i, Terminated)
	})
	return true
}

func (s *Service) setState(i *instance, state State) {
	i.State = state
	s.changes++
	s.emit("aws.ec2", "EC2 Instance State-change Notification", s.arn("instance/"+i.ID), map[string]string{"instance-id": i.ID, "state": string(state)})
}

type terminateInput struct {
	common
	IDs                   []string `query:"InstanceId"`
	Force, SkipOsShutdown bool
}

func (s *Service) terminateInstances(in *terminateInput) (any, error) {
	if err := checkIDCount("InstanceId", in.IDs); err != nil {
		return nil, err
	}
	if !s.take("terminated instances", terminatedRate, len(in.IDs)) {
		return nil, errThrottled
	}
	rows, err := instanceKind.find(s, &s.instances, in.IDs...)
	if err != nil {
		return nil, err
	}
	// A protected instance fails the call and spares its own zone, but the other zones' instances still end.
	spared := map[string]bool{}
	for _, r := range rows {
		if i := r.value; i.Protected && i.Live() {
			spared[i.Zone] = true
			err = wire.Errorf("OperationNotPermitted", "The instance '%s' may not be terminated. Modify its 'disableApiTermination' instance attribute and try again.", i.ID)
		}
	}
	type change struct {
		InstanceID                  string
		PreviousState, CurrentState stateView
	}
	var changes []change
	for _, r := range rows {
		i, previous := r.value, r.value.State
		if !spared[i.Zone] && s.terminate(i, ByAPI, reasonUser) {
			i.TerminatorKey = in.call.accessKey
		}
		changes = append(changes, change{i.ID, previous.view(), i.State.view()})
	}
	return struct{ InstancesSet []change }{changes}, err
}
