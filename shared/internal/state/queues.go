package state

import (
	"slices"
	"strings"
)

// Queues names a few pending queues, of pools and of quotas. It is an array so that a Reason
// can be compared. Its length bounds the items that one waiting request adds to a transaction.
type Queues [8]string

// Names lists the queues.
func (q Queues) Names() []string {
	return slices.DeleteFunc(q[:], func(name string) bool { return name == "" })
}

// IsZero reports whether no queue is named.
func (q Queues) IsZero() bool { return q[0] == "" }

// Has reports whether a queue is named.
func (q Queues) Has(name string) bool { return name != "" && slices.Contains(q[:], name) }

// With returns the queues with some others added, as far as there is room.
func (q Queues) With(other Queues) Queues {
	for _, name := range other.Names() {
		if free := slices.Index(q[:], ""); free >= 0 && !q.Has(name) {
			q[free] = name
		}
	}
	return q
}

// MarshalText returns the stored form, in which the names are joined by commas.
func (q Queues) MarshalText() ([]byte, error) { return []byte(strings.Join(q.Names(), ",")), nil }

// UnmarshalText reads the stored form.
func (q *Queues) UnmarshalText(text []byte) error {
	*q = Queues{}
	copy(q[:], strings.Split(string(text), ","))
	return nil
}
