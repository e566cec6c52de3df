package kubesim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// staying returns the pods of a group that are not being deleted.
func (c *Cluster) staying(g group) []*corev1.Pod {
	return slices.DeleteFunc(c.index.in(g), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

func (c *Cluster) deletePods(pods []*corev1.Pod) {
	for _, pod := range pods {
		c.delete(pod, nil)
	}
}

// ownerOf returns the name of a pod's owner, if it is of that kind and a controller here made the pod.
func ownerOf(pod *corev1.Pod, kind, label string) string {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == kind && pod.Labels[label] != "" {
		return owner.Name
	}
	return ""
}

func deploymentOf(pod *corev1.Pod) string {
	return strings.TrimSuffix(ownerOf(pod, "ReplicaSet", hashLabel), "-"+pod.Labels[hashLabel])
}

func daemonSetOf(pod *corev1.Pod) string {
	return ownerOf(pod, "DaemonSet", appsv1.ControllerRevisionHashLabelKey)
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

// syncDeployments is also the garbage collector, for the pods of one that has gone.
func (c *Cluster) syncDeployments() {
	overQuota := c.overQuota
	c.overQuota = nil
	for _, g := range append(overQuota, slices.DeleteFunc(c.index.changed(byDeployment), func(g group) bool { return slices.Contains(overQuota, g) })...) {
		if d := find[*appsv1.Deployment](c, g.namespace, g.name); d != nil {
			c.syncDeployment(d, slices.DeleteFunc(c.staying(g), isFinished))
		} else {
			c.deletePods(c.staying(g))
			for _, rs := range c.replicaSetsOf(g.namespace, g.name) {
				c.delete(rs, nil)
			}
		}
	}
}

// syncDeployment scales, and rolls by a quarter of the replicas. Only its newest ReplicaSet makes pods.
func (c *Cluster) syncDeployment(d *appsv1.Deployment, pods []*corev1.Pod) {
	hash, replicas, quarter := hashOf(&d.Spec.Template), replicasOf(d), new(intstr.FromString("25%"))
	sortForDeletion(pods)
	var current, old []*corev1.Pod
	ready := 0
	for _, pod := range pods {
		if pod.Labels[hashLabel] == hash {
			current = append(current, pod)
		} else {
			old = append(old, pod)
		}
		if IsReady(pod) {
			ready++
		}
	}
	c.deletePods(current[:max(len(current)-replicas, 0)])
	owner := referenceTo(c.syncReplicaSets(d, hash, old))
	for range min(replicas-len(current), replicas+scaled(quarter, replicas, true)-len(pods)) {
		if c.isAtQuota(d.Namespace) {
			c.overQuota = append(c.overQuota, group{byDeployment, d.Namespace, d.Name})
			break
		}
		c.add(newPod(d.Namespace, &d.Spec.Template, owner, labels.Set{hashLabel: hash}))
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

// sortForDeletion orders pods as a ReplicaSet that shrinks does: unbound, then not ready, then by their
// deletion cost, then those on the Nodes that have most of them, then the newest.
func sortForDeletion(pods []*corev1.Pod) {
	together := map[string]int{}
	for _, pod := range pods {
		together[pod.Spec.NodeName]++
	}
	progress := func(pod *corev1.Pod) int {
		if IsReady(pod) {
			return 2
		}
		return min(len(pod.Spec.NodeName), 1)
	}
	cost := func(pod *corev1.Pod) int {
		n, _ := strconv.Atoi(cmp.Or(pod.Annotations[corev1.PodDeletionCost], "0"))
		return n
	}
	slices.SortStableFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(
			progress(a)-progress(b), cmp.Compare(cost(a), cost(b)), together[b.Spec.NodeName]-together[a.Spec.NodeName],
			b.CreationTimestamp.Compare(a.CreationTimestamp.Time),
		)
	})
}

// syncDaemonSets replaces all of an old template's pods at once.
func (c *Cluster) syncDaemonSets() {
	targets := c.index.changed(byTarget)
	if len(c.index.changed(byDaemonSet)) > 0 {
		targets = sortedGroups(c.index.pods, byTarget)
		for _, node := range all[*corev1.Node](c) {
			targets = append(targets, group{byTarget, "", node.Name})
		}
	}
	if len(targets) == 0 {
		return
	}
	var models []*corev1.Pod
	for _, ds := range all[*appsv1.DaemonSet](c) {
		hash := labels.Set{appsv1.ControllerRevisionHashLabelKey: hashOf(&ds.Spec.Template)}
		model := newPod(ds.Namespace, &ds.Spec.Template, metav1.OwnerReference{Kind: "DaemonSet", Name: ds.Name, UID: ds.UID}, hash)
		model.Spec.Tolerations = append(model.Spec.Tolerations, daemonTolerations...)
		models = append(models, model)
	}
	for _, g := range targets {
		c.syncDaemons(find[*corev1.Node](c, "", g.name), c.staying(g), models)
	}
}

// syncDaemons gives a Node a pod like each model that belongs there, and deletes its other pods. The Node may have gone.
func (c *Cluster) syncDaemons(node *corev1.Node, pods, models []*corev1.Pod) {
	const label = appsv1.ControllerRevisionHashLabelKey
	for _, model := range models {
		if node == nil {
			break
		}
		if matches, _ := nodeaffinity.GetRequiredNodeAffinity(model).Match(node); !matches || !tolerates(model, node, corev1.TaintEffectNoExecute) {
			continue
		}
		current := func(pod *corev1.Pod) bool {
			return !isFinished(pod) && pod.Namespace == model.Namespace && daemonSetOf(pod) == daemonSetOf(model) && pod.Labels[label] == model.Labels[label]
		}
		if !slices.ContainsFunc(pods, current) && tolerates(model, node, corev1.TaintEffectNoSchedule) {
			c.add(pinned(clone(model), node.Name))
		}
		pods = slices.DeleteFunc(pods, current)
	}
	c.deletePods(pods)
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
