package kubesim

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// Custom is an object of a custom resource. Kind only tells the resources' types apart.
// The server has no schemas, so it fills in no default and refuses no field, and it serves a kind even without its CRD.
type Custom[Kind any] struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage `json:"spec,omitempty"`
	Status            json.RawMessage `json:"status,omitempty"`
}

type (
	// NodePool is Karpenter's.
	NodePool = Custom[struct{ NodePool bool }]
	// EC2NodeClass is Karpenter's.
	EC2NodeClass = Custom[struct{ EC2NodeClass bool }]
	// NodeOverlay is Karpenter's.
	NodeOverlay = Custom[struct{ NodeOverlay bool }]
	// NodeClaim is Karpenter's.
	NodeClaim = Custom[struct{ NodeClaim bool }]
	// CapacityBuffer is the one that Karpenter serves.
	CapacityBuffer = Custom[struct{ CapacityBuffer bool }]
	// CRD is the definition of one of those kinds.
	CRD = Custom[struct{ CRD bool }]
)

// DeepCopyObject implements runtime.Object.
func (o *Custom[Kind]) DeepCopyObject() runtime.Object { return copyAsJSON(o) }

type customList[Kind any] struct {
	metav1.TypeMeta
	metav1.ListMeta `json:"metadata"`
	Items           []Custom[Kind] `json:"items"`
}

func (l *customList[Kind]) DeepCopyObject() runtime.Object { return copyAsJSON(l) }

func copyAsJSON[T any](o *T) *T {
	text, err := json.Marshal(o)
	utilruntime.Must(err)
	copied := new(T)
	utilruntime.Must(json.Unmarshal(text, copied))
	return copied
}

func addCustomKinds(s *runtime.Scheme) error {
	addCustom(s, &NodePool{}, "karpenter.sh/v1", "NodePool")
	addCustom(s, &NodeClaim{}, "karpenter.sh/v1", "NodeClaim")
	addCustom(s, &NodeOverlay{}, "karpenter.sh/v1alpha1", "NodeOverlay")
	addCustom(s, &EC2NodeClass{}, "karpenter.k8s.aws/v1", "EC2NodeClass")
	addCustom(s, &CapacityBuffer{}, "autoscaling.x-k8s.io/v1beta1", "CapacityBuffer")
	addCustom(s, &CRD{}, "apiextensions.k8s.io/v1", "CustomResourceDefinition")
	return nil
}

func addCustom[Kind any](s *runtime.Scheme, example *Custom[Kind], apiVersion, kind string) {
	s.AddKnownTypeWithName(schema.FromAPIVersionAndKind(apiVersion, kind), example)
	s.AddKnownTypeWithName(schema.FromAPIVersionAndKind(apiVersion, kind+"List"), &customList[Kind]{})
}
