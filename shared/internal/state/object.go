package state

import (
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/condition"
	"github.com/fleetwright/fleetwright/shared/internal/model/specdiff"
	"github.com/fleetwright/fleetwright/shared/internal/model/userdata"
)

// ObjectMeta is what classes and pools have in common.
type ObjectMeta struct {
	Versioned
	Identity
	// Sent is the time of the last message that took effect. Older ones are ignored.
	Sent Sent `json:"sent"`
	Hash Hash `json:"hash,omitzero"`
	// Origin is set for an object that comes from the cluster.
	Origin Origin `json:"origin,omitzero"`
	// Warnings names the fields that were accepted and have no effect.
	Warnings []string `json:"warnings,omitempty"`
	// Obsolete names the last revisions of earlier objects with this name, until they and those before them are deleted.
	Obsolete []RevisionID `json:"obsolete,omitempty"`
	// Finalized is when the deletion finished. The record is then a tombstone.
	Finalized time.Time `json:"gone,omitzero"`
}

// Expires implements Expiring.
func (o *ObjectMeta) Expires() time.Time { return after(o.Finalized, 2*Retention) }

// Revision names the current spec.
func (o *ObjectMeta) Revision() RevisionID { return RevisionID{o.UID, o.Generation} }

// Hash is derived from a revision. It is for people and their tools: drift compares the revisions themselves.
type Hash struct {
	Value   string `json:"value"`
	Version int    `json:"version"`
}

// ClassHash hashes a class's spec.
func ClassHash(h specdiff.Hasher, spec *api.NodeClassSpec) Hash {
	return Hash{h.Class(spec), h.Version}
}

// PoolHash hashes a pool's spec.
func PoolHash(h specdiff.Hasher, spec *api.NodePoolSpec) Hash { return Hash{h.Pool(spec), h.Version} }

// Or returns the hash that a worker which computed next should store: it leaves a newer version's alone.
func (h Hash) Or(next Hash) Hash {
	if h.Version > next.Version {
		return h
	}
	return next
}

// Class is a stored EC2NodeClass.
type Class struct {
	ObjectMeta
	Spec   api.NodeClassSpec   `json:"spec,omitzero"`
	Status api.NodeClassStatus `json:"status,omitzero"`
	// Cluster and Validated are kept by resolution, beside Status.
	Cluster   *userdata.Cluster `json:"cluster,omitempty"`
	Validated Validation        `json:"validated,omitzero"`
	Resolved  time.Time         `json:"resolved,omitzero"`
	// ResolvedGeneration rises whenever anything that machines are compared with changes.
	ResolvedGeneration int64 `json:"epoch,omitempty"`
	// Runners is kept by resolution too.
	Runners ClassRunners `json:"runners,omitzero"`
	// HadRole is set once the class may own instance profiles.
	HadRole bool `json:"hadRole,omitempty"`
	// Purging is set once the deletion has passed the point where a new apply could cancel it.
	Purging bool `json:"purging,omitempty"`
}

// Validation remembers the last dry run that passed.
type Validation struct {
	Key string    `json:"key"`
	At  time.Time `json:"at"`
}

// Ready reports whether machines may be launched from the class.
func (c *Class) Ready() bool {
	return !c.Deleting() && condition.IsReady(c.Status.Conditions, c.Generation)
}

// Pool is a stored NodePool. What it uses is in its Usage, so launches do not rewrite it.
type Pool struct {
	ObjectMeta
	Spec            api.NodePoolSpec `json:"spec,omitzero"`
	Conditions      api.Conditions   `json:"conditions,omitempty"`
	ClassGeneration int64            `json:"classGeneration,omitempty"`
	// Checked is what all of the pool's machines were last compared with.
	Checked ConfigVersion `json:"checked,omitzero"`
	// CheckedBy is the hash version of the worker that compared them, and so the least that they all have.
	CheckedBy int `json:"checkedBy,omitempty"`
	// Tagged holds, by class, the generation whose tags all of the pool's machines have.
	Tagged map[string]int64 `json:"tagged,omitempty"`
	// DrainNow is set if the pool's Delete asked for all its Nodes to be drained at once.
	DrainNow bool `json:"drainNow,omitempty"`
	// TagProblem is why some do not have the latest.
	TagProblem string `json:"tagProblem,omitempty"`
}

// Static reports whether the pool keeps a count of machines instead of serving requests.
func (p *Pool) Static() bool { return p.Spec.Replicas != nil }

// ClassName names the pool's class.
func (p *Pool) ClassName() string { return p.Spec.Template.Spec.NodeClassRef.Name }

// Replicas is how many machines a static pool should have.
func (p *Pool) Replicas() int {
	if !p.Static() || p.Deleting() {
		return 0
	}
	return *p.Spec.Replicas
}

// ConfigVersion identifies everything that a pool's machines are launched from and compared with.
type ConfigVersion struct {
	Pool                    RevisionID `json:"pool"`
	PoolHash                Hash       `json:"poolHash"`
	ClassUID                string     `json:"classUID,omitempty"`
	ClassResolvedGeneration int64      `json:"classEpoch,omitempty"`
}

// RevisionID names one generation of a class or pool.
type RevisionID struct {
	UID        string `json:"uid"`
	Generation int64  `json:"generation"`
}

// Revision is a spec as it once was. It is kept as long as its class or pool.
type Revision struct {
	Versioned
	ID    RevisionID         `json:"id"`
	Class *api.NodeClassSpec `json:"class,omitempty"`
	Pool  *api.NodePoolSpec  `json:"pool,omitempty"`
}

// SecurityGroupIDs returns the ids of the class's resolved security groups, sorted.
func (c *Class) SecurityGroupIDs() []string {
	var ids []string
	for _, group := range c.Status.SecurityGroups {
		ids = append(ids, group.ID)
	}
	slices.Sort(ids)
	return ids
}
