// Package drift compares machines with what their pool and class are now. It is pure.
package drift

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/specdiff"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Detector compares the machines of one pool with what the pool and its class are now.
type Detector struct {
	pool *state.Pool
	// class is nil if the pool's class does not exist, which is no drift.
	class        *state.Class
	requirements requirement.Set
	hasher       specdiff.Hasher
	revisions    map[state.RevisionID]revisionDiff
}

// revisionDiff is what holds for all machines of one revision.
type revisionDiff struct {
	changes []specdiff.Change
	hash    state.Hash
}

// NewDetector returns a detector that knows no revisions yet.
func NewDetector(c *state.Snapshot, pool *state.Pool, hasher specdiff.Hasher) *Detector {
	return &Detector{
		pool: pool, class: c.Class(pool.ClassName()), hasher: hasher,
		requirements: requirement.Join(pool.Spec.Template.Spec.Requirements), revisions: map[state.RevisionID]revisionDiff{},
	}
}

// missingRevisions returns the revisions of a claim that the detector has not been given.
func (det *Detector) missingRevisions(c *state.NodeClaim) []state.RevisionID {
	return slices.DeleteFunc([]state.RevisionID{c.ClassRevision, c.Config.Pool}, func(id state.RevisionID) bool {
		_, known := det.revisions[id]
		return known
	})
}

// addRevision compares a revision with the current spec.
func (det *Detector) addRevision(r *state.Revision) {
	var diff revisionDiff
	if r.Pool != nil {
		diff.hash = state.PoolHash(det.hasher, r.Pool)
		diff.changes = specdiff.Pool(r.Pool, &det.pool.Spec)
	} else {
		diff.hash = state.ClassHash(det.hasher, r.Class)
		if det.class != nil {
			diff.changes = specdiff.Class(r.Class, &det.class.Spec)
		}
	}
	diff.changes = slices.DeleteFunc(diff.changes, func(c specdiff.Change) bool { return c.Effect != specdiff.Replaces })
	det.revisions[r.ID] = diff
}

// NeedsUpdate reports whether Apply would change a claim.
func (det *Detector) NeedsUpdate(c *state.NodeClaim) bool {
	class, pool := det.hashes(c)
	return class != c.ClassHash || pool != c.PoolHash || c.Active() && (!det.Drift(c).Same(c.Drift) || det.blockEnding(c))
}

// Apply writes a claim's drift and hashes to the transaction. It ends a machine only where EC2 is about to.
func (det *Detector) Apply(tx *state.Txn, c *state.NodeClaim) {
	if class, pool := det.hashes(c); class != c.ClassHash || pool != c.PoolHash {
		c.ClassHash, c.PoolHash = class, pool
		tx.Put(c)
	}
	if !c.Active() {
		return
	}
	tx.SetDrift(c, det.Drift(c))
	if det.blockEnding(c) {
		tx.EndCapacityBlock(c)
	}
}

// hashes returns the class and pool hashes that a claim should carry: those of its own revisions.
func (det *Detector) hashes(c *state.NodeClaim) (class, pool state.Hash) {
	return c.ClassHash.Or(det.revisions[c.ClassRevision].hash), c.PoolHash.Or(det.revisions[c.Config.Pool].hash)
}

// Drift says how a claim differs. The reason is that of the first cause, in Karpenter's order, and the fields are of all.
func (det *Detector) Drift(c *state.NodeClaim) state.Drift {
	var d state.Drift
	var lines []string
	note := func(reason string, changes ...specdiff.Change) {
		for _, change := range changes {
			d.Reason, d.Fields, lines = cmp.Or(d.Reason, reason), append(d.Fields, change.Field), append(lines, change.String())
		}
	}
	if c.PriorDrift != "" {
		d.Reason, lines = c.PriorDrift, []string{"it had drifted before the takeover"}
	}
	note("NodePoolDrifted", det.revisions[c.Config.Pool].changes...)
	if r, unmet := det.requirements.Unmet(c.Labels); unmet {
		note("RequirementsDrifted", replaced("spec.template.spec.requirements["+r.Key+"]", c.Labels[r.Key], requirement.Describe(r)))
	}
	if det.class != nil && det.class.Name == c.Class() {
		note("NodeClassDrift", det.revisions[c.ClassRevision].changes...)
		det.resolvedDrift(c, note)
	}
	const most = 20
	if len(lines) > most {
		d.Fields, lines = d.Fields[:most], append(lines[:most], fmt.Sprintf("and %d more", len(lines)-most))
	}
	d.Message = fmt.Sprintf("%.4000s", strings.Join(lines, "; "))
	return d
}

