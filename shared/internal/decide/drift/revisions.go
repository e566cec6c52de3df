package drift

import (
	"fmt"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// RevisionLoader returns the stored revisions with the given ids, in that order.
type RevisionLoader func(ids []state.RevisionID) ([]*state.Revision, error)

// LoadRevisions gives a detector and a retagger the revisions that they still need to check a claim.
func LoadRevisions(c *state.NodeClaim, load RevisionLoader, detector *Detector, retagger *Retagger) error {
	ids := append(detector.missingRevisions(c), retagger.missingRevisions(c)...)
	if len(ids) == 0 {
		return nil
	}
	revisions, err := load(ids)
	if err != nil {
		return fmt.Errorf("reading the revisions of claim %s: %w", c.ID, err)
	}
	for _, r := range revisions {
		detector.addRevision(r)
		retagger.addRevision(r)
	}
	return nil
}
