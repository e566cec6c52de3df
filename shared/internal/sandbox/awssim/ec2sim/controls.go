package ec2sim

import (
	"cmp"
	"encoding/base64"
	"slices"
	"time"
)

// Settings are a region's moods. The zero value is the kindest EC2.
type Settings struct {
	// Throttle turns on EC2's token buckets. With FleetsDrainLaunchBucket, fleets also use RunInstances' bucket of instances.
	Throttle, FleetsDrainLaunchBucket bool
	// InstanceDelay and TemplateDelay are how long a new one is unknown to other calls. Events are not held back.
	InstanceDelay, TemplateDelay time.Duration
	// EmptyPages starts every paged listing with an empty page that carries a token.
	EmptyPages bool
	// SpotRoleMissing refuses spot, as in an account without the service-linked role.
	SpotRoleMissing bool

	// FleetTagsSkip names a resource type, such as "volume", that a fleet's tags do not reach.
	FleetTagsSkip string

	// IgnoresTokens makes every replay a new launch.
	IgnoresTokens bool
	// TokenLifetime is how long a client token is remembered, and never under an hour. Zero is for ever.
	TokenLifetime time.Duration
	// LateReplayFails answers IdempotentInstanceTerminated once any of the fleet's instances is terminated.
	LateReplayFails bool
	// CallInProgressFor is how long after the first call a replay gets IdempotentCallInProgress.
	CallInProgressFor time.Duration
	// RefusalBindsToken makes a call that EC2 refused whole get the same refusal when replayed.
	// Throttles and denials never reach the token.
	RefusalBindsToken bool
}

// Configure changes the settings. The function must not call the service.
func (s *Service) Configure(change func(*Settings)) {
	defer s.enter()()
	change(&s.settings)
}

// Instances returns every instance ever launched, oldest first, whether or not DescribeInstances shows it.
func (s *Service) Instances() []Instance {
	defer s.enter()()
	return snapshot(&s.instances, func(i *instance) Instance { return i.Instance })
}

// Instance returns one of Instances.
func (s *Service) Instance(id string) (Instance, bool) {
	defer s.enter()()
	i := s.instances.get(id)
	return valueOf(i).Instance, i != nil
}

// Volumes returns the volumes that exist.
func (s *Service) Volumes() []Volume {
	defer s.enter()()
	return slices.DeleteFunc(snapshot(&s.volumes, copied), func(v Volume) bool { return v.deleted })
}

// TagsOf returns the tags of any resource, and whether it exists.
func (s *Service) TagsOf(id string) (Tags, bool) {
	defer s.enter()()
	return valueOf(s.tagged[id]), s.tagged[id] != nil
}

// Changes rises whenever Instances, Volumes or Templates would return something new.
func (s *Service) Changes() uint64 {
	defer s.enter()()
	return s.changes
}

// Remove deletes the subnet, group, image, reservation, placement group or template with that id, behind its users' backs.
func (s *Service) Remove(id string) {
	defer s.enter()()
	if t := s.templates.get(id); t != nil {
		s.dropTemplate(t)
	}
	if r := s.reservations.get(id); r != nil {
		s.vacate(r)
	}
	s.subnets.remove(id)
	s.groups.remove(id)
	s.images.remove(id)
	s.reservations.remove(id)
	s.placements.remove(id)
	if s.instances.get(id) == nil && s.volumes.get(id) == nil {
		delete(s.tagged, id)
	}
}

// FailBoots makes the next n instances terminate instead of running.
func (s *Service) FailBoots(n int, reason StateReason) {
	defer s.enter()()
	s.failingBoots = slices.Repeat([]StateReason{reason}, n)
}

// FailImage makes every new instance of an image terminate instead of running.
func (s *Service) FailImage(imageID string, reason StateReason) {
	defer s.enter()()
	s.failingImages[imageID] = reason
}

// ClearBootFailures undoes FailBoots and FailImage.
func (s *Service) ClearBootFailures() {
	defer s.enter()()
	s.failingBoots = nil
	clear(s.failingImages)
}

// Foreign describes an instance that another tool launches. Every field is optional.
type Foreign struct {
	Type, Subnet, Image string
	// UserData is not encoded.
	UserData string
	Spot     bool
	// Tags go on the instance and its volume.
	Tags Tags
}

// LaunchForeign starts an instance outside any fleet, ignoring capacity, and returns its id.
func (s *Service) LaunchForeign(f Foreign) (string, error) {
	defer s.enter()()
	o, market := override{InstanceType: cmp.Or(f.Type, s.opts.Catalog.types.rows[0].value.Name), SubnetID: f.Subnet}, marketOnDemand
	if f.Subnet == "" && len(s.subnets.rows) > 0 {
		o.SubnetID = s.subnets.rows[0].value.ID
	}
	if f.Spot {
		market = marketSpot
	}
	p := s.locate(&version{LaunchTemplateData: &templateData{UserData: base64.StdEncoding.EncodeToString([]byte(f.UserData))}}, o, market)
	if err := s.resolveOffering(p); err != nil {
		return "", err
	}
	for _, r := range s.images.rows {
		if slices.Contains(p.instanceType.Architectures, r.value.Architecture) {
			p.override.ImageID = cmp.Or(f.Image, r.value.ID)
			break
		}
	}
	if err := cmp.Or(s.resolveDisks(p), p.resolveTags(map[string]Tags{"instance": f.Tags, "volume": f.Tags})); err != nil {
		return "", err
	}
	return s.launch(p, 1, "", "")[0].ID, nil
}
