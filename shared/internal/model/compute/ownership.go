package compute

// Ownership is an instance, and whose its tags say that it is.
type Ownership struct {
	Instance
	// Karpenter is set if it has the tags by which the cluster's Karpenter knows its own.
	Karpenter bool
	// Deployment names the deployment that owns it, if any.
	Deployment string
}

// IsLeaving reports whether an instance is terminated, or soon will be.
func (s State) IsLeaving() bool { return s == ShuttingDown || s == Terminated }
