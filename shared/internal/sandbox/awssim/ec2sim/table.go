package ec2sim

import (
	"cmp"
	"slices"
)

// row gives a resource a position that never changes, for page tokens to name.
type row[T any] struct {
	position int
	value    T
}

func byPosition[T any](a, b row[T]) int { return cmp.Compare(a.position, b.position) }

// table holds resources by id, in order of creation.
type table[T any] struct {
	rows  []row[T]
	ids   map[string]row[T]
	added int
}

// put adds a resource, or replaces the one with that id.
func (t *table[T]) put(id string, value T) {
	if t.ids == nil {
		t.ids = map[string]row[T]{}
	}
	t.remove(id)
	t.added++
	t.ids[id] = row[T]{t.added, value}
	t.rows = append(t.rows, t.ids[id])
}

// get returns the zero T for an unknown id.
func (t *table[T]) get(id string) T { return t.ids[id].value }

func (t *table[T]) remove(id string) {
	if r, ok := t.ids[id]; ok {
		i, _ := slices.BinarySearchFunc(t.rows, r, byPosition)
		t.rows = slices.Delete(t.rows, i, i+1)
		delete(t.ids, id)
	}
}

// pick returns the rows of those ids that exist, once each and in order.
func (t *table[T]) pick(ids []string) []row[T] {
	var rows []row[T]
	for _, id := range ids {
		if r, ok := t.ids[id]; ok {
			rows = append(rows, r)
		}
	}
	slices.SortFunc(rows, byPosition)
	return slices.CompactFunc(rows, func(a, b row[T]) bool { return a.position == b.position })
}

// snapshot returns a view of every resource.
func snapshot[T, V any](t *table[T], view func(T) V) []V {
	views := make([]V, len(t.rows))
	for i, r := range t.rows {
		views[i] = view(r.value)
	}
	return views
}

func mapped[T, V any](items []T, view func(T) V) []V {
	views := make([]V, len(items))
	for i, item := range items {
		views[i] = view(item)
	}
	return views
}

func copied[T any](p *T) T { return *p }
