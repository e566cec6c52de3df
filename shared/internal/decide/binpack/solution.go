package binpack

import "slices"

// part is a number of replicas of a shape.
type part struct{ shape, count int }

// pattern is one machine and what it carries, in order of shape. Its parts are never changed.
type pattern struct {
	binType *binType
	parts   []part
}

// with returns p with more replicas.
func (p pattern) with(more part) pattern {
	parts := slices.Clone(p.parts)
	i, found := slices.BinarySearchFunc(parts, more, func(a, b part) int { return a.shape - b.shape })
	if found {
		parts[i].count += more.count
		return pattern{p.binType, parts}
	}
	return pattern{p.binType, slices.Insert(parts, i, more)}
}

// within returns p without the replicas that exceed left.
func (p pattern) within(left []int) pattern {
	parts := make([]part, 0, len(p.parts))
	for _, q := range p.parts {
		if n := min(q.count, left[q.shape]); n > 0 {
			parts = append(parts, part{q.shape, n})
		}
	}
	return pattern{p.binType, parts}
}

// run is a number of machines of one pattern.
type run struct {
	pattern
	count int
}

// solution is a plan, whole or in the making.
type solution struct {
	runs []run
	// left is the replicas of each shape that are still to place, and room what the limits still allow.
	left []int
	room amounts

	unplaced, machines int
	price              float64
}

func (m *model) emptySolution() *solution {
	l := &solution{left: slices.Clone(m.demand), room: slices.Clone(m.room)}
	for _, n := range l.left {
		l.unplaced += n
	}
	return l
}

func (l *solution) clone() *solution {
	c := *l
	c.runs, c.left, c.room = slices.Clone(l.runs), slices.Clone(l.left), slices.Clone(l.room)
	return &c
}

// open returns the shapes that have replicas left.
func (l *solution) open() []int {
	var shapes []int
	for s, n := range l.left {
		if n > 0 {
			shapes = append(shapes, s)
		}
	}
	return shapes
}

// parts returns the replicas that are left.
func (l *solution) parts() []part {
	var parts []part
	for _, s := range l.open() {
		parts = append(parts, part{s, l.left[s]})
	}
	return parts
}

func (l *solution) patterns() []pattern {
	patterns := make([]pattern, len(l.runs))
	for i, r := range l.runs {
		patterns[i] = r.pattern
	}
	return patterns
}

// allows returns how many more machines of p there are replicas and room for, up to most.
func (l *solution) allows(p pattern, most int) int {
	for _, q := range p.parts {
		most = min(most, l.left[q.shape]/q.count)
	}
	return l.room.holds(p.binType.uses, most)
}

// add adds n machines of p, or takes them away if n is negative.
func (l *solution) add(p pattern, n int) {
	for _, q := range p.parts {
		l.left[q.shape] -= n * q.count
		l.unplaced -= n * q.count
	}
	l.room.add(p.binType.uses, -n)
	l.machines += n
	l.price += float64(p.binType.price * float64(n))

	i := slices.IndexFunc(l.runs, func(r run) bool { return r.binType == p.binType && slices.Equal(r.parts, p.parts) })
	if i < 0 {
		i, l.runs = len(l.runs), append(l.runs, run{pattern: p})
	}
	l.runs[i].count += n
	if l.runs[i].count == 0 {
		l.runs = slices.Delete(l.runs, i, i+1)
	}
}

// groups deals each shape's items out to the machines, in order. A run is split where an item runs out.
func (m *model) groups(l *solution) []Group {
	queues := make([][]Replicas, len(m.shapes))
	for s := range queues {
		queues[s] = slices.Clone(m.shapes[s].items)
	}
	var groups []Group
	for _, r := range l.runs {
		for r.count > 0 {
			group := Group{Bin: r.binType.bin, Count: r.count}
			for _, q := range r.parts {
				group.Count = min(group.Count, max(1, queues[q.shape][0].Count/q.count))
			}
			for _, q := range r.parts {
				for q.count > 0 {
					next := &queues[q.shape][0]
					n := min(q.count, next.Count)
					group.Planned = append(group.Planned, Replicas{next.Item, n})
					q.count -= n
					next.Count -= n * group.Count
					if next.Count == 0 {
						queues[q.shape] = queues[q.shape][1:]
					}
				}
			}
			slices.SortFunc(group.Planned, func(a, b Replicas) int { return a.Item - b.Item })
			groups = append(groups, group)
			r.count -= group.Count
		}
	}
	return groups
}
