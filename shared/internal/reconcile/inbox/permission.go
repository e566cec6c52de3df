package inbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/route"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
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
	if machine != "" && (q == deployment.InstanceQueue || m.Ref().Kind == api.KindSignal) {
		if err := onlyOwnSignal(machine, m); err != nil {
			return err
		}
	}
	if q != route.QueueFor(m) && q != route.PrivilegedQueueFor(m) {
		return forbidden("the %s queue does not take %s: send it to the %s queue", q, m.Ref(), route.QueueFor(m))
	}
	return nil
}

func onlyOwnSignal(machine string, m api.Manifest) error {
	if m.Ref() == (api.Ref{Kind: api.KindSignal, Name: machine}) {
		return nil
	}
	return forbidden("machine %.40s may only send a Signal about itself, not %s: send that under another role than the instance's", machine, m.Ref())
}

// restrictOwnMachines holds the deployment's machines to their own Signals on every queue, since they run
// other people's code. Any other instance, such as a CI host, may send what its queue takes.
func restrictOwnMachines(ctx context.Context, run *reconcile.Run, m *Message) {
	sender := m.origin.Machine
	if sender == "" {
		return
	}
	var refusal error
	for _, doc := range m.Documents {
		refusal = cmp.Or(refusal, onlyOwnSignal(sender, doc.Manifest))
	}
	if refusal == nil {
		return
	}
	machines, err := run.Store.LookUpClaims(ctx, sender)
	m.Fail(err)
	if machines[sender].Claim != nil {
		m.Reject(refusal)
	}
}

// ForRequestsOnly refuses a manifest on the capacity queue that is about a machine that no request holds.
func ForRequestsOnly(m api.Manifest, c *state.NodeClaim) error {
	if c == nil || c.Request != "" {
		return nil
	}
	pool := "pool"
	if c.Owner == state.OwnedByStaticPool {
		pool = "static pool"
	}
	return forbidden("%s is a machine of %s %q: send its %s to the %s queue", c.ID, pool, c.Pool, m.Ref().Kind, route.PrivilegedQueueFor(m))
}
