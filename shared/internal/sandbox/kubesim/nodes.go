package kubesim

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
)

// kube-controller-manager's defaults.
const (
	nodeMonitorGrace = 50 * time.Second
	orphanQuarantine = 40 * time.Second
)

// monitorNodes is the node lifecycle controller: it marks silent Nodes, and turns conditions into taints.
func (c *Cluster) monitorNodes() {
	for _, node := range all[*corev1.Node](c) {
		since, silent := c.silent[node.Name]
		if silent && readiness(node) != corev1.ConditionUnknown && c.reached(since.Add(nodeMonitorGrace)) {
			node = c.markUnknown(node)
		}
		taints := withTaint(node.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}, node.Spec.Unschedulable)
		for _, effect := range []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute} {
			taints = withTaint(taints, corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: effect}, readiness(node) == corev1.ConditionFalse)
			taints = withTaint(taints, corev1.Taint{Key: corev1.TaintNodeUnreachable, Effect: effect}, readiness(node) == corev1.ConditionUnknown)
		}
		if !slices.Equal(taints, node.Spec.Taints) {
			modify(c, node, func(node *corev1.Node) { node.Spec.Taints = taints })
		}
	}
}

func (c *Cluster) markUnknown(node *corev1.Node) *corev1.Node {
	for _, pod := range c.index.in(group{byNode, "", node.Name}) {
		if IsReady(pod) {
			modify(c, pod, func(pod *corev1.Pod) { setCondition(pod, corev1.PodReady, corev1.ConditionFalse, "") })
		}
	}
	return modify(c, node, func(node *corev1.Node) {
		node.Status.Conditions = []corev1.NodeCondition{{
			Type: corev1.NodeReady, Status: corev1.ConditionUnknown, Reason: "NodeStatusUnknown", LastTransitionTime: now(),
		}}
	})
}

func readiness(node *corev1.Node) corev1.ConditionStatus {
	if i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady }); i >= 0 {
		return node.Status.Conditions[i].Status
	}
	return corev1.ConditionFalse
}

// withTaint returns the taints with one present or absent. It does not change those that it is given.
func withTaint(taints []corev1.Taint, taint corev1.Taint, present bool) []corev1.Taint {
	switch i := slices.IndexFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }); {
	case i < 0 && present:
		if taint.Effect == corev1.TaintEffectNoExecute {
			taint.TimeAdded = new(now())
		}
		return append(slices.Clip(taints), taint)
	case i >= 0 && !present:
		return slices.Concat(taints[:i], taints[i+1:])
	}
	return taints
}

// collectPods deletes the pods whose Node has gone, or has a NoExecute taint that they no longer tolerate.
func (c *Cluster) collectPods() {
	orphaned := map[types.UID]time.Time{}
	for _, g := range sortedGroups(c.index.pods, byNode) {
		node := find[*corev1.Node](c, "", g.name)
		if g.name == "" || node != nil && len(node.Spec.Taints) == 0 {
			continue
		}
		for _, pod := range c.index.in(g) {
			if node == nil {
				orphaned[pod.UID] = cmp.Or(c.orphaned[pod.UID], time.Now())
				if c.reached(orphaned[pod.UID].Add(orphanQuarantine)) {
					c.delete(pod, new(int64(0)))
				}
			} else if pod.DeletionTimestamp == nil && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return c.expels(&t, pod) }) {
				c.delete(pod, nil)
			}
		}
	}
	c.orphaned = orphaned
}

func (c *Cluster) expels(taint *corev1.Taint, pod *corev1.Pod) bool {
	if taint.Effect != corev1.TaintEffectNoExecute {
		return false
	}
	for _, t := range pod.Spec.Tolerations {
		if t.ToleratesTaint(klog.Logger{}, taint, false) {
			return t.TolerationSeconds != nil && taint.TimeAdded != nil && c.reached(taint.TimeAdded.Add(time.Duration(*t.TolerationSeconds)*time.Second))
		}
	}
	return true
}
