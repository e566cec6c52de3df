// Package drain decides, in Karpenter's order, which pods of an ending machine go next, and when it may be terminated. It is pure.
package drain

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// minDrain lets a pod that was being bound as the Node was cordoned show up. A move for pods has waited for that already.
	minDrain = 5 * time.Second
	// lateBinding is the wait on a Node that we may have been binding pods to. A call that got no answer may still take effect.
	lateBinding = 30 * time.Second
	// maxExit is how long past its deletion time a pod is waited for. Its kubelet may be dead.
	maxExit = time.Minute
	// maxDetach bounds the wait for volumes. Terminating the machine detaches them too, only later.
	maxDetach = 5 * time.Minute
	// deleteEarly lets a cycle start and get to the drain before a pod's grace period must begin.
	deleteEarly = 4 * time.Second
	// deleteEarlyForEC2 replaces it when EC2 takes machines away. Cycles are then slow, as they are also launching replacements.
	deleteEarlyForEC2 = 10 * time.Second
	// postponeBy is how much a deadline that waits for room moves at a time.
	postponeBy = time.Minute
)

// Input is one ending machine.
type Input struct {
	Claim   *state.NodeClaim
	Cluster *scheduling.Cluster
	// Config is only read.
	Config *state.Txn
	// Pods are all that the API server says are bound to its Node.
	Pods []*corev1.Pod
	// Grace is the machine's grace period, as its pool now has it.
	Grace time.Duration
	// Room is asked only if the claim's termination has RoomFirst.
	Room func(*corev1.Pod) Room
	Now  time.Time
}

// Room says whether a pod's successor could start now. The zero Room is yes.
type Room struct {
	WhyNot string
	// Unplaced is set if none is on its way either.
	Unplaced bool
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
	// Refusal is why a pod that is next in turn stays.
	Refusal Refusal
	// Declined is set by whoever carries the step out, if a pod that had room has stayed for a cause that Held cannot see.
	Declined bool
	// endsSoon is set if a deadline will end the drain before anybody could step in.
	endsSoon bool
	// Postpone, if set, is the deadline that the machine needs for its pods to have room first.
	Postpone time.Time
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
	var kept []string
	for _, p := range in.Pods {
		switch {
		case p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed:
		case in.stays(p):
			kept = append(kept, in.Cluster.VolumesOf(p)...)
		default:
			leaving = append(leaving, p)
		}
	}
	if len(leaving) > 0 {
		return in.remove(leaving)
	}
	attached := len(slices.DeleteFunc(in.Cluster.Attachments(in.Claim.Node.Name), func(a *storagev1.VolumeAttachment) bool {
		return slices.Contains(kept, *cmp.Or(a.Spec.Source.PersistentVolumeName, new("")))
	}))
	step := Step{Emptied: cmp.Or(in.Claim.Node.Emptied, in.Now)}
	switch {
	case attached > 0 && in.Now.Before(step.Emptied.Add(maxDetach)):
		step.Waiting = "waiting for " + plural.Count(attached, "volume") + " to detach"
	case !in.Claim.Termination.RoomFirst && in.Now.Before(in.Claim.Termination.At.Add(minDrain)), in.mayGetLateBinding() && in.Now.Before(step.Emptied.Add(lateBinding)):
		step.Waiting = "its Node is being drained"
	}
	return step
}

// mayGetLateBinding reports whether the machine began to end before its Node had got its planned pods.
func (in Input) mayGetLateBinding() bool {
	return in.Claim.Owner == state.OwnedByPods && len(in.Claim.Workloads) > 0 && in.Claim.Node.Opened.IsZero()
}

// stays reports whether a pod is left to end with its machine.
func (in Input) stays(p *corev1.Pod) bool {
	pod := &scheduling.Pod{Pod: p}
	if hung := p.DeletionTimestamp != nil && in.Now.After(p.DeletionTimestamp.Add(maxExit)); hung || pod.IsMirror() {
		return true
	}
	// A job that tolerates every taint has not asked to be killed.
	protected, _ := scheduling.Protection(p, in.Now)
	return IsTolerated(p) && (!protected || pod.IsDaemon())
}

