package disruption

import (
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// toleratedImpairment outlasts a reboot, during which a machine fails its status checks.
	toleratedImpairment = 10 * time.Minute
	// maxUnhealthyPercent is where the cause is more likely the network or the control plane, which new machines would not cure.
	maxUnhealthyPercent = 20
)

func (g *Group) fault(c *Candidate) (f Fault) {
	if !c.Impaired.IsZero() {
		f = Fault{"it fails EC2's status checks", c.Impaired}
		if !g.idle {
			f.Due = f.Due.Add(toleratedImpairment)
		}
	}
	if c.Node != nil && c.IsReady() {
		f = f.Or(c.Node.Fault)
	}
	return f
}

// repair replaces the machines that have been unhealthy for too long.
func (e *Evaluation) repair(g *Group) {
	tooMany := g.tooManyUnhealthy()
	for _, c := range e.candidatesFor(g, state.Unhealthy) {
		switch {
		case e.RequeueAt(g.fault(c).Due):
		case tooMany.Code != "":
			c.Block(tooMany)
		default:
			e.moveAll(g, state.Unhealthy, []*Candidate{c})
		}
	}
}

func (g *Group) tooManyUnhealthy() state.Reason {
	unhealthy := 0
	for _, c := range g.Candidates {
		if !c.Joining() && g.fault(c).What != "" {
			unhealthy++
		}
	}
	if g.idle || unhealthy <= (g.size*maxUnhealthyPercent+99)/100 {
		return state.Reason{}
	}
	return state.Reasonf(TooManyUnhealthy, "%d of the pool's %d machines are unhealthy, which is over %d%%, so none is replaced: look for a common cause, or delete the claims",
		unhealthy, g.size, maxUnhealthyPercent)
}
