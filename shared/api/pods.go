package api

// What Fleetwright reads and writes in a cluster, besides Karpenter's own labels.
const (
	// AnnotationPods, set to "false" on a pool, keeps pending pods from using it.
	AnnotationPods = "fleetwright/pods"
	// LabelDeployment is on each Node of a deployment that has pods on.
	LabelDeployment = "fleetwright/deployment"
	// TaintUnbound keeps kube-scheduler off a new Node until the pods that it was bought for are bound.
	TaintUnbound = "fleetwright/unbound"
)
