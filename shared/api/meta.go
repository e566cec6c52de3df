// Package api holds the manifests that Fleetwright accepts, the objects that it
// reports, and the names of its events. Field names are a contract.
package api

import "time"

// API versions of the kinds.
const (
	NodeClassVersion   = "karpenter.k8s.aws/v1"
	NodePoolVersion    = "karpenter.sh/v1"
	NodeOverlayVersion = "karpenter.sh/v1alpha1"
	FleetwrightVersion = "fleetwright/v1"
)

// Kind names a type of manifest or object.
type Kind string

// The kinds. A NodeClaim is only ever read, or named in a Delete.
const (
	KindNodeClass Kind = "EC2NodeClass"
	KindNodePool  Kind = "NodePool"
	KindRequest   Kind = "CapacityRequest"
	KindNodeClaim Kind = "NodeClaim"
	KindDelete    Kind = "Delete"
	KindSignal    Kind = "Signal"

	KindRunnerProfile Kind = "RunnerProfile"
	KindQuota         Kind = "Quota"
	KindPricing       Kind = "Pricing"
	KindNodeOverlay   Kind = "NodeOverlay"
)

// APIVersion returns the version under which the kind is served.
func (k Kind) APIVersion() string {
	switch k {
	case KindNodeClass:
		return NodeClassVersion
	case KindNodePool, KindNodeClaim:
		return NodePoolVersion
	case KindNodeOverlay:
		return NodeOverlayVersion
	default:
		return FleetwrightVersion
	}
}

// TypeMeta says what a document is.
type TypeMeta struct {
	APIVersion string `json:"apiVersion"`
	Kind       Kind   `json:"kind"`
}

// TypeOf returns the TypeMeta of a kind.
func TypeOf(k Kind) TypeMeta { return TypeMeta{APIVersion: k.APIVersion(), Kind: k} }

// Manifest is a document that can be sent: *EC2NodeClass, *NodePool,
// *RunnerProfile, *Quota, *Pricing, *NodeOverlay, *CapacityRequest, *Delete or *Signal.
type Manifest interface {
	// Ref names the manifest's own kind and what it is about.
	Ref() Ref
}

// Ref names an object.
type Ref struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name"`
}

func (r Ref) String() string { return string(r.Kind) + "/" + r.Name }

// ObjectMeta identifies an object. Senders set the name, labels and annotations.
type ObjectMeta struct {
	Name string `json:"name,omitempty"`
	// GenerateName, on a request with no name, is completed from the message's id.
	GenerateName string            `json:"generateName,omitempty"`
	Labels       map[string]string `json:"labels,omitempty"`
	Annotations  map[string]string `json:"annotations,omitempty"`

	UID               string    `json:"uid,omitempty"`
	Generation        int64     `json:"generation,omitempty"`
	ResourceVersion   string    `json:"resourceVersion,omitempty"`
	CreationTimestamp time.Time `json:"creationTimestamp,omitzero"`
	DeletionTimestamp time.Time `json:"deletionTimestamp,omitzero"`
}
