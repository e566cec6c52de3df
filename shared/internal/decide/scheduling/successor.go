package scheduling

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// controller names the object that makes a pod's successor.
type controller struct {
	kind string
	types.NamespacedName
}

func controllerOf(p *corev1.Pod) controller {
	owner := ownerOf(p)
	return controller{owner.Kind, types.NamespacedName{Namespace: p.Namespace, Name: owner.Name}}
}

// sizeOf keeps the fields of a spec that its requests are worked out from.
func sizeOf(spec *corev1.PodSpec) *corev1.PodSpec {
	trim := func(containers []corev1.Container) (trimmed []corev1.Container) {
		for i := range containers {
			c := &containers[i]
			trimmed = append(trimmed, corev1.Container{Name: c.Name, Resources: c.Resources, RestartPolicy: c.RestartPolicy})
		}
		return trimmed
	}
	return &corev1.PodSpec{
		InitContainers: trim(spec.InitContainers), Containers: trim(spec.Containers),
		Resources: spec.Resources, Overhead: spec.Overhead, RuntimeClassName: spec.RuntimeClassName,
	}
}

// setTemplate keeps the size of a controller's pods. One that wants none makes no successor, and most ReplicaSets are such.
func (c *Cluster) setTemplate(of controller, replicas *int32, template *corev1.PodTemplateSpec) (changed bool) {
	if replicas != nil && *replicas == 0 {
		delete(c.templates, of)
	} else if !put(c.templates, of, sizeOf(&template.Spec)) {
		return false
	}
	return c.updateSuccessors(of)
}

func (c *Cluster) deleteTemplate(of controller) {
	delete(c.templates, of)
	c.updateSuccessors(of)
}

func (c *Cluster) updateSuccessors(of controller) (changed bool) {
	for _, s := range slices.Collect(maps.Values(c.shapes.byController[of])) {
		if s.pods > 0 && c.updateSuccessor(s) {
			changed = true
		}
	}
	return changed
}

// updateSuccessor works out the shape that replaces a shape's pods. A pod that was shrunk in place comes back at its template's size.
func (c *Cluster) updateSuccessor(s *shape) (changed bool) {
	var next *shape
	if template := c.templates[s.controller]; template != nil {
		admitted := c.PodOf(s.namespace, &corev1.PodTemplateSpec{Spec: *template})
		size := largerSize(s.size, &admitted.Spec)
		if draft := s.resized(size, largerOfEach(s.spec.Containers[0].Resources.Requests, requestsOf(&corev1.Pod{Spec: *size}))); draft.key != s.key {
			next = c.shapes.intern(draft)
		}
	}
	changed = next != s.successor
	c.shapes.setSuccessor(s, next)
	return changed
}

// largerSize raises each of a pod's containers to its template's. Those that admission has added, such as a mesh's proxy, stay.
func largerSize(own, template *corev1.PodSpec) *corev1.PodSpec {
	raise := func(own, template []corev1.Container) []corev1.Container {
		raised := slices.Clone(own)
		for j := range template {
			c := &template[j]
			if i := slices.IndexFunc(own, func(o corev1.Container) bool { return o.Name == c.Name }); i >= 0 {
				raised[i].Resources.Requests = largerOfEach(own[i].Resources.Requests, c.Resources.Requests)
			} else {
				raised = append(raised, *c)
			}
		}
		return raised
	}
	size := *own
	size.InitContainers, size.Containers = raise(own.InitContainers, template.InitContainers), raise(own.Containers, template.Containers)
	size.Overhead = largerOfEach(own.Overhead, template.Overhead)
	if template.Resources != nil {
		size.Resources = template.Resources // the pod's own total is taken into account by the caller
	}
	return &size
}

// asSuccessor returns the pod as it would come back after an eviction. It keeps its name and its Node.
func (p *Pod) asSuccessor() *Pod {
	next := p.shape.successor
	if next == nil || p.Spec.NodeName == "" {
		return p
	}
	return &Pod{Pod: p.Pod, Shape: next.key, shape: next}
}

// successorsOf returns the successors of those of the pods that need room elsewhere if their Node goes. It reuses the list.
func successorsOf(pods []*Pod) []*Pod {
	pods = slices.DeleteFunc(pods, func(p *Pod) bool { return !p.Reschedulable() })
	for i, p := range pods {
		pods[i] = p.asSuccessor()
	}
	return pods
}
