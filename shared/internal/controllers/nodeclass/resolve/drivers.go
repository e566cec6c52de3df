package resolve

import (
	"regexp"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

var (
	nvidiaName = regexp.MustCompile(`(?i)nvidia|(^|[^a-z])(gpu|cuda)([^a-z]|$)`)
	neuronName = regexp.MustCompile(`(?i)neuron`)
)

// driversOf goes by the name, since EC2 does not say what is on an image.
func driversOf(image compute.Image) variant {
	switch {
	case neuronName.MatchString(image.Name):
		return neuron
	case nvidiaName.MatchString(image.Name):
		return nvidia
	}
	return standard
}

// byDrivers says which types each of a class's own images could serve. Among images of several kinds, one
// with drivers serves its hardware. The plain ones serve the rest of the architecture, or all do if none is plain.
func byDrivers(images []compute.Image) (candidates []candidate) {
	kinds := map[string][]variant{}
	for _, image := range images {
		if kind := driversOf(image); !slices.Contains(kinds[image.Arch], kind) {
			kinds[image.Arch] = append(kinds[image.Arch], kind)
		}
	}
	for _, image := range images {
		kind, all := driversOf(image), kinds[image.Arch]
		if kind == standard || !slices.Contains(all, standard) {
			candidates = append(candidates, candidate{image, anyHardware.requirements(image.Arch, "")})
		}
		if kind == standard || len(all) == 1 {
			continue
		}
		requirements := kind.requirements(image.Arch, "")
		if kind == nvidia {
			requirements = append(requirements, api.Requirement{Key: requirement.GPUManufacturer, Operator: api.In, Values: []string{"nvidia"}})
		}
		candidates = append(candidates, candidate{image, requirements})
	}
	return candidates
}

// rank puts last an image that asks only for an architecture, since a type takes the first that it matches.
func (c candidate) rank() int {
	if len(c.requirements) == 1 {
		return 1
	}
	return 0
}
