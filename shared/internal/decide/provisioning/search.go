package provisioning

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
	"github.com/fleetwright/fleetwright/shared/internal/model/commitment"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// search looks for one demand's machines in one pool.
type search struct {
	*Planner
	tx      *state.Txn
	pool    *state.Pool
	class   *state.Class
	demand  Demand
	variant runnerVariant

	// The pool's and the demand's requirements, by what decides the label.
	ofType, ofOffering, custom requirement.Set
	// filterCounts says how many types each filter has left.
	filterCounts []string
	// prepaidOnly is that of the pool's Turn.
	prepaidOnly bool
	// prices and coverage are worked out on first use. coverage leaves out the machines that the demand replaces.
	prices   func() *pricer
	coverage func() *commitment.Coverage
}

func (p *Planner) search(tx *state.Txn, pool *state.Pool, d Demand) *search {
	s := &search{Planner: p, tx: tx, pool: pool, class: tx.Class(pool.ClassName()), demand: d}
	s.useRunnerClass()
	s.prices = sync.OnceValue(func() *pricer { return p.pricer(tx, pool, s.class) })
	s.coverage = sync.OnceValue(func() *commitment.Coverage { return p.Appraiser(tx).Coverage().Without(d.Replaces...) })
	var labels []api.Requirement // a well-known label on the template can only be true of machines that have it
	for _, key := range slices.Sorted(maps.Keys(pool.Spec.Template.Metadata.Labels)) {
		if requirement.WellKnown(requirement.Canonical(key)) {
			labels = append(labels, api.Requirement{Key: key, Operator: api.In, Values: []string{pool.Spec.Template.Metadata.Labels[key]}})
		}
	}
	parts := requirement.Join(pool.Spec.Template.Spec.Requirements, labels, s.demand.Requirements).Split()
	s.ofType, s.ofOffering, s.custom = parts.OfType, parts.OfOffering, parts.OfPool
	return s
}

// classTypes returns each of the catalog's types as the search's class would launch it.
func (s *search) classTypes() []instancetype.Type { return s.typesOf(s.class, s.variant) }

// chosenLabels gives a value to each label that only the pool's requirements define, and adds the demand's own.
func (s *search) chosenLabels() requirement.Labels {
	chosen := requirement.Labels{}
	for _, r := range s.pool.Spec.Template.Spec.Requirements {
		if _, fixed := s.pool.Spec.Template.Metadata.Labels[r.Key]; !fixed {
			if value, ok := s.custom.Choose(r.Key); ok {
				chosen[r.Key] = value
			}
		}
	}
	maps.Copy(chosen, s.demand.Labels)
	return chosen
}

// poolLabels are those that every machine of the launch has, whatever and wherever it is.
func (s *search) poolLabels() requirement.Labels {
	labels := s.chosenLabels()
	maps.Copy(labels, s.pool.Spec.Template.Metadata.Labels)
	labels[requirement.NodePool], labels[api.LabelNodePool], labels[requirement.NodeClass] = s.pool.Name, s.pool.Name, s.class.Name
	if s.variant.image != "" {
		labels[api.LabelRunnerImage] = string(s.variant.image)
	}
	return labels
}

