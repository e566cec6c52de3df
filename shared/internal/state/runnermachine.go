package state

import (
	"fmt"
	"strings"
)

// ProfileAnnotation names, on a runner's request, its profile. A tag would keep requests from sharing a launch.
const ProfileAnnotation = "fleetwright/runner-profile"

// describeLeaseEnd names the setting behind a lease that has run out.
func (r *Request) describeLeaseEnd() string {
	if profile := r.Annotations[ProfileAnnotation]; profile != "" {
		return fmt.Sprintf("the jobTimeout of RunnerProfile %q ran out, %s after the launch: raise it for longer jobs", profile, r.Spec.Lease)
	}
	return fmt.Sprintf("the lease of %s ran out; send a request again in time to renew it", r.Spec.Lease)
}

// isRunner reports whether a machine belongs to a runner's request.
func (tx *Txn) isRunner(c *NodeClaim) bool {
	r := tx.Requests[c.Request]
	return r != nil && r.Annotations[ProfileAnnotation] != ""
}

func (tx *Txn) markBusy(c *NodeClaim) {
	tx.markReady(c)
	if !c.Busy {
		c.Busy = true
		tx.Put(c)
	}
}

// markFailed ends a machine, and keeps its last words. A job can send them too, so they are cut short.
func (tx *Txn) markFailed(c *NodeClaim, message string) {
	reason := BootFailed
	if c.Busy {
		reason = ShutDown
	}
	message = strings.Join(strings.Fields(message), " ")
	tx.Terminate(c, reason, strings.TrimSuffix(fmt.Sprintf("the machine signalled failed: %.800s", message), ": "))
}
