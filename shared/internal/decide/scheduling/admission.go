package scheduling

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

// admission is the part of a Cluster that says what the API server adds to a new pod.
type admission struct {
	// defaultRequests are those of a container, by namespace and then LimitRange.
	defaultRequests map[string]map[string]corev1.ResourceList
	runtimeClasses  map[string]runtimeClass
}

type runtimeClass struct {
	overhead   corev1.ResourceList
	scheduling nodev1.Scheduling
}

func newAdmission() admission {
	return admission{defaultRequests: map[string]map[string]corev1.ResourceList{}, runtimeClasses: map[string]runtimeClass{}}
}

// defaultRequestsOf derives a default that a LimitRange leaves out from its other amounts, as the API server does.
func defaultRequestsOf(o *corev1.LimitRange) (requests corev1.ResourceList) {
	for _, item := range o.Spec.Limits {
		if item.Type == corev1.LimitTypeContainer {
			requests = overlay(requests, item.Min, item.Max, item.Default, item.DefaultRequest)
		}
	}
	return requests
}

func runtimeClassOf(o *nodev1.RuntimeClass) (class runtimeClass) {
	if o.Overhead != nil {
		class.overhead = o.Overhead.PodFixed
	}
	if o.Scheduling != nil {
		class.scheduling = *o.Scheduling
	}
	return class
}

// readmit brings all that was derived from templates up to a change of the admission's objects.
func (c *Cluster) readmit() {
	for _, d := range c.daemonSets {
		c.admitDaemonSet(d)
	}
	c.matchDaemonSets(c.sortedNodes...)
	c.admitBuffers()
	for of := range c.templates {
		c.updateSuccessors(of)
	}
}

// PodOf returns the pod that the API server would make of a template, as far as that bears on scheduling.
// Kubernetes publishes no library of its defaults and admission plugins, so this follows them in their order.
func (a *admission) PodOf(namespace string, template *corev1.PodTemplateSpec) *corev1.Pod {
	template = template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace = namespace
	for _, c := range containersOf(&pod.Spec) {
		c.Resources.Requests = overlay(c.Resources.Limits, c.Resources.Requests)
		for i := range c.Ports {
			if pod.Spec.HostNetwork {
				c.Ports[i].HostPort = c.Ports[i].ContainerPort
			}
		}
	}
	defaultPodRequests(pod)
	a.applyLimitRanges(pod)
	a.applyRuntimeClass(&pod.Spec)
	tolerateExtendedResources(&pod.Spec)
	return pod
}

func containersOf(spec *corev1.PodSpec) (all []*corev1.Container) {
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			all = append(all, &containers[i])
		}
	}
	return all
}

// defaultPodRequests makes a limit of the whole pod its request, unless its containers request that resource. Huge pages cannot be overcommitted.
func defaultPodRequests(pod *corev1.Pod) {
	own := pod.Spec.Resources
	if own == nil {
		return
	}
	ofContainers := resourcehelper.AggregateContainerRequests(pod, resourcehelper.PodResourcesOptions{})
	implied := maps.Clone(own.Limits)
	for name := range ofContainers {
		if !strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
			delete(implied, name)
		}
	}
	own.Requests = overlay(implied, own.Requests)
}

// applyLimitRanges fills in what each container leaves out. Kubernetes does not say which of several LimitRanges wins, so the largest does.
func (a *admission) applyLimitRanges(pod *corev1.Pod) {
	requests := corev1.ResourceList{}
	for _, defaults := range a.defaultRequests[pod.Namespace] {
		requests = largerOfEach(requests, defaults)
	}
	for _, c := range containersOf(&pod.Spec) {
		c.Resources.Requests = overlay(requests, c.Resources.Requests)
	}
}

func (a *admission) applyRuntimeClass(spec *corev1.PodSpec) {
	if spec.RuntimeClassName == nil {
		return
	}
	class := a.runtimeClasses[*spec.RuntimeClassName]
	spec.Overhead = overlay(class.overhead, spec.Overhead)
	spec.NodeSelector = overlay(class.scheduling.NodeSelector, spec.NodeSelector)
	spec.Tolerations = append(spec.Tolerations, class.scheduling.Tolerations...)
}

// tolerateExtendedResources is the plugin ExtendedResourceToleration, which EKS runs: a pod that asks for a device tolerates the taint of that name.
func tolerateExtendedResources(spec *corev1.PodSpec) {
	for _, c := range containersOf(spec) {
		for _, name := range slices.Sorted(maps.Keys(c.Resources.Requests)) {
			if key := string(name); strings.Contains(key, "/") && !strings.Contains(key, corev1.ResourceDefaultNamespacePrefix) {
				spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
			}
		}
	}
}

// largerOfEach returns a new list with the larger amount of each resource.
func largerOfEach(x, y corev1.ResourceList) corev1.ResourceList {
	larger := overlay(y, x)
	for name, amount := range y {
		if amount.Cmp(larger[name]) > 0 {
			larger[name] = amount
		}
	}
	return larger
}