// options returns the types that suit the demand, each with its offerings, available or not.
func (s *search) options() ([]option, state.Reason) {
	if why := s.missingRunnerImage(); why.Code != "" {
		return nil, why
	}
	if r, unmet := s.custom.Unmet(s.poolLabels()); unmet {
		return nil, state.Reasonf(NothingFits, "its labels do not meet %s: change the requirement, or label the pool", requirement.Describe(r))
	}
	types := s.classTypes()
	options := make([]option, len(types))
	for i := range types {
		options[i].Type = &types[i]
	}
	s.addCapacity(options)
	s.filterCounts = []string{fmt.Sprintf("%d instance types", len(options))}
	options = s.filter(options, "suit the class and its images", func(o *option) bool { return o.Image != "" && o.Unsuited == "" })
	for _, r := range s.ofType {
		options = s.filter(options, "meet "+requirement.Describe(r), func(o *option) bool {
			value, present := o.Labels[r.Key]
			return requirement.Accepts(r, value, present)
		})
	}
	hasStorage := func(o option) bool { return s.size(o.Type)[resources.Storage] >= s.demand.Need[resources.Storage] }
	advice := "loosen the last of these"
	if len(options) > 0 && !slices.ContainsFunc(options, hasStorage) {
		advice = s.storageAdvice(options[0].Image)
	}
	options = s.filter(options, "have "+s.demand.Need.String(), func(o *option) bool {
		fit, _ := s.size(o.Type).Holds(s.demand.Need)
		return fit > 0
	})
	if extended := s.demand.Extended; len(extended) > 0 && len(options) > 0 {
		options = s.filter(options, "have "+extended.String(), func(o *option) bool { return o.Extended.Covers(extended) })
		if len(options) == 0 {
			advice = ExtendedAdvice
		}
	}
	places, sized := s.placements(), len(options)
	options = s.filter(options, "are sold, at a known price, in the class's zones"+s.describePlacements(), func(o *option) bool {
		prices := s.prices().of(o.Type)
		o.offerings = prices.offerings(places)
		return len(o.offerings) > 0
	})
	if len(options) == 0 && sized > 0 && len(places) > 0 && s.tx.Catalog().Problem != "" {
		return nil, state.Reasonf(NothingFits, "%s. %s", strings.Join(s.filterCounts, "; "), s.tx.Catalog().Problem)
	}
	if most := s.demand.MaxList; most != nil {
		options = s.filterOfferings(options, fmt.Sprintf("cost at most $%s an hour", most), func(f offering) bool { return f.List <= *most })
	}
	if most := s.demand.MaxPrice; most != nil {
		options = s.filterOfferings(options, fmt.Sprintf("cost at most $%s an hour in all", most), func(f offering) bool { return f.Net(s.coverage(), 1) <= *most })
	}
	if len(options) == 0 {
		return nil, state.Reasonf(NothingFits, "%s: %s", strings.Join(s.filterCounts, "; "), advice)
	}
	return s.withoutFractionalGPUs(options), state.Reason{}
}

// ExtendedAdvice is the way out when no type has enough of an extended resource.
const ExtendedAdvice = "ask for less, set huge pages aside in the class's userData, or declare the resource in a NodeOverlay's capacity"

// storageAdvice points at the class, since no choice of type changes the size of its disk.
func (s *search) storageAdvice(imageID string) string {
	image := amifamily.ImageByID(&s.class.Status, imageID)
	if device := amifamily.MisplacedRoot(&s.class.Spec, image); device != "" {
		return fmt.Sprintf("the image boots from %s, so name that instead of %s in spec.blockDeviceMappings of class %q", image.RootDeviceName, device, s.class.Name)
	}
	return fmt.Sprintf("enlarge the disk in spec.blockDeviceMappings of class %q, or set its instanceStorePolicy", s.class.Name)
}

// withoutFractionalGPUs drops the types that have a slice of a GPU, which few who ask for one GPU
// mean, unless a requirement names them, they are reserved, or no type with a whole GPU is left.
func (s *search) withoutFractionalGPUs(options []option) []option {
	if !slices.ContainsFunc(options, func(o option) bool { return o.Capacity[resources.NvidiaGPU] > 0 && !o.FractionalGPU() }) {
		return options
	}
	return slices.DeleteFunc(options, func(o option) bool {
		return o.FractionalGPU() &&
			!s.ofType.Names(requirement.InstanceType, o.Name) && !s.ofType.Names(requirement.Family, o.Labels[requirement.Family]) &&
			!slices.ContainsFunc(o.offerings, func(f offering) bool { return f.reservation != nil })
	})
}

func (s *search) size(t *instancetype.Type) resources.Vector {
	if s.demand.Replicas != nil {
		return t.Allocatable
	}
	return t.Nominal
}

// filter keeps the options that pass, and notes how many are left if it dropped any.
func (s *search) filter(options []option, rule string, passes func(*option) bool) []option {
	kept := options[:0]
	for i := range options {
		if passes(&options[i]) {
			kept = append(kept, options[i])
		}
	}
	if len(kept) < len(options) {
		s.filterCounts = append(s.filterCounts, fmt.Sprintf("%d %s", len(kept), rule))
	}
	return kept
}

// filterOfferings is filter for a rule about offerings.
func (s *search) filterOfferings(options []option, rule string, passes func(offering) bool) []option {
	return s.filter(options, rule, func(o *option) bool {
		o.offerings = slices.DeleteFunc(o.offerings, func(f offering) bool { return !passes(f) })
		return len(o.offerings) > 0
	})
}

func (s *search) describePlacements() string {
	var rules []string
	for _, r := range s.ofOffering {
		rules = append(rules, requirement.Describe(r))
	}
	if len(rules) == 0 {
		return ""
	}
	return " with " + strings.Join(rules, " and ")
}
