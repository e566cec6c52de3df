package provisioning

import (
	"maps"
	"slices"
	"strconv"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/launchtemplate"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// maxConfigs is EC2's limit on the launch templates of one call.
const maxConfigs = 50

// compose writes out the launch of count machines from options of one tier.
func (s *search) compose(options []option, count int) (*state.Launch, state.Reason) {
	first := options[0].offerings[0]
	l := &state.Launch{
		Allocations: s.demand.allocations(count), ClaimTemplate: s.claimTemplate(first.placement),
		Call: compute.Call{
			Count: count, Market: first.market(), AllOrNothing: s.demand.AllOrNothing, Context: s.class.Spec.Context,
			Tags: tags.For(s.deployment, s.class.Name, s.pool.Name, s.class.Spec.Tags, s.demand.Tags),
		},
	}
	if len(l.Call.Tags)+1 > tags.Max { // the launch's own tag is still to come
		return nil, state.Reasonf(TooManyTags, "the class's and the request's tags come to more than %d: remove some", tags.MaxUser)
	}
	templates, priorities := s.templates(), prioritiesOf(options)
	l.Call.Prioritized = priorities != nil
	for _, o := range options {
		candidate := state.Candidate{Name: o.Name, Labels: o.Labels, Capacity: o.Capacity, Allocatable: o.Allocatable, Extended: o.Extended}
		attached := int64(launchtemplate.VariantOf(&s.class.Spec, o.Type, templates.wantEFA).EFA)
		candidate.Capacity[resources.EFA], candidate.Allocatable[resources.EFA] = attached, attached
		prices := s.prices().of(o.Type)
		for _, f := range o.offerings {
			config, err := s.configFor(l, templates, o.Type, f)
			if err != nil {
				return nil, state.Reasonf(TemplateInvalid, "%v", err)
			}
			if config == nil {
				continue
			}
			config.Overrides = append(config.Overrides, compute.Override{
				InstanceType: o.Name, Subnet: f.subnet.ID, Zone: f.subnet.Zone, Image: o.Image, Priority: priorities[f.Rank],
			})
			candidate.Offerings = append(candidate.Offerings, state.Offering{
				Zone: f.subnet.Zone, ZoneID: f.subnet.ZoneID, Subnet: f.subnet.ID, Price: f.List, Extras: prices.extrasIn(f.subnet),
				Template: config.Template, Reservation: f.labels[requirement.ReservationID],
			})
		}
		if len(candidate.Offerings) > 0 {
			l.Candidates = append(l.Candidates, candidate)
		}
	}
	return l, state.Reason{}
}

// configFor returns the launch's config for an offering, adding it if the call has room for one more.
func (s *search) configFor(l *state.Launch, ts *templates, t *instancetype.Type, f offering) (*compute.Config, error) {
	var template launchtemplate.Template
	config := compute.Config{Version: 1} // ours have one version, and one that somebody adds is not used
	if own := s.class.Status.LaunchTemplate; own != nil {
		config = compute.Config{Template: own.Name, Version: own.Version}
	} else {
		var err error
		if template, err = ts.of(t, f); err != nil {
			return nil, err
		}
		config.Template = template.Name
	}
	configs := l.Call.Configs
	if i := slices.IndexFunc(configs, func(c compute.Config) bool { return c.Template == config.Template }); i >= 0 {
		return &configs[i], nil
	}
	if len(configs) == maxConfigs {
		return nil, nil
	}
	if template.Name != "" {
		l.Templates = append(l.Templates, template)
	}
	l.Call.Configs = append(l.Call.Configs, config)
	return &l.Call.Configs[len(configs)], nil
}

// templates builds each of a search's templates once.
type templates struct {
	input   launchtemplate.Input
	wantEFA bool
	built   map[launchtemplate.Variant]launchtemplate.Template
}

func (s *search) templates() *templates {
	return &templates{
		input: launchtemplate.Input{
			Deployment: s.deployment, ClassName: s.class.Name, PoolName: s.pool.Name, Spec: &s.class.Spec,
			Status: &s.class.Status, Cluster: s.class.Cluster, Pool: &s.pool.Spec.Template, Labels: s.chosenLabels(),
			Tainted: s.forPods(),
		},
		wantEFA: s.demand.Need[resources.EFA] > 0, built: map[launchtemplate.Variant]launchtemplate.Template{},
	}
}

// forPods reports whether the machines are for pending pods, or are standbys that pods may adopt.
func (s *search) forPods() bool {
	return s.demand.Owner == state.OwnedByPods || s.demand.Owner == state.OwnedByStandby && s.deployment.Pods && s.pool.Listing().Pods
}

func (ts *templates) of(t *instancetype.Type, f offering) (launchtemplate.Template, error) {
	v := launchtemplate.VariantOf(ts.input.Spec, t, ts.wantEFA)
	v.CapacityType, v.Reservation, v.Dedicated = f.capacity, f.labels[requirement.ReservationID], f.labels[requirement.Tenancy] == "dedicated"
	if market := f.market(); market == compute.MarketCapacityBlock || market == compute.MarketInterruptible {
		v.Market = market
	}
	if partition, ok := f.labels[requirement.PlacementPartition]; ok {
		n, _ := strconv.ParseInt(partition, 10, 32)
		v.Partition = int32(n)
	}
	template, ok := ts.built[v]
	if ok {
		return template, nil
	}
	template, err := launchtemplate.Build(ts.input, v)
	ts.built[v] = template
	return template, err
}

// Templates returns the names of the templates that a pool could launch from as it is now.
func (p *Planner) Templates(tx *state.Txn, pool *state.Pool) []string {
	if class := tx.Class(pool.ClassName()); class == nil || !class.Ready() || class.Spec.LaunchTemplate != "" {
		return nil
	}
	owners, names := []state.OwnerKind{state.OwnedByRequest}, map[string]bool{}
	if p.deployment.Pods && pool.Listing().Pods {
		owners = append(owners, state.OwnedByPods)
	}
	if _, forRunners := tx.Class(pool.ClassName()).Runners.Pools[pool.Name]; forRunners {
		owners = append(owners, state.OwnedByStandby) // which gets the profile's usual machine
	}
	for _, owner := range owners {
		s := p.search(tx, pool, Demand{Owner: owner})
		options, _ := s.options()
		ts := s.templates()
		for _, o := range options {
			for _, f := range o.offerings {
				if template, err := ts.of(o.Type, f); err == nil {
					names[template.Name] = true
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(names))
}

func (s *search) claimTemplate(p *placement) state.ClaimTemplate {
	template, status := s.pool.Spec.Template, s.class.Status
	labels := s.poolLabels()
	maps.Copy(labels, p.labels)
	for _, key := range []string{requirement.Zone, requirement.ZoneID, requirement.ReservationID} {
		delete(labels, key) // each machine has its own
	}
	return state.ClaimTemplate{
		Owner: s.demand.Owner, Pool: s.pool.Name, Config: s.tx.ConfigVersionOf(s.pool), ClassRevision: s.class.Revision(), ClassHash: s.class.Hash, PoolHash: s.pool.Hash,
		Spec: api.NodeClaimSpec{
			NodeClassRef: template.Spec.NodeClassRef, Taints: template.Spec.Taints, StartupTaints: template.Spec.StartupTaints,
			ExpireAfter: template.Spec.ExpireAfter, TerminationGracePeriod: template.Spec.TerminationGracePeriod, ReadyTimeout: s.readyTimeout(),
		},
		Labels: labels, Annotations: s.annotations(), Workloads: s.demand.Replicas,
		SecurityGroups: s.class.SecurityGroupIDs(), Profile: status.InstanceProfile, OwnTemplate: status.LaunchTemplate,
		Tagged: s.class.Generation, RequestTags: slices.Sorted(maps.Keys(s.demand.Tags)),
	}
}

func (s *search) annotations() map[string]string {
	annotations := s.pool.Spec.Template.Metadata.Annotations
	if s.demand.DisplacedFrom == "" {
		return annotations
	}
	marked := map[string]string{api.AnnotationDisplacedFrom: s.demand.DisplacedFrom}
	maps.Copy(marked, annotations)
	return marked
}

// joinTimeout is Karpenter's. A machine for pods always has one, since it is of no use without a Node.
// So has a runner's, whose boot script signals.
const joinTimeout = "15m"

func (s *search) readyTimeout() api.Duration {
	timeout := s.pool.Spec.Template.Spec.ReadyTimeout
	if timeout.Value() == 0 && (s.forPods() || s.variant.image != "") {
		return joinTimeout
	}
	return timeout
}
