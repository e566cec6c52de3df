package kubesim

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func isFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func isActive(pod *corev1.Pod) bool { return !isFinished(pod) && pod.DeletionTimestamp == nil }

// IsReady reports whether a pod is ready, and is not being deleted.
func IsReady(pod *corev1.Pod) bool {
	return isActive(pod) && conditionOf(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

func conditionOf(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return pod.Status.Conditions[i]
	}
	return corev1.PodCondition{}
}

func setCondition(pod *corev1.Pod, kind corev1.PodConditionType, status corev1.ConditionStatus, reason string) {
	others := slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	pod.Status.Conditions = slices.Insert(others, len(others), corev1.PodCondition{Type: kind, Status: status, Reason: reason, LastTransitionTime: now()})
}

// bind, like the real server, checks nothing about the Node: not even that it exists.
func (c *Cluster) bind(pod *corev1.Pod, binding *corev1.Binding) error {
	var conflict error
	switch {
	case binding.UID != "" && binding.UID != pod.UID:
		conflict = errors.New("the UID in the precondition does not match the UID in record")
	case pod.DeletionTimestamp != nil:
		conflict = fmt.Errorf("pod %s is being deleted, cannot be assigned to a host", pod.Name)
	case pod.Spec.NodeName != "":
		conflict = fmt.Errorf("pod %s is already assigned to node %q", pod.Name, pod.Spec.NodeName)
	case len(pod.Spec.SchedulingGates) > 0:
		conflict = fmt.Errorf("pod %s has non-empty .spec.schedulingGates", pod.Name)
	default:
		c.assign(pod, binding.Target.Name)
		return nil
	}
	return apierrors.NewConflict(schema.GroupResource{Resource: "pods/binding"}, pod.Name, conflict)
}

func (c *Cluster) assign(pod *corev1.Pod, node string) *corev1.Pod {
	return modify(c, pod, func(pod *corev1.Pod) {
		pod.Spec.NodeName = node
		setCondition(pod, corev1.PodScheduled, corev1.ConditionTrue, "")
	})
}

func (c *Cluster) evict(pod *corev1.Pod, eviction *policyv1.Eviction) error {
	options := cmp.Or(eviction.DeleteOptions, &metav1.DeleteOptions{})
	if err := cmp.Or(c.checkBudgets(pod), checkPreconditions(pod, options)); err != nil {
		return err
	}
	if pod.DeletionTimestamp == nil {
		pod = modify(c, pod, func(pod *corev1.Pod) {
			setCondition(pod, corev1.DisruptionTarget, corev1.ConditionTrue, "EvictionByEvictionAPI")
		})
	}
	c.delete(pod, options.GracePeriodSeconds)
	return nil
}

func (c *Cluster) checkBudgets(pod *corev1.Pod) error {
	if !isActive(pod) || pod.Status.Phase == corev1.PodPending {
		return nil
	}
	budgets := slices.DeleteFunc(all[*policyv1.PodDisruptionBudget](c), func(b *policyv1.PodDisruptionBudget) bool {
		return c.index.pods[selected(b.Namespace, b.Spec.Selector)][keyOf(pod)] == nil || !selectorOf(b.Spec.Selector).Matches(labels.Set(pod.Labels))
	})
	if len(budgets) == 0 {
		return nil
	}
	if len(budgets) > 1 {
		return &apierrors.StatusError{ErrStatus: metav1.Status{
			Status: metav1.StatusFailure, Code: http.StatusInternalServerError,
			Message: "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.",
		}}
	}
	budget := budgets[0]
	status := c.budgetStatus(budget)
	policy := *cmp.Or(budget.Spec.UnhealthyPodEvictionPolicy, new(policyv1.IfHealthyBudget))
	satisfied := status.CurrentHealthy >= status.DesiredHealthy && status.DesiredHealthy > 0
	if status.DisruptionsAllowed > 0 || !IsReady(pod) && (policy == policyv1.AlwaysAllow || satisfied) {
		return nil
	}
	refusal := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", 0)
	refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{
		Type:    policyv1.DisruptionBudgetCause,
		Message: fmt.Sprintf("The disruption budget %s needs %d healthy pods and has %d currently", budget.Name, status.DesiredHealthy, status.CurrentHealthy),
	}}
	return refusal
}

func (c *Cluster) syncBudgets() {
	for _, budget := range all[*policyv1.PodDisruptionBudget](c) {
		if !c.index.hasChanged(group{byBudget, budget.Namespace, budget.Name}) && !c.index.hasChanged(selected(budget.Namespace, budget.Spec.Selector)) {
			continue
		}
		if status := c.budgetStatus(budget); !equality.Semantic.DeepEqual(status, budget.Status) {
			modify(c, budget, func(b *policyv1.PodDisruptionBudget) { b.Status = status })
		}
	}
}

func (c *Cluster) budgetStatus(budget *policyv1.PodDisruptionBudget) policyv1.PodDisruptionBudgetStatus {
	var matched, healthy, replicas int
	selector, counted := selectorOf(budget.Spec.Selector), map[types.UID]bool{}
	for _, pod := range c.index.pods[selected(budget.Namespace, budget.Spec.Selector)] {
		if !selector.Matches(labels.Set(pod.Labels)) {
			continue
		}
		matched++
		if IsReady(pod) {
			healthy++
		}
		if d := find[*appsv1.Deployment](c, pod.Namespace, deploymentOf(pod)); d != nil && !counted[d.UID] {
			counted[d.UID] = true
			replicas += replicasOf(d)
		}
	}
	// Only a whole number in minAvailable is taken of the pods that exist. The rest are taken of their owners' replicas.
	expected, desired := replicas, 0
	if least := budget.Spec.MinAvailable; least != nil {
		desired = scaled(least, replicas, true)
		if least.Type == intstr.Int {
			expected = matched
		}
	} else {
		desired = max(replicas-scaled(budget.Spec.MaxUnavailable, replicas, true), 0)
	}
	status := policyv1.PodDisruptionBudgetStatus{
		ObservedGeneration: budget.Generation, ExpectedPods: int32(expected), CurrentHealthy: int32(healthy), DesiredHealthy: int32(desired),
	}
	if expected > 0 {
		status.DisruptionsAllowed = int32(max(healthy-desired, 0))
	}
	return status
}

// scaled reads a number or a percentage. What is neither counts as none.
func scaled(amount *intstr.IntOrString, total int, roundUp bool) int {
	n, _ := intstr.GetScaledValueFromIntOrPercent(amount, total, roundUp)
	return n
}

func selectorOf(s *metav1.LabelSelector) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(s)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}
