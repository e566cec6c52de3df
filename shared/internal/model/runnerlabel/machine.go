package runnerlabel

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// defaultMaxDisk bounds a label's disk where the profile does not. It costs about five cents an hour.
const defaultMaxDisk = 500 << 30

// Machine is what a job needs of its machine.
type Machine struct {
	Image     api.RunnerImage `json:"image,omitempty"`
	Resources api.Resources   `json:"resources,omitempty"`
	// Arch is empty where any of the class's images will do.
	Arch     string `json:"arch,omitempty"`
	OnDemand bool   `json:"onDemand,omitempty"`
}

func (m Machine) String() string {
	words := []string{string(m.Image), m.Arch, resources.Of(m.Resources).String()}
	if m.OnDemand {
		words = append(words, string(compute.OnDemand))
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

// Requirements narrow a pool's to the machine.
func (m Machine) Requirements() (list []api.Requirement) {
	if m.Arch != "" {
		list = append(list, api.Requirement{Key: requirement.Arch, Operator: api.In, Values: []string{m.Arch}})
	}
	if m.OnDemand { // a reservation is as good
		list = append(list, api.Requirement{Key: requirement.CapacityType, Operator: api.NotIn, Values: []string{string(compute.Spot)}})
	}
	return list
}

// ErrTooLarge matches the error for a size beyond the profile's.
var ErrTooLarge = errors.New("the label asks for too much")

// Machine returns what the job gets from a profile and its pool. The zero RunsOn gets the profile's usual machine.
// It fails if either does not allow what is asked for.
func (r RunsOn) Machine(profile *api.RunnerProfileSpec, pool *api.NodePoolSpec) (Machine, error) {
	size, err := r.size(profile, pool)
	if err != nil {
		return Machine{}, err
	}
	usual := usualArch(profile, pool)
	m := Machine{Image: profile.Image, Resources: size.Quantities(), Arch: cmp.Or(r.arch, usual)}
	spot := cmp.Or(r.spot, profile.Spot)
	switch {
	case size[resources.NvidiaGPU] > 0 && m.Image != "" && m.Image != api.Ubuntu2404GPU:
		return m, fmt.Errorf("image %s has no GPU driver: use a profile with image: %s", m.Image, api.Ubuntu2404GPU)
	case r.Profile != "" && !r.archInName && usual != "" && m.Arch != usual:
		// GitHub would also give its runner the jobs that have only the profile's name, and expect the usual architecture.
		return m, fmt.Errorf("its machines are %s unless the name says otherwise: write %s%s/arch=%s", usual, Prefix, r.Profile, m.Arch)
	case m.Arch != "" && !allows(pool, requirement.Arch, m.Arch):
		return m, fmt.Errorf("pool %q does not allow %s: change the label, or the pool's requirements", profile.NodePool, m.Arch)
	case spot == nil:
		m.OnDemand = !profile.RerunInterrupted && AllowsOnDemand(pool)
	case !*spot && !AllowsOnDemand(pool) && !allows(pool, requirement.CapacityType, string(compute.Reserved)):
		return m, fmt.Errorf("spot is turned off, and pool %q allows nothing else: allow on-demand in its requirements", profile.NodePool)
	case *spot && profile.Spot != nil && !*profile.Spot:
		return m, errors.New("the profile has spot: false: remove spot=true from the label")
	default:
		m.OnDemand = !*spot
	}
	return m, nil
}

func (r RunsOn) size(profile *api.RunnerProfileSpec, pool *api.NodePoolSpec) (resources.Vector, error) {
	size, most := resources.Of(profile.Resources), resources.Of(profile.MaxResources)
	if profile.Image == api.Ubuntu2404GPU && size[resources.NvidiaGPU] == 0 {
		size[resources.NvidiaGPU] = 1
	}
	most[resources.Storage] = cmp.Or(most[resources.Storage], defaultMaxDisk)
	most = most.Max(size)
	for name := range resources.Count {
		if r.sizes[name] > most[name] {
			return size, fmt.Errorf("%w: %s is %s, and the profile allows %s: ask for less, or raise its maxResources",
				ErrTooLarge, name, name.Format(r.sizes[name]), name.Format(most[name]))
		}
		size[name] = cmp.Or(r.sizes[name], size[name])
	}
	if limit := resources.Limits(pool.Limits)[resources.Storage]; r.sizes[resources.Storage] > limit {
		return size, fmt.Errorf("%w: the limits of pool %q allow a disk of %s: ask for less, or raise them",
			ErrTooLarge, profile.NodePool, resources.Storage.Format(limit))
	}
	return size, nil
}

// usualArch is the architecture of a job that names none. Workflows assume amd64, though arm64 would be cheaper.
func usualArch(profile *api.RunnerProfileSpec, pool *api.NodePoolSpec) string {
	switch x64, arm64 := has(profile, "x64"), has(profile, "arm64"); {
	case arm64 && !x64:
		return "arm64"
	case x64, profile.Image != "" && allows(pool, requirement.Arch, "amd64"):
		return "amd64"
	}
	return ""
}

// AllowsOnDemand reports whether a job can be kept off spot without depending on a reservation.
func AllowsOnDemand(pool *api.NodePoolSpec) bool {
	return allows(pool, requirement.CapacityType, string(compute.OnDemand))
}

func allows(pool *api.NodePoolSpec, key, value string) bool {
	fixed, labelled := pool.Template.Metadata.Labels[key]
	return (!labelled || fixed == value) && requirement.Join(pool.Template.Spec.Requirements).Allows(key, value)
}
