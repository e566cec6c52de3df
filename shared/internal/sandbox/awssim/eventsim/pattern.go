package eventsim

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// pattern matches a JSON object in which every one of its fields matches.
type pattern map[string]field

// field is a nested pattern, or else a list of alternatives.
type field struct {
	nested   pattern
	exact    []any // JSON's scalars
	prefixes []string
}

func parsePattern(text []byte) (pattern, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(text, &fields); err != nil || len(fields) == 0 {
		return nil, errors.New("expected an object with at least one field, whose values are objects or arrays")
	}
	p := pattern{}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		f, err := parseField(fields[name])
		if err != nil {
			return nil, fmt.Errorf("%q: %w", name, err)
		}
		p[name] = f
	}
	return p, nil
}

func parseField(text []byte) (f field, err error) {
	var alternatives []any
	if json.Unmarshal(text, &alternatives) != nil {
		f.nested, err = parsePattern(text)
		return f, err
	}
	if len(alternatives) == 0 {
		return f, errors.New("empty arrays are not allowed")
	}
	for _, alternative := range alternatives {
		switch a := alternative.(type) {
		case map[string]any:
			prefix, ok := a["prefix"].(string)
			if !ok || len(a) != 1 {
				return f, errors.New("only exact values and prefixes are simulated")
			}
			f.prefixes = append(f.prefixes, prefix)
		case []any:
			return f, errors.New("arrays cannot be nested")
		default:
			f.exact = append(f.exact, a)
		}
	}
	return f, nil
}

// fields returns the event as patterns see it. The detail is decoded only if one looks inside.
func (e Event) fields() map[string]any {
	resources := make([]any, len(e.Resources))
	for i, r := range e.Resources {
		resources[i] = r
	}
	return map[string]any{
		"version": e.Version, "id": e.ID, "detail-type": e.DetailType, "source": e.Source, "account": e.Account,
		"time": e.Time.Format(time.RFC3339), "region": e.Region, "resources": resources, "detail": e.Detail,
	}
}

func (p pattern) matches(object map[string]any) bool {
	for name, f := range p {
		if value, present := object[name]; !present || !f.matches(value) {
			return false
		}
	}
	return true
}

func (f field) matches(value any) bool {
	switch v := value.(type) {
	case json.RawMessage:
		var decoded any
		return json.Unmarshal(v, &decoded) == nil && f.matches(decoded)
	case []any:
		return slices.ContainsFunc(v, f.matches)
	case map[string]any:
		return f.nested != nil && f.nested.matches(v)
	case string:
		if slices.ContainsFunc(f.prefixes, func(prefix string) bool { return strings.HasPrefix(v, prefix) }) {
			return true
		}
	}
	return slices.Contains(f.exact, value)
}
