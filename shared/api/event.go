package api

import (
	"encoding/json"
	"time"
)

// EventSource is the source of every event that Fleetwright sends.
const EventSource = "fleetwright"

// EventType is an event's detail-type.
type EventType string

// Events that Fleetwright reads from its bus. The detail is one manifest.
const (
	SendNodeClass EventType = "Fleetwright NodeClass"
	SendCapacity  EventType = "Fleetwright Capacity"
)

// Events that Fleetwright sends, at least once each. The detail is the object.
const (
	NodeClassApplied     EventType = "EC2NodeClass Applied"
	NodeClassBecameReady EventType = "EC2NodeClass Ready"
	NodeClassNotReady    EventType = "EC2NodeClass NotReady"
	NodeClassChanged     EventType = "EC2NodeClass Changed"
	NodeClassTerminating EventType = "EC2NodeClass Terminating"
	NodeClassDeleted     EventType = "EC2NodeClass Deleted"

	NodePoolApplied     EventType = "NodePool Applied"
	NodePoolReady       EventType = "NodePool Ready"
	NodePoolNotReady    EventType = "NodePool NotReady"
	NodePoolPaused      EventType = "NodePool Paused"
	NodePoolStalled     EventType = "NodePool Stalled"
	NodePoolTerminating EventType = "NodePool Terminating"
	NodePoolDeleted     EventType = "NodePool Deleted"

	RunnerProfileApplied EventType = "RunnerProfile Applied"
	RunnerProfileDeleted EventType = "RunnerProfile Deleted"

	RequestAccepted  EventType = "CapacityRequest Accepted"
	RequestWaiting   EventType = "CapacityRequest Waiting"
	RequestFulfilled EventType = "CapacityRequest Fulfilled"
	RequestDegraded  EventType = "CapacityRequest Degraded"
	RequestRenewed   EventType = "CapacityRequest Renewed"
	RequestExpiring  EventType = "CapacityRequest Expiring"
	RequestFailed    EventType = "CapacityRequest Failed"
	RequestEnded     EventType = "CapacityRequest Ended"
	RequestDeleted   EventType = "CapacityRequest Deleted"

	NodeClaimLaunched          EventType = "NodeClaim Launched"
	NodeClaimReady             EventType = "NodeClaim Ready"
	NodeClaimDrifted           EventType = "NodeClaim Drifted"
	NodeClaimDriftCleared      EventType = "NodeClaim DriftCleared"
	NodeClaimRebalance         EventType = "NodeClaim RebalanceRecommended"
	NodeClaimMaintenance       EventType = "NodeClaim MaintenanceScheduled"
	NodeClaimDrainStuck        EventType = "NodeClaim DrainStuck"
	NodeClaimDraining          EventType = "NodeClaim Draining"
	NodeClaimTerminationFailed EventType = "NodeClaim TerminationFailed"
	NodeClaimTerminated        EventType = "NodeClaim Terminated"

	// MessageRejected has a Rejection as its detail.
	MessageRejected EventType = "Message Rejected"
	// InstanceOrphaned and InstanceUnknown have a Stray as their detail.
	InstanceOrphaned EventType = "Instance Orphaned"
	InstanceUnknown  EventType = "Instance Unknown"
)

// Event is a stored change of state.
type Event struct {
	ID     string          `json:"id"`
	Time   time.Time       `json:"time"`
	Type   EventType       `json:"detail-type"`
	Name   string          `json:"name"`
	Detail json.RawMessage `json:"detail"`
}

// Rejection says why a message went to the dead-letter queue.
type Rejection struct {
	MessageID string `json:"messageID"`
	Queue     string `json:"queue"`
	Reason    string `json:"reason"`
}

// Stray is a machine that has this deployment's tags and no claim.
type Stray struct {
	InstanceID string `json:"instanceID"`
	Launch     string `json:"launch"`
	Message    string `json:"message"`
}
