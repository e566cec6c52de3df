package inbox

import (
	"errors"
	"fmt"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// ErrForbidden marks a rejection for the sender or the queue. Sending such a
// message again, as an operator, would lend it the operator's rights.
var ErrForbidden = errors.New("forbidden")

func forbidden(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrForbidden, fmt.Sprintf(format, args...))
}

// QueueFor returns the queue that a manifest belongs on. Static says that it is
// about a static pool's machine, which the right to request capacity does not reach.
func QueueFor(m api.Manifest, static bool) deployment.Queue {
	kind := m.Ref().Kind
	if d, ok := m.(*api.Delete); ok {
		kind = d.Target.Kind
	}
	switch {
	case kind == api.KindSignal && static:
		return deployment.InstanceQueue
	case kind == api.KindNodeClass, kind == api.KindNodePool, kind == api.KindNodeClaim && static:
		return deployment.NodeClassQueue
	default:
		return deployment.CapacityQueue
	}
}

// permitted holds a manifest to its queue and sender, as far as can be told without reading the table.
func permitted(q deployment.Queue, machine string, m api.Manifest) error {
	if machine != "" && m.Ref() != (api.Ref{Kind: api.KindSignal, Name: machine}) {
		return forbidden("machine %.40s may only send a Signal about itself, not %s", machine, m.Ref())
	}
	if q != QueueFor(m, false) && q != QueueFor(m, true) {
		return forbidden("the %s queue does not take %s: send it to the %s queue", q, m.Ref(), QueueFor(m, false))
	}
	return nil
}

// InstanceOf returns the instance id that a manifest is about, or "".
func InstanceOf(m api.Manifest) string {
	if d, ok := m.(*api.Delete); ok && d.Target.Kind == api.KindNodeClaim {
		return d.Target.Name
	}
	if s, ok := m.(*api.Signal); ok {
		return s.Spec.InstanceID
	}
	return ""
}

// ForRequestsOnly refuses a manifest on the capacity queue that is about a static pool's machine.
func ForRequestsOnly(m api.Manifest, c *state.NodeClaim) error {
	if c == nil || c.Request != "" {
		return nil
	}
	return forbidden("%s is a machine of static pool %q: send its %s to the %s queue", c.ID, c.Pool, m.Ref().Kind, QueueFor(m, true))
}
