package resolve

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/runnerimage"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// runners resolves the images of the profiles whose pools have the class. A fault in one makes its profiles not ready, and not the class.
func (p *resolution) runners(ctx context.Context) {
	wanted := p.tx.WantedRunners(p.class.Name)
	for _, image := range slices.Sorted(maps.Keys(wanted.Images)) {
		resolved, err := p.runnerImage(ctx, image)
		if err != nil {
			p.errs = append(p.errs, fmt.Errorf("resolving image %s for class %q: %w", image, p.class.Name, err))
			var known bool
			if resolved, known = p.class.Runners.Images[image]; !known {
				delete(wanted.Images, image) // so the class stays outdated, and is tried again
				continue
			}
		}
		wanted.Images[image] = resolved
	}
	p.class.Runners = wanted
}

func (p *resolution) runnerImage(ctx context.Context, image api.RunnerImage) (resolved state.ResolvedImage, _ error) {
	if image == "" {
		if err := runnerimage.CheckOwnScript(p.spec, p.Deployment); err != nil {
			resolved.Problem = err.Error()
		}
		return resolved, nil
	}
	found, err := p.lookUp(ctx, query{}, runnerimage.Parameters(image), "choose another image, or remove it and give the class its own")
	if err != nil {
		return resolved, err
	}
	// Each parameter names the one AMI of its architecture, so there is nothing to choose.
	if resolved.AMIs = statusOf(found.candidates, p.now); len(resolved.AMIs) == 0 {
		resolved.Problem = found.none.message
	} else if _, err := runnerimage.Class(*p.spec, resolved.AMIs, p.Deployment); err != nil {
		resolved.Problem = err.Error()
	}
	return resolved, nil
}
