package audit

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

// MaxPods is the most that Kubernetes supports in a cluster.
const MaxPods = 150_000

// ErrTooManyPods refuses an inventory past MaxPods.
var ErrTooManyPods = fmt.Errorf("there are more pods than the limit of %d,%03d\n  audit one cluster at a time, and delete its finished pods", MaxPods/1000, MaxPods%1000)

// Inventory is what has been read of a cluster, and of the user's files.
type Inventory struct {
	Unknown []Unknown

	// cluster trims the pods, and is today's.
	cluster *scheduling.Cluster
	// pods names all that were read, finished or not.
	pods map[types.NamespacedName]bool
	// templates holds those of the Deployments, until findSuccessors has used them.
	templates map[types.NamespacedName]*corev1.PodTemplateSpec
	// namespaces and budgets count those that were read.
	namespaces, budgets int
	// shared holds the objects that every simulation needs, and daemonSets the names of those among them.
	shared     []runtime.Object
	daemonSets map[types.NamespacedName]bool
	// public names the Nodes that have a public address.
	public map[string]bool
	configuration
}

// NewInventory returns an empty one.
func NewInventory() *Inventory {
	return &Inventory{
		cluster: scheduling.NewCluster(), pods: map[types.NamespacedName]bool{}, templates: map[types.NamespacedName]*corev1.PodTemplateSpec{},
		daemonSets: map[types.NamespacedName]bool{}, public: map[string]bool{}, configuration: newConfiguration(),
	}
}

// Add takes in one of Kubernetes' objects, which must not change afterwards. One that is added twice counts once.
func (in *Inventory) Add(object runtime.Object) error {
	switch o := object.(type) {
	case *corev1.Pod:
		if in.pods[nameOf(o)] = true; len(in.pods) > MaxPods {
			return ErrTooManyPods
		}
	case *corev1.Node:
		in.public[o.Name] = slices.ContainsFunc(o.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Type == corev1.NodeExternalIP })
	case *policyv1.PodDisruptionBudget: // a simulation takes only those of its own pods, and so with Deployments
		in.budgets++
	case *appsv1.Deployment:
		in.templates[nameOf(o)] = &o.Spec.Template
	case *appsv1.StatefulSet: // only findSuccessors needs it
	case *corev1.Namespace:
		in.namespaces++
		in.shared = append(in.shared, o)
	case *appsv1.DaemonSet:
		in.daemonSets[nameOf(o)] = true
		in.shared = append(in.shared, o)
	default:
		in.shared = append(in.shared, o)
	}
	in.cluster.Set(object)
	return nil
}

func nameOf(o metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: o.GetNamespace(), Name: o.GetName()}
}

// Pods counts them all.
func (in *Inventory) Pods() int { return len(in.pods) }

// Nodes counts them all.
func (in *Inventory) Nodes() int { return len(in.public) }

// HasManifests reports whether a pool, a class, an overlay or a Pricing has been read.
func (in *Inventory) HasManifests() bool { return len(in.stored)+len(in.typed)+len(in.unsupported) > 0 }

// CheckDump adds to Unknown what a dump seems to lack. It would otherwise pass for a cluster that has much to save.
func (in *Inventory) CheckDump() {
	namespaces := map[string]bool{}
	for name := range in.pods {
		namespaces[name.Namespace] = true
	}
	switch len(namespaces) {
	case 0:
		in.Unknown = append(in.Unknown, Unknown{"pods", "the dump has none, so every Node looks empty"})
	case 1:
		in.Unknown = append(in.Unknown, Unknown{"pods", "the dump has those of only one namespace, as when kubectl lacks -A"})
	}
	if in.namespaces+in.budgets == 0 { // every cluster has Namespaces
		in.Unknown = append(in.Unknown, Unknown{"poddisruptionbudgets", "the dump lacks some kinds, so a budget may forbid some of the saving"})
	}
}

// Region returns that of the Nodes, or "" if none says.
func (in *Inventory) Region() string {
	for _, n := range in.cluster.Nodes() {
		if region := n.Labels[requirement.Region]; len(validation.IsDNS1123Label(region)) == 0 { // it becomes part of a host's name
			return region
		}
	}
	return ""
}

// inferDaemonSet stands in for a DaemonSet that was not read. Without it, new Nodes would seem to have more room than they do.
func (in *Inventory) inferDaemonSet(pod *scheduling.Pod) {
	name := types.NamespacedName{Namespace: pod.Namespace, Name: workloadOf(pod).name}
	if in.daemonSets[name] {
		return
	}
	d := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}}
	d.Spec.Template.Labels, d.Spec.Template.Spec = pod.Labels, pod.Spec
	d.Spec.Template.Spec.NodeName = ""
	_ = in.Add(d) // only a pod is ever refused
}
