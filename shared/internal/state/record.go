// Package state defines what the table holds, and every transition of it.
//
// A worker reads records into a Txn, calls transitions on them, and commits the
// resulting Change under version checks. Nothing here reads a clock or calls AWS.
// The JSON of every record is a stored format.
package state

import (
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
)

// Record is one stored document.
type Record interface {
	// Stored returns the record's version.
	Stored() *Versioned
}

// Versioned is embedded in every record.
type Versioned struct {
	// Version counts the record's writes. Zero means that it is not stored.
	Version int64 `json:"-"`
}

// Stored implements Record.
func (v *Versioned) Stored() *Versioned { return v }

// Scheduled is a record that may need a worker at a certain time.
type Scheduled interface {
	// Due returns that time for a record written at now, or zero if it needs none.
	Due(now time.Time) time.Time
}

// Expiring is a record that the table may drop.
type Expiring interface {
	// Expires returns when, or zero while the record is needed.
	Expires() time.Time
}

// Retention is how long names stay taken and tombstones stand. It is SQS's
// longest retention, so no late message outlives them.
const Retention = 14 * 24 * time.Hour

// Sent is when a message was sent.
type Sent struct {
	Time time.Time `json:"time"`
	// Coarse marks an event's time, which is in whole seconds.
	Coarse bool `json:"coarse,omitempty"`
}

// Compare orders two times at the coarser of their precisions.
func (s Sent) Compare(o Sent) int {
	if s.Coarse || o.Coarse {
		return s.Time.Truncate(time.Second).Compare(o.Time.Truncate(time.Second))
	}
	return s.Time.Compare(o.Time)
}

// Identity is the metadata of what users send.
type Identity struct {
	Name        string            `json:"name"`
	UID         string            `json:"uid,omitempty"`
	Generation  int64             `json:"generation,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	Created     time.Time         `json:"created,omitzero"`
	// Deleted is when a Delete was accepted.
	Deleted time.Time `json:"deleted,omitzero"`
}

// Deleting reports whether a Delete has been accepted.
func (i *Identity) Deleting() bool { return !i.Deleted.IsZero() }

func newIdentity(meta api.ObjectMeta, uid string, now time.Time) Identity {
	return Identity{Name: meta.Name, UID: uid, Labels: meta.Labels, Annotations: meta.Annotations, Created: now}
}

// never is the zero time.
var never time.Time

// earliest returns the first of the times that are set.
func earliest(times ...time.Time) time.Time {
	var first time.Time
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}

// after returns t+d, or zero if either is unset.
func after(t time.Time, d time.Duration) time.Time {
	if t.IsZero() || d == 0 {
		return time.Time{}
	}
	return t.Add(d)
}

// reached reports whether t is set and has come.
func reached(t, now time.Time) bool { return !t.IsZero() && !now.Before(t) }

// add changes a count, and keeps zeros out of the map.
func add(counts *map[string]int, key string, n int) {
	if total := (*counts)[key] + n; total == 0 {
		delete(*counts, key)
	} else if key != "" {
		put(counts, key, total)
	}
}

// put sets an entry of a map that may be nil.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
