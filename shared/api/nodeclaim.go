package api

// NodeClaim is one machine, named by its instance id.
type NodeClaim struct {
	TypeMeta
	Metadata ObjectMeta      `json:"metadata"`
	Spec     NodeClaimSpec   `json:"spec"`
	Status   NodeClaimStatus `json:"status"`
}

// NodeClaimSpec holds the pool's terms as they were at launch.
type NodeClaimSpec struct {
	NodeClassRef           NodeClassRef `json:"nodeClassRef"`
	Taints                 []Taint      `json:"taints,omitempty"`
	StartupTaints          []Taint      `json:"startupTaints,omitempty"`
	ExpireAfter            Duration     `json:"expireAfter,omitempty"`
	TerminationGracePeriod Duration     `json:"terminationGracePeriod,omitempty"`
	ReadyTimeout           Duration     `json:"readyTimeout,omitempty"`
}

// NodeClaimStatus describes the machine.
type NodeClaimStatus struct {
	Phase ClaimPhase `json:"phase"`
	// NodeName is set once the machine has joined the cluster of a deployment with pods on.
	NodeName    string    `json:"nodeName,omitempty"`
	ProviderID  string    `json:"providerID"`
	ImageID     string    `json:"imageID"`
	PrivateIP   string    `json:"privateIP,omitempty"`
	HourlyPrice Price     `json:"hourlyPrice"`
	Capacity    Resources `json:"capacity"`
	Allocatable Resources `json:"allocatable"`
	// Workloads maps each workload to its replicas on this machine.
	Workloads  map[string]int `json:"workloads,omitempty"`
	Conditions Conditions     `json:"conditions"`
}

// ClaimPhase is where a machine is in its life. It only moves forward.
type ClaimPhase string

// The phases of a machine.
const (
	ClaimBooting ClaimPhase = "Booting"
	ClaimReady   ClaimPhase = "Ready"
	// ClaimDraining lasts until the machine's work has left, or until its deadline.
	ClaimDraining ClaimPhase = "Draining"
	// ClaimTerminating lasts until EC2 reports the instance terminated.
	ClaimTerminating ClaimPhase = "Terminating"
)

// MaintenanceScheduled is the condition of a machine for which AWS has announced maintenance.
const MaintenanceScheduled = "MaintenanceScheduled"

// Labels that Fleetwright adds to Karpenter's well-known ones.
const (
	LabelRequest  = "fleetwright/request"
	LabelNodePool = "fleetwright/nodepool"
	LabelImageID  = "karpenter.k8s.aws/instance-ami-id"
)

// Annotations that hold the hashes of a class and a pool, on them and on their claims.
const (
	AnnotationNodeClassHash        = "karpenter.k8s.aws/ec2nodeclass-hash"
	AnnotationNodeClassHashVersion = "karpenter.k8s.aws/ec2nodeclass-hash-version"
	AnnotationNodePoolHash         = "karpenter.sh/nodepool-hash"
	AnnotationNodePoolHashVersion  = "karpenter.sh/nodepool-hash-version"
)
