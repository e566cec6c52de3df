package kubesim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// podsBy groups the pods that are not being deleted by the key of their owner. Name returns "" for a pod to leave out.
func (c *Cluster) podsBy(name func(*corev1.Pod) string) map[string][]*corev1.Pod {
	groups := map[string][]*corev1.Pod{}
	for _, pod := range all[*corev1.Pod](c) {
		if owner := name(pod); owner != "" && pod.DeletionTimestamp == nil {
			groups[key(pod.Namespace, owner)] = append(groups[key(pod.Namespace, owner)], pod)
		}
	}
	return groups
}

// deleteGroups is the garbage collector, for pods whose owner has gone.
func (c *Cluster) deleteGroups(groups map[string][]*corev1.Pod) {
	for _, owner := range slices.Sorted(maps.Keys(groups)) {
		c.deletePods(groups[owner])
	}
}

func (c *Cluster) deletePods(pods []*corev1.Pod) {
	for _, pod := range pods {
		c.delete(pod, nil)
	}
}

// ownerOf returns the name of a pod's owner, if it is of that kind and a controller here made the pod.
func ownerOf(pod *corev1.Pod, kind, hashLabel string) string {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == kind && pod.Labels[hashLabel] != "" {
		return owner.Name
	}
	return ""
}

func deploymentOf(pod *corev1.Pod) string {
	const label = appsv1.DefaultDeploymentUniqueLabelKey
	return strings.TrimSuffix(ownerOf(pod, "ReplicaSet", label), "-"+pod.Labels[label])
}

func replicasOf(d *appsv1.Deployment) int { return int(*cmp.Or(d.Spec.Replicas, new(int32(1)))) }

func hashOf(template *corev1.PodTemplateSpec) string {
	text, _ := json.Marshal(template) // API objects always encode
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE(text))
}

func newPod(namespace string, template *corev1.PodTemplateSpec, owner metav1.OwnerReference, hash labels.Set) *corev1.Pod {
	template = template.DeepCopy()
	owner.APIVersion, owner.Controller = appsv1.SchemeGroupVersion.String(), new(true)
	return &corev1.Pod{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, GenerateName: owner.Name + "-", OwnerReferences: []metav1.OwnerReference{owner},
		Labels: labels.Merge(template.Labels, hash), Annotations: template.Annotations,
	}}
}

func (c *Cluster) syncDeployments() {
	groups := c.podsBy(deploymentOf)
	for _, d := range all[*appsv1.Deployment](c) {
		c.syncDeployment(d, slices.DeleteFunc(groups[keyOf(d)], isFinished))
		delete(groups, keyOf(d))
	}
	c.deleteGroups(groups)
}

// syncDeployment scales, and rolls by a quarter of the replicas. Its ReplicaSets exist only in their pods' references.
func (c *Cluster) syncDeployment(d *appsv1.Deployment, pods []*corev1.Pod) {
	const label = appsv1.DefaultDeploymentUniqueLabelKey
	hash, replicas, quarter := hashOf(&d.Spec.Template), replicasOf(d), new(intstr.FromString("25%"))
	slices.SortStableFunc(pods, firstToGo)
	var current, old []*corev1.Pod
	ready := 0
	for _, pod := range pods {
		if pod.Labels[label] == hash {
			current = append(current, pod)
		} else {
			old = append(old, pod)
		}
		if IsReady(pod) {
			ready++
		}
	}
	c.deletePods(current[:max(len(current)-replicas, 0)])
	owner := metav1.OwnerReference{Kind: "ReplicaSet", Name: d.Name + "-" + hash, UID: types.UID(hash) + d.UID[len(hash):]}
	for range min(replicas-len(current), replicas+scaled(quarter, replicas, true)-len(pods)) {
		c.add(newPod(d.Namespace, &d.Spec.Template, owner, labels.Set{label: hash}))
	}
	for _, pod := range old {
		if IsReady(pod) {
			ready--
		}
		if IsReady(pod) && ready < replicas-scaled(quarter, replicas, false) {
			return
		}
		c.delete(pod, nil)
	}
}

// firstToGo orders pods as a ReplicaSet that shrinks does: unbound, then not ready, then the newest.
func firstToGo(a, b *corev1.Pod) int {
	progress := func(pod *corev1.Pod) int {
		if IsReady(pod) {
			return 2
		}
		return min(len(pod.Spec.NodeName), 1)
	}
	return cmp.Or(progress(a)-progress(b), b.CreationTimestamp.Compare(a.CreationTimestamp.Time))
}

func (c *Cluster) syncDaemonSets() {
	groups := c.podsBy(func(pod *corev1.Pod) string { return ownerOf(pod, "DaemonSet", appsv1.ControllerRevisionHashLabelKey) })
	for _, ds := range all[*appsv1.DaemonSet](c) {
		c.syncDaemonSet(ds, groups[keyOf(ds)])
		delete(groups, keyOf(ds))
	}
	c.deleteGroups(groups)
}

// syncDaemonSet replaces all of an old template's pods at once.
func (c *Cluster) syncDaemonSet(ds *appsv1.DaemonSet, pods []*corev1.Pod) {
	const label = appsv1.ControllerRevisionHashLabelKey
	hash := hashOf(&ds.Spec.Template)
	model := newPod(ds.Namespace, &ds.Spec.Template, metav1.OwnerReference{Kind: "DaemonSet", Name: ds.Name, UID: ds.UID}, labels.Set{label: hash})
	model.Spec.Tolerations = append(model.Spec.Tolerations, daemonTolerations...)
	affinity := nodeaffinity.GetRequiredNodeAffinity(model)
	belongs := func(node *corev1.Node, effects ...corev1.TaintEffect) bool {
		matches, _ := affinity.Match(node)
		return matches && tolerates(model, node, effects...)
	}
	served := map[string]bool{}
	for _, pod := range pods {
		node := find[*corev1.Node](c, "", targetOf(pod))
		if node == nil || isFinished(pod) || pod.Labels[label] != hash || !belongs(node, corev1.TaintEffectNoExecute) {
			c.delete(pod, nil)
		} else {
			served[node.Name] = true
		}
	}
	for _, node := range all[*corev1.Node](c) {
		if !served[node.Name] && belongs(node, corev1.TaintEffectNoExecute, corev1.TaintEffectNoSchedule) {
			c.add(pinned(clone(model), node.Name))
		}
	}
}

var daemonTolerations = []corev1.Toleration{
	{Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute},
	{Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute},
	{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
}

// pinned leaves a DaemonSet's pod to the scheduler, with only one Node to choose.
func pinned(pod *corev1.Pod, node string) *corev1.Pod {
	pod.Spec.Affinity = cmp.Or(pod.Spec.Affinity, &corev1.Affinity{})
	pod.Spec.Affinity.NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{
			{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}},
		}}},
	}}
	return pod
}

func targetOf(pod *corev1.Pod) string {
	return pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchFields[0].Values[0]
}
