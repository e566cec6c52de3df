package ec2sim

import (
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

// kind says how one sort of resource is found, filtered and paged.
type kind[T any] struct {
	// noun is as in "The subnet ID". errorCode is followed by .NotFound or .Malformed.
	noun, errorCode string
	// idPrefix is set where ids are checked for form.
	idPrefix string
	// idFilter names the filter, if any, that the table's index can answer.
	idFilter string
	fields   map[string]field[T]
	tags     func(T) Tags
	// visible is nil where everything is.
	visible func(*Service, T) bool
	// minPage and maxPage bound MaxResults. defaultPage is zero where a call without it gets everything.
	minPage, maxPage, defaultPage int
	// pagesIDs allows MaxResults beside ids.
	pagesIDs bool
}

// listInput is embedded in the input of the Describe actions that page.
type listInput struct {
	common
	Filters    []filter `query:"Filter"`
	MaxResults *int
	NextToken  string
}

var idDigits = regexp.MustCompile(`^([0-9a-f]{8}|[0-9a-f]{17})$`)

func (k *kind[T]) shows(s *Service, v T) bool { return k.visible == nil || k.visible(s, v) }

// find returns the resources with those ids, or an error naming the ones that the caller cannot see.
func (k *kind[T]) find(s *Service, t *table[T], ids ...string) ([]row[T], error) {
	var unknown []string
	for _, id := range ids {
		if r, ok := t.ids[id]; ok && k.shows(s, r.value) {
			continue
		}
		if digits, ok := strings.CutPrefix(id, k.idPrefix); k.idPrefix != "" && (!ok || !idDigits.MatchString(digits)) {
			return nil, wire.Errorf(k.errorCode+".Malformed", "Invalid id: %q", id)
		}
		unknown = append(unknown, id)
	}
	switch len(unknown) {
	case 0:
		return t.pick(ids), nil
	case 1:
		return nil, k.notFound(unknown[0])
	}
	return nil, wire.Errorf(k.errorCode+".NotFound", "The %s IDs '%s' do not exist", k.noun, strings.Join(unknown, ", "))
}

func (k *kind[T]) notFound(id string) *wire.Error {
	return wire.Errorf(k.errorCode+".NotFound", "The %s ID '%s' does not exist", k.noun, id)
}

// list answers a Describe of a table. No ids means everything.
func (k *kind[T]) list(s *Service, t *table[T], ids []string, in listInput, extra ...condition[T]) (page []T, next string, err error) {
	conditions, err := k.compile(in.Filters)
	if err != nil {
		return nil, "", err
	}
	conditions = append(conditions, extra...)
	rows := t.rows
	if len(ids) > 0 {
		if in.MaxResults != nil && !k.pagesIDs {
			return nil, "", invalidCombination("A list of ids cannot be used with the parameter maxResults")
		}
		if rows, err = k.find(s, t, ids...); err != nil {
			return nil, "", err
		}
	} else if i := slices.IndexFunc(conditions, k.indexed); i >= 0 {
		rows = t.pick(slices.Collect(maps.Keys(conditions[i].matcher.literals)))
	}
	size, start := math.MaxInt, 0
	if k.maxPage > 0 && (len(ids) == 0 || k.pagesIDs) {
		if size, start, err = k.window(in); err != nil {
			return nil, "", err
		}
		if s.settings.EmptyPages && in.NextToken == "" {
			return nil, pageToken(in, 0), nil
		}
		size = s.PageSize(size)
	}
	first, _ := slices.BinarySearchFunc(rows, row[T]{position: start}, byPosition)
	for _, r := range rows[first:] {
		if !k.shows(s, r.value) || slices.ContainsFunc(conditions, func(c condition[T]) bool { return !c.field(r.value, c.matcher) }) {
			continue
		}
		if len(page) == size {
			return page, pageToken(in, r.position), nil
		}
		page = append(page, r.value)
	}
	return page, "", nil
}

func (k *kind[T]) indexed(c condition[T]) bool {
	return c.name != "" && c.name == k.idFilter && len(c.matcher.patterns) == 0
}

// where is a condition that a parameter sets, beside the filters.
func where[T any](holds func(T) bool) condition[T] {
	return condition[T]{field: func(v T, _ *matcher) bool { return holds(v) }}
}

func (k *kind[T]) window(in listInput) (size, start int, err error) {
	size = math.MaxInt
	if in.MaxResults != nil {
		size = *in.MaxResults
		if size < k.minPage || size > k.maxPage {
			return 0, 0, invalidValue("Value ( %d ) for parameter maxResults is invalid. Expecting a value from %d to %d.", size, k.minPage, k.maxPage)
		}
	} else if k.defaultPage > 0 {
		size = k.defaultPage
	}
	if in.NextToken != "" {
		_, position, _ := strings.Cut(in.NextToken, "-")
		if start, err = strconv.Atoi(position); err != nil || in.NextToken != pageToken(in, start) {
			return 0, 0, wire.Errorf("InvalidPaginationToken", "The specified pagination token is not valid")
		}
	}
	return size, start, nil
}

func pageToken(in listInput, position int) string {
	return in.call.form.Get("Action") + "-" + strconv.Itoa(position)
}
