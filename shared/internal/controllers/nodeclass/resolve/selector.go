package resolve

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
)

// query gathers a class's terms into few calls: all ids share one, and so do all names.
type query struct {
	ids, names []string
	others     []compute.Selector
}

func (q query) selectors() []compute.Selector {
	var list []compute.Selector
	if len(q.ids) > 0 {
		list = append(list, compute.Selector{IDs: q.ids})
	}
	if len(q.names) > 0 {
		list = append(list, compute.Selector{Names: q.names})
	}
	return append(list, q.others...)
}

// union returns what any term of a query matches, once each and sorted by id.
func union[T any](ctx context.Context, q query, find func(context.Context, compute.Selector) ([]T, error), id func(T) string) ([]T, error) {
	var all []T
	for _, s := range q.selectors() {
		found, err := find(ctx, s)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	slices.SortStableFunc(all, func(a, b T) int { return strings.Compare(id(a), id(b)) })
	return slices.CompactFunc(all, func(a, b T) bool { return id(a) == id(b) }), nil
}

// String words the query to follow "has": "id subnet-1, or tag team=ml and tag tier=*".
func (q query) String() string {
	var terms []string
	for _, s := range q.selectors() {
		var parts []string
		add := func(field string, values ...string) {
			if text := strings.Join(values, " or "); text != "" {
				parts = append(parts, field+" "+text)
			}
		}
		add("id", s.IDs...)
		add("name", s.Names...)
		for _, key := range slices.Sorted(maps.Keys(s.Tags)) {
			add("tag", key+"="+s.Tags[key])
		}
		add("owner", s.Owners...)
		add("instanceMatchCriteria", s.MatchCriteria)
		terms = append(terms, strings.Join(parts, " and "))
	}
	return brief(terms, ", or ")
}

// brief joins a list within the room that a condition's message can spare.
func brief(list []string, separator string) string {
	const room = 600
	text := strings.Join(list, separator)
	if len(text) > room {
		return fmt.Sprintf("%.*s...", room, text)
	}
	return text
}
