package scheduling

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// Pod is a pod with only what scheduling and draining need. Its one container holds the requests and host ports of them all.
// It must not be changed, but a changed copy may be given to Cluster.Set.
type Pod struct {
	*corev1.Pod
	// Shape is "<workload>-<hash>". It is equal for pods that are interchangeable for scheduling, and so for a pod and its replacement.
	Shape string

	shape *shape
	// target is the Node that a DaemonSet made the pod for.
	target string
	// replaced is set once the cluster has a newer copy of the pod, or none.
	replaced bool
}

// Requests returns what the pod takes of a Node, its own slot included.
func (p *Pod) Requests() resources.Vector { return p.shape.requests }

// IsDaemon reports whether a DaemonSet owns the pod.
func (p *Pod) IsDaemon() bool { return ownerOf(p.Pod).Kind == "DaemonSet" }

// IsMirror reports whether the pod stands for one that kubelet runs from a file.
func (p *Pod) IsMirror() bool {
	_, mirror := p.Annotations[corev1.MirrorPodAnnotationKey]
	return mirror || ownerOf(p.Pod).Kind == "Node"
}

// IsReady reports whether the pod's Ready condition is true.
func (p *Pod) IsReady() bool {
	return podCondition(p.Pod, corev1.PodReady).Status == corev1.ConditionTrue
}

// Reschedulable reports whether the pod needs room elsewhere if its Node goes. A released pod has been replaced
// already. So has a terminating one, unless it is a StatefulSet's, which waits for it to be gone.
func (p *Pod) Reschedulable() bool {
	return !p.IsDaemon() && !p.IsMirror() && !IsReleased(p.Pod) && (p.DeletionTimestamp == nil || ownerOf(p.Pod).Kind == "StatefulSet")
}

// awaitsNode reports whether an unbound pod may be given any Node. A nominated one has been given one.
func (p *Pod) awaitsNode() bool {
	return !p.IsDaemon() && !p.IsMirror() && p.DeletionTimestamp == nil && len(p.Spec.SchedulingGates) == 0 && p.Status.NominatedNodeName == ""
}

// nomination returns the Node that kube-scheduler is about to bind a pod to, once its victims have gone or its volumes have been made.
// It is empty for a DaemonSet's pod, whose room is kept anyway.
func (p *Pod) nomination() string {
	if p.Spec.NodeName != "" || p.DeletionTimestamp != nil || p.IsDaemon() {
		return ""
	}
	return p.Status.NominatedNodeName
}

// home returns the Node that the pod is bound or nominated to, or "".
func (p *Pod) home() string { return cmp.Or(p.Spec.NodeName, p.nomination()) }

func (p *Pod) provisionable() bool {
	return p.awaitsNode() && podCondition(p.Pod, corev1.PodScheduled).Reason == corev1.PodReasonUnschedulable
}

func (p *Pod) priority() int32 {
	if p.Spec.Priority == nil {
		return 0
	}
	return *p.Spec.Priority
}

func olderFirst(x, y *Pod) int {
	return cmp.Or(x.CreationTimestamp.Compare(y.CreationTimestamp.Time), cmp.Compare(x.Namespace, y.Namespace), cmp.Compare(x.Name, y.Name))
}

func ownerOf(p *corev1.Pod) metav1.OwnerReference {
	if owner := metav1.GetControllerOfNoCopy(p); owner != nil {
		return *owner
	}
	if len(p.OwnerReferences) > 0 {
		return p.OwnerReferences[0]
	}
	return metav1.OwnerReference{}
}

func podCondition(p *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	if i := slices.IndexFunc(p.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return p.Status.Conditions[i]
	}
	return corev1.PodCondition{}
}