// resolvedDrift compares a claim with its class's status. A list that is empty is an error, never drift.
func (det *Detector) resolvedDrift(c *state.NodeClaim, note func(string, ...specdiff.Change)) {
	status := det.class.Status
	status.AMIs = det.class.AMIsFor(c.RunnerImage())
	if want := det.class.Runners.Pools[c.Pool]; c.Owner == state.OwnedByStandby && !state.SameJSON(c.StandbyFor, want) {
		note("RunnerProfileDrift", replaced("spec.standby", c.StandbyFor.String(), want.String()))
	}
	if own, was := status.LaunchTemplate, c.OwnTemplate; own != nil && was != nil && own.Name == was.Name && *own != *was {
		note("LaunchTemplateDrift", replaced("status.launchTemplate.version", fmt.Sprint(was.Version), fmt.Sprint(own.Version)))
	}
	if image := det.imageFor(c); len(status.AMIs) > 0 && image != c.Labels[api.LabelImageID] {
		note("AMIDrift", replaced("status.amis", c.Labels[api.LabelImageID], image))
	}
	if groups := det.class.SecurityGroupIDs(); len(groups) > 0 && !slices.Equal(groups, c.SecurityGroups) {
		note("SecurityGroupDrift", replaced("status.securityGroups", strings.Join(c.SecurityGroups, ","), strings.Join(groups, ",")))
	}
	if subnets := subnetIDs(status); len(subnets) > 0 && !slices.Contains(subnets, c.Subnet) {
		note("SubnetDrift", replaced("status.subnets", c.Subnet, strings.Join(subnets, ",")))
	}
	if id := c.Labels[requirement.ReservationID]; id != "" && det.reservation(c) == nil {
		note("CapacityReservationDrift", replaced("status.capacityReservations", id, ""))
	}
	if group, was := status.PlacementGroup, c.Labels[requirement.PlacementGroupID]; group != nil && group.ID != was {
		note("PlacementGroupDrift", replaced("status.placementGroup", was, group.ID))
	}
}

// ReservationGone reports whether a claim counts as reserved, though its class no longer has the reservation.
func (det *Detector) ReservationGone(c *state.NodeClaim) bool {
	return c.Reserved() && det.reservation(c) == nil
}

// blockEnding reports whether a claim runs in a Capacity Block that EC2 is about to empty.
func (det *Detector) blockEnding(c *state.NodeClaim) bool {
	r := det.reservation(c)
	return r != nil && r.State == "expiring"
}

func (det *Detector) reservation(c *state.NodeClaim) *api.Reservation {
	if det.class == nil {
		return nil
	}
	all := det.class.Status.CapacityReservations
	if i := slices.IndexFunc(all, func(r api.Reservation) bool { return r.ID == c.Labels[requirement.ReservationID] }); i >= 0 {
		return &all[i]
	}
	return nil
}

func replaced(field, was, is string) specdiff.Change {
	return specdiff.Change{Field: field, Old: cmp.Or(was, "(unset)"), New: cmp.Or(is, "(unset)"), Effect: specdiff.Replaces}
}

// imageFor returns the image that a claim should have. Until the class is edited that is its own, if the class
// still has it: a release that matches images to types in another way must not replace machines.
func (det *Detector) imageFor(c *state.NodeClaim) string {
	images, own := det.class.AMIsFor(c.RunnerImage()), c.Labels[api.LabelImageID]
	if c.ClassRevision == det.class.Revision() && slices.ContainsFunc(images, func(image api.AMI) bool { return image.ID == own }) {
		return own
	}
	for _, image := range images {
		if requirement.Set(image.Requirements).Matches(c.Labels) {
			return image.ID
		}
	}
	return ""
}

func subnetIDs(status api.NodeClassStatus) []string {
	ids := map[string]bool{}
	for _, subnet := range status.Subnets {
		ids[subnet.ID] = true
	}
	return slices.Sorted(maps.Keys(ids))
}

// SameResolution reports whether two statuses would launch the same machines and find the same drift.
// Free addresses and free places in a reservation come and go, and do not count.
func SameResolution(a, b api.NodeClassStatus) bool {
	stable := func(s api.NodeClassStatus) api.NodeClassStatus {
		s.Conditions = nil
		s.Subnets = slices.SortedFunc(slices.Values(s.Subnets), func(x, y api.Subnet) int { return strings.Compare(x.ID, y.ID) })
		s.CapacityReservations = slices.Clone(s.CapacityReservations)
		for i := range s.CapacityReservations {
			s.CapacityReservations[i].AvailableInstanceCount = 0
		}
		return s
	}
	return state.SameJSON(stable(a), stable(b))
}
