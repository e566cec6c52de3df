package state

import (
	"maps"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
)

// OpenLaunch is the Intent step: it stores the launch and reserves its worst case. The
// change holds only if the requests, pool, class and usage are as they were read.
func (tx *Txn) OpenLaunch(l *Launch, token string) {
	l.ID, l.Call.Token, l.ClaimTemplate.Launch, l.Call.Tags[tags.Launch] = token, token, token, token
	l.Created, l.LastAttempt, l.Attempts = tx.Now, tx.Now, 1
	tx.Put(l)

	reserved := InFlightLaunch{Count: l.Call.Count, Each: l.MaxSize(), Config: l.ClaimTemplate.Config, Class: l.ClaimTemplate.Class(), Profile: l.ClaimTemplate.Profile}
	for _, t := range l.Templates {
		reserved.Templates = append(reserved.Templates, t.Name)
	}
	u := tx.UsageOf(l.ClaimTemplate.Pool)
	if u.InFlight == nil {
		u.InFlight = map[string]InFlightLaunch{}
	}
	u.InFlight[l.ID] = reserved
	tx.Put(u)

	for _, name := range l.RequestNames() {
		r := tx.Requests[name]
		r.Launch, r.Waiting.RetryAt = l.ID, never
		tx.dequeue(r)
		tx.Put(r)
	}
	tx.DependOn(tx.Pools[l.ClaimTemplate.Pool])
	tx.Check(&tx.Freeze)
}

// Unrecorded returns the next machines to record, as many as one transaction takes.
func (l *Launch) Unrecorded() []compute.LaunchedInstance {
	const page = 30 // each has a claim and an index entry
	rest := l.Result.Instances[l.Recorded:]
	return rest[:min(page, len(rest))]
}

// RecordLaunch is one page of the RecordLaunch step. It creates the claims of l.Unrecorded,
// and closes the launch after the last. indexes holds the index entries that are already stored.
func (tx *Txn) RecordLaunch(l *Launch, indexes map[string]*InstanceIndex) {
	u := tx.UsageOf(l.ClaimTemplate.Pool)
	for _, m := range l.Unrecorded() {
		tx.createClaim(l, m, ensure(indexes, m.ID))
		l.Recorded++
	}
	reserved, open := u.InFlight[l.ID] // missing only if another worker closed the launch; the commit then fails its version check
	reserved.Count = len(l.Result.Instances) - l.Recorded
	if reserved.Count > 0 && open {
		u.InFlight[l.ID] = reserved
	} else if reserved.Count == 0 {
		delete(u.InFlight, l.ID)
		tx.closeLaunch(l)
	}
	tx.Put(u)
	tx.Put(l)
}

func (tx *Txn) createClaim(l *Launch, m compute.LaunchedInstance, index *InstanceIndex) {
	allocation, shared := l.allocationOf(l.Recorded)
	c := l.claimOf(m, tx.Now)
	r := tx.Requests[allocation.Request]
	if r != nil && r.UID == allocation.UID {
		c.Request, c.Labels[api.LabelRequest] = r.Name, r.Name
		r.place(c, 1)
		r.FirstLaunch, r.Waiting = earliest(r.FirstLaunch, tx.Now), Reason{}
		if !slices.Contains(r.Pools, c.Pool) {
			r.Pools = append(r.Pools, c.Pool)
		}
		if r.Spec.AllOrNothing {
			r.Pin = Pin{c.Pool, c.Labels[requirement.InstanceType], c.Zone()}
		}
	}
	c.Replaces = allocation.Replaces
	tx.countClaim(c, 1)
	tx.addRefs(c, 1)
	tx.Put(c)
	tx.RecordEvent(api.NodeClaimLaunched, c)

	early := index.Early
	*index = InstanceIndex{Versioned: index.Versioned, ID: c.ID, Pool: c.Pool, Request: c.Request}
	tx.Put(index)
	for _, s := range early {
		tx.Signal(ClaimLookup{index, c}, s)
	}
	if !shared || c.Request != allocation.Request {
		tx.Drain(c, Unwanted, "nobody holds the machine")
	} else if r != nil && r.Termination != nil {
		tx.Drain(c, r.Termination.Reason, r.Termination.Message)
	}
}

func (l *Launch) allocationOf(index int) (Allocation, bool) {
	for _, s := range l.Allocations {
		if index < s.Count {
			return s, true
		}
		index -= s.Count
	}
	return Allocation{}, false
}

// claimOf describes a machine from the response. What that leaves out is taken from the call.
func (l *Launch) claimOf(m compute.LaunchedInstance, now time.Time) *NodeClaim {
	candidate, offering := l.offeringOf(m.Override)
	c := &NodeClaim{
		ID: m.ID, ClaimTemplate: l.ClaimTemplate, Template: offering.Template, Subnet: offering.Subnet,
		Size: Size(candidate.Capacity, offering.Price), Allocatable: candidate.Allocatable,
		Launched: now, NextDescribeAt: now.Add(firstDescribe),
	}
	c.Labels = maps.Clone(l.ClaimTemplate.Labels)
	maps.Copy(c.Labels, candidate.Labels)
	c.Labels[requirement.Zone], c.Labels[requirement.ZoneID] = offering.Zone, offering.ZoneID
	for key, value := range map[string]string{
		requirement.InstanceType: m.InstanceType, requirement.Zone: m.Zone,
		api.LabelImageID: m.Image, requirement.ReservationID: offering.Reservation,
	} {
		if value != "" {
			c.Labels[key] = value
		}
	}
	if m.Spot {
		c.Labels[requirement.CapacityType] = string(compute.Spot)
	} else if l.CapacityType() == compute.Spot {
		c.Labels[requirement.CapacityType] = string(compute.OnDemand)
	}
	return c
}

// offeringOf finds the offering that EC2's override names.
func (l *Launch) offeringOf(o compute.Override) (Candidate, Offering) {
	i := slices.IndexFunc(l.Candidates, func(c Candidate) bool { return c.Name == o.InstanceType })
	candidate := l.Candidates[max(i, 0)]
	j := slices.IndexFunc(candidate.Offerings, func(offering Offering) bool { return offering.Subnet == o.Subnet || offering.Zone == o.Zone })
	return candidate, candidate.Offerings[max(j, 0)]
}

func (tx *Txn) closeLaunch(l *Launch) {
	for _, name := range l.RequestNames() {
		if r := tx.Requests[name]; r != nil && r.Launch == l.ID {
			r.Launch = ""
			tx.Put(r)
			tx.updatePhase(r)
		}
	}
	*l = Launch{
		Versioned: l.Versioned, ID: l.ID, Created: l.Created, Attempts: l.Attempts, LastAttempt: l.LastAttempt,
		Result: &compute.Result{FleetID: l.Result.FleetID}, Recorded: l.Recorded, Closed: tx.Now,
		ClaimTemplate: ClaimTemplate{Pool: l.ClaimTemplate.Pool, Spec: api.NodeClaimSpec{NodeClassRef: l.ClaimTemplate.Spec.NodeClassRef}},
	}
}
