// Package surge keeps a drain from leaving a Deployment with fewer available pods than its own rolling update would. It is pure.
//
// A pod that its Deployment cannot spare is released: it loses the label pod-template-hash, so its ReplicaSet makes a successor
// while it goes on serving. It is evicted once that is available, or given back to the ReplicaSet if that never is.
package surge

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
)

// defaultProgressDeadline is Kubernetes' own. maxProgressDeadline bounds one that has been set to mean none.
const (
	defaultProgressDeadline = 10 * time.Minute
	maxProgressDeadline     = time.Hour
)

// Input is one Deployment, as the API server has it now.
type Input struct {
	// Deployment is nil if it has been deleted.
	Deployment *appsv1.Deployment
	// Pods are all that it selects.
	Pods []*corev1.Pod
	// Leaving are those that are released, and those that their drains would evict now.
	Leaving []Leaving
	Now     time.Time
}

// Leaving is a pod of a machine that is being drained.
type Leaving struct {
	Pod      *corev1.Pod
	Obstacle Obstacle
	Patience Patience
	// NeedsSuccessor is set if its PodDisruptionBudget allows no eviction without one more pod.
	NeedsSuccessor bool
	// FitsBeside is set, for the obstacle Topology, if the Node that is meant for its successor would take that now.
	FitsBeside bool
	// Unattended is set if we may soon stop serving its Node. Nobody would then finish or undo a release.
	Unattended bool
	// Since is when its drain began, and BlockedFor how long that has been unable to remove any pod.
	Since      time.Time
	BlockedFor time.Duration
}

// Action is what to do with a pod.
type Action string

// The actions.
const (
	Evict   Action = "Evict"
	Release Action = "Release"
	// Wait is for what ends by a deadline. Hold is for what may last until a person steps in.
	Wait Action = "Wait"
	Hold Action = "Hold"
	// Restore gives a released pod back to its ReplicaSet. GiveUp does so because its successor has failed.
	Restore Action = "Restore"
	GiveUp  Action = "GiveUp"
)

// Verdict is the action for a pod and, unless that is Evict, why the pod stays.
type Verdict struct {
	Action Action
	Why    string
	// EvictIfRefused is set if the pod may be evicted instead, should the cluster refuse to have it patched.
	EvictIfRefused bool
}

// Decide returns a verdict for each leaving pod, by its name.
func Decide(in Input) map[string]Verdict {
	verdicts := map[string]Verdict{}
	if in.Deployment == nil {
		for _, l := range in.Leaving {
			verdicts[l.Pod.Name] = Verdict{Action: Evict}
			if scheduling.IsReleased(l.Pod) {
				verdicts[l.Pod.Name] = stays(Restore, l.Pod, "as its Deployment has been deleted")
			}
		}
		return verdicts
	}
	d := newDeployment(in)
	for _, l := range slices.SortedStableFunc(slices.Values(in.Leaving), func(x, y Leaving) int { return x.turn() - y.turn() }) {
		verdicts[l.Pod.Name] = d.decide(l)
	}
	return verdicts
}

// DecideUnread judges a released pod whose Deployment we no longer have the right to read. It is evicted once its successor has had its time.
func DecideUnread(l Leaving, now time.Time) Verdict {
	switch {
	case l.Obstacle == Protected, l.Obstacle == Budget:
		return stays(Wait, l.Pod, "without an owner: "+l.Obstacle.Explain()+", and "+NoRight.Explain())
	case now.Sub(timeIn(l.Pod, releasedAtKey)) < defaultProgressDeadline:
		return stays(Wait, l.Pod, "while its successor starts")
	}
	return Verdict{Action: Evict}
}

// turn orders pods. Those that go in any case are first, so that no other counts on them. Released pods use what can be spared before the rest.
func (l Leaving) turn() int {
	switch {
	case scheduling.IsReleased(l.Pod):
		return 1
	case l.goesAnyway():
		return 0
	}
	return 2
}

// goesAnyway reports whether a pod is evicted whatever its Deployment can spare.
func (l Leaving) goesAnyway() bool {
	return l.Patience == None || !l.Obstacle.AllowsSurge() && l.Obstacle != NoMaxSurge || !isReady(l.Pod)
}

// isPaced reports whether a pod must go before its successor starts, and so only while its Deployment's other pods are available.
func (l Leaving) isPaced(now time.Time) bool {
	return l.Obstacle == NoMaxSurge || l.Obstacle == Topology && !l.FitsBeside || l.Patience == Bounded && hasFailed(l.Pod, now)
}

func stays(action Action, p *corev1.Pod, why string) Verdict {
	return Verdict{Action: action, Why: fmt.Sprintf("pod %s/%s stays %s", p.Namespace, p.Name, why)}
}

// deployment is the input with the verdicts so far taken as done.
type deployment struct {
	Input
	limits
	// owned and released hold the pods that are not ending.
	owned, released []*corev1.Pod
	// extra counts the pods beyond its replicas. A released pod counts until it is seen to be ending, as its eviction may be refused.
	extra int
	// acted is set once a pod is to be evicted or released.
	acted bool
	// rolling is set while it has pods of several templates, or a change that its controller has yet to act on.
	rolling bool
}

func newDeployment(in Input) *deployment {
	d := &deployment{Input: in, limits: limitsOf(in.Deployment)}
	hashes := map[string]bool{}
	for _, p := range in.Pods {
		switch {
		case p.DeletionTimestamp != nil, p.Status.Phase == corev1.PodSucceeded, p.Status.Phase == corev1.PodFailed:
		case scheduling.DeploymentName(p).Name != in.Deployment.Name:
		case scheduling.IsReleased(p):
			d.released = append(d.released, p)
		default:
			d.owned, hashes[p.Labels[hashLabel]] = append(d.owned, p), true
		}
	}
	d.extra = len(d.released)
	d.rolling = len(hashes) > 1 || in.Deployment.Status.ObservedGeneration < in.Deployment.Generation
	return d
}

