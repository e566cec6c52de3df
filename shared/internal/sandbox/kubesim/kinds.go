package kubesim

import (
	"fmt"
	"reflect"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// Object is a pointer to one of the API's types.
type Object interface {
	runtime.Object
	metav1.Object
}

var (
	scheme = newScheme()
	codecs = serializer.NewCodecFactory(scheme, serializer.EnableStrict).WithoutConversion()
)

func newScheme() *runtime.Scheme {
	s := runtime.NewScheme()
	groups := runtime.NewSchemeBuilder(corev1.AddToScheme, appsv1.AddToScheme, nodev1.AddToScheme, policyv1.AddToScheme, storagev1.AddToScheme, rbacv1.AddToScheme)
	groups.Register(coordinationv1.AddToScheme, admissionv1.AddToScheme, authorizationv1.AddToScheme, addCustomKinds)
	utilruntime.Must(groups.AddToScheme(s))
	return s
}

// kind is a resource that the server has.
type kind struct {
	schema.GroupVersionKind
	resource schema.GroupResource
	scope    scope
	goType   reflect.Type
}

type scope bool

const (
	namespaced  scope = true
	clusterWide scope = false
)

var kinds = []*kind{
	newKind(&corev1.Pod{}, "pods", namespaced),
	newKind(&corev1.Node{}, "nodes", clusterWide),
	newKind(&corev1.Event{}, "events", namespaced),
	newKind(&corev1.PersistentVolume{}, "persistentvolumes", clusterWide),
	newKind(&corev1.PersistentVolumeClaim{}, "persistentvolumeclaims", namespaced),
	newKind(&appsv1.Deployment{}, "deployments", namespaced),
	newKind(&appsv1.DaemonSet{}, "daemonsets", namespaced),
	newKind(&appsv1.ReplicaSet{}, "replicasets", namespaced),
	newKind(&appsv1.StatefulSet{}, "statefulsets", namespaced),
	newKind(&corev1.LimitRange{}, "limitranges", namespaced),
	newKind(&nodev1.RuntimeClass{}, "runtimeclasses", clusterWide),
	newKind(&policyv1.PodDisruptionBudget{}, "poddisruptionbudgets", namespaced),
	newKind(&storagev1.StorageClass{}, "storageclasses", clusterWide),
	newKind(&storagev1.CSINode{}, "csinodes", clusterWide),
	newKind(&storagev1.VolumeAttachment{}, "volumeattachments", clusterWide),
	newKind(&rbacv1.ClusterRole{}, "clusterroles", clusterWide),
	newKind(&rbacv1.ClusterRoleBinding{}, "clusterrolebindings", clusterWide),
	newKind(&coordinationv1.Lease{}, "leases", namespaced),
	newKind(&CRD{}, "customresourcedefinitions", clusterWide),
	newKind(&EC2NodeClass{}, "ec2nodeclasses", clusterWide),
	newKind(&NodePool{}, "nodepools", clusterWide),
	newKind(&NodeOverlay{}, "nodeoverlays", clusterWide),
	newKind(&NodeClaim{}, "nodeclaims", clusterWide),
	newKind(&CapacityBuffer{}, "capacitybuffers", namespaced),
	newKind(&corev1.PodTemplate{}, "podtemplates", namespaced),
	newKind(&corev1.ResourceQuota{}, "resourcequotas", namespaced),
	newKind(&authorizationv1.SelfSubjectAccessReview{}, "selfsubjectaccessreviews", clusterWide),
	newKind(&admissionv1.ValidatingAdmissionPolicy{}, "validatingadmissionpolicies", clusterWide), // stored, and not enforced
	newKind(&admissionv1.ValidatingAdmissionPolicyBinding{}, "validatingadmissionpolicybindings", clusterWide),
	newKind(&corev1.Namespace{}, "namespaces", clusterWide), // last, since its paths begin those of others
}

func newKind(example Object, resource string, s scope) *kind {
	names, _, err := scheme.ObjectKinds(example)
	utilruntime.Must(err)
	return &kind{names[0], schema.GroupResource{Group: names[0].Group, Resource: resource}, s, reflect.TypeOf(example)}
}

// findKind returns nil for a type that is not served.
func findKind(o runtime.Object) *kind {
	for _, k := range kinds {
		if k.goType == reflect.TypeOf(o) {
			return k
		}
	}
	return nil
}

func kindOf(o Object) *kind {
	k := findKind(o)
	if k == nil {
		panic(fmt.Sprintf("kubesim: %T is not simulated", o))
	}
	return k
}

func (k *kind) newObject() Object { return reflect.New(k.goType.Elem()).Interface().(Object) }

// fieldsOf returns what a field selector can name.
func fieldsOf(o Object) fields.Set {
	set := fields.Set{"metadata.name": o.GetName(), "metadata.namespace": o.GetNamespace()}
	if pod, ok := o.(*corev1.Pod); ok {
		set["spec.nodeName"], set["status.phase"] = pod.Spec.NodeName, string(pod.Status.Phase)
	}
	return set
}
