package strict

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// maxEntries bounds any list or map that has no rule of its own. A list of every instance type fits.
const maxEntries = 2000

// Decode fills the struct that into points to, and reports all that is wrong.
// Null, "" and empty maps and lists leave a field unset. A struct's field of type
// map[string]json.RawMessage takes the keys that no other field does.
func Decode(at Field, into any, rules Rules) {
	v := reflect.ValueOf(into).Elem()
	decoder{rules: rules, root: v.Type()}.value(at, v, Rule{})
}

type decoder struct {
	rules Rules
	root  reflect.Type
}

func (d decoder) value(at Field, v reflect.Value, rule Rule) {
	if full(at.report.Errors) {
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		target := reflect.New(v.Type().Elem())
		d.value(at, target.Elem(), rule)
		if !at.Refused() && (target.Elem().Kind() != reflect.Struct || !target.Elem().IsZero()) {
			v.Set(target)
		}
	case reflect.Struct:
		if at.shaped(Map, rule) {
			d.object(at, v)
		}
	case reflect.Map:
		if at.shaped(Map, rule) {
			d.entries(at, v)
		}
	case reflect.Slice:
		if at.shaped(List, rule) {
			d.items(at, v, rule)
		}
	default:
		if at.shaped(Scalar, rule) {
			scalar(at, v, rule)
		}
	}
}

// shaped refuses a value of the wrong shape, or with too many entries.
func (f Field) shaped(want Kind, rule Rule) bool {
	n, limit := f.node, cmp.Or(int(rule.Max), maxEntries)
	wrong := fmt.Sprintf("is %s, but must be %s", n.Kind, want)
	switch {
	case n.Kind == want && len(n.Children) > limit:
		f.reject(fmt.Sprintf("has %d entries", len(n.Children)), fmt.Sprintf("keep it to %d", limit))
	case n.Kind == want:
		return true
	case n.Kind == Null:
		f.reject("has no value", `give it one or remove it; for empty text write ""`)
	case rule.Verbatim:
		f.reject(wrong, "put | after the key, and indent the text below it")
	case n.Kind == Scalar && f.placeholder(n.Text):
	case want == List:
		f.reject(wrong, `start each item with "- ", or put the items in [ ]`)
	case want == Map:
		f.reject(wrong, `write "key: value" lines, with a space after the colon and no dash in front`)
	default:
		f.reject(wrong, "write one value, in quotes if it holds brackets or a colon")
	}
	return false
}

// Entries returns the fields of a map in order, having refused and left out repeated keys.
func (f Field) Entries() []Field {
	if f.Kind() != Map {
		return nil
	}
	var fields []Field
	first := map[string]int{}
	for _, n := range f.node.Children {
		at := f.entry(n, n.Key)
		line, repeated := first[n.Key]
		if !repeated {
			first[n.Key] = n.Line
			fields = append(fields, at)
			continue
		}
		fix := "keep one of them"
		if f.path == "" {
			fix += ", or put a line of --- between two manifests"
		}
		at.reject(fmt.Sprintf("is repeated: it is also on line %d", line), fix)
	}
	return fields
}

func (d decoder) items(at Field, v reflect.Value, rule Rule) {
	rule.Max = 0
	for i := range at.node.Children {
		v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
		d.value(at.Index(i), v.Index(i), rule)
	}
}

func (d decoder) entries(at Field, v reflect.Value) {
	for _, entry := range at.Entries() {
		value := reflect.New(v.Type().Elem()).Elem()
		if !entry.placeholder(entry.node.Key) {
			d.value(entry, value, Rule{})
		}
		put(v, entry.node.Key, value)
	}
}

func put(m reflect.Value, key string, value reflect.Value) {
	if m.IsNil() {
		m.Set(reflect.MakeMap(m.Type()))
	}
	m.SetMapIndex(reflect.ValueOf(key), value)
}

func (d decoder) object(at Field, v reflect.Value) {
	l := layoutOf(v.Type())
	for _, entry := range at.Entries() {
		key := entry.node.Key
		rule := d.rules.Of(v.Type(), key)
		switch known := slices.Contains(l.names, key); {
		case rule.Ignored || full(at.report.Errors):
			continue
		case rule.Moved != "":
			entry.reject("is not a field here", rule.Moved)
			continue
		case !known && l.rest != nil:
			if !entry.node.blank() {
				put(v.FieldByIndex(l.rest), key, reflect.ValueOf(rawJSON(entry)))
			}
			continue
		case !known:
			key = d.unknown(at, entry, l)
			if key == "" {
				continue
			}
			rule = d.rules.Of(v.Type(), key)
		}
		if !entry.node.blank() && !rule.Ignored {
			d.value(entry, v.FieldByIndex(l.fields[key].Index), rule)
		} else if rule.IfEmpty != "" {
			entry.Warn("is empty, so "+rule.IfEmpty, "give it a value, or remove it")
		}
	}
	for _, name := range l.names {
		if rule := d.rules.Of(v.Type(), name); rule.Required && at.node.child(name).blank() {
			at.missing(name, rule)
		}
	}
}

func (f Field) missing(key string, rule Rule) {
	if f.node.child(key) == nil {
		f.node.Children = append(f.node.Children, &Node{Key: key, Line: f.line})
	}
	fix := "add it"
	if like := cmp.Or(rule.Like, strings.Join(rule.Enum, ", ")); like != "" {
		fix += ": " + like
	}
	f.Key(key).reject("is required", fix)
}
