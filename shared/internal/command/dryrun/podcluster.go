package dryrun

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/workload"
)

// clusterBuilder fills a cluster with a set's objects.
type clusterBuilder struct {
	*workload.Set
	cluster *scheduling.Cluster
	claims  map[types.NamespacedName]*corev1.PersistentVolumeClaim
	volumes map[string]bool
}

// clusterOf returns a cluster with no Nodes in which the set's pods are pending, and the object of each of their shapes.
func clusterOf(s *workload.Set) (*scheduling.Cluster, map[string]api.Ref) {
	b := clusterBuilder{Set: s, cluster: scheduling.NewCluster(), claims: map[types.NamespacedName]*corev1.PersistentVolumeClaim{}, volumes: map[string]bool{}}
	for _, o := range s.LimitRanges {
		b.cluster.Set(o)
	}
	for _, o := range s.RuntimeClasses {
		b.cluster.Set(o)
	}
	for _, o := range s.Volumes {
		b.cluster.Set(o)
		b.volumes[o.Name] = true
	}
	for _, o := range s.Claims {
		b.claims[types.NamespacedName{Namespace: o.Namespace, Name: o.Name}] = o
	}
	refs, workloads, names := map[string]api.Ref{}, s.Workloads(), map[string]int{}
	for _, w := range workloads {
		names[w.Name]++
	}
	for i, w := range workloads {
		b.cluster.Set(namespace(w.Namespace, nil))
		ref := api.Ref{Kind: api.Kind(w.Kind), Name: w.Name}
		if names[w.Name] > 1 {
			ref.Name = fmt.Sprintf("%s/%s/%s", w.Namespace, w.Kind, w.Name)
		}
		for _, shape := range b.add(&w, i) {
			refs[shape] = ref
		}
	}
	for _, n := range s.Namespaces {
		b.cluster.Set(namespace(n.Name, n.Labels))
	}
	return b.cluster, refs
}

func namespace(name string, labels map[string]string) *corev1.Namespace {
	all := map[string]string{corev1.LabelMetadataName: name}
	maps.Copy(all, labels)
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: all}}
}

// add adds the workload at an index, and returns the shape of each of its pods.
func (b *clusterBuilder) add(w *workload.Workload, index int) (shapes []string) {
	if w.Kind == "DaemonSet" {
		b.cluster.Set(&appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name}, Spec: appsv1.DaemonSetSpec{Template: w.Template}})
		return nil
	}
	model := b.pendingPod(w, index)
	for i := range model.Spec.Volumes {
		b.assumeVolume(w.Namespace, &model.Spec.Volumes[i])
	}
	for replica := range w.Replicas {
		pod := *model
		pod.Name = fmt.Sprintf("%d-%d", index, replica)
		b.mountOwnClaims(&pod, w, replica)
		b.cluster.Set(&pod)
		shapes = append(shapes, b.cluster.Pod(pod.Namespace, pod.Name).Shape)
	}
	return shapes
}

// pendingPod returns a pod of the workload at an index. Earlier workloads are older, and so come first under limits.
func (b *clusterBuilder) pendingPod(w *workload.Workload, index int) *corev1.Pod {
	pod, owner := b.cluster.PodOf(w.Namespace, &w.Template), metav1.OwnerReference{Kind: w.Kind, Name: fmt.Sprint(index)}
	if w.Kind == "Deployment" {
		owner.Kind = "ReplicaSet"
	}
	pod.ObjectMeta = metav1.ObjectMeta{
		Namespace: w.Namespace, Labels: pod.Labels, CreationTimestamp: metav1.NewTime(time.Unix(int64(index), 0)), OwnerReferences: []metav1.OwnerReference{owner},
	}
	pod.Spec.NodeName, pod.Spec.SchedulingGates = "", nil
	pod.Spec.Priority = cmp.Or(pod.Spec.Priority, new(b.priorityOf(pod.Spec.PriorityClassName)))
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable}}
	return pod
}

// systemPriorities are the PriorityClasses that every cluster has.
var systemPriorities = map[string]int32{"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}

func (b *clusterBuilder) priorityOf(className string) int32 {
	for _, class := range b.PriorityClasses {
		if class.Name == className || className == "" && class.GlobalDefault {
			return class.Value
		}
	}
	return systemPriorities[className]
}

// mountOwnClaims gives a StatefulSet's pod those of its claims that exist already.
func (b *clusterBuilder) mountOwnClaims(pod *corev1.Pod, w *workload.Workload, replica int) {
	for i, v := range pod.Spec.Volumes {
		name := fmt.Sprintf("%s-%s-%d", v.Name, w.Name, w.FirstOrdinal+replica)
		if slices.Contains(w.ClaimTemplates, v.Name) && b.claims[types.NamespacedName{Namespace: w.Namespace, Name: name}] != nil {
			pod.Spec.Volumes = slices.Clone(pod.Spec.Volumes)
			pod.Spec.Volumes[i].VolumeSource = corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}
			b.assumeVolume(w.Namespace, &pod.Spec.Volumes[i])
		}
	}
}

// assumeVolume supposes that a volume is made where its pod lands, unless its claim is bound to one of the set's.
func (b *clusterBuilder) assumeVolume(namespace string, v *corev1.Volume) {
	if v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil {
		spec := &v.Ephemeral.VolumeClaimTemplate.Spec
		spec.StorageClassName, spec.VolumeName = b.assumeClass(spec.StorageClassName), ""
	}
	if v.PersistentVolumeClaim == nil {
		return
	}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: v.PersistentVolumeClaim.ClaimName}}
	if given := b.claims[types.NamespacedName{Namespace: namespace, Name: claim.Name}]; given != nil {
		claim.Spec = given.Spec
	}
	if !b.volumes[claim.Spec.VolumeName] {
		claim.Spec.StorageClassName, claim.Spec.VolumeName = b.assumeClass(claim.Spec.StorageClassName), ""
	}
	b.cluster.Set(claim)
}

// assumeClass adds a claim's class, which is on EBS unless the set has it, and returns its name.
func (b *clusterBuilder) assumeClass(name *string) *string {
	class := storagev1.StorageClass{Provisioner: "ebs.csi.aws.com"}
	class.Name = *cmp.Or(name, new(""))
	for _, given := range b.StorageClasses {
		if given.Name == class.Name || name == nil && given.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" {
			class = *given
		}
	}
	class.VolumeBindingMode = new(storagev1.VolumeBindingWaitForFirstConsumer)
	b.cluster.Set(&class)
	return &class.Name
}
