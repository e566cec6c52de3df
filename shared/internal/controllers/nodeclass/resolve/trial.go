package resolve

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/launchtemplate"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
)

// trial is a launch of one sample, to try without making it.
type trial struct {
	provisioning.Sample
	// template is nil when the class names an existing one.
	template *launchtemplate.Template
	// call has one config, with an override for each subnet.
	call   compute.Call
	groups []string
}

// standIn is the sample of a class that no pool launches from yet.
func (p *resolution) standIn() provisioning.Sample {
	usable := slices.IndexFunc(p.status.AMIs, func(image api.AMI) bool { return amifamily.DiskRefusal(p.spec.BlockDeviceMappings, &image) == "" })
	image := p.status.AMIs[max(usable, 0)]
	s := provisioning.Sample{InstanceType: "m6g.large", Image: image.ID, Capacity: compute.OnDemand, Subnets: slices.Clone(p.status.Subnets)}
	if requirement.Set(image.Requirements).Allows(requirement.Arch, "amd64") {
		s.InstanceType = "m5.large"
	}
	// The status's order moves with every launch, and must not count as a change.
	slices.SortFunc(s.Subnets, func(a, b api.Subnet) int { return strings.Compare(a.ID, b.ID) })
	return s
}

// samples returns what to try. complete is set if they cover every type that the class's pools can launch.
func (p *resolution) samples(ctx context.Context) (samples []provisioning.Sample, complete bool, _ error) {
	if pools := p.tx.PoolsOf(p.class.Name); len(pools) > 0 && p.Planner != nil {
		planner, err := p.Planner(ctx, p.tx.Catalog())
		if err != nil {
			return nil, false, err
		}
		samples, complete = planner.Samples(p.tx, pools)
	}
	if len(samples) == 0 {
		return []provisioning.Sample{p.standIn()}, false, nil
	}
	return samples, complete, nil
}

func (p *resolution) newTrial(s provisioning.Sample) (trial, error) {
	t := trial{Sample: s, groups: p.class.SecurityGroupIDs()}
	var config compute.Config
	if existing := p.status.LaunchTemplate; existing != nil {
		config = compute.Config{Template: existing.Name, Version: existing.Version}
	} else {
		// It names no pool, so it is never a template that launches use, and can be deleted.
		in := launchtemplate.Input{Deployment: p.Deployment, ClassName: p.class.Name, Spec: p.spec, Status: p.status, Cluster: p.class.Cluster}
		template, err := launchtemplate.Build(in, launchtemplate.Variant{Image: s.Image, CapacityType: compute.OnDemand, Dedicated: s.Dedicated})
		if err != nil {
			return trial{}, err
		}
		t.template, config = &template, compute.Config{Template: template.Name, Version: 1}
	}
	for _, subnet := range s.Subnets {
		config.Overrides = append(config.Overrides, compute.Override{InstanceType: s.InstanceType, Subnet: subnet.ID, Zone: subnet.Zone, Image: s.Image})
	}
	set := tags.For(p.Deployment, p.class.Name, s.Pool, p.spec.Tags)
	set[tags.Launch] = "dry-run"
	t.call = compute.Call{Token: "dry-run", Count: 1, Market: compute.MarketOnDemand, Context: p.spec.Context, Tags: set, Configs: []compute.Config{config}}
	if s.Capacity == compute.Spot {
		t.call.Market = compute.MarketSpot
	}
	return t, nil
}

// trialKey changes with any input of the trials but the catalog. The template's name stands for its content.
func (p *resolution) trialKey(standIn trial) string {
	parts := []string{fmt.Sprintf("%#v", standIn.call)}
	for _, image := range p.status.AMIs {
		parts = append(parts, image.ID)
	}
	for _, pool := range p.tx.PoolsOf(p.class.Name) {
		requirements, _ := json.Marshal(pool.Spec.Template.Spec.Requirements) // a spec always encodes
		parts = append(parts, pool.Name, string(requirements))
	}
	return p.lineage() + digest(parts...)
}
