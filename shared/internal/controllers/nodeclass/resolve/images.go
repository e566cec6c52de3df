package resolve

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
)

const amiNotFound = "AMINotFound"

// search is the outcome of looking for a class's images.
type search struct {
	candidates []candidate
	// none is the result if there are no candidates.
	none     result
	template *compute.ExistingTemplate
}

func (p *resolution) images(ctx context.Context) (result, error) {
	find := p.byTerms
	if aliased, _ := amifamily.Alias(p.spec); aliased != "" {
		find = p.byAlias
	} else if p.spec.LaunchTemplate != "" {
		find = p.byTemplate
	}
	found, err := find(ctx)
	if err != nil {
		return result{}, err
	}
	chosen, waiting := choose(found.candidates, p.status.AMIs, p.spec.AMIMinimumAge.Value(), p.now)
	standIns, err := p.whileWaiting(ctx, waiting)
	if err != nil {
		return result{}, err
	}

	p.status.AMIs, p.status.LaunchTemplate = statusOf(append(chosen, standIns...), p.now), nil
	p.noteLineage()
	if found.template != nil {
		p.status.LaunchTemplate = &found.template.LaunchTemplate
	}
	switch {
	case len(found.candidates) == 0:
		return found.none, nil
	case len(p.status.AMIs) == 0:
		return failed(amiNotFound, "%s, and the class has no earlier image; wait, select an older image, or lower spec.amiMinimumAge", p.heldBack(waiting)), nil
	case found.template != nil:
		return p.checkTemplate(found.template, waiting), nil
	}
	return p.checkImages(waiting), nil
}

func (p *resolution) byAlias(ctx context.Context) (search, error) {
	aliased, version := amifamily.Alias(p.spec)
	alias := strings.ToLower(string(aliased)) + "@" + version
	if p.class.Cluster == nil {
		return search{none: failed(amiNotFound, "alias %s needs a version of Kubernetes, but %s", alias, p.noCluster())}, p.clusterErr
	}
	kubernetes := p.class.Cluster.Version
	if why := unsupportedAlias(aliased, kubernetes); why != "" {
		return search{none: failed("UnsupportedAlias", "%s", why)}, nil
	}

	parameters := aliasParameters(aliased, version, kubernetes)
	names := make([]string, len(parameters))
	for i, parameter := range parameters {
		names[i] = parameter.name
	}
	ids, err := p.imageIDs(ctx, names)
	if err != nil {
		return search{}, err
	}
	var q query
	for _, name := range names {
		if id, ok := ids[name]; ok {
			q.ids = append(q.ids, id)
		}
	}
	images, err := p.describe(ctx, q)
	found := search{none: failed(amiNotFound,
		"alias %s has no image for Kubernetes %s in %s (looked in SSM at %s and beside it); change its version in spec.amiSelectorTerms",
		alias, kubernetes, p.Deployment.Region, names[0])}
	for _, parameter := range parameters {
		for _, image := range images {
			if image.ID == ids[parameter.name] {
				found.candidates = append(found.candidates, candidate{image, parameter.variant.requirements(image.Arch, aliased)})
			}
		}
	}
	return found, err
}

func (p *resolution) byTerms(ctx context.Context) (search, error) {
	var q query
	var parameters []string
	for _, term := range p.spec.AMISelectorTerms {
		switch {
		case term.ID != "":
			q.ids = append(q.ids, term.ID)
		case term.SSMParameter != "":
			parameters = append(parameters, term.SSMParameter)
		default:
			s := compute.Selector{Tags: term.Tags}
			if term.Name != "" { // Anyone can publish an image under any name.
				s.Names, s.Owners = []string{term.Name}, []string{"self", "amazon"}
			}
			if term.Owner != "" {
				s.Owners = []string{term.Owner}
			}
			q.others = append(q.others, s)
		}
	}
	return p.lookUp(ctx, q, parameters, "change spec.amiSelectorTerms")
}

func (p *resolution) byTemplate(ctx context.Context) (search, error) {
	name := p.spec.LaunchTemplate
	template, err := p.Cloud.LatestTemplate(ctx, name)
	if errors.Is(err, compute.ErrNotFound) {
		return search{none: failed(string(compute.TemplateMissing), "%s has no launch template %q; create it, or change spec.launchTemplate",
			p.Deployment.Region, name)}, nil
	} else if err != nil {
		return search{}, err
	}

	var found search
	fix := fmt.Sprintf("add a version with an available image to launch template %q", name)
	switch parameter, indirect := strings.CutPrefix(template.Image, "resolve:ssm:"); {
	case indirect:
		found, err = p.lookUp(ctx, query{}, []string{parameter}, fix)
	case template.Image != "":
		found, err = p.lookUp(ctx, query{ids: []string{template.Image}}, nil, fix)
	default:
		found.none = failed(amiNotFound, "version %d names no image; %s", template.Version, fix)
	}
	found.template = &template
	return found, err
}

// lookUp finds the images that a query matches or SSM parameters name.
func (p *resolution) lookUp(ctx context.Context, q query, parameters []string, fix string) (search, error) {
	ids, err := p.imageIDs(ctx, parameters)
	if err != nil {
		return search{}, err
	}
	var causes []string
	for _, name := range parameters {
		if id, ok := ids[name]; ok {
			q.ids = append(q.ids, id)
		} else {
			causes = append(causes, fmt.Sprintf("SSM parameter %s does not exist or holds no image id", name))
		}
	}
	if len(q.selectors()) > 0 {
		causes = slices.Insert(causes, 0, fmt.Sprintf("no available x86_64 or arm64 image in %s has %s", p.Deployment.Region, q))
	}
	images, err := p.describe(ctx, q)
	return search{candidates: byDrivers(images), none: failed(amiNotFound, "%s; %s", brief(causes, ", and "), fix)}, err
}

// imageIDs drops any value that is no image id, so that a secret named by mistake goes no further.
func (p *resolution) imageIDs(ctx context.Context, parameters []string) (map[string]string, error) {
	values, err := p.Cloud.Parameters(ctx, parameters)
	ids := map[string]string{}
	for name, value := range values {
		value = strings.TrimSpace(value)
		if strings.HasPrefix(value, "ami-") {
			ids[name] = value
		}
	}
	return ids, err
}

func (p *resolution) describe(ctx context.Context, q query) ([]compute.Image, error) {
	images, err := union(ctx, q, p.Cloud.Images, func(i compute.Image) string { return i.ID })
	return slices.DeleteFunc(images, func(i compute.Image) bool { return i.Arch == "" }), err
}
