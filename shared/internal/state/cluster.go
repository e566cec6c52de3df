package state

import (
	"fmt"
	"time"
)

// ClusterStatus is the pods function's own record.
type ClusterStatus struct {
	Versioned
	// Holder is the worker whose cycle it is, until LeaseEnd. Again is set by one that found the lease taken.
	Holder   string    `json:"holder,omitempty"`
	LeaseEnd time.Time `json:"leaseEnd,omitzero"`
	Again    bool      `json:"again,omitempty"`
	// NextCycle is when a requeue that has been sent arrives, so that cycles do not each start a chain of their own.
	NextCycle time.Time `json:"nextPass,omitzero"`
	// NodeVersion is the resource version of our last change of a Node. A view that has not seen it is stale.
	NodeVersion string `json:"nodeVersion,omitempty"`

	// Seen is when the cluster was last read, to within two minutes, and Recovered when that last followed a Problem.
	Seen      time.Time `json:"seen,omitzero"`
	Recovered time.Time `json:"recovered,omitzero"`
	Problem   Reason    `json:"problem,omitzero"`
	// NodesSeen is a time before which that reading surely had every change of a Node. A stalled watch can hide later ones.
	NodesSeen time.Time `json:"nodesSeen,omitzero"`
	// BindDenied is set while the ClusterRole lacks pods/binding.
	BindDenied bool `json:"bindDenied,omitempty"`
	// PatchDenied is set while it does not allow patching pods, or reading Deployments and ReplicaSets.
	PatchDenied bool `json:"patchDenied,omitempty"`
	// OverLimit is set while the cluster is larger than MaxNodes or MaxPods.
	OverLimit bool `json:"overLimit,omitempty"`
	// Changing is since when consolidation has waited for the cluster to settle.
	Changing time.Time `json:"changing,omitzero"`
	// Evaluated is when moves were last evaluated.
	Evaluated time.Time `json:"surveyed,omitzero"`

	// Backoff holds, by shape, why nothing is launched for some pending pods before its RetryAt.
	Backoff map[string]Reason `json:"backoff,omitempty"`
	// Growth is by pool.
	Growth map[string]Growth `json:"growth,omitempty"`
	// Buffers is about the CapacityBuffers.
	Buffers BufferStatus `json:"buffers,omitzero"`
	// Observed is what the cluster's Nodes have shown.
	Observed Observations `json:"observed,omitzero"`
	// ConfigDigest tells whether a pool or a class has been edited since the last cycle.
	ConfigDigest string `json:"configDigest,omitempty"`
	// Pending counts the pods in the PodReport. PodsDigest and SavingsDigest tell whether a report has changed without reading it.
	Pending       int    `json:"pending,omitempty"`
	PodsDigest    string `json:"podsDigest,omitempty"`
	SavingsDigest string `json:"savingsDigest,omitempty"`
}

// The codes of a ClusterStatus's Problem.
const (
	ClusterUnreachable = "ClusterUnreachable"
	PassFailed         = "PassFailed"
)

const (
	// rejoinTime is how long kubelets get to register after the API server has come back.
	rejoinTime = 2 * time.Minute
	// maxBackoffs bounds the record, which most cycles write. Past maxBackoffMessages, only the first of each reason keeps its message.
	maxBackoffs        = 2000
	maxBackoffMessages = 100
)

const seeOtherPods = "see the other pods with this reason"

// Held reports whether a worker has the lease.
func (s *ClusterStatus) Held(now time.Time) bool { return s.Holder != "" && now.Before(s.LeaseEnd) }

// MarkSeen records that the cluster was read at a time, and that its Nodes were matched with their machines.
func (s *ClusterStatus) MarkSeen(at, nodesSeen time.Time) {
	if s.Problem.Code == ClusterUnreachable {
		s.Recovered = at
	}
	s.Seen, s.NodesSeen, s.Problem = at, nodesSeen, Reason{}
}

// MarkFailed records why a cycle did not do all its work.
func (s *ClusterStatus) MarkFailed(code, message string) {
	if s.Problem.Code != ClusterUnreachable || code == ClusterUnreachable { // only MarkSeen ends an outage
		s.Problem = Reason{Code: code, Message: fmt.Sprintf("%.800s", message)}
	}
}

// sawAfter reports whether a Node that was initialized by a time, or could have been, would have been noticed.
func (s *ClusterStatus) sawAfter(t time.Time) bool {
	return !s.NodesSeen.Before(t) && !s.NodesSeen.Before(s.Recovered.Add(rejoinTime))
}

// BackOff keeps launches for a shape from being tried again at once. The delay grows with each transient failure in a row.
func (s *ClusterStatus) BackOff(shape string, why Reason, now time.Time) {
	previous, known := s.Backoff[shape]
	if !known && len(s.Backoff) >= maxBackoffs {
		return
	}
	why.Message = truncate(why.Message)
	hasOwnMessage := known && previous.Message != seeOtherPods
	if !hasOwnMessage && len(s.Backoff) >= maxBackoffMessages && s.hasMessageFor(why.Code) {
		why.Message = seeOtherPods
	}
	put(&s.Backoff, shape, why.after(previous, now))
}

func (s *ClusterStatus) hasMessageFor(code string) bool {
	for _, b := range s.Backoff {
		if b.Code == code && b.Message != seeOtherPods {
			return true
		}
	}
	return false
}

// PodReport says where each pending pod will go, or why it has no place.
type PodReport struct {
	Versioned
	Groups []PodGroup `json:"groups,omitempty"`
	// Omitted counts the pods that did not fit in the record.
	Omitted int `json:"omitted,omitempty"`
}

// PodGroup is pending pods that have one place, or one reason.
type PodGroup struct {
	Machine string      `json:"machine,omitempty"`
	Node    string      `json:"node,omitempty"`
	Reason  string      `json:"reason"`
	Message string      `json:"message"`
	Pods    []PodRecord `json:"pods"`
}

// PodRecord names a pod.
type PodRecord struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	Created   time.Time `json:"created"`
}

// SavingsReport says what kept each machine for pods from being moved at the last evaluation.
type SavingsReport struct {
	Versioned
	// Next holds the moves that wait only for a budget or for consolidateAfter.
	Next []Move `json:"next,omitempty"`
	// AwaitBudget lists the machines of those moves that only a budget holds back.
	AwaitBudget []string       `json:"awaitBudget,omitempty"`
	Groups      []BlockedGroup `json:"groups,omitempty"`
	// Omitted counts the machines that did not fit in the record.
	Omitted int `json:"omitted,omitempty"`
	// CannotSurge names pods that a move would evict before their successors start. CannotSurgeOmitted counts the rest.
	CannotSurge        []UnsurgedPod `json:"cannotSurge,omitempty"`
	CannotSurgeOmitted int           `json:"cannotSurgeOmitted,omitempty"`
}

// UnsurgedPod is a pod whose successor cannot start while it runs.
type UnsurgedPod struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Reason    string `json:"reason"`
	Message   string `json:"message"`
}

// BlockedGroup is machines of one pool that stay for one reason.
type BlockedGroup struct {
	Pool     string   `json:"pool"`
	Reason   string   `json:"reason"`
	Message  string   `json:"message"`
	Machines []string `json:"machines"`
}
