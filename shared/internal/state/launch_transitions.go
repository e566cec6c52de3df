package state

import (
	"fmt"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
)

// OpenLaunch is the Intent step: it stores the launch and reserves its worst case. The
// commit fails unless the requests, the pool and its usage are as they were read.
func (tx *Txn) OpenLaunch(l *Launch, token string) {
	l.ID, l.Call.Token, l.ClaimTemplate.Launch, l.Call.Tags[tags.Launch] = token, token, token, token
	l.Created, l.LastAttempt, l.Attempts = tx.Now, tx.Now, 1
	tx.Put(l)

	pool := tx.Pool(l.ClaimTemplate.Pool)
	tx.reserve(l)
	for _, a := range l.Allocations {
		if r := tx.Requests[a.Request]; r != nil {
			put(&r.InFlight, l.ID, InFlightAllocation{a.Count, l.ClaimTemplate.Workloads})
			r.Waiting.RetryAt = never
			// A request that still needs more of this pool's headroom keeps its place in the pending queue.
			if r.Unplanned() == 0 || !tx.waitsForRoomIn(r, pool.Name) {
				tx.dequeue(r)
			}
			tx.Put(r)
		}
	}
	// Pools share classes, and two transactions that check one item conflict. A pool that acknowledges its class
	// stands in for it: the next change of the class rewrites the pool before anything is deleted or found drifted.
	if tx.AcknowledgesClass(pool) {
		tx.Check(pool)
	} else {
		tx.DependOn(pool)
	}
}

func (tx *Txn) reserve(l *Launch) {
	template := &l.ClaimTemplate
	reserved := InFlightLaunch{
		Owner: template.Owner, Count: l.Call.Count, Each: l.MaxSize(), Created: tx.Now, Order: template.Order,
		Config: template.Config, Class: template.Class(), Profile: template.Profile, OnDemand: l.likelyOnDemand(),
	}
	for _, t := range l.Templates {
		reserved.Templates = append(reserved.Templates, t.Name)
	}
	u := tx.UsageOf(template.Pool)
	put(&u.InFlight, l.ID, reserved)
	tx.chargeQuotas(u, reserved.Each)
	tx.Put(u)
}

// NoteLaunchError shows on a launch's owners why it is still unsettled.
func (tx *Txn) NoteLaunchError(l *Launch, text string) {
	text = fmt.Sprintf("%.300s", text)
	u := tx.UsageOf(l.ClaimTemplate.Pool)
	if reserved, open := u.InFlight[l.ID]; open && reserved.Error != text {
		reserved.Error = text
		u.InFlight[l.ID] = reserved
		tx.Put(u)
	}
	for _, name := range l.RequestNames() {
		if r := tx.Requests[name]; r != nil && slices.Contains(r.Launches(), l.ID) && r.LaunchError != text {
			r.LaunchError = text
			tx.Put(r)
		}
	}
}

// Unrecorded returns the next machines to record, up to a number.
func (l *Launch) Unrecorded(most int) []compute.LaunchedInstance {
	rest := l.Result.Instances[l.Recorded:]
	return rest[:min(most, len(rest))]
}

// RecordLaunch is one page of the Record step. It creates the claims of l.Unrecorded(page), and closes
// the launch after the last. indexes holds those of their index entries that are already stored.
func (tx *Txn) RecordLaunch(l *Launch, page int, indexes map[string]*InstanceIndex) {
	u := tx.UsageOf(l.ClaimTemplate.Pool)
	if l.Recorded == 0 {
		tx.MarkUnavailable(l.UnavailableOfferings(l.Result))
		u.Totals.addRefusals(l)
	}
	for _, m := range l.Unrecorded(page) {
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
	c.Workloads = l.ShareOf(l.Recorded)
	r := tx.Requests[allocation.Request]
	if r != nil && r.UID == allocation.UID {
		tx.assign(c, r)
		if a, open := r.InFlight[l.ID]; open {
			a.Count--
			r.InFlight[l.ID] = a
		}
	}
	tx.noteLaunched(c)
	tx.totals(c.Pool).Claims.Created++
	tx.countClaim(c, 1)
	tx.addRefs(c, 1)
	tx.startBilling(c, l.LastAttempt, l.Call.Tags)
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

func (tx *Txn) closeLaunch(l *Launch) {
	for _, name := range l.RequestNames() {
		if r := tx.Requests[name]; r != nil && slices.Contains(r.Launches(), l.ID) {
			delete(r.InFlight, l.ID)
			r.LaunchError = ""
			tx.Put(r)
			tx.updatePhase(r)
		}
	}
	*l = Launch{
		Versioned: l.Versioned, ID: l.ID, Created: l.Created, Attempts: l.Attempts, LastAttempt: l.LastAttempt,
		Result: &compute.Result{FleetID: l.Result.FleetID}, Recorded: l.Recorded, Closed: tx.Now, Call: l.diagnosticCall(),
		ClaimTemplate: ClaimTemplate{
			Owner: l.ClaimTemplate.Owner, Pool: l.ClaimTemplate.Pool, Spec: api.NodeClaimSpec{NodeClassRef: l.ClaimTemplate.Spec.NodeClassRef},
		},
	}
}
