package kubesim

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

const hashLabel = appsv1.DefaultDeploymentUniqueLabelKey

func replicaSetOf(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == "ReplicaSet" {
		return owner.Name
	}
	return ""
}

func referenceTo(rs *appsv1.ReplicaSet) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: appsv1.SchemeGroupVersion.String(), Kind: "ReplicaSet", Name: rs.Name, UID: rs.UID, Controller: new(true)}
}

// isManaged is false for a ReplicaSet that a test has put in the cluster by hand. No controller acts for it.
func isManaged(rs *appsv1.ReplicaSet) bool {
	return rs != nil && metav1.GetControllerOfNoCopy(rs) != nil
}

func (c *Cluster) replicaSetsOf(namespace, deployment string) (sets []*appsv1.ReplicaSet) {
	prefix := key(namespace, deployment+"-")
	c.tables[kindOf(&appsv1.ReplicaSet{})].rows.AscendGreaterOrEqual(row{key: prefix}, func(r row) bool {
		if rs := r.object.(*appsv1.ReplicaSet); isManaged(rs) && r.key == prefix+rs.Labels[hashLabel] {
			sets = append(sets, rs)
		}
		return strings.HasPrefix(r.key, prefix)
	})
	return sets
}

// syncReplicaSets returns the one for a Deployment's template. The others want only the old pods that they still have.
func (c *Cluster) syncReplicaSets(d *appsv1.Deployment, hash string, old []*corev1.Pod) *appsv1.ReplicaSet {
	name, wanted := d.Name+"-"+hash, map[string]int32{hash: int32(replicasOf(d))}
	if find[*appsv1.ReplicaSet](c, d.Namespace, name) == nil {
		own, template := labels.Set{hashLabel: hash}, d.Spec.Template.DeepCopy()
		template.Labels = labels.Merge(template.Labels, own)
		c.add(&appsv1.ReplicaSet{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: d.Namespace, Name: name, Labels: template.Labels,
				OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(d, appsv1.SchemeGroupVersion.WithKind("Deployment"))},
			},
			Spec: appsv1.ReplicaSetSpec{Replicas: new(wanted[hash]), Selector: metav1.SetAsLabelSelector(template.Labels), Template: *template},
		})
	}
	for _, pod := range old {
		wanted[pod.Labels[hashLabel]]++
	}
	for _, rs := range c.replicaSetsOf(d.Namespace, d.Name) {
		if replicas := wanted[rs.Labels[hashLabel]]; replicas != *rs.Spec.Replicas {
			modify(c, rs, func(rs *appsv1.ReplicaSet) { rs.Spec.Replicas = &replicas })
		}
	}
	if d.Status.ObservedGeneration != d.Generation {
		modify(c, d, func(d *appsv1.Deployment) { d.Status.ObservedGeneration = d.Generation })
	}
	return find[*appsv1.ReplicaSet](c, d.Namespace, name)
}

// claimPods has each ReplicaSet release the pods that have lost its pod-template-hash, and adopt the ownerless ones that it selects.
func (c *Cluster) claimPods() {
	for _, pod := range c.staying(group{by: byClaim}) {
		if isManaged(find[*appsv1.ReplicaSet](c, pod.Namespace, replicaSetOf(pod))) {
			modify(c, pod, func(pod *corev1.Pod) { pod.OwnerReferences = nil })
		} else if metav1.GetControllerOfNoCopy(pod) == nil {
			sets := all[*appsv1.ReplicaSet](c)
			if i := slices.IndexFunc(sets, func(rs *appsv1.ReplicaSet) bool {
				return isManaged(rs) && rs.Namespace == pod.Namespace && selectorOf(rs.Spec.Selector).Matches(labels.Set(pod.Labels))
			}); i >= 0 {
				modify(c, pod, func(pod *corev1.Pod) { pod.OwnerReferences = append(pod.OwnerReferences, referenceTo(sets[i])) })
			}
		}
	}
}

// isAtQuota knows only a ResourceQuota's count of pods.
func (c *Cluster) isAtQuota(namespace string) bool {
	return slices.ContainsFunc(all[*corev1.ResourceQuota](c), func(q *corev1.ResourceQuota) bool {
		most, limited := q.Spec.Hard[corev1.ResourcePods]
		return limited && q.Namespace == namespace && int64(len(slices.DeleteFunc(c.index.in(group{byNamespace, namespace, ""}), isFinished))) >= most.Value()
	})
}
