package state

import (
	"fmt"
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/condition"
	"github.com/fleetwright/fleetwright/shared/internal/model/runnerlabel"
)

// Profile is a stored RunnerProfile.
type Profile struct {
	ObjectMeta
	Spec api.RunnerProfileSpec `json:"spec,omitzero"`
}

// Profile returns a profile that exists, or nil.
func (s *Snapshot) Profile(name string) *Profile {
	if p := s.ProfileRecord(name); p.UID != "" {
		return p
	}
	return nil
}

// ProfileRecord is ClassRecord for profiles.
func (s *Snapshot) ProfileRecord(name string) *Profile { return read(s, s.wantProfile(name)) }

// AllProfiles returns the profiles that exist, by name. It reads all configuration.
func (s *Snapshot) AllProfiles() []*Profile {
	s.readAll()
	return existing(s.profiles, s.Profile)
}

// Profiles is AllProfiles by way of the directory, so it reads no class or pool.
func (s *Snapshot) Profiles() []*Profile {
	for _, name := range slices.Sorted(maps.Keys(read(s, wantSingleton(s, &s.directory)).Profiles)) {
		s.wantProfile(name)
	}
	return existing(s.profiles, s.Profile)
}

func (s *Snapshot) wantProfile(name string) *Profile {
	if s.profiles[name] == nil {
		s.profiles[name] = &Profile{ObjectMeta: ObjectMeta{Identity: Identity{Name: name}}}
		s.want(s.profiles[name], name)
	}
	return s.profiles[name]
}

// ApplyProfile creates or updates a profile, unless a later message has been there first.
func (tx *Txn) ApplyProfile(m *api.RunnerProfile, a ApplyOptions) {
	p := tx.ProfileRecord(m.Metadata.Name)
	if p.newerThan(a.Sent) {
		return
	}
	if p.UID == "" {
		*p = Profile{ObjectMeta: p.recreate(m.Metadata, a.UID, tx)}
	}
	if p.apply(m.Metadata, a, p.Generation == 0 || !SameJSON(p.Spec, m.Spec)) {
		tx.RecordEvent(api.RunnerProfileApplied, p)
	}
	p.Spec = m.Spec
	tx.Put(p)
	tx.updateProfileListing(p)
}

// DeleteProfile leaves a tombstone at once. The profile's runners belong to requests, and finish their jobs.
func (tx *Txn) DeleteProfile(name string, sent Sent) {
	p := tx.ProfileRecord(name)
	if sent.Compare(p.Sent) < 0 {
		return
	}
	p.Deleted, p.Sent = tx.Now, sent
	if last := *p; last.UID != "" {
		tx.RecordEvent(api.RunnerProfileDeleted, &last)
	}
	*p = Profile{ObjectMeta: p.tombstone(tx)}
	tx.Put(p)
	tx.updateProfileListing(p)
}

// ProfileReadiness says whether a profile's pool can give it machines that start a runner.
func (s *Snapshot) ProfileReadiness(p *Profile) api.Condition {
	name := p.Spec.NodePool
	notReady := func(reason, problem string) api.Condition {
		return condition.False(api.Ready, reason, fmt.Sprintf("pool %q %s", name, problem))
	}
	switch pool := s.Pool(name); {
	case pool == nil:
		return notReady("NodePoolNotFound", "does not exist: apply it")
	case pool.Deleting():
		return notReady("NodePoolTerminating", "is being deleted: apply it again, or name another")
	case pool.Static():
		return notReady("NodePoolStatic", "has replicas, and takes no requests: name another")
	case len(pool.Spec.Limits) == 0:
		return notReady("NodePoolUnlimited", "has no limits, so a workflow could spend without bound: set its spec.limits")
	default:
		if _, err := (runnerlabel.RunsOn{}).Machine(&p.Spec, &pool.Spec); err != nil {
			return condition.False(api.Ready, "MachineNotAllowed", err.Error())
		}
		return s.runnerReadiness(pool.ClassName(), p.Spec.Image)
	}
}

func (s *Snapshot) runnerReadiness(class string, image api.RunnerImage) api.Condition {
	if ready := s.ClassReadiness(class); ready.Status != api.True {
		return condition.False(api.Ready, ready.Reason, ready.Message)
	}
	switch resolved, known := s.Class(class).Runners.Images[image]; {
	case !known && image != "":
		return condition.False(api.Ready, "AwaitingReconciliation", fmt.Sprintf("image %s is being resolved for class %q", image, class))
	case resolved.Problem != "":
		return condition.False(api.Ready, "CannotStartRunner", fmt.Sprintf("class %q cannot start a runner: %s", class, resolved.Problem))
	}
	return condition.True(api.Ready)
}
