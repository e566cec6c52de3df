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
	// Since is when its drain began. Stuck is set if that has long been unable to evict any pod.
	Since time.Time
	Stuck bool
}

// Action is what to do with a pod.
type Action string

// The actions.
const (
	Evict   Action = "Evict"
	Wait    Action = "Wait"
	Release Action = "Release"
	// Restore gives a released pod back to its ReplicaSet. GiveUp does so because its successor has failed.
	Restore Action = "Restore"
	GiveUp  Action = "GiveUp"
)

// Verdict is the action for a pod and, unless that is Evict, why the pod stays.
type Verdict struct {
	Action Action
	Why    string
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
	// Released pods go first, as each that goes lets another be released.
	for _, released := range []bool{true, false} {
		for _, l := range in.Leaving {
			if scheduling.IsReleased(l.Pod) == released {
				verdicts[l.Pod.Name] = d.decide(l)
			}
		}
	}
	return verdicts
}

func stays(action Action, p *corev1.Pod, why string) Verdict {
	return Verdict{action, fmt.Sprintf("pod %s/%s stays %s", p.Namespace, p.Name, why)}
}

// deployment is the input with the verdicts so far taken as done.
type deployment struct {
	Input
	limits
	// owned and released hold the pods that are not ending.
	owned, released []*corev1.Pod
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
	}
	if v.Action == Release {
		d.released = append(d.released, l.Pod)
	}
	return v
}

func (d *deployment) decideOwned(l Leaving) Verdict {
	paced := l.Obstacle == NoMaxSurge || l.Obstacle == Topology && !l.FitsBeside
	switch hurried := l.Patience == UntilDeadline; {
	case l.Patience == None, !paced && !l.Obstacle.AllowsSurge(), !isReady(l.Pod), d.replicas == 0:
	case !d.rolling && !l.NeedsSuccessor && d.ownedAvailable(l.Pod) >= d.floor:
	case paced && (hurried || l.Stuck || d.ownedAvailable(l.Pod) >= d.replicas-1):
	case paced:
		return stays(Wait, l.Pod, "until more of its Deployment's pods are available")
	case hurried:
		return stays(Release, l.Pod, untilSuccessor)
	case d.rolling && d.Now.Sub(l.Since) < d.progressDeadline():
		return stays(Wait, l.Pod, "until its Deployment's rollout has ended")
	case len(d.released) >= d.surge, l.Obstacle == Topology && len(d.released) > 0:
		return stays(Wait, l.Pod, "until the successors of its Deployment's other pods are ready")
	default:
		return stays(Release, l.Pod, untilSuccessor)
	}
	return Verdict{Action: Evict}
}

const untilSuccessor = "until its successor is ready"

func (d *deployment) decideReleased(l Leaving) Verdict {
	at := timeIn(l.Pod, releasedAtKey)
	overdue := d.Now.Sub(at) >= d.progressDeadline()
	successors := slices.DeleteFunc(slices.Clone(d.owned), func(p *corev1.Pod) bool { return p.CreationTimestamp.Time.Before(at) })
	switch {
	case d.replicas == 0:
		return stays(Restore, l.Pod, "as its Deployment has been scaled to zero")
	case slices.Contains([]Obstacle{OptedOut, Protected, Recreate, Budget}, l.Obstacle):
		return stays(Restore, l.Pod, "with its ReplicaSet: "+l.Obstacle.Explain())
	case d.Now.Sub(at) >= 2*d.progressDeadline() && l.Stuck && l.Patience == Unbounded:
		return stays(GiveUp, l.Pod, "as its eviction is refused")
	case !isReady(l.Pod), d.ownedAvailable(l.Pod)+d.available(without(d.released, l.Pod)) >= d.floor:
	case !overdue:
		return stays(Wait, l.Pod, untilSuccessor)
	case d.available(successors) >= len(d.released): // the Deployment is short for a reason of its own, and no shorter for this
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