func (in Input) remove(pods []*corev1.Pod) (step Step) {
	first := waveOf(slices.MinFunc(pods, func(x, y *corev1.Pod) int { return cmp.Compare(waveOf(x), waveOf(y)) }))
	t := in.Claim.Termination
	step.endsSoon = !t.AwaitsRoom() && !t.Deadline.IsZero() && t.Deadline.Sub(t.At) <= stuckAfter
	for _, p := range pods {
		switch at := in.deletionTime(p); {
		case at.IsZero():
		case at.After(in.Now):
			if step.NextDeletion.IsZero() || at.Before(step.NextDeletion) {
				step.NextDeletion = at
			}
		case in.needsMoreTime(p):
			grace := min(time.Duration(gracePeriod(p))*time.Second, in.Grace)
			step.Postpone = slices.MaxFunc([]time.Time{step.Postpone, in.Now.Add(grace + postponeBy)}, time.Time.Compare)
		default:
			step.Delete = append(step.Delete, Deletion{p, in.graceLeft(p)})
			continue
		}
		if waveOf(p) != first || p.DeletionTimestamp != nil {
			continue
		}
		if why := in.whyNotEvicted(p); why.Message != "" {
			step.Refusal = step.Refusal.Or(why)
		} else {
			step.Evict = append(step.Evict, p)
		}
	}
	step.Waiting = cmp.Or(step.Refusal.Message, "its pods are being evicted")
	return step
}

// needsMoreTime reports whether a pod that is due for deletion stays, because we chose to move it and it has no room or no successor yet,
// or because the deadline has passed while nobody was draining.
func (in Input) needsMoreTime(p *corev1.Pod) bool {
	t := in.Claim.Termination
	return t.AwaitsRoom() && p.DeletionTimestamp == nil && (in.whyNoRoom(p) != "" || in.awaitsSuccessor(p) || !in.Now.Before(t.Deadline))
}

func (in Input) whyNotEvicted(p *corev1.Pod) Refusal {
	name := "pod " + p.Namespace + "/" + p.Name
	if protected, _ := scheduling.Protection(p, in.Now); protected {
		return Refusal{name + " has the annotation " + scheduling.DoNotDisrupt + ": remove that, or delete the pod", true}
	}
	if failed := in.surgeRefusal(p); failed.Message != "" {
		return failed
	}
	why := in.whyNoRoom(p)
	if why == "" {
		return Refusal{} // only the API server can say what a budget allows now
	}
	noRoom := Refusal{Message: name + " stays until it has room: " + why}
	if budget := in.BudgetRefusal(p); !budget.Lasting || !in.maySurge(p) {
		return cmp.Or(budget, noRoom)
	}
	return noRoom
}

// BudgetRefusal says what the view knows of a pod's PodDisruptionBudgets.
func (in Input) BudgetRefusal(p *corev1.Pod) Refusal {
	pod := &scheduling.Pod{Pod: p}
	return RefusalOf(pod, in.Cluster.Budgets(pod))
}

// whyNoRoom gives up on a pod that has no place in sight, once a drain for a forced reason has waited long enough.
func (in Input) whyNoRoom(p *corev1.Pod) string {
	t := in.Claim.Termination
	if pod := (&scheduling.Pod{Pod: p}); !t.RoomFirst || pod.IsDaemon() || scheduling.IsReleased(p) {
		return ""
	}
	room := in.Room(p)
	if room.Unplaced && t.Reason.Forced() && in.Now.Sub(t.At) >= stuckAfter {
		return ""
	}
	return room.WhyNot
}

// deletionTime returns when a pod must be deleted to end by the machine's deadline, or zero if it need not be.
func (in Input) deletionTime(p *corev1.Pod) time.Time {
	deadline, early := in.Claim.Termination.Deadline, deleteEarly
	if in.Claim.Termination.Reason.Interrupted() {
		early = deleteEarlyForEC2
	}
	switch {
	case deadline.IsZero():
		return time.Time{}
	case p.DeletionTimestamp == nil:
		return deadline.Add(-time.Duration(gracePeriod(p))*time.Second - early)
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
