package kubelet

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Usage is what pods take of a Node. The zero value is nothing.
type Usage struct {
	// Millis holds thousandths of each resource.
	Millis map[corev1.ResourceName]int64
	ports  []corev1.ContainerPort
}

// UsageOf returns a pod's requests and host ports.
func UsageOf(pod *corev1.Pod) Usage {
	u := Usage{Millis: map[corev1.ResourceName]int64{corev1.ResourcePods: 1000}}
	for name, amount := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		u.Millis[name] = amount.MilliValue()
	}
	for _, c := range longRunning(pod) {
		for _, port := range c.Ports {
			if port.HostPort != 0 {
				u.ports = append(u.ports, port)
			}
		}
	}
	return u
}

// Add adds more.
func (u *Usage) Add(more Usage) {
	if u.Millis == nil {
		u.Millis = map[corev1.ResourceName]int64{}
	}
	for name, amount := range more.Millis {
		u.Millis[name] += amount
	}
	u.ports = append(u.ports, more.ports...)
}

// Refuses returns kubelet's reason why more does not fit, such as OutOfcpu, or "" if it does.
func (u *Usage) Refuses(more Usage, allocatable corev1.ResourceList) string {
	var short corev1.ResourceName
	for name, amount := range more.Millis {
		if has := allocatable[name]; amount > 0 && u.Millis[name]+amount > has.MilliValue() {
			short = min(cmp.Or(short, name), name)
		}
	}
	if short != "" {
		return "OutOf" + string(short)
	}
	for _, port := range more.ports {
		if slices.ContainsFunc(u.ports, func(taken corev1.ContainerPort) bool { return clash(port, taken) }) {
			return "NodePorts"
		}
	}
	return ""
}

func clash(a, b corev1.ContainerPort) bool {
	everywhere := func(p corev1.ContainerPort) bool { return p.HostIP == "" || p.HostIP == "0.0.0.0" }
	return a.HostPort == b.HostPort && a.Protocol == b.Protocol && (a.HostIP == b.HostIP || everywhere(a) || everywhere(b))
}
