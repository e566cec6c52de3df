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

// Open is the Intent step: it stores the launch and reserves its worst case. The
// change holds only if the requests, pool, class and usage are as they were read.
func (b *Books) Open(l *Launch, token string) {
	l.ID, l.Call.Token, l.Origin.Launch, l.Call.Tags[tags.Launch] = token, token, token, token
	l.Created, l.LastAttempt, l.Attempts = b.Now, b.Now, 1
	b.Put(l)

	reserved := Reservation{Count: l.Call.Count, Each: l.Worst(), Basis: l.Origin.Basis, Class: l.Origin.Class(), Profile: l.Origin.Profile}
	for _, t := range l.Templates {
		reserved.Templates = append(reserved.Templates, t.Name)
	}
	u := b.UsageOf(l.Origin.Pool)
	if u.Open == nil {
		u.Open = map[string]Reservation{}
	}
	u.Open[l.ID] = reserved
	b.Put(u)

	for _, name := range l.RequestNames() {
		r := b.Requests[name]
		r.Launch, r.Wait.Until = l.ID, never
		b.unpark(r)
		b.Put(r)
	}
	b.DependOn(b.Pools[l.Origin.Pool])
	b.Check(&b.Gate)
}

// Unrecorded returns the next machines to record, as many as one transaction takes.
func (l *Launch) Unrecorded() []compute.Machine {
	const page = 30 // each has a claim and a locator
	rest := l.Result.Machines[l.Recorded:]
	return rest[:min(page, len(rest))]
}

// Record is one page of the Record step. It creates the claims of l.Unrecorded,
// and closes the launch after the last. Locators holds those that are stored.
func (b *Books) Record(l *Launch, locators map[string]*Locator) {
	u := b.UsageOf(l.Origin.Pool)
	for _, m := range l.Unrecorded() {
		b.claim(l, m, ensure(locators, m.ID))
		l.Recorded++
	}
	reserved, open := u.Open[l.ID] // absent only in books that are about to prove stale
	reserved.Count = len(l.Result.Machines) - l.Recorded
	if reserved.Count > 0 && open {
		u.Open[l.ID] = reserved
	} else if reserved.Count == 0 {
		delete(u.Open, l.ID)
		b.close(l)
	}
	b.Put(u)
	b.Put(l)
}

func (b *Books) claim(l *Launch, m compute.Machine, locator *Locator) {
	share, shared := l.shareOf(l.Recorded)
	c := l.claimOf(m, b.Now)
	r := b.Requests[share.Request]
	if r != nil && r.UID == share.UID {
		c.Request, c.Labels[api.LabelRequest] = r.Name, r.Name
		r.place(c, 1)
		r.FirstLaunch, r.Wait = earliest(r.FirstLaunch, b.Now), Wait{}
		if !slices.Contains(r.Pools, c.Pool) {
			r.Pools = append(r.Pools, c.Pool)
		}
		if r.Spec.AllOrNothing {
			r.Pin = Pin{c.Pool, c.Labels[requirement.InstanceType], c.Zone()}
		}
	}
	c.Replaces = share.Replaces
	b.account(c, 1)
	b.hold(c, 1)
	b.Put(c)
	b.Announce(api.NodeClaimLaunched, c)

	early := locator.Early
	*locator = Locator{Versioned: locator.Versioned, ID: c.ID, Pool: c.Pool, Request: c.Request}
	b.Put(locator)
	for _, s := range early {
		b.Signal(Machine{locator, c}, s)
	}
	if !shared || c.Request != share.Request {
		b.End(c, Unwanted, "nobody holds the machine")
	} else if r != nil && r.Stop != nil {
		b.End(c, r.Stop.Reason, r.Stop.Message)
	}
}

func (l *Launch) shareOf(index int) (Share, bool) {
	for _, s := range l.Shares {
		if index < s.Count {
			return s, true
		}
		index -= s.Count
	}
	return Share{}, false
}

// claimOf describes a machine from the response. What that leaves out is taken from the call.
func (l *Launch) claimOf(m compute.Machine, now time.Time) *Claim {
	candidate, offer := l.offerOf(m.Override)
	c := &Claim{
		ID: m.ID, Origin: l.Origin, Template: offer.Template, Subnet: offer.Subnet,
		Size: Size(candidate.Capacity, offer.Price), Allocatable: candidate.Allocatable,
		Launched: now, LookAt: now.Add(firstLook),
	}
	c.Labels = maps.Clone(l.Origin.Labels)
	maps.Copy(c.Labels, candidate.Labels)
	c.Labels[requirement.Zone], c.Labels[requirement.ZoneID] = offer.Zone, offer.ZoneID
	for key, value := range map[string]string{
		requirement.InstanceType: m.InstanceType, requirement.Zone: m.Zone,
		api.LabelImageID: m.Image, requirement.ReservationID: offer.Reservation,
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

// offerOf finds the offer that EC2 is speaking of.
func (l *Launch) offerOf(o compute.Override) (Candidate, Offer) {
	i := slices.IndexFunc(l.Candidates, func(c Candidate) bool { return c.Name == o.InstanceType })
	candidate := l.Candidates[max(i, 0)]
	j := slices.IndexFunc(candidate.Offers, func(offer Offer) bool { return offer.Subnet == o.Subnet || offer.Zone == o.Zone })
	return candidate, candidate.Offers[max(j, 0)]
}

func (b *Books) close(l *Launch) {
	for _, name := range l.RequestNames() {
		if r := b.Requests[name]; r != nil && r.Launch == l.ID {
			r.Launch = ""
			b.Put(r)
			b.advance(r)
		}
	}
	*l = Launch{
		Versioned: l.Versioned, ID: l.ID, Created: l.Created, Attempts: l.Attempts, LastAttempt: l.LastAttempt,
		Result: &compute.Result{FleetID: l.Result.FleetID}, Recorded: l.Recorded, Closed: b.Now,
		Origin: Origin{Pool: l.Origin.Pool, Spec: api.NodeClaimSpec{NodeClassRef: l.Origin.Spec.NodeClassRef}},
	}
}
