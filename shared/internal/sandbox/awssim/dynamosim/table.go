package dynamosim

import (
	"strconv"
	"time"
)

const (
	maxItemBytes = 400 << 10
	// DynamoDB takes an expiry further in the past than this for a mistake, and keeps the item.
	maxExpiryAge = 5 * 365 * 24 * time.Hour
)

// Table describes a table.
type Table struct {
	Name    string
	Key     Schema
	Indexes []Index
	// TTL names the attribute that holds an item's expiry, if any.
	TTL string
}

// Index describes a global secondary index that projects keys only.
type Index struct {
	Name string
	Key  Schema
}

type table struct {
	Table
	created time.Time
	items   *view
	replica *view // serves reads that are not consistent; nil while they do not lag
	indexes map[string]*view
	expiry  *view        // an index by TTL
	busy    map[key]bool // items held by a transaction in progress
}

func newTable(spec Table) *table {
	t := &table{
		Table: spec, created: time.Now(), items: newView(spec.Key, spec.Key), indexes: map[string]*view{}, busy: map[key]bool{},
		expiry: newView(Schema{Partition: Attribute{spec.TTL, "N"}}, spec.Key),
	}
	for _, index := range spec.Indexes {
		t.indexes[index.Name] = newView(index.Key, spec.Key)
	}
	return t
}

// entry checks an item that is to be stored.
func (t *table) entry(item attributes) (*entry, error) {
	if err := item.normalize(); err != nil {
		return nil, err
	}
	for _, a := range t.items.keys {
		if err := t.Key.check(a, item[a.Name]); err != nil {
			return nil, err
		}
	}
	for _, index := range t.Indexes {
		for _, a := range index.Key.attributes() {
			if v, present := item[a.Name]; present {
				if err := index.Key.check(a, v); err != nil {
					return nil, err
				}
			}
		}
	}
	size := item.size()
	if size > maxItemBytes {
		return nil, invalid("Item size has exceeded the maximum allowed size")
	}
	k := t.Key.key(item)
	return &entry{key: k, primary: k, item: item, size: size}, nil
}

// store applies a change to the items and all that follows them. It returns the indexes' write units.
func (t *table) store(c change) (units float64) {
	t.items.apply(c)
	if t.replica != nil {
		t.replica.backlog = append(t.replica.backlog, c)
	}
	t.expiry.apply(change{old: t.expiring(c.old), next: t.expiring(c.next)})
	for _, index := range t.indexes {
		old, next := index.project(c.old), index.project(c.next)
		if old == next || old != nil && next != nil && old.key == next.key {
			continue
		}
		index.backlog = append(index.backlog, change{c.at, old, next})
		for _, e := range []*entry{old, next} {
			if e != nil {
				units += writeUnits(e.size)
			}
		}
	}
	return units
}

func (t *table) expiring(e *entry) *entry {
	if e == nil || e.item[t.TTL].N == nil {
		return nil
	}
	return &entry{key: t.expiry.schema.key(e.item), primary: e.primary, item: e.item}
}

// expire deletes the items whose expiry is at or before a time.
func (t *table) expire(to, now time.Time) {
	for {
		first, found := t.expiry.entries.Min()
		if !found {
			return
		}
		seconds, _ := strconv.ParseFloat(first.item[t.TTL].text(), 64) // normalize has accepted it
		switch {
		case seconds > float64(to.Unix()) || t.busy[first.primary]:
			return
		case seconds < float64(now.Add(-maxExpiryAge).Unix()):
			t.expiry.entries.Delete(first)
		default:
			t.store(change{at: now, old: t.items.get(first.primary)})
		}
	}
}

// source returns the view that serves a read.
func (t *table) source(index string, consistent bool) (*view, error) {
	switch {
	case index == "":
		return t.reader(consistent), nil
	case t.indexes[index] == nil:
		return nil, invalid("The table does not have the specified index: %s", index)
	case consistent:
		return nil, invalid("Consistent reads are not supported on global secondary indexes")
	}
	return t.indexes[index], nil
}

func (t *table) reader(consistent bool) *view {
	if consistent || t.replica == nil {
		return t.items
	}
	return t.replica
}

func writeUnits(bytes int) float64 { return float64(max(1, (bytes+1023)/1024)) }

func readUnits(bytes int, consistent bool) float64 {
	units := float64(max(1, (bytes+4095)/4096))
	if consistent {
		return units
	}
	return units / 2
}