func (c *Cluster) setPod(full *corev1.Pod) (changed bool) {
	name := nameOf(full)
	old := c.pods[name]
	if full.Status.Phase == corev1.PodSucceeded || full.Status.Phase == corev1.PodFailed {
		c.deletePod(full)
		return old != nil
	}
	s := c.shapes.intern(draftShape(full))
	p := &Pod{Pod: trimPod(full, s), Shape: s.key, shape: s, target: targetOf(full)}
	if s.pods == 0 {
		s.size = sizeOf(&full.Spec)
		c.updateSuccessor(s)
	}
	c.shapes.count(p, 1)
	if old != nil {
		c.unlink(old)
	}
	c.pods[name] = p
	if p.Spec.NodeName == "" {
		c.unbound[name] = p
		c.layout++
	}
	if p.home() != "" {
		c.residentsOf(p.home()).add(p)
	}
	if old == nil {
		return true
	}
	was := *old.Pod
	was.ResourceVersion = p.ResourceVersion
	return !reflect.DeepEqual(&was, p.Pod)
}

func (c *Cluster) deletePod(last *corev1.Pod) {
	old := c.pods[nameOf(last)]
	if old == nil {
		return
	}
	if r := c.residents[old.Spec.NodeName]; r != nil && !old.IsDaemon() {
		r.noteEvent(lastEvent(last))
	}
	c.unlink(old)
}

// unlink takes a pod out of every index.
func (c *Cluster) unlink(p *Pod) {
	p.replaced = true
	delete(c.pods, nameOf(p))
	delete(c.unbound, nameOf(p))
	c.shapes.count(p, -1)
	if r := c.residents[p.home()]; r != nil {
		r.remove(p)
		c.dropIfUnused(p.home())
	}
}

// lastEvent returns when a pod was bound, or when it began to end if it has.
func lastEvent(p *corev1.Pod) time.Time {
	times := []time.Time{p.CreationTimestamp.Time, podCondition(p, corev1.PodScheduled).LastTransitionTime.Time}
	if p.DeletionTimestamp != nil {
		grace := time.Duration(*cmp.Or(p.DeletionGracePeriodSeconds, new(int64))) * time.Second
		times = append(times, p.DeletionTimestamp.Add(-grace))
	}
	if p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed {
		times = append(times, podCondition(p, corev1.PodReady).LastTransitionTime.Time)
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

// trimPod shares the scheduling fields of the shape, so that they are kept once for all its pods.
func trimPod(full *corev1.Pod, s *shape) *corev1.Pod {
	p := &corev1.Pod{ObjectMeta: trimMeta(&full.ObjectMeta), Spec: s.spec}
	if maps.Equal(p.Labels, s.labels) {
		p.Labels = s.labels
	}
	if !maps.Equal(p.Annotations, s.annotations) {
		s.annotations = p.Annotations
	}
	if !reflect.DeepEqual(p.OwnerReferences, s.owners) {
		s.owners = p.OwnerReferences
	}
	p.Annotations, p.OwnerReferences = s.annotations, s.owners
	p.Spec.NodeName, p.Spec.SchedulingGates = full.Spec.NodeName, full.Spec.SchedulingGates
	p.Spec.Priority, p.Spec.PriorityClassName = full.Spec.Priority, full.Spec.PriorityClassName
	p.Spec.TerminationGracePeriodSeconds = full.Spec.TerminationGracePeriodSeconds
	p.Status = corev1.PodStatus{Phase: full.Status.Phase, StartTime: full.Status.StartTime, NominatedNodeName: full.Status.NominatedNodeName}
	for _, kind := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodReady} {
		if c := podCondition(full, kind); c.Type != "" {
			c.Message, c.LastProbeTime = "", metav1.Time{}
			p.Status.Conditions = append(p.Status.Conditions, c)
		}
	}
	return p
}

// maxAnnotation drops the copies of whole specs that tools keep in annotations. Those that we read are a few characters.
const maxAnnotation = 256

func trimMeta(full *metav1.ObjectMeta) metav1.ObjectMeta {
	meta := *full
	meta.ManagedFields = nil
	meta.Annotations = maps.Clone(full.Annotations)
	maps.DeleteFunc(meta.Annotations, func(_, value string) bool { return len(value) > maxAnnotation })
	if len(meta.Annotations) == 0 {
		meta.Annotations = nil
	}
	return meta
}
