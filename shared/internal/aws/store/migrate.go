package store

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// former holds the fields of formats 1 and 2 that their records no longer have.
type former struct {
	// Launch is a Request's, from when it could have only one open.
	Launch string `json:"launch"`
	// These are a Move's, from before it had a stage.
	Draining time.Time `json:"draining"`
	Undone   time.Time `json:"undone"`
	InVain   int       `json:"inVain"`
}

// migrate brings a record that has been read from an older format up to date. It is stored so when it next changes.
//
// A static pool's index is left out, so that its next worker rebuilds it. That also takes a roll over: a machine that
// is booting beyond the pool's replicas becomes the replacement of a new move.
func migrate(format int64, doc []byte, record state.Record) (err error) {
	var was former
	switch r := record.(type) {
	case *state.NodeClaim:
		r.Owner = ownerOf(format, r.Owner, r.Request != "")
		migrateClaim(r)
	case *state.Launch:
		r.ClaimTemplate.Owner = ownerOf(format, r.ClaimTemplate.Owner, len(r.RequestNames()) > 0)
	case *state.Request:
		if err = json.Unmarshal(doc, &was); was.Launch != "" && len(r.InFlight) == 0 {
			r.InFlight = map[string]state.InFlightAllocation{was.Launch: {Count: r.Missing()}}
		}
	case *state.Usage:
		if r.Blocked.Code == "RollHalted" || r.Blocked.Code == "BudgetClosed" {
			r.Stalled, r.Blocked = r.Blocked, state.Reason{}
		}
	case *state.Move:
		err = json.Unmarshal(doc, &was)
		migrateMove(r, was)
	}
	return err
}

// ownerOf fills in what format 1 left out. There, a machine without a request was a static pool's.
func ownerOf(format int64, stored state.OwnerKind, hasRequest bool) state.OwnerKind {
	switch {
	case format > 1:
		return stored
	case hasRequest:
		return state.OwnedByRequest
	}
	return state.OwnedByStaticPool
}

func migrateClaim(c *state.NodeClaim) {
	c.Impaired = time.Time{} // no index names it, so it would never be cleared. The next sweep finds it again.
	switch t := c.Termination; {
	case t == nil && !c.IsReady():
		c.Phase = api.ClaimBooting
	case t == nil:
		c.Phase = api.ClaimReady
	case !t.Deadline.IsZero() && !t.Deadline.After(time.Now()):
		c.Phase = api.ClaimTerminating
	default:
		c.Phase = api.ClaimDraining
		t.RoomFirst = c.Owner == state.OwnedByPods &&
			slices.Contains([]state.TerminationReason{state.Empty, state.Underutilized, state.Drifted, state.Expired, state.DaemonSetDoesNotFit}, t.Reason)
	}
}

func migrateMove(m *state.Move, was former) {
	m.Room, m.WastedAttempts = state.RoomForPods, was.InVain
	m.RoomFirst = m.Reason != state.Unhealthy
	switch {
	case !was.Undone.IsZero():
		m.Stage, m.Since = state.Undone, was.Undone
	case !was.Draining.IsZero():
		m.Stage, m.Since = state.Draining, was.Draining
	default:
		m.Stage, m.Since = state.Launching, m.Started
	}
}

// instancesOfFormat1 adds the machines of a request that format 1 launched, which only their keys tie to it.
func (s *Store) instancesOfFormat1(ctx context.Context, r *state.Request, ids []string, deleted []state.Record) ([]string, error) {
	for _, pool := range r.Pools {
		for c, err := range records[state.NodeClaim](ctx, s, s.query(claimPartition+pool, startsWith, r.Name+"#")) {
			if err != nil {
				return nil, err
			}
			if c.Request == r.Name && !slices.ContainsFunc(deleted, func(d state.Record) bool { return locationOf(d).key == locationOf(c).key }) {
				ids = append(ids, c.ID)
			}
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}
