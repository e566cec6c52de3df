// Package workload reads Kubernetes' Deployments and the like, for `fleetwright plan` to price. No worker takes them.
package workload

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/strict"
)

// Workload is an object that makes pods.
type Workload struct {
	Kind, Namespace, Name string
	// Replicas is how many run at once. It is zero for a DaemonSet.
	Replicas int
	Template corev1.PodTemplateSpec
	// ClaimTemplates names the volumes of a StatefulSet's Template that stand for a claim of each pod's own. FirstOrdinal numbers its first pod.
	ClaimTemplates []string
	FirstOrdinal   int

	owner identity
}

type identity struct{ kind, namespace, name string }

func (w *Workload) identity() identity { return identity{w.Kind, w.Namespace, w.Name} }

// deployment names that of a ReplicaSet's pod, as a dump may lack the ReplicaSet between them. It is zero for any other workload.
func (w *Workload) deployment() identity {
	name, ok := strings.CutSuffix(w.owner.name, "-"+w.Template.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	if !ok || w.owner.kind != "ReplicaSet" {
		return identity{}
	}
	return identity{"Deployment", w.Namespace, name}
}

// Set is what some files hold.
type Set struct {
	// These bear on where the pods can go.
	Namespaces     []*corev1.Namespace
	StorageClasses []*storagev1.StorageClass
	Claims         []*corev1.PersistentVolumeClaim
	Volumes        []*corev1.PersistentVolume
	// These say what the API server adds to the pods.
	LimitRanges     []*corev1.LimitRange
	RuntimeClasses  []*nodev1.RuntimeClass
	PriorityClasses []*schedulingv1.PriorityClass
	// Skipped lists the other kinds, sorted.
	Skipped []string

	workloads []Workload
	replicas  int
}

// Workloads leaves out those whose owner is in the set too, as in what `kubectl get all` prints.
// The pods of a DaemonSet that is not in the set stand for that DaemonSet.
func (s *Set) Workloads() []Workload {
	present := map[identity]bool{}
	for _, w := range s.workloads {
		present[w.identity()] = true
	}
	var kept []Workload
	for _, w := range s.workloads {
		switch {
		case present[w.owner], present[w.deployment()]:
		case w.owner.kind == "DaemonSet":
			kept, present[w.owner] = append(kept, daemonSetOf(w)), true
		default:
			kept = append(kept, w)
		}
	}
	return kept
}

// daemonSetOf returns the DaemonSet that made a pod. Its controller has replaced the required node affinity with the name of one Node.
func daemonSetOf(pod Workload) Workload {
	template := *pod.Template.DeepCopy()
	template.Spec.NodeName = ""
	if a := template.Spec.Affinity; a != nil {
		a.NodeAffinity = nil
	}
	return Workload{Kind: pod.owner.kind, Namespace: pod.Namespace, Name: pod.owner.name, Template: template}
}

// hasEnded reports whether a Job or a Pod has a status that says so.
func hasEnded(status strict.Field) bool {
	if phase := corev1.PodPhase(status.Key("phase").Text()); phase == corev1.PodSucceeded || phase == corev1.PodFailed {
		return true
	}
	conditions := status.Key("conditions")
	for i := 0; conditions.Kind() == strict.List && i < len(conditions.Node().Children); i++ {
		kind := batchv1.JobConditionType(conditions.Index(i).Key("type").Text())
		if (kind == batchv1.JobComplete || kind == batchv1.JobFailed) && conditions.Index(i).Key("status").Text() == string(corev1.ConditionTrue) {
			return true
		}
	}
	return false
}

// versions holds the kinds that are read.
var versions = map[string]string{
	"Deployment": "apps/v1", "ReplicaSet": "apps/v1", "StatefulSet": "apps/v1", "DaemonSet": "apps/v1", "Job": "batch/v1", "Pod": "v1",
	"Namespace": "v1", "PersistentVolumeClaim": "v1", "PersistentVolume": "v1", "StorageClass": "storage.k8s.io/v1",
	"LimitRange": "v1", "RuntimeClass": "node.k8s.io/v1", "PriorityClass": "scheduling.k8s.io/v1",
}

// Add reads one object, and reports its faults on it.
func (s *Set) Add(at strict.Field) {
	kind, version := at.Key("kind").Text(), at.Key("apiVersion").Text()
	near := strict.Nearest(kind, slices.Sorted(maps.Keys(versions)))
	switch {
	case versions[kind] == version && kind != "":
		ended := (kind == "Job" || kind == "Pod") && hasEnded(at.Key("status"))
		at.Drop("status")
		s.add(at, kind, ended)
	case versions[kind] == "" && near != "" && versions[near] == version:
		at.Key("kind").Refuse(fmt.Sprintf("%.64q is not a kind of %s", kind, version), "did you mean "+near+"?")
	case versions[kind] != "" && slices.Contains([]string{"v1", "extensions/v1beta1", "apps/v1beta1", "apps/v1beta2", "apps/v1", "batch/v1"}, version):
		at.Key("apiVersion").Refuse(fmt.Sprintf("%s is not the version of %s", version, kind), "write "+versions[kind])
	case kind != "":
		s.Skipped = slices.Compact(slices.Sorted(slices.Values(append(s.Skipped, fmt.Sprintf("%.64q", kind)))))
	}
}

func read[T any](at strict.Field) *T {
	object := new(T)
	decode(at, reflect.ValueOf(object).Elem())
	return object
}

func (s *Set) add(at strict.Field, kind string, ended bool) {
	orOne := func(n *int32) int { return int(*cmp.Or(n, new(int32(1)))) }
	switch kind {
	case "Deployment":
		o := read[appsv1.Deployment](at)
		s.addWorkload(at, &o.ObjectMeta, orOne(o.Spec.Replicas), o.Spec.Template)
	case "ReplicaSet":
		o := read[appsv1.ReplicaSet](at)
		s.addWorkload(at, &o.ObjectMeta, orOne(o.Spec.Replicas), o.Spec.Template)
	case "StatefulSet":
		o := read[appsv1.StatefulSet](at)
		var claims []string
		for _, claim := range o.Spec.VolumeClaimTemplates { // each pod gets a new volume, as it does of an ephemeral one
			claims = append(claims, claim.Name)
			source := corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: claim.Spec}}}
			o.Spec.Template.Spec.Volumes = append(o.Spec.Template.Spec.Volumes, corev1.Volume{Name: claim.Name, VolumeSource: source})
		}
		if w := s.addWorkload(at, &o.ObjectMeta, orOne(o.Spec.Replicas), o.Spec.Template); w != nil {
			w.ClaimTemplates, w.FirstOrdinal = claims, int(cmp.Or(o.Spec.Ordinals, &appsv1.StatefulSetOrdinals{}).Start)
		}
	case "DaemonSet":
		o := read[appsv1.DaemonSet](at)
		s.addWorkload(at, &o.ObjectMeta, 0, o.Spec.Template)
	case "Job":
		o := read[batchv1.Job](at)
		labels := map[string]string{"job-name": o.Name, batchv1.JobNameLabel: o.Name}
		maps.Copy(labels, o.Spec.Template.Labels)
		o.Spec.Template.Labels = labels
		replicas := min(orOne(o.Spec.Parallelism), orOne(cmp.Or(o.Spec.Completions, o.Spec.Parallelism)))
		if ended || o.Spec.Suspend != nil && *o.Spec.Suspend {
			replicas = 0
		}
		s.addWorkload(at, &o.ObjectMeta, replicas, o.Spec.Template)
	case "Pod":
		o := read[corev1.Pod](at)
		if _, mirror := o.Annotations[corev1.MirrorPodAnnotationKey]; !ended && !mirror { // a mirror pod comes with its Node
			s.addWorkload(at, &o.ObjectMeta, 1, corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: o.Labels}, Spec: o.Spec})
		}
	case "Namespace":
		s.Namespaces = append(s.Namespaces, read[corev1.Namespace](at))
	case "StorageClass":
		s.StorageClasses = append(s.StorageClasses, read[storagev1.StorageClass](at))
	case "PersistentVolumeClaim":
		o := read[corev1.PersistentVolumeClaim](at)
		o.Namespace = cmp.Or(o.Namespace, metav1.NamespaceDefault)
		s.Claims = append(s.Claims, o)
	case "PersistentVolume":
		s.Volumes = append(s.Volumes, read[corev1.PersistentVolume](at))
	case "LimitRange":
		o := read[corev1.LimitRange](at)
		o.Namespace = cmp.Or(o.Namespace, metav1.NamespaceDefault)
		s.LimitRanges = append(s.LimitRanges, o)
	case "RuntimeClass":
		s.RuntimeClasses = append(s.RuntimeClasses, read[nodev1.RuntimeClass](at))
	case "PriorityClass":
		s.PriorityClasses = append(s.PriorityClasses, read[schedulingv1.PriorityClass](at))
	}
}

