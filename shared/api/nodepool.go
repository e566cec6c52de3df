package api

// NodePool says which machines may be launched, and how many.
type NodePool struct {
	TypeMeta
	Metadata ObjectMeta     `json:"metadata"`
	Spec     NodePoolSpec   `json:"spec"`
	Status   NodePoolStatus `json:"status,omitzero"`
}

// Ref implements Manifest.
func (p *NodePool) Ref() Ref { return Ref{KindNodePool, p.Metadata.Name} }

// NodePoolSpec is Karpenter's, plus limits.hourlyPrice, readyTimeout, onDrift and minimumSavings.
type NodePoolSpec struct {
	Template ClaimTemplate `json:"template"`
	// Limits caps cpu, memory, nodes, GPUs and hourlyPrice (dollars), counting launches in flight.
	Limits Resources `json:"limits,omitempty"`
	// Weight orders the pools for a request that names none: 1 to 100, highest first.
	Weight *int `json:"weight,omitempty"`
	// Replicas makes the pool static: it is kept at this count and takes no requests.
	Replicas   *int       `json:"replicas,omitempty"`
	Disruption Disruption `json:"disruption,omitzero"`
	// Standby keeps machines running, ready before anyone asks.
	Standby *Standby `json:"standby,omitempty"`
}

// ClaimTemplate describes each machine of a pool.
type ClaimTemplate struct {
	Metadata TemplateMeta      `json:"metadata,omitzero"`
	Spec     ClaimTemplateSpec `json:"spec"`
}

// TemplateMeta is copied to each claim. The labels also go to kubelet.
type TemplateMeta struct {
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// ClaimTemplateSpec is fixed for a machine at its launch.
type ClaimTemplateSpec struct {
	NodeClassRef  NodeClassRef  `json:"nodeClassRef"`
	Requirements  []Requirement `json:"requirements,omitempty"`
	Taints        []Taint       `json:"taints,omitempty"`
	StartupTaints []Taint       `json:"startupTaints,omitempty"`
	// ExpireAfter ends a request's machine, and counts as drift in a static pool. It has no default.
	ExpireAfter Duration `json:"expireAfter,omitempty"`
	// TerminationGracePeriod is how long a draining machine has to signal drained. Unset: no wait.
	TerminationGracePeriod Duration `json:"terminationGracePeriod,omitempty"`
	// ReadyTimeout is how long a machine has to signal ready. Unset: it is ready once running.
	ReadyTimeout Duration `json:"readyTimeout,omitempty"`
}

// NodeClassRef names the class of a pool.
type NodeClassRef struct {
	Group string `json:"group,omitempty"`
	Kind  Kind   `json:"kind,omitempty"`
	Name  string `json:"name"`
}

// Taint is registered by kubelet.
type Taint struct {
	Key   string `json:"key"`
	Value string `json:"value,omitempty"`
	// Effect is NoSchedule, PreferNoSchedule or NoExecute.
	Effect string `json:"effect"`
}

// DriftPolicy says what a pool does with a drifted machine.
type DriftPolicy string

// The drift policies.
const (
	Report  DriftPolicy = "Report"
	Replace DriftPolicy = "Replace"
)

// Disruption governs the replacement of a static pool's machines, and of those that were launched for pods.
type Disruption struct {
	// OnDrift is Report or Replace. Unset: a static pool reports, and machines for pods are replaced.
	// In a static pool, Replace needs readyTimeout and terminationGracePeriod.
	OnDrift DriftPolicy `json:"onDrift,omitempty"`
	// Budgets default to 10% of the pool.
	Budgets []Budget `json:"budgets,omitempty"`
	// ConsolidationPolicy is WhenEmptyOrUnderutilized, the default, or WhenEmpty. It governs machines for pods.
	ConsolidationPolicy string `json:"consolidationPolicy,omitempty"`
	// ConsolidateAfter is how long no pod must have come to a machine or left it before it is consolidated, or Never. Unset: 0s.
	ConsolidateAfter Duration `json:"consolidateAfter,omitempty"`
	// MinimumSavings is the share of their price that moving the pods off some machines must save. Unset: 10%.
	MinimumSavings string `json:"minimumSavings,omitempty"`
}

// Budget caps how many machines are disrupted at once. The smallest active one applies.
type Budget struct {
	// Nodes is a count, or a percentage that is rounded up.
	Nodes string `json:"nodes,omitempty"`
	// Reasons are Drifted, Empty or Underutilized. Unset: all.
	Reasons []string `json:"reasons,omitempty"`
	// Schedule is a cron expression in UTC. The budget is active for Duration after each firing.
	Schedule string   `json:"schedule,omitempty"`
	Duration Duration `json:"duration,omitempty"`
}

// NodePoolStatus reports a pool's readiness and use.
type NodePoolStatus struct {
	// Resources totals the capacity of the pool's machines, with nodes and hourlyPrice.
	Resources                   Resources  `json:"resources,omitempty"`
	Nodes                       int        `json:"nodes"`
	NodeClassObservedGeneration int64      `json:"nodeClassObservedGeneration,omitempty"`
	Conditions                  Conditions `json:"conditions,omitempty"`
	// Standby is set for a pool that has spec.standby.
	Standby *StandbyStatus `json:"standby,omitempty"`
	// ReadyNodes and DriftedNodes count among the machines that are not being ended.
	ReadyNodes   int `json:"readyNodes"`
	DriftedNodes int `json:"driftedNodes"`
}
