package ec2sim

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

const (
	maxFilterValues = 200
	maxFilterLength = 255
)

type filter struct {
	Name   string
	Values []string `query:"Value"`
}

// field reports whether one of a resource's properties matches.
type field[T any] func(T, *matcher) bool

func one[T any](get func(T) string) field[T] {
	return func(v T, m *matcher) bool { return m.match(get(v)) }
}

func anyOf[T any](get func(T) []string) field[T] {
	return func(v T, m *matcher) bool { return slices.ContainsFunc(get(v), m.match) }
}

// matcher holds one filter's values, of which any may match.
type matcher struct {
	literals map[string]bool
	patterns []*regexp.Regexp
}

func (m *matcher) match(text string) bool {
	return m.literals[text] || slices.ContainsFunc(m.patterns, func(p *regexp.Regexp) bool { return p.MatchString(text) })
}

// add reads a value as EC2 does: * is any text, ? is at most one character, and a backslash escapes.
func (m *matcher) add(value string) {
	var literal, pattern strings.Builder
	var escaped, wild bool
	for i, r := range value {
		switch {
		case !escaped && r == '\\' && i < len(value)-1:
			escaped = true
		case !escaped && (r == '*' || r == '?'):
			wild = true
			pattern.WriteString("." + string(r))
		default:
			escaped = false
			literal.WriteRune(r)
			pattern.WriteString(regexp.QuoteMeta(string(r)))
		}
	}
	if wild {
		m.patterns = append(m.patterns, regexp.MustCompile("(?s)^"+pattern.String()+"$"))
	} else {
		m.literals[literal.String()] = true
	}
}

type condition[T any] struct {
	name    string
	field   field[T]
	matcher *matcher
}

func (k *kind[T]) compile(filters []filter) ([]condition[T], error) {
	var conditions []condition[T]
	total := 0
	for _, f := range filters {
		c := condition[T]{name: f.Name, field: k.field(f.Name), matcher: &matcher{literals: map[string]bool{}}}
		total += len(f.Values)
		switch {
		case c.field == nil:
			return nil, invalidValue("The filter '%s' is invalid", f.Name)
		case len(f.Values) == 0:
			return nil, invalidValue("The filter '%s' has no value", f.Name)
		case total > maxFilterValues:
			return nil, wire.Errorf("FilterLimitExceeded", "The maximum number of filter values specified on a single call is %d", maxFilterValues)
		}
		for _, value := range f.Values {
			if utf8.RuneCountInString(value) > maxFilterLength {
				return nil, wire.Errorf("FilterLimitExceeded", "The maximum length for a filter value is %d characters", maxFilterLength)
			}
			c.matcher.add(value)
		}
		conditions = append(conditions, c)
	}
	return conditions, nil
}

func (k *kind[T]) field(name string) field[T] {
	key, isTag := strings.CutPrefix(name, "tag:")
	switch {
	case k.tags != nil && isTag:
		return func(v T, m *matcher) bool {
			value, ok := k.tags(v)[key]
			return ok && m.match(value)
		}
	case k.tags != nil && name == "tag-key":
		return func(v T, m *matcher) bool {
			for key := range k.tags(v) {
				if m.match(key) {
					return true
				}
			}
			return false
		}
	}
	return k.fields[name]
}
