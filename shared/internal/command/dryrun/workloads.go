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

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/workload"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// priceWorkloads launches for the workloads' pods, as though they were all pending in a cluster that has nothing else.
func (r *dryRun) priceWorkloads(set *workload.Set) {
	if set == nil {
		return
	}
	cluster, refs := clusterOf(set)
	plan := scheduling.Schedule(r.planner, r.tx, scheduling.Input{Cluster: cluster})
	launches, price := len(r.Launches), r.HourlyPrice
	for _, d := range plan.Demands {
		r.launchForPods(d, refs)
	}
	r.podLaunches, r.PodsHourlyPrice = len(r.Launches)-launches, r.HourlyPrice-price

	unplaced := map[string]int{}
	for _, u := range plan.Unplaced {
		unplaced[u.Pod.Shape]++
	}
	for _, u := range plan.Unplaced {
		r.podsWait(refs[u.Pod.Shape], unplaced[u.Pod.Shape], u.Reason)
		delete(unplaced, u.Pod.Shape)
	}
}

// launchForPods makes as many calls as a demand takes. refs holds each shape's object.
func (r *dryRun) launchForPods(d provisioning.Demand, refs map[string]api.Ref) {
	shapes := d.Replicas
	d.Replicas = map[string]int{}
	each := 0
	for shape, count := range shapes {
		d.Replicas[refs[shape].Name] += count
		each += count
	}
	for d.Count > 0 {
		l, why := r.planner.Next(r.tx, d)
		if l == nil {
			for _, shape := range slices.Sorted(maps.Keys(shapes)) {
				r.podsWait(refs[shape], d.Count*shapes[shape], why)
			}
			return
		}
		launched := len(r.assumeLaunched(l, ""))
		d.Count -= launched
		r.Pods += launched * each
	}
}

func (r *dryRun) podsWait(ref api.Ref, count int, why state.Reason) {
	if count > 0 {
		r.Waiting = append(r.Waiting, Wait{ref, why.Code, fmt.Sprintf("%s would stay pending: %s", plural.Count(count, "pod"), why.Message)})
	}
}

// clusterOf returns a cluster in which the set's pods are pending, and the object of each of their shapes.
func clusterOf(set *workload.Set) (*scheduling.Cluster, map[string]api.Ref) {
	cluster, refs, workloads := scheduling.NewCluster(), map[string]api.Ref{}, set.Workloads()
	names := map[string]int{}
	for _, w := range workloads {
		names[w.Name]++
	}
	for i, w := range workloads {
		meta := metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name}
		cluster.Set(namespace(w.Namespace, nil))
		if w.Kind == "DaemonSet" {
			cluster.Set(&appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Template: w.Template}})
			continue
		}
		ref := api.Ref{Kind: api.Kind(w.Kind), Name: w.Name}
		if names[w.Name] > 1 {
			ref.Name = fmt.Sprintf("%s/%s/%s", w.Namespace, w.Kind, w.Name)
		}
		pod := pendingPod(cluster.PodOf(w.Namespace, &w.Template), meta, i)
		assumeVolumes(cluster, set, pod)
		for replica := range w.Replicas {
			named := *pod
			named.Name = fmt.Sprintf("%d-%d", i, replica)
			cluster.Set(&named)
			refs[cluster.Pod(named.Namespace, named.Name).Shape] = ref
		}
	}
	for _, n := range set.Namespaces {
		cluster.Set(namespace(n.Name, n.Labels))
	}
	return cluster, refs
}

func namespace(name string, labels map[string]string) *corev1.Namespace {
	all := map[string]string{corev1.LabelMetadataName: name}
	maps.Copy(all, labels)
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: all}}
}

// pendingPod returns a pod of the workload at an index. Earlier workloads are older, and so come first under limits.
func pendingPod(pod *corev1.Pod, meta metav1.ObjectMeta, index int) *corev1.Pod {
	pod.ObjectMeta = metav1.ObjectMeta{
		Namespace: meta.Namespace, Labels: pod.Labels, CreationTimestamp: metav1.NewTime(time.Unix(int64(index), 0)),
		OwnerReferences: []metav1.OwnerReference{{Name: fmt.Sprint(index)}},
	}
	pod.Spec.NodeName, pod.Spec.SchedulingGates = "", nil
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable}}
	return pod
}

// assumeVolumes supposes that each of a pod's volumes is made where the pod lands: on EBS, unless the set has its class.
func assumeVolumes(cluster *scheduling.Cluster, set *workload.Set, pod *corev1.Pod) {
	classFor := func(spec *corev1.PersistentVolumeClaimSpec) *string {
		class := storagev1.StorageClass{Provisioner: "ebs.csi.aws.com"}
		class.Name = *cmp.Or(spec.StorageClassName, new(""))
		for _, given := range set.StorageClasses {
			if given.Name == class.Name || spec.StorageClassName == nil && given.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" {
				class = *given
			}
		}
		class.VolumeBindingMode = new(storagev1.VolumeBindingWaitForFirstConsumer)
		cluster.Set(&class)
		return &class.Name
	}
	for _, v := range pod.Spec.Volumes {
		if v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil {
			spec := &v.Ephemeral.VolumeClaimTemplate.Spec
			spec.StorageClassName, spec.VolumeName = classFor(spec), ""
		}
		if v.PersistentVolumeClaim == nil {
			continue
		}
		claim := corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: v.PersistentVolumeClaim.ClaimName}}
		for _, given := range set.Claims {
			if given.Namespace == claim.Namespace && given.Name == claim.Name {
				claim.Spec.StorageClassName = given.Spec.StorageClassName
			}
		}
		claim.Spec.StorageClassName = classFor(&claim.Spec)
		cluster.Set(&claim)
	}
}
