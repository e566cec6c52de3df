package state

import "fmt"

// The supported size of a cluster is Kubernetes' own limit.
const (
	MaxNodes = 5000
	MaxPods  = 150_000
)

// ClusterSize counts a cluster's Nodes, and its pods that have not finished.
type ClusterSize struct{ Nodes, Pods int }

// ErrClusterTooLarge stops the pods function in good order, before Lambda would kill it for its memory.
var ErrClusterTooLarge = fmt.Errorf("it is more than a quarter over the limit of %d Nodes and %d pods, and would not fit in the function's memory", MaxNodes, MaxPods)

// Err is ErrClusterTooLarge for a cluster that is not served at all.
func (s ClusterSize) Err() error {
	if s.Nodes > MaxNodes*5/4 || s.Pods > MaxPods*5/4 {
		return ErrClusterTooLarge
	}
	return nil
}

// NoteSize records whether the cluster is over the supported size.
func (s *ClusterStatus) NoteSize(size ClusterSize) {
	s.OverLimit = size.Nodes > MaxNodes || size.Pods > MaxPods
}

// OverLimitWarning is what users are told while OverLimit is set.
var OverLimitWarning = fmt.Sprintf("the cluster is over the limit of %d Nodes and %d pods. It is still served, until it is a quarter larger", MaxNodes, MaxPods)
