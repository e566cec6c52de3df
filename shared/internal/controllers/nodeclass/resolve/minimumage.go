package resolve

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
)

// whileWaiting returns the images for the types whose selected ones are too young:
// the newest earlier release that is old enough, else the one that the class already has.
func (p *resolution) whileWaiting(ctx context.Context, waiting []candidate) ([]candidate, error) {
	earlier, err := p.earlierReleases(ctx, waiting)
	if err != nil {
		return nil, err
	}
	last, err := p.lastImages(ctx, waiting)
	chosen, _ := choose(append(earlier, last...), p.status.AMIs, p.spec.AMIMinimumAge.Value(), p.now)
	return chosen, err
}

// release matches the end of the name of an image that AWS publishes: -v20250915, -v1.47.0-c154dc4e or -2025.09.13.
var release = regexp.MustCompile(`-(v[\d.]+(-[0-9a-f]{8})?|\d{4}\.\d\d\.\d\d)$`)

// earlierReleases finds by name what an alias at latest stood for before. SSM shows only what it stands for now.
func (p *resolution) earlierReleases(ctx context.Context, waiting []candidate) (earlier []candidate, _ error) {
	if _, version := amifamily.Alias(p.spec); version != "latest" {
		return nil, nil
	}
	series := func(image compute.Image) string { return release.ReplaceAllString(image.Name, "-*") }
	var s compute.Selector
	for _, c := range waiting {
		if c.Owner != "" { // Anyone can publish an image under any name.
			s.Names, s.Owners = append(s.Names, series(c.Image)), append(s.Owners, c.Owner)
		}
	}
	if len(s.Names) == 0 {
		return nil, nil
	}
	images, err := p.describe(ctx, query{others: []compute.Selector{s}})
	for _, c := range waiting {
		for _, image := range images {
			if series(image) == series(c.Image) && image.Owner == c.Owner && image.Created.Before(c.Created) {
				earlier = append(earlier, candidate{image, c.requirements})
			}
		}
	}
	return earlier, err
}

// lastImages returns the images that the class already has for the types whose
// new ones are too young, provided that they can still be launched.
func (p *resolution) lastImages(ctx context.Context, waiting []candidate) ([]candidate, error) {
	if !strings.HasPrefix(p.class.Validated.Key, p.lineage()) {
		return nil, nil
	}
	var last []api.AMI
	var q query
	for _, ami := range p.status.AMIs {
		if slices.ContainsFunc(waiting, func(c candidate) bool { return c.serves(ami.Requirements) }) {
			last, q.ids = append(last, ami), append(q.ids, ami.ID)
		}
	}
	images, err := p.describe(ctx, q)
	var kept []candidate
	for _, ami := range last {
		if i := slices.IndexFunc(images, func(image compute.Image) bool { return image.ID == ami.ID }); i >= 0 {
			kept = append(kept, candidate{images[i], ami.Requirements})
		}
	}
	return kept, err
}

// heldBack says when the first of the waiting images will be old enough.
func (p *resolution) heldBack(waiting []candidate) string {
	first := waiting[0]
	return fmt.Sprintf("image %s (%s) is younger than amiMinimumAge %s until %s", first.ID, first.Name, p.spec.AMIMinimumAge,
		first.Created.Add(p.spec.AMIMinimumAge.Value()).UTC().Format(time.RFC3339))
}
