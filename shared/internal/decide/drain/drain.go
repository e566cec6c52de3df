// Package drain decides, in Karpenter's order, which pods of an ending machine go next, and when it may be terminated. It is pure.
package drain

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// minDrain lets a pod that was being bound as the Node was cordoned show up.
	minDrain = 5 * time.Second
	// stuckAfter is how long past its deletion time a pod is waited for. Its kubelet may be dead.
	stuckAfter = time.Minute
	// maxDetach bounds the wait for volumes. Terminating the machine detaches them too, only later.
	maxDetach = 5 * time.Minute
)

// Input is one ending machine.
type Input struct {
	Claim *state.NodeClaim
	// Pods are all that are bound to its Node, and Attachments counts the volumes that are attached there.
	Pods        []*corev1.Pod
	Attachments int
	// WhyNoRoom says why a pod has nowhere to go yet, or returns "". It is asked only if the claim NeedsRoomFirst.
	WhyNoRoom func(*corev1.Pod) string
	Now       time.Time
}

// Step is what to do now.
type Step struct {
	Evict []*corev1.Pod
	// Delete holds the pods that would not get their grace period before the machine's deadline. No budget or annotation holds them.
	Delete []Deletion
	// Waiting says what is left. It is empty once the machine may be terminated.
	Waiting string
	// Emptied is for the claim's NodeStatus.
	Emptied time.Time
}

// Deletion is a pod, and the time that is left for it.
type Deletion struct {
	Pod          *corev1.Pod
	GraceSeconds int64
}

// Decide returns the next step of a drain.
func Decide(in Input) Step {
	var leaving []*corev1.Pod
	attached := in.Attachments
	for _, p := range in.Pods {
		switch {
		case p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed:
		case in.stays(p):
			attached -= claimedVolumes(p)
		default:
			leaving = append(leaving, p)
		}
	}
	if len(leaving) > 0 {
		return in.remove(leaving)
	}
	step := Step{Emptied: cmp.Or(in.Claim.Node.Emptied, in.Now)}
	switch {
	case attached > 0 && in.Now.Before(step.Emptied.Add(maxDetach)):
		step.Waiting = "waiting for " + plural.Count(attached, "volume") + " to detach"
	case in.Now.Before(in.Claim.Termination.At.Add(minDrain)):
		step.Waiting = "its Node is being drained"
	}
	return step
}

// stays reports whether a pod is left to end with its machine.
func (in Input) stays(p *corev1.Pod) bool {
	stuck := p.DeletionTimestamp != nil && in.Now.After(p.DeletionTimestamp.Add(stuckAfter))
	return stuck || (&scheduling.Pod{Pod: p}).IsMirror() || corev1helpers.TolerationsTolerateTaint(klog.Logger{}, p.Spec.Tolerations, &disrupted, true)
}

func (in Input) remove(pods []*corev1.Pod) (step Step) {
	first := waveOf(slices.MinFunc(pods, func(x, y *corev1.Pod) int { return cmp.Compare(waveOf(x), waveOf(y)) }))
	var obstacle string
	for _, p := range pods {
		if grace, due := in.graceLeft(p); due {
			step.Delete = append(step.Delete, Deletion{p, grace})
			continue
		}
		if waveOf(p) != first || p.DeletionTimestamp != nil {
			continue
		}
		if why := in.whyNotEvicted(p); why != "" {
			obstacle = cmp.Or(obstacle, fmt.Sprintf("pod %s/%s %s", p.Namespace, p.Name, why))
		} else {
			step.Evict = append(step.Evict, p)
		}
	}
	step.Waiting = cmp.Or(obstacle, "its pods are being evicted")
	return step
}

func (in Input) whyNotEvicted(p *corev1.Pod) string {
	if protected, _ := scheduling.Protection(p, in.Now); protected {
		return "has the annotation " + scheduling.DoNotDisrupt + ": remove that, or delete the pod"
	}
	if in.Claim.NeedsRoomFirst() && !(&scheduling.Pod{Pod: p}).IsDaemon() {
		if why := in.WhyNoRoom(p); why != "" {
			return "stays until it has room: " + why
		}
	}
	return ""
}

// graceLeft reports whether a pod must be deleted now to end by the machine's deadline, and how long it then has.
func (in Input) graceLeft(p *corev1.Pod) (seconds int64, due bool) {
	deadline := in.Claim.Termination.Deadline
	if deadline.IsZero() {
		return 0, false
	}
	seconds = max(int64(deadline.Sub(in.Now)/time.Second), 1) // zero would remove the pod while it still runs
	if p.DeletionTimestamp != nil {
		return seconds, p.DeletionTimestamp.After(deadline.Add(time.Second))
	}
	return seconds, seconds <= *cmp.Or(p.Spec.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
}

// waveOf orders pods so that what others depend on goes last: ordinary pods, their DaemonSets, critical pods, theirs.
func waveOf(p *corev1.Pod) (wave int) {
	if (&scheduling.Pod{Pod: p}).IsDaemon() {
		wave++
	}
	if class := p.Spec.PriorityClassName; class == "system-cluster-critical" || class == "system-node-critical" {
		wave += 2
	}
	return wave
}

func claimedVolumes(p *corev1.Pod) (n int) {
	for _, v := range p.Spec.Volumes {
		if v.PersistentVolumeClaim != nil || v.Ephemeral != nil {
			n++
		}
	}
	return n
}
