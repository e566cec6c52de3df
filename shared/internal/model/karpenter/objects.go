package karpenter

import (
	"encoding/json"
	"path"
	"regexp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fleetwright/fleetwright/shared/api"
)

// Object is a NodePool, an EC2NodeClass or a NodeOverlay. Its spec stays as it was written, for the manifest reader to judge.
type Object struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage `json:"spec,omitempty"`
	Status            Status          `json:"status,omitzero"`
}

// Ref names the object.
func (o *Object) Ref() api.Ref { return api.Ref{Kind: api.Kind(o.Kind), Name: o.Name} }

// IsServed is false for a pool whose class is not an EC2NodeClass.
func (o *Object) IsServed() bool {
	var pool struct {
		Template struct {
			Spec struct {
				NodeClassRef api.NodeClassRef `json:"nodeClassRef"`
			} `json:"spec"`
		} `json:"template"`
	}
	return o.Ref().Kind != api.KindNodePool || json.Unmarshal(o.Spec, &pool) == nil && IsEC2NodeClass(pool.Template.Spec.NodeClassRef)
}

// Status has the fields that Karpenter's CRDs keep. An overlay has only the conditions.
type Status struct {
	Conditions api.Conditions `json:"conditions,omitempty"`
	PoolStatus
	ClassStatus
}

// PoolStatus is the rest of a NodePool's status. The scale subresource reads Nodes.
type PoolStatus struct {
	Resources                   api.Resources `json:"resources,omitempty"`
	Nodes                       *int          `json:"nodes,omitempty"`
	NodeClassObservedGeneration int64         `json:"nodeClassObservedGeneration,omitempty"`
}

// ClassStatus is the rest of an EC2NodeClass's status.
type ClassStatus struct {
	Subnets              []Subnet            `json:"subnets,omitempty"`
	SecurityGroups       []api.SecurityGroup `json:"securityGroups,omitempty"`
	AMIs                 []AMI               `json:"amis,omitempty"`
	CapacityReservations []Reservation       `json:"capacityReservations,omitempty"`
	InstanceProfile      string              `json:"instanceProfile,omitempty"`
}

// Subnet is a resolved subnet.
type Subnet struct {
	ID     string `json:"id"`
	Zone   string `json:"zone"`
	ZoneID string `json:"zoneID,omitempty"`
}

// AMI is a resolved image.
type AMI struct {
	ID           string            `json:"id"`
	Name         string            `json:"name,omitempty"`
	Deprecated   bool              `json:"deprecated,omitempty"`
	Requirements []api.Requirement `json:"requirements"`
}

// Reservation is a resolved capacity reservation.
type Reservation struct {
	ID                    string      `json:"id"`
	AvailabilityZone      string      `json:"availabilityZone"`
	InstanceType          string      `json:"instanceType"`
	InstanceMatchCriteria string      `json:"instanceMatchCriteria"`
	OwnerID               string      `json:"ownerID"`
	EndTime               metav1.Time `json:"endTime,omitzero"`
	ReservationType       string      `json:"reservationType,omitempty"`
	Interruptible         bool        `json:"interruptible,omitempty"`
	State                 string      `json:"state,omitempty"`
}

// NodeClaim is the cluster's object for a machine.
type NodeClaim struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Spec              ClaimSpec   `json:"spec"`
	Status            ClaimStatus `json:"status,omitzero"`
}

// ClaimSpec cannot be edited.
type ClaimSpec struct {
	NodeClassRef           api.NodeClassRef  `json:"nodeClassRef"`
	Requirements           []api.Requirement `json:"requirements"`
	Resources              ClaimResources    `json:"resources,omitzero"`
	Taints                 []api.Taint       `json:"taints,omitempty"`
	StartupTaints          []api.Taint       `json:"startupTaints,omitempty"`
	ExpireAfter            api.Duration      `json:"expireAfter,omitempty"`
	TerminationGracePeriod api.Duration      `json:"terminationGracePeriod,omitempty"`
}

// ClaimResources is the least that a machine must have for pods.
type ClaimResources struct {
	Requests map[string]intstr.IntOrString `json:"requests,omitempty"`
}

// ClaimStatus describes the machine.
type ClaimStatus struct {
	Conditions  api.Conditions `json:"conditions,omitempty"`
	ProviderID  string         `json:"providerID,omitempty"`
	ImageID     string         `json:"imageID,omitempty"`
	NodeName    string         `json:"nodeName,omitempty"`
	Capacity    api.Resources  `json:"capacity,omitempty"`
	Allocatable api.Resources  `json:"allocatable,omitempty"`
}

var instanceID = regexp.MustCompile(`^i-[0-9a-f]{17}$`)

// InstanceID is empty until the claim has a machine. One that we made is named after its machine, even before it has a status.
func (c *NodeClaim) InstanceID() string {
	switch {
	case c.Status.ProviderID != "":
		return path.Base(c.Status.ProviderID)
	case c.Labels[api.LabelNodePool] != "" && instanceID.MatchString(c.Name):
		return c.Name
	}
	return ""
}

// Pool returns the reference to the NodePool that owns the claim, or nil.
func (c *NodeClaim) Pool() *metav1.OwnerReference {
	for _, owner := range c.OwnerReferences {
		if owner.Kind == string(api.KindNodePool) {
			return &owner
		}
	}
	return nil
}

// Owner returns a reference to an object, as Karpenter writes one.
func (r Resource) Owner(o metav1.Object) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: r.APIVersion(), Kind: string(r.Kind), Name: o.GetName(), UID: o.GetUID(), BlockOwnerDeletion: new(true)}
}
