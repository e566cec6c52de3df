package kubesim

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// index lets a step cost what has changed, and not what the cluster holds, as informers do for real controllers.
type index struct {
	pods map[group]map[string]*corev1.Pod
	// written holds the version of each group's last change, if that came after the last step began.
	written map[group]uint64
}

// group names some pods. It changes when one of them does, or the object that it is named after.
type group struct {
	by              grouping
	namespace, name string
}

type grouping int

const (
	// byNode has the unbound pods under an empty name.
	byNode grouping = iota
	// byTarget has the DaemonSets' pods that are meant for a Node.
	byTarget
	byDeployment
	// byClaim has the pods that a ReplicaSet may have to release or adopt.
	byClaim
	byDaemonSet
	byNamespace
	// byLabel is named KEY=VALUE.
	byLabel
	// byBudget has no pods, and only follows a PodDisruptionBudget.
	byBudget
)

func groupsOf(o Object) (groups []group) {
	namespace := o.GetNamespace()
	labelled := func(labels map[string]string) []group {
		groups := []group{{byNamespace, namespace, ""}}
		for key, value := range labels {
			groups = append(groups, group{byLabel, namespace, key + "=" + value})
		}
		return groups
	}
	switch o := o.(type) {
	case *corev1.Pod:
		groups = append(labelled(o.Labels), group{byNode, "", o.Spec.NodeName})
		if name := deploymentOf(o); name != "" {
			groups = append(groups, group{byDeployment, namespace, name})
		}
		if _, hashed := o.Labels[hashLabel]; hashed != (replicaSetOf(o) != "") {
			groups = append(groups, group{byClaim, "", ""})
		}
		if daemonSetOf(o) != "" {
			groups = append(groups, group{byTarget, "", targetOf(o)})
		}
	case *corev1.Node:
		groups = []group{{byNode, "", o.Name}, {byTarget, "", o.Name}}
	case *appsv1.Deployment:
		groups = append(labelled(o.Spec.Template.Labels), group{byDeployment, namespace, o.Name})
	case *appsv1.DaemonSet:
		groups = []group{{byDaemonSet, namespace, o.Name}}
	case *policyv1.PodDisruptionBudget:
		groups = []group{{byBudget, namespace, o.Name}}
	}
	return groups
}

// selected returns a group that has every pod that a selector matches, and perhaps others.
func selected(namespace string, s *metav1.LabelSelector) group {
	first := ""
	for key := range cmp.Or(s, &metav1.LabelSelector{}).MatchLabels {
		first = min(cmp.Or(first, key), key)
	}
	if first == "" {
		return group{byNamespace, namespace, ""}
	}
	return group{byLabel, namespace, first + "=" + s.MatchLabels[first]}
}

// reindex is told of each write.
func (c *Cluster) reindex(before, after Object) {
	for _, o := range []Object{before, after} {
		if o == nil {
			continue
		}
		pod, isPod := o.(*corev1.Pod)
		for _, g := range groupsOf(o) {
			c.index.written[g] = c.version
			if g.by == byNode {
				delete(c.hosts, g.name)
			}
			if isPod {
				c.index.set(g, pod, o == after)
			}
		}
	}
}

func (x *index) set(g group, pod *corev1.Pod, present bool) {
	if x.pods[g] == nil {
		x.pods[g] = map[string]*corev1.Pod{}
	}
	if present {
		x.pods[g][keyOf(pod)] = pod
	} else {
		delete(x.pods[g], keyOf(pod))
	}
	if len(x.pods[g]) == 0 {
		delete(x.pods, g)
	}
}

// in returns a group's pods, by namespace and name.
func (x *index) in(g group) []*corev1.Pod {
	return slices.SortedFunc(maps.Values(x.pods[g]), func(a, b *corev1.Pod) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
}

func (x *index) hasChanged(g group) bool { return x.written[g] > 0 }

// changed returns the groups of one sort that have changed, in order.
func (x *index) changed(by grouping) []group { return sortedGroups(x.written, by) }

// forget drops the changes up to a version, which the controllers have seen.
func (x *index) forget(version uint64) {
	maps.DeleteFunc(x.written, func(_ group, at uint64) bool { return at <= version })
}

func sortedGroups[T any](all map[group]T, by grouping) (groups []group) {
	for g := range all {
		if g.by == by {
			groups = append(groups, g)
		}
	}
	slices.SortFunc(groups, func(a, b group) int {
		return cmp.Or(strings.Compare(a.namespace, b.namespace), strings.Compare(a.name, b.name))
	})
	return groups
}
