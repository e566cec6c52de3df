package state

import (
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/runnerlabel"
)

// ClassRunners is what resolving a class has found for the profiles of its pools. Launches read it, and no profile.
type ClassRunners struct {
	// Pools holds, for each pool that a profile names, the machine that its standbys should be.
	Pools map[string]runnerlabel.Machine `json:"pools,omitempty"`
	// Images holds each image that those profiles have. The empty one stands for the class's own.
	Images map[api.RunnerImage]ResolvedImage `json:"images,omitempty"`
}

// ResolvedImage is a profile's image in one class.
type ResolvedImage struct {
	AMIs []api.AMI `json:"amis,omitempty"`
	// Problem is why the class cannot start a runner with it.
	Problem string `json:"problem,omitempty"`
}

// WantedRunners returns what the profiles want of a class, with the images not yet resolved.
func (s *Snapshot) WantedRunners(class string) ClassRunners {
	wanted := ClassRunners{Pools: map[string]runnerlabel.Machine{}, Images: map[api.RunnerImage]ResolvedImage{}}
	for _, profile := range slices.Backward(s.Profiles()) { // of a pool's profiles, the first by name decides its standbys
		pool := s.Pool(profile.Spec.NodePool)
		if pool == nil || pool.ClassName() != class {
			continue
		}
		usual, _ := runnerlabel.RunsOn{}.Machine(&profile.Spec, &pool.Spec) // the profile's readiness reports the error
		if standby := pool.Spec.Standby; standby != nil && len(standby.Resources) > 0 {
			usual.Resources = nil
		}
		wanted.Pools[pool.Name], wanted.Images[profile.Spec.Image] = usual, ResolvedImage{}
	}
	if len(wanted.Pools) == 0 {
		return ClassRunners{}
	}
	return wanted
}

// RunnersOutdated reports whether a class must be resolved again, because a profile or its pool has changed.
func (s *Snapshot) RunnersOutdated(c *Class) bool {
	wanted := s.WantedRunners(c.Name)
	sameImages := maps.EqualFunc(wanted.Images, c.Runners.Images, func(ResolvedImage, ResolvedImage) bool { return true })
	return !c.Deleting() && (!sameImages || !SameJSON(wanted.Pools, c.Runners.Pools))
}

// ClassesBehindProfiles names the classes of the profiles' pools whose runners are outdated.
func (s *Snapshot) ClassesBehindProfiles() (names []string) {
	for _, profile := range s.Profiles() {
		if pool := s.Pool(profile.Spec.NodePool); pool != nil {
			if c := s.Class(pool.ClassName()); c != nil && !slices.Contains(names, c.Name) && s.RunnersOutdated(c) {
				names = append(names, c.Name)
			}
		}
	}
	return names
}

// RunnerImage returns the profile's image that the machine was launched from, if it was.
func (o *ClaimTemplate) RunnerImage() api.RunnerImage {
	return api.RunnerImage(o.Labels[api.LabelRunnerImage])
}

// AMIsFor returns the AMIs of a profile's image or, for none, the class's own.
func (c *Class) AMIsFor(image api.RunnerImage) []api.AMI {
	if image == "" {
		return c.Status.AMIs
	}
	return c.Runners.Images[image].AMIs
}
