package state

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
)

// DiagnosticTag marks a request of `fleetwright doctor --launch`, and holds its name.
// The workers serve it as any other, and keep the evidence that the doctor reads.
const DiagnosticTag = "fleetwright/doctor"

// Diagnostic reports whether the request is the doctor's.
func (r *Request) Diagnostic() bool { return r.Spec.Tags[DiagnosticTag] != "" }

// NoteStateEvent records that EC2's event about a diagnostic machine arrived. Nothing
// else would show it, since the workers ask EC2 for whatever no event tells them.
func (tx *Txn) NoteStateEvent(c *NodeClaim, s compute.State) {
	if r := tx.Requests[c.Request]; r != nil && r.Diagnostic() && !slices.Contains(r.StateEvents, s) {
		r.StateEvents = append(r.StateEvents, s)
		tx.Put(r)
	}
}

// diagnosticCall is what a closed launch keeps of its call: all of it if the doctor is to replay it, else nothing.
func (l *Launch) diagnosticCall() compute.Call {
	if l.Call.Tags[DiagnosticTag] == "" {
		return compute.Call{}
	}
	return l.Call
}
