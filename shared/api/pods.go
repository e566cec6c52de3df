package api

import "time"

// What Fleetwright reads and writes in a cluster, besides Karpenter's own labels.
const (
	// AnnotationPods, set to "false" on a pool, keeps pending pods from using it.
	AnnotationPods = "fleetwright/pods"
	// AnnotationSurge, set to "false" on a pod or a pool, has pods evicted without waiting for their successors.
	AnnotationSurge = "fleetwright/surge"
	// AnnotationReleasedFrom names the ReplicaSet of a pod that goes on running outside it until its successor is ready.
	AnnotationReleasedFrom = "fleetwright/released-from"
	// LabelDeployment is on each Node of a deployment that has pods on.
	LabelDeployment = "fleetwright/deployment"
	// TaintUnbound keeps kube-scheduler off a new Node until the pods that it was bought for are bound.
	TaintUnbound = "fleetwright/unbound"
	// TaintOutdated marks a Node that we have cordoned because it is soon to be replaced.
	TaintOutdated = "fleetwright/outdated"
)

// Events about moves. The detail is the Move.
const (
	// MoveStarted is sent before any replacement is launched.
	MoveStarted EventType = "Move Started"
	// MoveDraining is sent when room is ready and the first pod is about to be evicted. The move is not undone after it.
	MoveDraining EventType = "Move Draining"
	MoveUndone   EventType = "Move Undone"
)

// AnnotationDisplacedFrom is on a machine that a move launched because a heavier pool could not. It names that pool.
const AnnotationDisplacedFrom = "fleetwright/displaced-from"

// Move ends some of a pool's machines by our own choice, once there is room for their work.
type Move struct {
	ID       string `json:"id,omitempty"`
	NodePool string `json:"nodePool"`
	// Reason is Empty, Underutilized, Drifted, DaemonSetDoesNotFit, Displaced, Expired, ScheduledMaintenance, Unhealthy, ScaledDown, Unwanted or Deleted.
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	Started time.Time `json:"started,omitzero"`
	// Machines are the instances to end, and Replacements counts those that are launched for their work.
	Machines     []string `json:"machines"`
	Replacements int      `json:"replacements"`
	// HourlyPrice is the list price of Machines at launch. HourlySavings is what the bill falls by, disks and commitments included.
	HourlyPrice   Price `json:"hourlyPrice"`
	HourlySavings Price `json:"hourlySavings"`
}
