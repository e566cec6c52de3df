package kubelet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
)

// Refusal is a pod that was bound to a Node that could not run it.
type Refusal struct{ Pod, Node, Reason string }

// Refusals returns them all, oldest first.
func (f *Fleet) Refusals() []Refusal {
	defer f.lock()()
	return slices.Clone(f.refusals)
}

type observation struct {
	pod     *corev1.Pod
	deleted bool
}

// Observe tells the kubelets of a change to a pod. They act on it at the next Step.
func (f *Fleet) Observe(p *corev1.Pod, deleted bool) {
	if p.Spec.NodeName != "" {
		f.observed.Lock()
		defer f.observed.Unlock()
		f.observed.pods = append(f.observed.pods, observation{p, deleted})
	}
}

// pod is a bound pod as last seen.
type pod struct {
	*corev1.Pod
	// order is that in which pods were first seen, and are admitted.
	order int
	usage Usage
	// admitted is zero until the pod has been judged, and refusal is then empty unless it failed.
	admitted time.Time
	refusal  string
	// stops is when its containers end, once it has been deleted.
	stops time.Time
	// due is when to sync it again, and zero if only a change calls for that.
	due time.Time
}

// reached reports whether a time has come. If not, the pod is synced again when it does.
func (p *pod) reached(at time.Time) bool {
	if !time.Now().Before(at) {
		return true
	}
	if p.due.IsZero() || at.Before(p.due) {
		p.due = at
	}
	return false
}

func (p *pod) finished() bool {
	return p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
}

func (p *pod) ready() bool {
	return slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// inheritPods has a new kubelet take up the pods that are still bound to an earlier Node of its name.
func (f *Fleet) inheritPods(node string) {
	for _, p := range f.pods {
		if p.Spec.NodeName == node {
			p.due = time.Now()
		}
	}
}

func (f *Fleet) takeObservations() {
	f.observed.Lock()
	defer f.observed.Unlock()
	for _, o := range f.observed.pods {
		if o.deleted {
			delete(f.pods, o.pod.UID)
			continue
		}
		if f.pods[o.pod.UID] == nil {
			f.arrivals++
			f.pods[o.pod.UID] = &pod{order: f.arrivals, usage: UsageOf(o.pod)}
		}
		p := f.pods[o.pod.UID]
		p.Pod, p.due = o.pod, time.Now()
	}
	f.observed.pods = nil
}

func (f *Fleet) syncPods(ctx context.Context) (err error) {
	f.takeObservations()
	var due []*pod
	for _, p := range f.pods {
		if !p.due.IsZero() && !time.Now().Before(p.due) {
			due = append(due, p)
		}
	}
	slices.SortFunc(due, func(a, b *pod) int { return cmp.Compare(a.order, b.order) })
	for _, p := range due {
		p.due = time.Time{}
		i := slices.IndexFunc(f.machines, func(m *machine) bool { return m.serving() && m.node.Name == p.Spec.NodeName })
		if i < 0 {
			continue
		}
		// After a conflict the newer pod is observed.
		if failure := f.syncPod(ctx, f.machines[i], p); failure != nil && !kube.IsGone(failure) {
			p.due, err = time.Now(), errors.Join(err, fmt.Errorf("pod %s: %w", p.Name, failure))
		}
	}
	return err
}

func (f *Fleet) syncPod(ctx context.Context, m *machine, p *pod) error {
	if p.DeletionTimestamp != nil {
		return f.stop(ctx, p)
	}
	if p.finished() {
		return nil
	}
	if err := f.admit(ctx, m, p); err != nil {
		return err
	}
	if p.refusal != "" {
		return f.setStatus(ctx, p, corev1.PodFailed, corev1.ConditionFalse)
	}
	started := p.admitted.Add(f.settings.PodStart)
	if !p.reached(started) {
		return nil
	}
	if d, ends := runTime(p.Pod); ends && p.Status.Phase == corev1.PodRunning && p.reached(started.Add(d)) {
		return f.setStatus(ctx, p, corev1.PodSucceeded, corev1.ConditionFalse)
	}
	switch delay, passes := readinessDelay(p.Pod); {
	case passes && !p.ready() && p.reached(started.Add(delay)):
		return f.setStatus(ctx, p, corev1.PodRunning, corev1.ConditionTrue)
	case p.Status.Phase == corev1.PodPending:
		return f.setStatus(ctx, p, corev1.PodRunning, corev1.ConditionFalse)
	}
	return nil
}

// stop removes a deleted pod once its containers have ended, or its grace period has. A period that is shortened counts from then.
func (f *Fleet) stop(ctx context.Context, p *pod) error {
	takes, grace := f.settings.PodStop, time.Duration(*p.DeletionGracePeriodSeconds)*time.Second
	if p.Status.Phase == corev1.PodRunning {
		takes += preStopTime(p.Pod)
	}
	if at := time.Now().Add(min(takes, grace)); p.stops.IsZero() || at.Before(p.stops) {
		p.stops = at
	}
	if grace > 0 && p.reached(p.stops) {
		return f.client.DeletePod(ctx, p.Pod, 0)
	}
	return nil
}

// admit judges a pod once, by what a real kubelet checks: resources, host ports and node affinity.
func (f *Fleet) admit(ctx context.Context, m *machine, p *pod) error {
	if !p.admitted.IsZero() {
		return nil
	}
	var used Usage
	for _, other := range f.pods {
		if other.Spec.NodeName == p.Spec.NodeName && !other.admitted.IsZero() && other.refusal == "" && !other.finished() {
			used.Add(other.usage)
		}
	}
	affinity := nodeaffinity.GetRequiredNodeAffinity(p.Pod)
	matches, _ := affinity.Match(m.node)
	if !matches { // others label the Node too, so kubelet reads it again before it refuses
		current, err := f.client.Node(ctx, m.node.Name)
		if err != nil {
			return err
		}
		m.node.Labels = cmp.Or(current, m.node).Labels
		matches, _ = affinity.Match(m.node)
	}
	p.admitted, p.refusal = time.Now(), used.Refuses(p.usage, m.node.Status.Allocatable)
	if !matches {
		p.refusal = "NodeAffinity"
	}
	if p.refusal != "" {
		f.refusals = append(f.refusals, Refusal{p.Name, m.node.Name, p.refusal})
	}
	return nil
}

func (f *Fleet) setStatus(ctx context.Context, p *pod, phase corev1.PodPhase, ready corev1.ConditionStatus) error {
	next := p.DeepCopy()
	next.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
	status := &next.Status
	status.Phase, status.Reason, status.StartTime = phase, p.refusal, new(metav1.NewTime(p.admitted))
	kinds := []corev1.PodConditionType{corev1.ContainersReady, corev1.PodReady}
	status.Conditions = slices.DeleteFunc(status.Conditions, func(c corev1.PodCondition) bool { return slices.Contains(kinds, c.Type) })
	for _, kind := range kinds {
		status.Conditions = append(status.Conditions, corev1.PodCondition{Type: kind, Status: ready, LastTransitionTime: metav1.Now()})
	}
	return f.client.Send(ctx, http.MethodPut, kube.PodPath(next)+"/status", runtime.ContentTypeJSON, next).Error()
}
