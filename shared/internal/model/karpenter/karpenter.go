// Package karpenter describes Karpenter's objects as a cluster holds them, and the names by which Karpenter knows its own.
package karpenter

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
)

// LeaseName names Karpenter's leader Lease. Whoever holds it serves the cluster's NodePools.
const LeaseName = "karpenter-leader-election"

// Karpenter's finalizers. The first is on NodeClaims and their Nodes.
const (
	Finalizer      = "karpenter.sh/termination"
	ClassFinalizer = "karpenter.k8s.aws/termination"
)

// AnnotationProfile names a NodeClaim's instance profile. Karpenter keeps the profiles that its claims name.
const AnnotationProfile = "karpenter.k8s.aws/instance-profile-name"

// Condition types that only the cluster's NodeClaims have.
const (
	Registered          = "Registered"
	Initialized         = "Initialized"
	Consolidatable      = "Consolidatable"
	Drained             = "Drained"
	InstanceTerminating = "InstanceTerminating"
	DisruptionReason    = "DisruptionReason"
)

// The EC2 tags by which Karpenter, and its IAM policy, know a machine.
const (
	TagNodePool  = "karpenter.sh/nodepool"
	TagNodeClass = "karpenter.k8s.aws/ec2nodeclass"
	TagNodeClaim = "karpenter.sh/nodeclaim"
	TagCluster   = "eks:eks-cluster-name"
)

// Tags returns those of a machine that has a NodeClaim.
func Tags(cluster, class, pool, claim string) map[string]string {
	return map[string]string{TagCluster: cluster, TagNodeClass: class, TagNodePool: pool, TagNodeClaim: claim}
}

// Resource is one of the custom resources.
type Resource struct {
	Kind                   api.Kind
	Group, Version, Plural string
}

// The resources.
var (
	NodeClasses     = Resource{api.KindNodeClass, "karpenter.k8s.aws", "v1", "ec2nodeclasses"}
	NodePools       = Resource{api.KindNodePool, "karpenter.sh", "v1", "nodepools"}
	NodeOverlays    = Resource{api.KindNodeOverlay, "karpenter.sh", "v1alpha1", "nodeoverlays"}
	NodeClaims      = Resource{api.KindNodeClaim, "karpenter.sh", "v1", "nodeclaims"}
	CapacityBuffers = Resource{"CapacityBuffer", "autoscaling.x-k8s.io", "v1beta1", "capacitybuffers"}
)

// Configuration lists the resources that come in from the cluster. Classes are first, since pools name them.
var Configuration = []Resource{NodeClasses, NodePools, NodeOverlays}

// Served lists all the resources that are served, but for CapacityBuffers, which alone have namespaces.
var Served = append(slices.Clip(Configuration), NodeClaims)

// ResourceOf returns the resource of one of the served kinds.
func ResourceOf(kind api.Kind) Resource {
	return Served[slices.IndexFunc(Served, func(r Resource) bool { return r.Kind == kind })]
}

// CRD names the resource's CustomResourceDefinition.
func (r Resource) CRD() string { return r.Plural + "." + r.Group }

// APIVersion is that of the resource's objects.
func (r Resource) APIVersion() string { return r.Group + "/" + r.Version }

// Path returns the path of the collection.
func (r Resource) Path() string {
	if r.Group == "" {
		return "/api/" + r.Version + "/" + r.Plural
	}
	return "/apis/" + r.APIVersion() + "/" + r.Plural
}

// PathOf returns the path of one object.
func (r Resource) PathOf(name string) string { return r.Path() + "/" + name }

// IsEC2NodeClass is false for the classes of EKS Auto Mode, whose pools and claims share Karpenter's CRDs.
func IsEC2NodeClass(ref api.NodeClassRef) bool {
	return ref.Group == NodeClasses.Group && ref.Kind == NodeClasses.Kind
}
