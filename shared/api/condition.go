package api

import "time"

// ConditionStatus is True, False or Unknown.
type ConditionStatus string

// The statuses of a condition.
const (
	True    ConditionStatus = "True"
	False   ConditionStatus = "False"
	Unknown ConditionStatus = "Unknown"
)

// Condition types. Classes, pools and claims all have Ready.
const (
	Ready = "Ready"

	AMIsReady                 = "AMIsReady"
	CapacityReservationsReady = "CapacityReservationsReady"
	PlacementGroupReady       = "PlacementGroupReady"
	SubnetsReady              = "SubnetsReady"
	SecurityGroupsReady       = "SecurityGroupsReady"
	InstanceProfileReady      = "InstanceProfileReady"
	ValidationSucceeded       = "ValidationSucceeded"

	NodeClassReady          = "NodeClassReady"
	NodeRegistrationHealthy = "NodeRegistrationHealthy"
	// Progressing says whether a static pool can reach its count and finish its roll.
	Progressing = "Progressing"
	// TagsApplied is there, and False, while a tag edit cannot be applied to a pool's machines.
	TagsApplied = "TagsApplied"
	// Terminating says what the deletion of a class or pool is waiting for.
	Terminating = "Terminating"

	Launched = "Launched"
	Drifted  = "Drifted"
	Draining = "Draining"
)

// Condition is one observed fact about an object.
type Condition struct {
	Type               string          `json:"type"`
	Status             ConditionStatus `json:"status"`
	Reason             string          `json:"reason"`
	Message            string          `json:"message"`
	LastTransitionTime time.Time       `json:"lastTransitionTime,omitzero"`
	ObservedGeneration int64           `json:"observedGeneration,omitempty"`
}

// Conditions holds at most one condition of each type.
type Conditions []Condition

// Get returns the condition of a type. One that is absent is Unknown.
func (cs Conditions) Get(conditionType string) Condition {
	for _, c := range cs {
		if c.Type == conditionType {
			return c
		}
	}
	return Condition{Type: conditionType, Status: Unknown, Reason: "AwaitingReconciliation"}
}

// IsTrue reports whether the condition of a type is True.
func (cs Conditions) IsTrue(conditionType string) bool { return cs.Get(conditionType).Status == True }
