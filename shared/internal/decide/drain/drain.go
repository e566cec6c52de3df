// Package drain decides, in Karpenter's order, which pods of an ending machine go next, and when it may be terminated. It is pure.
package drain

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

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
	// deleteEarly is more than the time between two steps, so that a pod loses none of its grace period to that.
	deleteEarly = 10 * time.Second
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
	// NextDeletion is when the first of the other pods would have to be deleted, if the machine has a deadline.
	NextDeletion time.Time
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
	pod := &scheduling.Pod{Pod: p}
	if stuck := p.DeletionTimestamp != nil && in.Now.After(p.DeletionTimestamp.Add(stuckAfter)); stuck || pod.IsMirror() {
		return true
	}
	// A job that tolerates every taint has not asked to be killed.
	protected, _ := scheduling.Protection(p, in.Now)
	return IsTolerated(p) && (!protected || pod.IsDaemon())
}

func (in Input) remove(pods []*corev1.Pod) (step Step) {
	first := waveOf(slices.MinFunc(pods, func(x, y *corev1.Pod) int { return cmp.Compare(waveOf(x), waveOf(y)) }))
	var obstacle string
	for _, p := range pods {
		switch at := in.deletionTime(p); {
		case at.IsZero():
		case !at.After(in.Now):
			step.Delete = append(step.Delete, Deletion{p, in.graceLeft(p)})
			continue
		case step.NextDeletion.IsZero() || at.Before(step.NextDeletion):
			step.NextDeletion = at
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

// deletionTime returns when a pod must be deleted to end by the machine's deadline, or zero if it need not be.
func (in Input) deletionTime(p *corev1.Pod) time.Time {
	deadline := in.Claim.Termination.Deadline
	switch {
	case deadline.IsZero():
		return time.Time{}
	case p.DeletionTimestamp == nil:
		return deadline.Add(-time.Duration(gracePeriod(p))*time.Second - deleteEarly)
	case p.DeletionTimestamp.After(deadline.Add(time.Second)):
		return in.Now
	}
	return time.Time{}
}

// graceLeft returns the seconds that a pod gets if it is deleted now. Zero would remove it while it still runs.
func (in Input) graceLeft(p *corev1.Pod) int64 {
	return max(min(int64(in.Claim.Termination.Deadline.Sub(in.Now)/time.Second), gracePeriod(p)), 1)
}

func gracePeriod(p *corev1.Pod) (seconds int64) {
	return *cmp.Or(p.DeletionGracePeriodSeconds, p.Spec.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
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
