package kubesim

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
)

var priorities = map[string]int32{"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}

// admit gives a new object what the server's defaults and admission plugins would.
func admit(o Object) {
	switch o := o.(type) {
	case *corev1.Namespace:
		o.Labels = labels.Merge(o.Labels, labels.Set{corev1.LabelMetadataName: o.Name})
	case *corev1.Node:
		o.Spec.Taints = withTaint(o.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}, true)
	case *corev1.Pod:
		admitPod(o)
	}
}

func admitPod(pod *corev1.Pod) {
	spec := &pod.Spec
	spec.SchedulerName = cmp.Or(spec.SchedulerName, corev1.DefaultSchedulerName)
	spec.RestartPolicy = cmp.Or(spec.RestartPolicy, corev1.RestartPolicyAlways)
	spec.TerminationGracePeriodSeconds = cmp.Or(spec.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
	spec.Priority = cmp.Or(spec.Priority, new(priorities[spec.PriorityClassName]))
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			admitContainer(&containers[i], spec.HostNetwork)
		}
	}
	for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		if !corev1helpers.TolerationsTolerateTaint(klog.Logger{}, spec.Tolerations, &corev1.Taint{Key: key, Effect: corev1.TaintEffectNoExecute}, false) {
			spec.Tolerations = append(spec.Tolerations, corev1.Toleration{
				Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(300)),
			})
		}
	}
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending}
	if len(spec.SchedulingGates) > 0 {
		setCondition(pod, corev1.PodScheduled, corev1.ConditionFalse, corev1.PodReasonSchedulingGated)
	}
}

func admitContainer(c *corev1.Container, hostNetwork bool) {
	for name, limit := range c.Resources.Limits {
		if c.Resources.Requests == nil {
			c.Resources.Requests = corev1.ResourceList{}
		}
		if _, ok := c.Resources.Requests[name]; !ok {
			c.Resources.Requests[name] = limit
		}
	}
	for i := range c.Ports {
		port := &c.Ports[i]
		port.Protocol = cmp.Or(port.Protocol, corev1.ProtocolTCP)
		if hostNetwork {
			port.HostPort = port.ContainerPort
		}
	}
}

func (c *Cluster) checkNames(k *kind, o Object) error {
	if k.scope == namespaced {
		if _, err := c.get(kindOf(&corev1.Namespace{}), "", o.GetNamespace()); err != nil {
			return err
		}
	}
	if _, err := c.get(k, o.GetNamespace(), o.GetName()); err == nil {
		return apierrors.NewAlreadyExists(k.resource, o.GetName())
	}
	return nil
}

// validate checks what Fleetwright writes: metadata, taints and events.
func validate(o Object) error {
	k := kindOf(o)
	problems := apivalidation.ValidateObjectMetaAccessor(o, bool(k.scope), apivalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
	switch o := o.(type) {
	case *corev1.Node:
		for i, taint := range o.Spec.Taints {
			path := field.NewPath("spec", "taints").Index(i)
			problems = append(problems, metavalidation.ValidateLabels(map[string]string{taint.Key: taint.Value}, path)...)
			if slices.ContainsFunc(o.Spec.Taints[:i], func(t corev1.Taint) bool { return t.MatchTaint(&taint) }) {
				problems = append(problems, field.Duplicate(path, taint))
			}
		}
	case *corev1.Event:
		if cmp.Or(o.InvolvedObject.Namespace, metav1.NamespaceDefault) != o.Namespace {
			problems = append(problems, field.Invalid(field.NewPath("involvedObject", "namespace"), o.InvolvedObject.Namespace, "does not match event.namespace"))
		}
	}
	return invalid(o, problems)
}

func checkFinalizers(current, next Object) error {
	if current.GetDeletionTimestamp() == nil {
		return nil
	}
	return invalid(next, apivalidation.ValidateNoNewFinalizers(next.GetFinalizers(), current.GetFinalizers(), field.NewPath("metadata", "finalizers")))
}

func invalid(o Object, problems field.ErrorList) error {
	if len(problems) == 0 {
		return nil
	}
	return apierrors.NewInvalid(kindOf(o).GroupKind(), o.GetName(), problems)
}
