package consolidation

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// tolerated is how long a Node may fail each condition. They are Karpenter's figures. All but Ready come from EKS's monitoring agent.
var tolerated = []struct {
	condition corev1.NodeConditionType
	span      time.Duration
}{
	{"AcceleratedHardwareReady", 10 * time.Minute},
	{corev1.NodeReady, 30 * time.Minute},
	{"ContainerRuntimeReady", 30 * time.Minute},
	{"KernelReady", 30 * time.Minute},
	{"NetworkingReady", 30 * time.Minute},
	{"StorageReady", 30 * time.Minute},
}

const (
	// toleratedImpairment outlasts a reboot, during which a machine fails its status checks.
	toleratedImpairment = 10 * time.Minute
	// maxUnhealthyPercent is where the cause is more likely the network or the control plane, which new machines would not cure.
	maxUnhealthyPercent = 20
)

// fault returns what is wrong with a machine, or "", and when it is to be replaced for that.
func fault(c *state.NodeClaim, n *scheduling.Node) (what string, due time.Time) {
	note := func(text string, at time.Time) {
		if what == "" || at.Before(due) {
			what, due = text, at
		}
	}
	if !c.Impaired.IsZero() {
		note("it fails EC2's status checks", c.Impaired.Add(toleratedImpairment))
	}
	for _, t := range tolerated {
		found := n.Condition(t.condition)
		if found.Status == corev1.ConditionFalse || found.Status == corev1.ConditionUnknown && t.condition == corev1.NodeReady {
			note(fmt.Sprintf("its Node's condition %s is %s", t.condition, found.Status), found.LastTransitionTime.Add(t.span))
		}
	}
	return what, due
}

// repair replaces the machines that have been unhealthy for too long. One goes even if its pods have no place: it is of no use to
// them, and may be what holds the pool at its limits.
func (l *look) repair(p *pool) {
	tooMany := l.tooManyUnhealthy(p)
	for _, m := range l.candidates(p, Unhealthy, func(*machine) bool { return true }) {
		switch what, due := fault(m.NodeClaim, m.node); {
		case what == "" || l.lookAgainAt(due):
		case tooMany.Code != "":
			m.block(tooMany)
		default:
			l.start(p, Unhealthy, l.try([]*machine{m}, scheduling.Options{}), what)
		}
	}
}

func (l *look) tooManyUnhealthy(p *pool) state.Reason {
	unhealthy := 0
	for _, m := range p.machines {
		if n := l.Cluster.NodeOf(m.ID); n != nil && !m.Joining() {
			if what, _ := fault(m.NodeClaim, n); what != "" {
				unhealthy++
			}
		}
	}
	if unhealthy <= (p.nodes*maxUnhealthyPercent+99)/100 {
		return state.Reason{}
	}
	return state.Reasonf(TooManyUnhealthy, "%d of the pool's %d Nodes are unhealthy, which is over %d%%, so none is replaced: look for a common cause, or delete the claims",
		unhealthy, p.nodes, maxUnhealthyPercent)
}
