package audit

import "github.com/fleetwright/fleetwright/shared/api"

// Report is the result of an audit. Its JSON is the output of `fleetwright audit`, and a contract. All prices are effective ones.
type Report struct {
	// CurrentHourlyPrice is that of today's Nodes. HourlyPrice is where we would come to rest, after Evictions.
	CurrentHourlyPrice api.Price `json:"currentHourlyPrice"`
	HourlyPrice        api.Price `json:"hourlyPrice"`
	Evictions          int       `json:"evictions"`
	// LaterHourlyPrice is HourlyPrice after three more days of the same load, in which moves have waited for their machines to age.
	LaterHourlyPrice api.Price `json:"laterHourlyPrice"`
	// LowerBound is what no packing on the pools' types could beat.
	LowerBound api.Price `json:"lowerBound"`
	// Pods counts those on CurrentNodes.
	Pods int `json:"pods"`

	// Blockers and Options have the largest first, and so has Namespaces.
	Blockers   []Saving    `json:"blockers"`
	Options    []Saving    `json:"options"`
	Namespaces []Namespace `json:"namespaces"`

	Unsupported []Unsupported `json:"unsupported"`
	// Unknown lists what could not be read. HourlyPrice may then be too low.
	Unknown []Unknown `json:"unknown"`
	// Notes says what was assumed.
	Notes []string `json:"notes"`

	// Unpriced, Fargate and Pending are in no figure above. The last two name pods, as "namespace/name".
	Unpriced []Unpriced `json:"unpricedNodes"`
	Fargate  []string   `json:"fargatePods"`
	Pending  []string   `json:"pendingPods"`

	// CurrentNodes are today's, and Nodes those at rest. Both have the most expensive first.
	CurrentNodes []Node `json:"currentNodes"`
	Nodes        []Node `json:"nodes"`
	// Sampled is set if only some of the cluster was simulated. Nodes is then what became of that, and NodeCount is scaled up from it.
	Sampled   bool `json:"sampled"`
	NodeCount int  `json:"nodeCount"`
}

// Saving is what an edit would take off Report.HourlyPrice.
type Saving struct {
	Kind SavingKind `json:"kind"`
	// Name is that of the object to edit, and is empty for an option.
	Name        string    `json:"name,omitempty"`
	HourlyPrice api.Price `json:"hourlyPrice"`
	// Message says what stands in the way, and Edit what to change.
	Message string `json:"message"`
	Edit    string `json:"edit"`
	// Nodes names those that an annotation, a PodDisruptionBudget or a selector keeps.
	Nodes []string `json:"nodes,omitempty"`
}

// SavingKind tells savings apart for programs.
type SavingKind string

// The kinds of blocker.
const (
	DoNotDisrupt        SavingKind = "DoNotDisrupt"
	PodDisruptionBudget SavingKind = "PodDisruptionBudget"
	NodeSelector        SavingKind = "NodeSelector"
	OnePodPerNode       SavingKind = "OnePodPerNode"
	ConsolidationPolicy SavingKind = "ConsolidationPolicy"
	NodePoolBudget      SavingKind = "NodePoolBudget"
	NodePoolLimits      SavingKind = "NodePoolLimits"
	MinimumSavings      SavingKind = "MinimumSavings"
)

// The kinds of option.
const (
	Arm64      SavingKind = "arm64"
	Spot       SavingKind = "spot"
	WiderPool  SavingKind = "wider-pool"
	NodeGroups SavingKind = "node-groups"
)

// Namespace is one's share of the bill, today and at rest.
type Namespace struct {
	Name               string    `json:"name"`
	CurrentHourlyPrice api.Price `json:"currentHourlyPrice"`
	HourlyPrice        api.Price `json:"hourlyPrice"`
}

// Unsupported is an object that `takeover` would refuse.
type Unsupported struct {
	api.Ref
	Message string `json:"message"`
}

// Unknown is a resource that could not be read, and what follows from that.
type Unknown struct {
	Resource string `json:"resource"`
	Message  string `json:"message"`
}

// Unpriced is a Node whose price is not known.
type Unpriced struct {
	Name    string `json:"name"`
	Pods    int    `json:"pods"`
	Message string `json:"message"`
}

// Node is a machine, and how full it is.
type Node struct {
	Name string `json:"name"`
	// NodePool is empty for one that is in no pool.
	NodePool     string `json:"nodePool,omitempty"`
	InstanceType string `json:"instanceType"`
	CapacityType string `json:"capacityType"`
	Zone         string `json:"zone"`
	// HourlyPrice is before commitments.
	HourlyPrice api.Price `json:"hourlyPrice"`
	Pods        int       `json:"pods"`
	// CPU and Memory are its pods' requests over its allocatable.
	CPU    float64 `json:"cpu"`
	Memory float64 `json:"memory"`
	// New is set for one that we would launch.
	New bool `json:"new,omitempty"`
}
