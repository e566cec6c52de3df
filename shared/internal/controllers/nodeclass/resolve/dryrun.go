package resolve

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/launchtemplate"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
)

const authCheckFailed = "AuthCheckFailed"

// trial is a launch as like a real one as a class can make without a pool.
type trial struct {
	// template is nil when the class names an existing one.
	template *launchtemplate.Template
	// call has one config, with an override for each subnet.
	call   compute.Call
	groups []string
}

func (p *resolution) newTrial() (trial, error) {
	image := p.status.AMIs[0]
	var t trial
	var config compute.Config
	if existing := p.status.LaunchTemplate; existing != nil {
		config = compute.Config{Template: existing.Name, Version: existing.Version}
	} else {
		template, err := launchtemplate.Build(
			launchtemplate.Input{
				Deployment: p.Deployment, ClassName: p.class.Name, Spec: p.spec, Status: p.status,
				Cluster: p.class.Cluster,
			},
			launchtemplate.Variant{Image: image.ID, CapacityType: compute.OnDemand})
		if err != nil {
			return trial{}, err
		}
		t.template, config = &template, compute.Config{Template: template.Name, Version: 1}
	}

	standIn := "m6g.large"
	if requirement.Set(image.Requirements).Allows(requirement.Arch, "amd64") {
		standIn = "m5.large"
	}
	for _, subnet := range p.status.Subnets {
		config.Overrides = append(config.Overrides, compute.Override{InstanceType: standIn, Subnet: subnet.ID, Zone: subnet.Zone, Image: image.ID})
	}
	// The status's order moves with every launch, and must not count as a change.
	slices.SortFunc(config.Overrides, func(a, b compute.Override) int { return strings.Compare(a.Subnet, b.Subnet) })
	for _, group := range p.status.SecurityGroups {
		t.groups = append(t.groups, group.ID)
	}
	set := tags.For(p.Deployment, p.class.Name, "", p.spec.Tags)
	set[tags.Launch] = "dry-run"
	t.call = compute.Call{Token: "dry-run", Count: 1, Market: compute.MarketOnDemand, Context: p.spec.Context, Tags: set, Configs: []compute.Config{config}}
	return t, nil
}

// key changes with any input of the trial. The template's name stands for its content.
func (t trial) key() string { return digest(fmt.Sprintf("%#v", t.call)) }

// dryRun asks EC2 whether the trial would be allowed. One subnet that passes is enough.
func (p *resolution) dryRun(ctx context.Context, t trial) (result, error) {
	if t.template != nil {
		if err := p.Cloud.CreateTemplate(ctx, *t.template); err != nil {
			return denied("CreateLaunchTemplate", err)
		}
		defer p.discard(ctx, t.template.Name)
	}
	var first result
	config := t.call.Configs[0]
	for i, override := range config.Overrides {
		call := t.call
		call.Configs = []compute.Config{{Template: config.Template, Version: config.Version, Overrides: []compute.Override{override}}}
		v, err := p.dryRunIn(ctx, call, t.groups)
		if err != nil || v.status == api.True {
			return v, err
		}
		if i == 0 {
			first = v
		}
	}
	return first, nil
}

func (p *resolution) dryRunIn(ctx context.Context, call compute.Call, groups []string) (result, error) {
	if err := untilVisible(ctx, p.class.UID, func() error { return p.Cloud.DryRunFleet(ctx, call) }); err != nil {
		return denied("CreateFleet", err)
	}
	if err := untilVisible(ctx, p.class.UID, func() error { return p.Cloud.DryRunInstances(ctx, call, groups) }); err != nil {
		return denied("RunInstances", err)
	}
	return ready(""), nil
}

// denied makes a result of a missing permission, and of no other error.
func denied(action string, err error) (result, error) {
	if causeOf(err) != compute.Unauthorized {
		return result{}, err
	}
	return failed(action+authCheckFailed, "a trial launch failed: %v", err), nil
}

// discard deletes the trial's template. One that stays behind has the class's
// ownership tags, and is collected like any other that is unused.
func (p *resolution) discard(ctx context.Context, name string) {
	err := untilVisible(ctx, p.class.UID, func() error { return p.Cloud.DeleteNewTemplate(ctx, name) })
	if err != nil && causeOf(err) != compute.TemplateMissing {
		p.errs = append(p.errs, fmt.Errorf("deleting the trial template of class %q: %w", p.class.Name, err))
	}
}
