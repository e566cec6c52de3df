package state

import (
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// Observations is what real Nodes have shown that pools, classes and templates do not say. It outlives those Nodes.
// Only surprises are kept, so it is empty in most clusters. Each list is replaced, and never changed in place.
type Observations struct {
	DaemonSets  []DaemonSetSize   `json:"daemonSets,omitempty"`
	Allocatable []TypeAllocatable `json:"allocatable,omitempty"`
	Labels      []GainedLabel     `json:"labels,omitempty"`
	Refusals    []Refusal         `json:"refusals,omitempty"`
}

// DaemonSetSize is what the pods of a DaemonSet's template request once admission has changed them.
type DaemonSetSize struct {
	// Template is the template's shape.
	Template string           `json:"template"`
	Requests resources.Vector `json:"requests"`
}

// TypeAllocatable is what a Node had for pods, and what its class and type had promised.
type TypeAllocatable struct {
	Class        Hash             `json:"class"`
	Image        string           `json:"image,omitempty"`
	InstanceType string           `json:"instanceType"`
	Expected     resources.Vector `json:"expected"`
	Actual       resources.Vector `json:"actual"`
}

// GainedLabel is a label that a DaemonSet selects, and that a pool's Nodes get from their boot data or from an agent.
type GainedLabel struct {
	Pool string `json:"pool"`
	// Accelerated tells the pool's machines with GPUs or accelerators from its others.
	Accelerated bool   `json:"accelerated,omitempty"`
	Key         string `json:"key"`
	Value       string `json:"value"`
}

// Refusal is a machine that could not take the pod that it was launched for, even with no other pod on it.
type Refusal struct {
	Shape string `json:"shape"`
	Pool  string `json:"pool"`
	// InstanceType is empty if the pool's other types would do no better.
	InstanceType string `json:"instanceType,omitempty"`
	// Taint is set if the cause was one. It then keeps any pod that does not tolerate it from the pool's machines that are as Accelerated.
	Taint       *api.Taint `json:"taint,omitempty"`
	Accelerated bool       `json:"accelerated,omitempty"`
	// Image is what it booted, and DaemonSets a digest of the cluster's then. A change of either may have removed the cause.
	Image      string `json:"image,omitempty"`
	DaemonSets string `json:"daemonSets,omitempty"`
	// Joined is when its Node was created.
	Joined  time.Time `json:"joined"`
	Message string    `json:"message"`
}
