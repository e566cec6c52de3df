package scheduling

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/model/commitment"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// pool is what a NodePool could launch, sorted into kinds.
type pool struct {
	*state.Pool
	// kinds is ordered by the price of the cheapest offering.
	kinds []*kind
	// limits holds the pool's own, and then its quotas'.
	limits []state.Limit
	// ceiling is what they would leave if no machine ran.
	ceiling resources.Vector
	// blocked says why the pool can launch nothing.
	blocked state.Reason
	// corrected is set if some of its types are known to have less allocatable than the planner expects.
	corrected bool
}

// kind is the offerings of a pool that no pod being placed, and no DaemonSet, can tell apart by their labels or extended resources.
// The filters then run once for a kind, not for each of thousands of offerings.
type kind struct {
	// host has the labels that matter, and the DaemonSets that they attract. Its free is minus their requests.
	host
	// offerings is ordered by price.
	offerings []*provisioning.Offering
	// frontiers caches sizes.
	frontiers map[commitment.Set][]size
}

// mentions holds the labels that pods and DaemonSets refer to, each with the values that they name.
type mentions map[string][]string

func (m mentions) add(key string, values ...string) {
	if key != corev1.LabelHostname {
		key = requirement.Canonical(key)
		m[key] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(m[key], values))))
	}
}

// addPoolAndAccelerators adds the labels by which what Nodes have shown is applied to new machines.
func (m mentions) addPoolAndAccelerators() {
	m.add(requirement.NodePool)
	m.add(requirement.GPUCount)
	m.add(requirement.AcceleratorCount)
}

func (c *Cluster) mentionsOf(workloads []*workload) mentions {
	m := mentions{}
	for _, w := range workloads {
		for _, r := range w.required.nodeLabels {
			if key := requirement.Canonical(r.Key); requirement.WellKnown(key) && !slices.Contains(choosableKeys, key) {
				r.Values = nil // the machine decides these, so the values would only defeat the cache of pools
			}
			m.add(r.Key, r.Values...)
		}
		for _, key := range w.topologyKeys {
			m.add(key)
		}
		if w.required.volumes.attached[ebsDriver] > 0 {
			m.add(ebsAttachments)
		}
		for _, refusal := range w.required.refusals {
			m.addPoolAndAccelerators()
			if refusal.InstanceType != "" {
				m.add(requirement.InstanceType)
			}
		}
	}
	for _, d := range c.daemonSets {
		for _, key := range d.keys {
			m.add(key)
		}
	}
	if len(c.observed.Labels) > 0 {
		m.addPoolAndAccelerators()
	}
	return m
}

// choosableKeys are the well-known labels whose value a launch chooses, as it does that of a label in a pool's requirements.
var choosableKeys = []string{requirement.Tenancy, requirement.PlacementPartition}

// maxChoices bounds the combinations of chosen labels that are tried for a pool.
const maxChoices = 64

// choices returns the ways to choose values for the mentioned labels that the pool leaves open. The first chooses none.
func choices(p *state.Pool, m mentions) [][]api.Requirement {
	own := requirement.Join(p.Spec.Template.Spec.Requirements)
	all := [][]api.Requirement{nil}
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values, open := m[key], slices.Contains(choosableKeys, key)
		for _, r := range own {
			if _, fixed := p.Spec.Template.Metadata.Labels[key]; r.Key == key && !fixed && !requirement.WellKnown(key) {
				open = true
				if r.Operator == api.In {
					values = r.Values
				}
			}
		}
		others := all
		for _, value := range values {
			for _, other := range others {
				if open && own.Allows(key, value) && len(all) < maxChoices {
					all = append(all, append(slices.Clip(other), api.Requirement{Key: key, Operator: api.In, Values: []string{value}}))
				}
			}
		}
	}
	return all
}

