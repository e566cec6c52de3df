package strict

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// layout is a struct as JSON sees it.
type layout struct {
	owner  string
	names  []string
	fields map[string]reflect.StructField
	rest   []int // the field that takes other keys, if any
}

var layouts sync.Map

func layoutOf(t reflect.Type) *layout {
	if l, ok := layouts.Load(t); ok {
		return l.(*layout)
	}
	l := &layout{owner: t.Name(), fields: map[string]reflect.StructField{}}
	for _, field := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Type == reflect.TypeFor[map[string]json.RawMessage]() {
			l.rest = field.Index
		} else if name != "" && name != "-" {
			l.names = append(l.names, name)
			l.fields[name] = field
		}
	}
	layouts.Store(t, l)
	return l
}

// Keys returns the JSON names of a struct's fields.
func Keys[T any]() []string { return slices.Clone(layoutOf(reflect.TypeFor[T]()).names) }

// unknown refuses a key that its struct lacks. A misspelt key takes the name that
// was meant, which is returned, so that its value is checked in the same run.
func (d decoder) unknown(parent, entry Field, l *layout) (meant string) {
	const message = "is not a field here"
	key := entry.node.Key
	homes := d.homes(d.root, "", key)
	near := Nearest(key, l.names)
	emptyMap := slices.IndexFunc(l.names, func(name string) bool {
		sibling := parent.node.child(name)
		return l.fields[name].Type.Kind() == reflect.Map && sibling != nil && sibling.blank() && sibling.Line < entry.line
	})
	switch {
	case near != "" && len(homes) == 0:
		entry.Refuse(message, "did you mean "+near+"?")
		if parent.node.child(near) == nil {
			entry.node.Key = near
			return near
		}
	case emptyMap >= 0:
		entry.Refuse(message, "indent it further, to put it under "+l.names[emptyMap])
	case len(homes) > 0:
		entry.Refuse(message, "move it to "+strings.Join(homes[:min(len(homes), 3)], " or "))
	default:
		known := slices.DeleteFunc(slices.Clone(l.names), func(name string) bool { return d.rules[l.owner+"."+name].Ignored })
		entry.Refuse(message, "remove it, or "+Suggest("", known))
	}
	return ""
}

// homes returns the paths below t at which key is a field.
func (d decoder) homes(t reflect.Type, path, key string) (paths []string) {
	switch t.Kind() {
	case reflect.Pointer:
		return d.homes(t.Elem(), path, key)
	case reflect.Slice:
		return d.homes(t.Elem(), path+"[]", key)
	case reflect.Struct:
		l := layoutOf(t)
		for _, name := range l.names {
			if d.rules.Of(t, name).Ignored {
				continue
			}
			below := strings.TrimPrefix(path+"."+name, ".")
			if name == key {
				paths = append(paths, below)
			}
			paths = append(paths, d.homes(l.fields[name].Type, below, key)...)
		}
	}
	return paths
}
