package state

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
)

// TakeoverPhase is how far the deployment has come in taking Karpenter's place.
type TakeoverPhase string

// The phases, in order. Any of them can lead to HandingBack, which leads to NotTakenOver, or to Checking if it is Stranded.
const (
	NotTakenOver TakeoverPhase = ""
	// Checking resolves the cluster's classes, while Karpenter still leads.
	Checking TakeoverPhase = "Checking"
	// Adopting holds Karpenter's Lease, waits for it to stop, and adopts its machines.
	Adopting    TakeoverPhase = "Adopting"
	Serving     TakeoverPhase = "Serving"
	HandingBack TakeoverPhase = "HandingBack"
)

// HandbackSettleTimeout is how long machines get to join or to drain. Nothing launches meanwhile, so after it Karpenter gets them as they are.
const HandbackSettleTimeout = 5 * time.Minute

// Takeover is the mirror's own record. It is not stored until a takeover has been asked for.
type Takeover struct {
	Versioned
	Phase TakeoverPhase `json:"phase,omitempty"`
	// Since is when the phase began.
	Since time.Time `json:"since,omitzero"`
	// Namespace is that of Karpenter's Lease. HeldUntil is a time before which Karpenter cannot have taken it back.
	Namespace string    `json:"namespace,omitempty"`
	HeldUntil time.Time `json:"heldUntil,omitzero"`
	// AdoptAt is when a Karpenter that led must have stopped.
	AdoptAt time.Time `json:"adoptAt,omitzero"`

	// Waiting says what the phase waits for, and Problem what the last run could not do.
	Waiting string `json:"waiting,omitempty"`
	Problem string `json:"problem,omitempty"`
	// Cause says why the cluster was handed back, if nobody asked for that.
	Cause string `json:"cause,omitempty"`
	// Stranded is set once a handback has let go of all but the machines that Karpenter cannot have.
	Stranded bool `json:"stranded,omitempty"`
	// Unclaimed lists the machines that had Karpenter's tags and no NodeClaim. They are left running.
	Unclaimed []string `json:"unclaimed,omitempty"`
	// LentProfiles holds, by instance profile, the machines that were handed back and may still use it.
	LentProfiles map[string][]string `json:"lentProfiles,omitempty"`

	// Worker runs the mirror, until WorkerUntil. Again is set by another that found it running.
	Worker      string    `json:"worker,omitempty"`
	WorkerUntil time.Time `json:"workerUntil,omitzero"`
	Again       bool      `json:"again,omitempty"`
}

// Takeover returns the mirror's record.
func (s *Snapshot) Takeover() *Takeover { return read(s, wantSingleton(s, &s.takeover)) }

// Enter begins a phase.
func (t *Takeover) Enter(phase TakeoverPhase, now time.Time) {
	t.Phase, t.Since, t.Waiting, t.Stranded = phase, now, "", false
}

// RefusesTakeover reports whether a handback must go on before a new takeover can begin.
func (t *Takeover) RefusesTakeover() bool { return t.Phase == HandingBack && !t.Stranded }

// HandBack begins the handback, unless it has begun or there is nothing to hand back. The cause is empty if somebody asked for it.
func (t *Takeover) HandBack(cause string, now time.Time) (began bool) {
	if began = t.Phase != NotTakenOver && t.Phase != HandingBack; began {
		t.Enter(HandingBack, now)
		t.Cause = fmt.Sprintf("%.4000s", cause)
	}
	return began
}

// Lends reports whether a machine that was handed back may still use an instance profile.
func (t *Takeover) Lends(profile string) bool { return len(t.LentProfiles[profile]) > 0 }

// Serves reports whether a pool may launch machines and disrupt them. One of the cluster's may only while
// Karpenter's Lease is known to be ours, so workers that have been silent for long do nothing beside Karpenter.
func (tx *Txn) Serves(p *Pool) bool {
	return !p.FromCluster() || tx.Takeover().Phase == Serving && tx.Now.Before(tx.Takeover().HeldUntil)
}

// ClusterPools returns the pools that come from the cluster, by name. It reads all configuration.
func (s *Snapshot) ClusterPools() []*Pool {
	return slices.DeleteFunc(s.AllPools(), func(p *Pool) bool { return !p.FromCluster() })
}

// Origin names the cluster's object that a class, pool or overlay comes from.
type Origin struct {
	UID string `json:"uid"`
	// CRD is the UID of its CustomResourceDefinition. An object that is missing under another was not deleted by anyone.
	CRD string `json:"crd"`
}

// FromCluster reports whether the object is edited in the cluster, and not with messages.
func (o *ObjectMeta) FromCluster() bool { return o.Origin.UID != "" }

// ErrFromCluster refuses a message about an object that is edited in the cluster.
var ErrFromCluster = errors.New("it belongs to the cluster")

// AdmitOrigin refuses a manifest or a Delete if its object comes from the cluster.
func (s *Snapshot) AdmitOrigin(m api.Manifest) error {
	ref, advice := m.Ref(), "kubectl apply -f FILE"
	if deletion, ok := m.(*api.Delete); ok {
		ref = deletion.Target
		advice = "kubectl delete " + strings.ToLower(string(ref.Kind)) + " " + ref.Name
	}
	if s.ObjectRecord(ref).FromCluster() {
		return fmt.Errorf("%w: run `%s`", ErrFromCluster, advice)
	}
	return nil
}

// DeleteFromCluster deletes an object that comes from the cluster, whenever its last edit was.
func (tx *Txn) DeleteFromCluster(ref api.Ref) {
	if stored := tx.ObjectRecord(ref); stored.FromCluster() {
		stored.Sent = Sent{}
		configKinds[ref.Kind].delete(tx, ref.Name, Sent{Time: tx.Now})
	}
}