// poolOf lists a pool's offerings, and remembers them for other simulations that mention the same labels.
func (s *Scheduler) poolOf(name string, m mentions) *pool {
	cacheKey := fmt.Sprint(name, m)
	if known := s.pools[cacheKey]; known != nil {
		return known
	}
	p := &pool{Pool: s.tx.Pool(name), ceiling: resources.Limits(nil)}
	s.pools[cacheKey] = p
	if p.Pool == nil { // it has gone since the directory was read
		p.Pool, p.blocked = &state.Pool{}, state.Reasonf(provisioning.PoolNotFound, "pool %q does not exist: apply it", name)
		return p
	}
	p.limits = s.tx.LimitsOn(p.Pool)
	for _, l := range p.limits {
		p.ceiling = p.ceiling.Min(resources.Limits(l.Spec))
	}
	listed := s.listingOf(p.Pool, choices(p.Pool, m))
	p.blocked, p.corrected = listed.blocked, listed.corrected
	p.kinds = s.kindsOf(listed.offerings, slices.Sorted(maps.Keys(m)), taintsOf(p.Spec.Template.Spec.Taints))
	return p
}

// listing is a pool's offerings by price, or why it has none.
type listing struct {
	offerings []*provisioning.Offering
	blocked   state.Reason
	corrected bool
}

func (s *Scheduler) listingOf(p *state.Pool, choices [][]api.Requirement) listing {
	cacheKey := fmt.Sprint(p.Name, choices)
	l, known := s.listings[cacheKey]
	if known {
		return l
	}
	for _, choice := range choices {
		offerings, why := s.planner.Offerings(s.tx, s.demand(p.Name, choice))
		if choice == nil {
			l.blocked = why
		}
		for i := range offerings {
			l.offerings = append(l.offerings, &offerings[i])
		}
	}
	slices.SortStableFunc(l.offerings, func(x, y *provisioning.Offering) int {
		return cmp.Or(cmp.Compare(x.Rank, y.Rank), cmp.Compare(x.OnDemand, y.OnDemand))
	})
	l.corrected = s.cluster.correct(s.tx.ClassRecord(p.ClassName()).Hash, l.offerings)
	s.listings[cacheKey] = l
	return l
}

func (s *Scheduler) kindsOf(offerings []*provisioning.Offering, keys []string, taints []corev1.Taint) (kinds []*kind) {
	byLabels, byAttachLimit := map[string]*kind{}, slices.Contains(keys, ebsAttachments)
	for _, o := range offerings {
		var signature strings.Builder
		for _, key := range keys {
			if value, present := labelOf(o, key); present {
				signature.WriteString("=" + value)
			}
			signature.WriteByte(',')
		}
		if byAttachLimit {
			signature.WriteString(strconv.Itoa(o.EBSVolumes) + ",")
		}
		if len(o.Extended) > 0 {
			signature.WriteString(o.Extended.String())
		}
		k := byLabels[signature.String()]
		if k == nil {
			labels := maps.Clone(s.joining)
			for _, key := range keys {
				if value, present := labelOf(o, key); present {
					labels[key] = value
				}
			}
			k = &kind{host: host{labelled: labelled("a new machine", labels), taints: taints, extended: o.Extended, ebsLimit: o.EBSVolumes}}
			s.cluster.expect(&k.host, s.cluster.daemonSetsFor(&k.host))
			byLabels[signature.String()], kinds = k, append(kinds, k)
		}
		k.offerings = append(k.offerings, o)
	}
	return kinds
}

func labelOf(o *provisioning.Offering, key string) (string, bool) {
	if value, present := o.Labels[key]; present {
		return value, true
	}
	value, present := o.PlaceLabels[key]
	return value, present
}

// need returns the allocatable that a machine of the kind must have for some pods and its DaemonSets.
func (k *kind) need(requests resources.Vector) resources.Vector { return requests.Minus(k.free) }

// cheapest returns the first offering that holds some pods and passes, or nil.
func (k *kind) cheapest(requests resources.Vector, passes func(*provisioning.Offering) bool) *provisioning.Offering {
	need := k.need(requests)
	for _, o := range k.offerings {
		if covers(&o.Allocatable, &need) && passes(o) {
			return o
		}
	}
	return nil
}

// uses returns what an offering counts against limits.
func uses(o *provisioning.Offering) resources.Vector { return state.Size(o.Capacity, o.List) }

// named returns the Node of one machine of the kind.
func (k *kind) named(name string) *corev1.Node {
	return labelled(name, overlay(k.labelled.Labels, map[string]string{corev1.LabelHostname: name}))
}
