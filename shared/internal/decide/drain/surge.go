package drain

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/decide/surge"
)

// Obstacle says why a pod's successor cannot start first.
func (in Input) Obstacle(p *corev1.Pod) surge.Obstacle {
	return surge.ObstacleOf(in.Cluster, in.Config, in.Claim, p, in.Now)
}

// maySurge reports whether a pod's successor is sure to be started first, if its Deployment or its budget needs that.
func (in Input) maySurge(p *corev1.Pod) bool {
	return (in.Claim.Active() || surge.PatienceOf(in.Claim, in.Now) != surge.None) && in.Obstacle(p) == ""
}

// surgeRefusal keeps a pod whose successor has lately failed, unless its machine must go.
func (in Input) surgeRefusal(p *corev1.Pod) Refusal {
	why := surge.WhyFailed(p, in.Now)
	if why == "" || in.Claim.Active() || surge.PatienceOf(in.Claim, in.Now) != surge.Unbounded || !in.Obstacle(p).AllowsSurge() {
		return Refusal{}
	}
	return Refusal{why, true}
}

// awaitsSuccessor bounds how long a pool's terminationGracePeriod gives way to starting successors first.
func (in Input) awaitsSuccessor(p *corev1.Pod) bool {
	return in.Now.Sub(in.Claim.Termination.At) < stuckAfter && in.Obstacle(p).AllowsSurge()
}
