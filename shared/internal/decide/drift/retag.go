package drift

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Retag brings machines from one generation of their class's tags to another.
type Retag struct {
	Set    tags.Set
	Remove []string
	// Refused is set when EC2 would take only a part of the edit, which is then not begun.
	Refused error

	class    string
	from, to int64
}

// Keys returns the keys that change.
func (r *Retag) Keys() []string {
	return slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(r.Remove), maps.Keys(r.Set))))
}

// Record records that a machine has been retagged. If the class has been edited
// meanwhile, these tags may have landed on top of newer ones, so it is done again.
func (r *Retag) Record(tx *state.Txn, c *state.NodeClaim, pool *state.Pool) {
	class := tx.Class(r.class)
	if c == nil || class == nil || pool == nil {
		return
	}
	c.Tagged = r.to
	if class.Generation != r.to {
		c.Tagged, pool.Tagged = r.from, nil
		tx.Put(pool)
	}
	tx.Put(c)
	tx.Check(class)
}

// Retagger works out the tag edits that a pool's machines have yet to get.
type Retagger struct {
	deployment deployment.Deployment
	snapshot   *state.Snapshot
	pool       string
	history    map[state.RevisionID]tags.Set
	retags     map[retagKey]*Retag
	all        []*Retag
}

type retagKey struct {
	from        state.RevisionID
	requestTags string
}

// NewRetagger returns a retagger that knows no revisions yet.
func NewRetagger(d deployment.Deployment, c *state.Snapshot, pool *state.Pool) *Retagger {
	return &Retagger{deployment: d, snapshot: c, pool: pool.Name, history: map[state.RevisionID]tags.Set{}, retags: map[retagKey]*Retag{}}
}

// since returns the revisions whose tags a machine may have. A worker that died
// may have applied any of them without saying so.
func (t *Retagger) since(c *state.NodeClaim) (ids []state.RevisionID) {
	class := t.snapshot.Class(c.Class())
	for generation := c.Tagged; class != nil && generation < class.Generation; generation++ {
		ids = append(ids, state.RevisionID{UID: c.ClassRevision.UID, Generation: generation})
	}
	return ids
}

// missingRevisions returns the revisions of a claim that the retagger has not been given.
func (t *Retagger) missingRevisions(c *state.NodeClaim) []state.RevisionID {
	return slices.DeleteFunc(t.since(c), func(id state.RevisionID) bool {
		_, known := t.history[id]
		return known
	})
}

// addRevision takes in a revision's tags.
func (t *Retagger) addRevision(r *state.Revision) {
	if r.Class != nil {
		t.history[r.ID] = r.Class.Tags
	}
}

// For returns the edit that a machine needs, or nil. Machines that need the same get the same value.
func (t *Retagger) For(c *state.NodeClaim) *Retag {
	revisions := t.since(c)
	if len(revisions) == 0 || !c.Active() {
		return nil
	}
	key := retagKey{revisions[0], strings.Join(c.RequestTags, "\x00")}
	if _, known := t.retags[key]; !known {
		t.retags[key] = t.edit(c, revisions)
		if t.retags[key] != nil {
			t.all = append(t.all, t.retags[key])
		}
	}
	return t.retags[key]
}

// All returns the edits that For has given, in that order.
func (t *Retagger) All() []*Retag { return t.all }

func (t *Retagger) edit(c *state.NodeClaim, revisions []state.RevisionID) *Retag {
	class := t.snapshot.Class(c.Class())
	want := tags.For(t.deployment, class.Name, t.pool, class.Spec.Tags)
	r := &Retag{Set: tags.Set{}, class: class.Name, from: c.Tagged, to: class.Generation}
	for _, id := range revisions {
		had := tags.For(t.deployment, class.Name, t.pool, t.history[id])
		for key, value := range want {
			if old, ok := had[key]; (!ok || old != value) && !slices.Contains(c.RequestTags, key) {
				r.Set[key] = value
			}
		}
		for key := range had {
			if _, kept := want[key]; !kept && !slices.Contains(c.RequestTags, key) {
				r.Remove = append(r.Remove, key)
			}
		}
	}
	slices.Sort(r.Remove)
	r.Remove = slices.Compact(r.Remove)
	if len(r.Set)+len(r.Remove) == 0 {
		return nil
	}
	own := slices.DeleteFunc(slices.Clone(c.RequestTags), func(key string) bool {
		_, shared := want[key]
		return shared
	})
	if len(want)+len(own)+1 > tags.Max { // the launch has a tag too
		r.Refused = fmt.Errorf("with those of request %q, the class's tags come to more than %d, so its machines keep their old ones: remove some", c.Request, tags.MaxUser)
	}
	return r
}