func (d *deployment) decide(l Leaving) Verdict {
	decide := d.decideOwned
	if scheduling.IsReleased(l.Pod) {
		decide = d.decideReleased
	}
	v := decide(l)
	if v.Action == Evict || v.Action == Release {
		d.owned, d.released = without(d.owned, l.Pod), without(d.released, l.Pod)
		d.acted = true
	}
	if v.Action == Release {
		d.released = append(d.released, l.Pod)
		d.extra++
	}
	return v
}

func (d *deployment) decideOwned(l Leaving) Verdict {
	canSpare := !d.rolling && !l.NeedsSuccessor && d.ownedAvailable(l.Pod) >= d.floor
	switch {
	case l.goesAnyway(), d.replicas == 0, canSpare:
		return Verdict{Action: Evict}
	case l.isPaced(d.Now):
		return d.pace(l)
	case l.Patience == UntilDeadline:
		return d.release(l) // it ends with its machine, so it needs nobody to attend to it
	case l.Unattended:
		return stays(Wait, l.Pod, "with its ReplicaSet, as Fleetwright is being removed or is handing its machine back")
	case d.rolling && d.Now.Sub(l.Since) < d.progressDeadline():
		return stays(Wait, l.Pod, "until its Deployment's rollout has ended")
	case d.extra >= d.surge, l.Obstacle == Topology && d.extra > 0:
		return stays(Wait, l.Pod, "until the successors of its Deployment's other pods are ready")
	}
	return d.release(l)
}

func (d *deployment) release(l Leaving) Verdict {
	v := stays(Release, l.Pod, untilSuccessor)
	v.EvictIfRefused = d.pace(l).Action == Evict
	return v
}

// pace judges a pod that cannot be released. A machine that must go loses one such pod for each progress deadline, however short the Deployment is.
func (d *deployment) pace(l Leaving) Verdict {
	const why = "until more of its Deployment's pods are available"
	switch {
	case l.Patience == UntilDeadline, d.ownedAvailable(l.Pod) >= d.replicas-1:
		return Verdict{Action: Evict}
	case l.Patience == Unbounded:
		return stays(Hold, l.Pod, why+": mend those, or delete this one")
	case d.acted, l.BlockedFor < d.progressDeadline():
		return stays(Wait, l.Pod, why)
	}
	return Verdict{Action: Evict}
}

const untilSuccessor = "until its successor is ready"

func (d *deployment) decideReleased(l Leaving) Verdict {
	at := timeIn(l.Pod, releasedAtKey)
	waited := d.Now.Sub(at)
	successors := slices.DeleteFunc(slices.Clone(d.owned), func(p *corev1.Pod) bool { return p.CreationTimestamp.Time.Before(at) })
	switch {
	case d.replicas == 0:
		return stays(Restore, l.Pod, "as its Deployment has been scaled to zero")
	case slices.Contains([]Obstacle{Protected, Budget, OptedOut, Recreate}, l.Obstacle):
		v := stays(Restore, l.Pod, "with its ReplicaSet: "+l.Obstacle.Explain())
		v.EvictIfRefused = l.Obstacle == OptedOut || l.Obstacle == Recreate
		return v
	case waited >= 2*d.progressDeadline() && l.BlockedFor >= defaultProgressDeadline:
		// Most budgets count the replicas of their pods' owners, and allow nothing while there is only a released pod.
		return stays(GiveUp, l.Pod, "as its eviction is refused")
	case !isReady(l.Pod), d.ownedAvailable(l.Pod)+d.available(without(d.released, l.Pod)) >= d.floor:
		return Verdict{Action: Evict}
	case waited < d.progressDeadline():
		return stays(Wait, l.Pod, untilSuccessor)
	case d.available(successors) >= len(d.released):
		return Verdict{Action: Evict} // the Deployment is short for a reason of its own, and no shorter for this
	case l.Patience == Unbounded:
		return stays(GiveUp, l.Pod, "as its successor did not become ready")
	}
	return Verdict{Action: Evict}
}

// ownedAvailable counts the available pods besides one. It leaves out any beyond the replicas, which are about to be deleted.
func (d *deployment) ownedAvailable(besides *corev1.Pod) int {
	kept := min(d.available(d.owned), d.replicas)
	return max(kept-d.available(d.owned)+d.available(without(d.owned, besides)), 0)
}

func (d *deployment) available(pods []*corev1.Pod) (count int) {
	readyBy := d.Now.Add(-time.Duration(d.Deployment.Spec.MinReadySeconds) * time.Second)
	for _, p := range pods {
		if slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue && (d.Deployment.Spec.MinReadySeconds == 0 || c.LastTransitionTime.Time.Before(readyBy))
		}) {
			count++
		}
	}
	return count
}

// progressDeadline is how long the Deployment itself would wait for a new pod.
func (d *deployment) progressDeadline() time.Duration {
	seconds := *cmp.Or(d.Deployment.Spec.ProgressDeadlineSeconds, new(int32))
	return min(max(time.Duration(seconds)*time.Second, defaultProgressDeadline), maxProgressDeadline)
}

func isReady(p *corev1.Pod) bool { return (&scheduling.Pod{Pod: p}).IsReady() }

func without(pods []*corev1.Pod, one *corev1.Pod) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(p *corev1.Pod) bool { return p.UID == one.UID })
}
