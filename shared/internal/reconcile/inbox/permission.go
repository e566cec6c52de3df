package inbox

import (
	"errors"
	"fmt"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/route"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// ErrForbidden marks a rejection for the sender or the queue. Sending such a
// message again, as an operator, would lend it the operator's rights.
var ErrForbidden = errors.New("forbidden")

func forbidden(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrForbidden, fmt.Sprintf(format, args...))
}

// permitted holds a manifest to its queue and sender, as far as can be told without reading the table.
func permitted(q deployment.Queue, machine string, m api.Manifest) error {
	if machine != "" && m.Ref() != (api.Ref{Kind: api.KindSignal, Name: machine}) {
		return forbidden("machine %.40s may only send a Signal about itself, not %s", machine, m.Ref())
	}
	if q != route.QueueFor(m) && q != route.PrivilegedQueueFor(m) {
		return forbidden("the %s queue does not take %s: send it to the %s queue", q, m.Ref(), route.QueueFor(m))
	}
	return nil
}

// ForRequestsOnly refuses a manifest on the capacity queue that is about a static pool's machine.
func ForRequestsOnly(m api.Manifest, c *state.NodeClaim) error {
	if c == nil || c.Request != "" {
		return nil
	}
	return forbidden("%s is a machine of static pool %q: send its %s to the %s queue", c.ID, c.Pool, m.Ref().Kind, route.PrivilegedQueueFor(m))
}
