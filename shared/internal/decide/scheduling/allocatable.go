package scheduling

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// kubeletResources are those that kubelet's own settings decide. Boot data that we cannot read may reserve more of them.
var kubeletResources = []resources.Name{resources.CPU, resources.Memory, resources.Pods, resources.Storage}

// ObserveNode notes what a new machine's Node has for pods, less its static pods, if plans have expected something else.
// A Node that has more than its class promised changes nothing, since machines of one type differ a little.
func (c *Cluster) ObserveNode(claim *state.NodeClaim, n *Node) {
	seen := state.TypeAllocatable{Class: claim.ClassHash, Image: claim.Labels[api.LabelImageID], InstanceType: claim.Labels[requirement.InstanceType]}
	actual := n.allocatable
	for _, p := range n.residents.pods {
		if p.IsMirror() {
			actual = actual.Minus(p.shape.requests)
		}
	}
	planned, surprises := c.allocatableOf(seen.Class, seen.Image, seen.InstanceType, claim.Allocatable), false
	for _, name := range kubeletResources {
		if n.allocatable[name] == 0 {
			actual[name] = planned[name] // the Node does not say
		}
		seen.Expected[name], seen.Actual[name] = claim.Allocatable[name], max(min(actual[name], claim.Allocatable[name]), 0)
		const tolerance = 50 // a plan that is within 2% below the truth is left alone
		surprises = surprises || seen.Actual[name] < planned[name] || seen.Actual[name]-planned[name] > seen.Expected[name]/tolerance
	}
	if surprises {
		o := c.observed
		o.Allocatable = withObservation(without(o.Allocatable, func(old state.TypeAllocatable) bool {
			return old.Class == seen.Class && old.InstanceType == seen.InstanceType
		}), seen)
		c.SetObservations(o)
	}
}

// allocatableOf corrects what a type is expected to have. One that has not been seen is taken to lack what the seen type that is
// nearest in size did, since the cause is in their class. A smaller type lacks that in proportion. image and instanceType may be unknown.
func (c *Cluster) allocatableOf(class state.Hash, image, instanceType string, expected resources.Vector) resources.Vector {
	corrected := expected
	for _, name := range kubeletResources {
		var nearest *state.TypeAllocatable
		distance := func(seen *state.TypeAllocatable) int64 {
			if seen.InstanceType == instanceType {
				return -1
			}
			return max(seen.Expected[name]-expected[name], expected[name]-seen.Expected[name])
		}
		for i := range slices.Backward(c.observed.Allocatable) {
			if seen := &c.observed.Allocatable[i]; seen.Class == class && (image == "" || seen.Image == image) && (nearest == nil || distance(seen) < distance(nearest)) {
				nearest = seen
			}
		}
		if nearest != nil {
			scale := min(float64(expected[name])/float64(max(nearest.Expected[name], 1)), 1)
			corrected[name] -= int64(float64(nearest.Expected[name]-nearest.Actual[name]) * scale)
		}
	}
	return corrected
}

// correct gives offerings the allocatable that their class's Nodes have shown, and reports whether that changed any.
func (c *Cluster) correct(class state.Hash, offerings []*provisioning.Offering) (changed bool) {
	if len(c.observed.Allocatable) == 0 {
		return false
	}
	corrected := map[*instancetype.Type]*instancetype.Type{}
	for _, o := range offerings {
		if corrected[o.Type] == nil {
			t := *o.Type // the planner's own is shared
			t.Allocatable = c.allocatableOf(class, t.Image, t.Name, t.Allocatable)
			corrected[o.Type], changed = &t, changed || t.Allocatable != o.Allocatable
		}
		o.Type = corrected[o.Type]
	}
	return changed
}
