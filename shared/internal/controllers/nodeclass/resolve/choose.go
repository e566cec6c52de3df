package resolve

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// candidate is an image, and the types that it could serve.
type candidate struct {
	compute.Image
	requirements []api.Requirement
}

func (c candidate) deprecated(now time.Time) bool {
	return !c.Deprecation.IsZero() && !c.Deprecation.After(now)
}

// serves reports whether the candidate is for the types that have these requirements.
func (c candidate) serves(requirements []api.Requirement) bool {
	return slices.EqualFunc(c.requirements, requirements, func(a, b api.Requirement) bool {
		return a.Key == b.Key && a.Operator == b.Operator && slices.Equal(a.Values, b.Values)
	})
}

// choose picks one image for each set of requirements, among those that are old
// enough: one that is not deprecated, then the newest, then the greater name.
// Where all are too young, waiting holds the one that will be old enough first.
func choose(candidates []candidate, inUse []api.AMI, minimumAge time.Duration, now time.Time) (chosen, waiting []candidate) {
	// An image in use counts, or raising the age would move machines back to an older one.
	oldEnough := func(c candidate) bool {
		return minimumAge == 0 || now.Sub(c.Created) >= minimumAge || slices.ContainsFunc(inUse, func(ami api.AMI) bool { return ami.ID == c.ID })
	}
	add := func(list []candidate, c candidate) []candidate {
		rival := func(other candidate) bool { return other.serves(c.requirements) }
		if slices.ContainsFunc(chosen, rival) || slices.ContainsFunc(list, rival) {
			return list
		}
		return append(list, c)
	}
	ranked := slices.Clone(candidates)
	slices.SortStableFunc(ranked, func(a, b candidate) int {
		return cmp.Or(b.Created.Compare(a.Created), strings.Compare(b.Name, a.Name))
	})
	for _, deprecated := range []bool{false, true} {
		for _, c := range ranked {
			if c.deprecated(now) == deprecated && oldEnough(c) {
				chosen = add(chosen, c)
			}
		}
	}
	for _, c := range slices.Backward(ranked) {
		waiting = add(waiting, c)
	}
	return chosen, waiting
}

// lineage names the kind of image that the spec calls for. An image is not kept
// across a change of it, since the new boot data would mean nothing to the image.
// The validation key starts with the lineage of the images in the status.
func (p *resolution) lineage() string {
	aliased, _ := amifamily.Alias(p.spec)
	return string(cmp.Or(aliased, amifamily.Of(p.spec))) + "/"
}

func (p *resolution) noteLineage() {
	if !strings.HasPrefix(p.class.Validated.Key, p.lineage()) {
		p.class.Validated = state.Validation{Key: p.lineage()}
	}
}

// statusOf lists images by rank, then newest first. One that serves two kinds of type has two entries.
func statusOf(images []candidate, now time.Time) []api.AMI {
	slices.SortFunc(images, func(a, b candidate) int {
		return cmp.Or(a.rank()-b.rank(), b.Created.Compare(a.Created), strings.Compare(a.ID, b.ID),
			slices.CompareFunc(a.requirements, b.requirements, func(x, y api.Requirement) int { return strings.Compare(y.Key, x.Key) }))
	})
	var list []api.AMI
	for _, c := range images {
		list = append(list, api.AMI{
			ID: c.ID, Name: c.Name, Deprecated: c.deprecated(now), Requirements: c.requirements,
			Platform: c.Platform, License: c.License, RootDeviceName: c.RootDevice, Volumes: c.Volumes,
		})
	}
	return list
}