// addWorkload returns the workload, or nil if it is left out.
func (s *Set) addWorkload(at strict.Field, meta *metav1.ObjectMeta, replicas int, template corev1.PodTemplateSpec) *Workload {
	w := Workload{
		Kind: at.Key("kind").Text(), Namespace: cmp.Or(meta.Namespace, metav1.NamespaceDefault), Name: cmp.Or(meta.Name, meta.GenerateName),
		Replicas: replicas, Template: template,
	}
	if owner := metav1.GetControllerOf(meta); owner != nil {
		w.owner = identity{owner.Kind, w.Namespace, owner.Name}
	}
	switch {
	case w.Name == "":
		at.Key("metadata", "name").Refuse("is required", "add it")
	case replicas < 0:
		at.Key("spec").Refuse("asks for fewer than no pods", "write 0 or more")
	case s.replicas+replicas > manifest.MaxReplicas:
		at.Key("spec").Refuse(fmt.Sprintf("takes the plan over the limit of %d pods", manifest.MaxReplicas), "plan fewer at a time")
	case len(template.Spec.Containers) == 0:
		at.Warn(fmt.Sprintf("%s %.64q has no containers, so it is not priced", w.Kind, w.Name), "if it is a patch, plan what kustomize builds")
	default:
		if i := slices.IndexFunc(s.workloads, func(old Workload) bool { return old.identity() == w.identity() }); i >= 0 && meta.Name != "" {
			at.Warn(fmt.Sprintf("%s %.64q is given twice, and only the last is priced", w.Kind, w.Name), "remove one, or plan what kustomize builds")
			s.workloads = slices.Delete(s.workloads, i, i+1)
		}
		defaulted := slices.ContainsFunc(s.LimitRanges, func(r *corev1.LimitRange) bool { return r.Namespace == w.Namespace })
		if !requestsAnything(&template.Spec) && !defaulted && replicas > 0 {
			at.Warn(fmt.Sprintf("%s %.64q requests no resources, so its pods take only a slot each", w.Kind, w.Name), "set resources.requests")
		}
		s.workloads, s.replicas = append(s.workloads, w), s.replicas+replicas
		return &s.workloads[len(s.workloads)-1]
	}
	return nil
}

func requestsAnything(spec *corev1.PodSpec) bool {
	return spec.Resources != nil || slices.ContainsFunc(spec.Containers, func(c corev1.Container) bool { return len(c.Resources.Requests)+len(c.Resources.Limits) > 0 })
}
