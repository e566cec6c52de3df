package provisioning

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/model/runnerimage"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const gib = 1 << 30

// runnerVariant is how a search's class differs from the stored one, in a pool that a RunnerProfile names.
type runnerVariant struct {
	image   api.RunnerImage
	diskGiB int32
}

// useRunnerClass gives the search a copy of its class with the demand's image and disk, and a standby the needs of its profile.
func (s *search) useRunnerClass() {
	if s.class == nil {
		return
	}
	usual, forRunners := s.class.Runners.Pools[s.pool.Name]
	if s.demand.Owner == state.OwnedByStandby {
		s.demand.RunnerImage, s.demand.Requirements = usual.Image, slices.Concat(s.demand.Requirements, usual.Requirements())
		s.demand.Need = s.demand.Need.Max(resources.Of(usual.Resources))
	}
	image, class := s.demand.RunnerImage, *s.class
	class.Status.AMIs = class.AMIsFor(image)
	if !forRunners || len(class.Status.AMIs) == 0 {
		return
	}
	if image != "" {
		var err error
		if class.Spec, err = runnerimage.Class(class.Spec, class.Status.AMIs, s.deployment); err != nil {
			return // the profile's readiness reports it
		}
		class.Cluster = nil
	}
	s.class, s.variant.image = &class, image
	ami, disk := &class.Status.AMIs[0], s.demand.Need[resources.Storage]
	if disk > amifamily.DataBytes(&class.Spec, ami) && class.Spec.LaunchTemplate == "" && ami.RootDeviceName != "" {
		s.variant.diskGiB = int32((disk + gib - 1) / gib)
		class.Spec = runnerimage.WithDisk(class.Spec, ami, s.variant.diskGiB)
	}
}

// missingRunnerImage says why the demand cannot have the image that it names.
func (s *search) missingRunnerImage() state.Reason {
	if s.variant.image == s.demand.RunnerImage {
		return state.Reason{}
	}
	return state.Reasonf(PoolNotReady, "no RunnerProfile of this pool is ready with image %s: see `fleetwright get runnerprofiles`", s.demand.RunnerImage)
}

// suitsRunner reports whether a standby has the image and the disk that the demand would be launched with.
func (s *search) suitsRunner(c *state.NodeClaim) bool {
	return c.RunnerImage() == s.demand.RunnerImage && c.Size[resources.Storage] >= s.demand.Need[resources.Storage]
}
