package state

import (
	"encoding/json"
	"time"
)

// Buffers holds the cluster's CapacityBuffers, as the mirror has resolved them.
type Buffers struct {
	Versioned
	// CRD is the UID of the definition that they came under. One that is missing under another was not deleted by anyone.
	CRD   string   `json:"crd,omitempty"`
	Items []Buffer `json:"items,omitempty"`
}

// Buffer asks for spare room for some pods.
type Buffer struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Replicas  int    `json:"replicas"`
	// Template is a PodTemplateSpec, with only the fields that scheduling reads.
	Template json.RawMessage `json:"template"`
}

// Key is the buffer's namespace and name.
func (b Buffer) Key() string { return b.Namespace + "/" + b.Name }

// Buffers returns the stored buffers.
func (s *Snapshot) Buffers() *Buffers { return read(s, wantSingleton(s, &s.buffers)) }

// ServedBuffers returns the buffers to keep room for. There are none unless Karpenter's Lease is known to be ours.
func (tx *Txn) ServedBuffers() []Buffer {
	if t := tx.Takeover(); t.Phase != Serving || !tx.Now.Before(t.HeldUntil) {
		return nil
	}
	return tx.Buffers().Items
}

// BufferStatus is what the pods function has found out about the buffers.
type BufferStatus struct {
	// Rooms is by Buffer.Key. Version is that of the Buffers which it describes.
	Rooms   map[string]BufferRoom `json:"rooms,omitempty"`
	Version int64                 `json:"version,omitempty"`
	// Consolidated is when a move for savings last began to drain.
	Consolidated time.Time `json:"consolidated,omitzero"`
	Refill       Refill    `json:"refill,omitzero"`
}

// BufferRoom counts the pods of a buffer that would fit on open Nodes. Why is set if no machine can be launched for some others.
type BufferRoom struct {
	Fit int    `json:"fit"`
	Why string `json:"why,omitempty"`
}

// Refill notes that consolidation took room which a buffer then had to buy again. That can happen, since kube-scheduler need not put
// evicted pods where they were planned. The machines so bought are not consolidated until demand has changed, or it would happen for ever.
type Refill struct {
	Since time.Time `json:"since,omitzero"`
	// Demand is as it was then.
	Demand Requested `json:"demand,omitzero"`
}

// Requested is what all pods and buffers request together.
type Requested struct {
	Millicores int64 `json:"millicores"`
	Memory     int64 `json:"memory"`
}

// refillWindow is how long after a move a launch for a buffer is put down to it.
const refillWindow = 15 * time.Minute

// Holds reports whether demand is still within a tenth of what it was.
func (r Refill) Holds(demand Requested) bool {
	near := func(was, is int64) bool { return max(is-was, was-is) <= was/10 }
	return !r.Since.IsZero() && near(r.Demand.Millicores, demand.Millicores) && near(r.Demand.Memory, demand.Memory)
}

// NoteLaunch records that machines are about to be launched for a buffer.
func (s *BufferStatus) NoteLaunch(demand Requested, now time.Time) {
	switch {
	case s.Refill.Holds(demand):
	case now.Sub(s.Consolidated) < refillWindow:
		s.Refill = Refill{Since: now.Truncate(time.Second), Demand: demand}
	default:
		s.Refill = Refill{}
	}
}
