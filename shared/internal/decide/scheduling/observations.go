package scheduling

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// maxObservations bounds each list, since every cycle writes them. The oldest give way.
const maxObservations = 32

func withObservation[T any](list []T, next T) []T {
	return append(slices.Clone(list[max(len(list)+1-maxObservations, 0):]), next)
}

// without returns a list that lacks some observations, or nil for an empty one, as a stored one is read.
func without[T any](list []T, drop func(T) bool) []T {
	return append([]T(nil), slices.DeleteFunc(slices.Clone(list), drop)...)
}

// Observations returns what the cluster's Nodes have shown, to be stored.
func (c *Cluster) Observations() state.Observations { return c.observed }

// SetObservations makes decisions heed what Nodes have shown before.
func (c *Cluster) SetObservations(o state.Observations) {
	if !reflect.DeepEqual(o, c.observed) {
		c.observed = o
		c.generation++
		c.layout++
	}
}

// Observe notes what the cluster shows now of its DaemonSets and of its pools' labels, and drops the refusals that no longer stand.
func (c *Cluster) Observe(tx *state.Txn) {
	o := c.observed
	o.DaemonSets, o.Labels, o.Refusals = c.daemonSetSizes(), c.gainedLabels(tx), c.standingRefusals(tx)
	c.SetObservations(o)
}

// daemonSetSizes lists the DaemonSets whose pods request more than their templates, as when a webhook adds a sidecar.
func (c *Cluster) daemonSetSizes() (sizes []state.DaemonSetSize) {
	for _, d := range slices.SortedFunc(maps.Values(c.daemonSets), byName) {
		if requests := c.shapeOf(d).requests; !covers(&d.template.requests, &requests) {
			sizes = withObservation(sizes, state.DaemonSetSize{Template: d.template.key, Requests: requests})
		}
	}
	return sizes
}

// observedShape returns a DaemonSet's template at the size that its pods had, when there were some.
func (c *Cluster) observedShape(d *daemonSet) *shape {
	i := slices.IndexFunc(c.observed.DaemonSets, func(size state.DaemonSetSize) bool { return size.Template == d.template.key })
	if i < 0 {
		return d.template
	}
	if requests := c.observed.DaemonSets[i].Requests; d.observed == nil || d.observed.requests != requests {
		d.observed = new(*d.template)
		d.observed.requests = requests
	}
	return d.observed
}

// labellingTime is how long an agent, such as Node Feature Discovery, may take to label a new Node.
const labellingTime = 5 * time.Minute

// gainedLabels lists the labels that DaemonSets select, and that a pool's Nodes have though the pool does not say so.
// One that an older Node lacks was set by hand, and is no guide to the next.
func (c *Cluster) gainedLabels(tx *state.Txn) []state.GainedLabel {
	keys := map[string]bool{}
	for _, d := range c.daemonSets {
		for _, key := range d.keys {
			if !requirement.WellKnown(requirement.Canonical(key)) && !isOurLabel(key) {
				keys[key] = true
			}
		}
	}
	gained := without(c.observed.Labels, func(l state.GainedLabel) bool { return !keys[l.Key] || !slices.Contains(tx.PodPools(), l.Pool) })
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		lacking := map[state.GainedLabel]bool{}
		for _, n := range c.sortedNodes {
			label := state.GainedLabel{Pool: n.Labels[api.LabelNodePool], Accelerated: isAccelerated(n.Labels), Key: key}
			value, present := n.Labels[key]
			if !present {
				lacking[label] = lacking[label] || tx.Now.Sub(n.CreationTimestamp.Time) > labellingTime
				continue
			}
			known := slices.ContainsFunc(gained, func(l state.GainedLabel) bool { l.Value = ""; return l == label })
			if !known && slices.Contains(tx.PodPools(), label.Pool) && !declares(tx.Pool(label.Pool), key) {
				label.Value = value
				gained = withObservation(gained, label)
			}
		}
		gained = without(gained, func(l state.GainedLabel) bool { l.Value = ""; return lacking[l] })
	}
	return gained
}

func isAccelerated(labels map[string]string) bool {
	return labels[requirement.GPUCount] != "" || labels[requirement.AcceleratorCount] != ""
}

// declares reports whether a pool gives its machines a label.
func declares(p *state.Pool, key string) bool {
	if p == nil {
		return false
	}
	_, fixed := p.Spec.Template.Metadata.Labels[key]
	return fixed || slices.ContainsFunc(p.Spec.Template.Spec.Requirements, func(r api.Requirement) bool { return r.Key == key })
}

// withGainedLabels returns a host that is still to join as it will be labelled later, or nil if it gains nothing.
func (c *Cluster) withGainedLabels(h *host) *host {
	if h.joined || len(c.observed.Labels) == 0 {
		return nil
	}
	gained := map[string]string{}
	for _, l := range c.observed.Labels {
		if l.Pool == h.labelled.Labels[requirement.NodePool] && l.Accelerated == isAccelerated(h.labelled.Labels) {
			gained[l.Key] = l.Value
		}
	}
	return &host{labelled: labelled(h.labelled.Name, overlay(gained, h.labelled.Labels))}
}
