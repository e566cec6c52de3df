package dynamosim

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/google/btree"
)

const (
	maxPartitionKeyBytes = 2048
	maxSortKeyBytes      = 1024
)

// Attribute is a key attribute. Type is "S", "N" or "B".
type Attribute struct {
	Name string `json:"AttributeName"`
	Type string `json:"AttributeType"`
}

// Schema is the key of a table or an index. Sort is optional.
type Schema struct{ Partition, Sort Attribute }

func (s Schema) attributes() []Attribute {
	if s.Sort.Name == "" {
		return []Attribute{s.Partition}
	}
	return []Attribute{s.Partition, s.Sort}
}

// check refuses a value that the key attribute a cannot have.
func (s Schema) check(a Attribute, v value) error {
	limit := maxSortKeyBytes
	if a == s.Partition {
		limit = maxPartitionKeyBytes
	}
	switch {
	case v.kind() == "":
		return invalid("Missing the key %s", a.Name)
	case v.kind() != a.Type:
		return invalid("Type mismatch for key %s expected: %s actual: %s", a.Name, a.Type, v.kind())
	case v.size() == 0:
		return invalid("The AttributeValue for a key attribute cannot contain an empty value. Key: %s", a.Name)
	case v.size() > limit:
		return invalid("Size of key %s has exceeded the maximum size limit of %d bytes", a.Name, limit)
	}
	return nil
}

// key holds values in the form that sorts.
type key struct{ partition, sort string }

func (s Schema) key(item attributes) key {
	return key{item[s.Partition.Name].order(), item[s.Sort.Name].order()}
}

func (k key) compare(other key) int {
	return cmp.Or(strings.Compare(k.partition, other.partition), strings.Compare(k.sort, other.sort))
}

// entry is an item's place in a view. It is never changed once stored.
type entry struct {
	key
	primary key // the table's key, which orders an index's equal keys
	item    attributes
	size    int
}

func (e *entry) before(other *entry) bool {
	if c := e.compare(other.key); c != 0 {
		return c < 0
	}
	return e.primary.compare(other.primary) < 0
}

// view is a table's items in the order of one key. Writes reach it through a
// backlog, so that an index or a replica can run behind.
type view struct {
	schema Schema
	// keys are the attributes that identify an entry: the view's key and the table's.
	keys    []Attribute
	entries *btree.BTreeG[*entry]
	backlog []change
}

// change replaces old by next. Either may be nil.
type change struct {
	at        time.Time
	old, next *entry
}

func newView(schema, table Schema) *view {
	keys := schema.attributes()
	for _, a := range table.attributes() {
		if !slices.Contains(keys, a) {
			keys = append(keys, a)
		}
	}
	return &view{schema: schema, keys: keys, entries: btree.NewG(16, (*entry).before)}
}

func (v *view) apply(c change) {
	if c.next != nil {
		v.entries.ReplaceOrInsert(c.next)
	}
	if c.old != nil && (c.next == nil || c.old.key != c.next.key) {
		v.entries.Delete(c.old)
	}
}

// catchUp applies the changes made up to a time.
func (v *view) catchUp(to time.Time) {
	for len(v.backlog) > 0 && !v.backlog[0].at.After(to) {
		v.apply(v.backlog[0])
		v.backlog[0] = change{}
		v.backlog = v.backlog[1:]
	}
}

// get returns the entry with a key of the table, or nil.
func (v *view) get(k key) *entry {
	e, _ := v.entries.Get(&entry{key: k, primary: k})
	return e
}

func (v *view) keyOf(item attributes) attributes {
	keys := make(attributes, len(v.keys))
	for _, a := range v.keys {
		keys[a.Name] = item[a.Name]
	}
	return keys
}

// checkKey refuses anything but exactly the attributes that identify an entry.
func (v *view) checkKey(k attributes) error {
	if err := k.normalize(); err != nil {
		return err
	}
	if len(k) != len(v.keys) {
		return invalid("The provided key element does not match the schema")
	}
	for _, a := range v.keys {
		if err := v.schema.check(a, k[a.Name]); err != nil {
			return err
		}
	}
	return nil
}

// project returns a table entry as this index holds it, or nil if it lacks the index's key.
func (v *view) project(e *entry) *entry {
	if e == nil || slices.ContainsFunc(v.keys, func(a Attribute) bool { return e.item[a.Name].kind() == "" }) {
		return nil
	}
	keys := v.keyOf(e.item)
	return &entry{key: v.schema.key(keys), primary: e.primary, item: keys, size: keys.size()}
}
