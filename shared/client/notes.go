package client

import (
	"fmt"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func (r *Receipt) note(text string) {
	if text != "" {
		r.Notes = append(r.Notes, text)
	}
}

// shorterLease catches a file that is applied again after its request was renewed for longer.
func shorterLease(stored *state.Request, lease api.Duration, now time.Time) string {
	was, next := stored.LeaseEnd(), now.Add(lease.Value())
	switch {
	case lease.Value() == 0:
		return ""
	case stored.Spec.Lease.Value() == 0:
		return fmt.Sprintf("it had no lease, and this gives it one of %s", lease)
	case lease.Value() < stored.Spec.Lease.Value() && (was.IsZero() || next.Before(was)):
		return fmt.Sprintf("this shortens its lease from %s to %s; `fleetwright renew %s --lease %[1]s` undoes that", stored.Spec.Lease, lease, stored.Name)
	}
	return ""
}

// brokenGroup says that sending a request again does not bring back the machines that it has lost.
func brokenGroup(stored *state.Request) string {
	if stored.Phase != api.Fulfilled || stored.Active >= stored.Placed {
		return ""
	}
	return fmt.Sprintf("only %d of its %d machines are left, and sending it again replaces none: a new request needs a new name",
		stored.Active, stored.Placed)
}
