package karpenter

import (
	"bytes"
	"cmp"
	"path"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fleetwright/fleetwright/shared/api"
)

// ActiveCapacity is the one strategy of a CapacityBuffer that there is: machines that run.
const ActiveCapacity = "buffer.x-k8s.io/active-capacity"

// A CapacityBuffer's condition types.
const (
	ReadyForProvisioning = "ReadyForProvisioning"
	Provisioning         = "Provisioning"
)

// CapacityBuffer asks for spare room for pods like those of a PodTemplate or a workload in its namespace.
type CapacityBuffer struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Spec              BufferSpec   `json:"spec"`
	Status            BufferStatus `json:"status,omitzero"`
}

// BufferSpec has one of the two references.
type BufferSpec struct {
	ProvisioningStrategy string            `json:"provisioningStrategy,omitempty"`
	PodTemplateRef       *LocalRef         `json:"podTemplateRef,omitempty"`
	ScalableRef          *ScalableRef      `json:"scalableRef,omitempty"`
	Replicas             *int              `json:"replicas,omitempty"`
	Percentage           *int              `json:"percentage,omitempty"`
	Limits               map[string]Amount `json:"limits,omitempty"`
}

// Amount is a quantity that has not been parsed, so that a malformed one does not keep a whole list from being read.
type Amount api.Quantity

// UnmarshalJSON takes a number or a string.
func (a *Amount) UnmarshalJSON(text []byte) error {
	*a = Amount(bytes.Trim(text, `"`))
	return nil
}

// LocalRef names an object in the same namespace.
type LocalRef struct {
	Name string `json:"name"`
}

// ScalableRef names a workload in the same namespace.
type ScalableRef struct {
	APIGroup string `json:"apiGroup,omitempty"`
	Kind     string `json:"kind"`
	Name     string `json:"name"`
}

// BufferStatus is what a CapacityBuffer resolves to.
type BufferStatus struct {
	Conditions            api.Conditions `json:"conditions,omitempty"`
	Replicas              *int           `json:"replicas,omitempty"`
	PodTemplateRef        *LocalRef      `json:"podTemplateRef,omitempty"`
	PodTemplateGeneration *int64         `json:"podTemplateGeneration,omitempty"`
	ProvisioningStrategy  string         `json:"provisioningStrategy,omitempty"`
}

// Path returns the buffer's own.
func (b *CapacityBuffer) Path() string {
	return "/apis/" + CapacityBuffers.APIVersion() + "/namespaces/" + b.Namespace + "/" + CapacityBuffers.Plural + "/" + b.Name
}

// PodTemplates is the resource that podTemplateRef names.
var PodTemplates = Resource{Kind: "PodTemplate", Version: "v1", Plural: "podtemplates"}

// BufferSources lists the resources that a buffer may take its pods from.
var BufferSources = []Resource{
	PodTemplates, {"Deployment", "apps", "v1", "deployments"}, {"StatefulSet", "apps", "v1", "statefulsets"}, {"ReplicaSet", "apps", "v1", "replicasets"},
}

// Source names the object that a buffer takes its pods from.
type Source struct {
	Resource        Resource
	Namespace, Name string
}

// Source is zero if the buffer names none that is supported. The name is checked, as it becomes part of a path.
func (b *CapacityBuffer) Source() Source {
	if source := b.named(); len(validation.IsDNS1123Subdomain(source.Name)) == 0 {
		return source
	}
	return Source{}
}

func (b *CapacityBuffer) named() Source {
	if ref := b.Spec.PodTemplateRef; ref != nil {
		return Source{PodTemplates, b.Namespace, ref.Name}
	}
	for _, r := range BufferSources {
		if ref := b.Spec.ScalableRef; ref != nil && r != PodTemplates && ref.Kind == string(r.Kind) && (ref.APIGroup == "" || ref.APIGroup == r.Group) {
			return Source{r, b.Namespace, ref.Name}
		}
	}
	return Source{}
}

// Path returns the source's own.
func (s Source) Path() string {
	return path.Join(path.Dir(s.Resource.Path()), "namespaces", s.Namespace, s.Resource.Plural, s.Name)
}

// SourceObject is a PodTemplate, which has the Template, or a workload, which has the Spec.
type SourceObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Template          *corev1.PodTemplateSpec `json:"template"`
	Spec              struct {
		Replicas *int                   `json:"replicas"`
		Template corev1.PodTemplateSpec `json:"template"`
	} `json:"spec"`
}

// PodTemplate returns the template of either kind.
func (o *SourceObject) PodTemplate() *corev1.PodTemplateSpec {
	return cmp.Or(o.Template, &o.Spec.Template)
}

// Replicas returns a workload's.
func (o *SourceObject) Replicas() int { return *cmp.Or(o.Spec.Replicas, new(1)) }

// Buffers is a cluster's CapacityBuffers, and those of their sources that exist.
type Buffers struct {
	// CRD is the UID of their definition. It is empty if that is missing or is being deleted.
	CRD     string
	Objects []*CapacityBuffer
	Sources map[Source]*SourceObject
}
