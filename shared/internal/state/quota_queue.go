package state

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// Position is a place in a pending queue.
type Position struct {
	Since time.Time `json:"since"`
	Name  string    `json:"name"`
}

// IsZero reports whether the position is unset.
func (p Position) IsZero() bool { return p.Since.IsZero() }

// Before reports whether p is ahead of o. One that is unset is behind all others.
func (p Position) Before(o Position) bool {
	return !p.IsZero() && (o.IsZero() || cmp.Or(p.Since.Compare(o.Since), strings.Compare(p.Name, o.Name)) < 0)
}

// Position returns the request's place in any queue.
func (r *Request) Position() Position { return Position{r.Created, r.Name} }

// PositionIn returns a static pool's place in a quota's queue, which is unset unless it waits for that quota.
func (u *Usage) PositionIn(q *Quota) Position {
	if !u.Blocked.Limits.Has(q.Queue()) {
		return Position{}
	}
	return Position{u.BlockedSince, u.Pool}
}

// joinQueue keeps newcomers from passing a request that waits for a pool's or a quota's room.
func (tx *Txn) joinQueue(queue string, r *Request) {
	name, ofQuota := QuotaOfQueue(queue)
	if !ofQuota {
		tx.SetContention(queue, Contended)
	} else if q := tx.Quota(name); q != nil && r.Position().Before(q.Head) {
		q.Head = r.Position()
		tx.Put(q)
	}
}

// SetHead records the oldest requests that are found in a pool's or a quota's queue. With none, it is open to newcomers.
func (tx *Txn) SetHead(queue string, oldestFirst []*PendingEntry) {
	var head Position
	if len(oldestFirst) > 0 {
		head = Position{oldestFirst[0].Created, oldestFirst[0].Request}
	}
	if name, ofQuota := QuotaOfQueue(queue); ofQuota {
		if q := tx.Quota(name); q != nil && !SameJSON(q.Head, head) {
			q.Head = head
			tx.Put(q)
		}
		return
	}
	if head.IsZero() {
		tx.SetContention(queue, Uncontended)
	}
	if u := tx.UsageOf(queue); !u.PodsWaiting.Since.IsZero() && !SameJSON(u.Head, head) {
		u.Head = head
		tx.Put(u)
	}
}

// ScopeOfQueue names the record that says whether anybody waits in a queue.
func ScopeOfQueue(queue string) Scope {
	if name, ofQuota := QuotaOfQueue(queue); ofQuota {
		return Scope{Quotas: []string{name}}
	}
	return Scope{Pools: []string{queue}}
}

// waitsForRoomIn reports whether a request is queued for a pool's own limits, or for one of its quotas.
func (s *Snapshot) waitsForRoomIn(r *Request, pool string) bool {
	return r.WaitsForLimit(pool) || slices.ContainsFunc(s.QuotasOver(pool), func(q *Quota) bool { return r.WaitsForLimit(q.Queue()) })
}
