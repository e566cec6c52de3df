package state

import (
	"fmt"

	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
)

// DescribeLateCancel says what applying a deleted static pool again cannot undo, or returns "".
// A draining machine stays so, because whoever heard its event may have evicted its work or shut it down.
func (s *Snapshot) DescribeLateCancel(p *Pool) string {
	u := s.UsageOf(p.Name)
	if !p.Deleting() || !p.Static() || u.Machines == u.Active {
		return ""
	}
	return fmt.Sprintf("this cancels its deletion, but not the end of its %s; new ones are launched as its limits allow",
		plural.Count(u.Machines-u.Active, "draining machine"))
}
