// Package schema makes the JSON Schemas of the manifests, from their Go types and the
// reader's own rules. It is the entry point of tools/genschema, and no Lambda links it.
package schema

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/invopop/jsonschema"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/strict"
)

// Generate returns the schemas by file name. It reads doc comments from the
// source, so the working directory must be the module's root.
func Generate() (map[string][]byte, error) {
	const source = "shared/api"
	reflector := &jsonschema.Reflector{Anonymous: true, DoNotReference: true, RequiredFromJSONSchemaTags: true}
	module := strings.TrimSuffix(reflect.TypeFor[api.Ref]().PkgPath(), source)
	if err := reflector.AddGoComments(path.Clean(module), source, jsonschema.WithFullComment()); err != nil {
		return nil, fmt.Errorf("reading doc comments: %w", err)
	}
	schemas := map[string]*jsonschema.Schema{}
	var each []*jsonschema.Schema
	for _, m := range manifest.Kinds() {
		kind, s := m.Ref().Kind, reflector.Reflect(m)
		s.Version = ""
		constrainStruct(s, reflect.TypeOf(m).Elem())
		s.Title, s.Required = string(kind), append(s.Required, "kind")
		s.Properties.Set("apiVersion", &jsonschema.Schema{Enum: []any{kind.APIVersion(), "", nil}})
		s.Properties.Set("kind", &jsonschema.Schema{Const: kind})
		schemas[strings.ToLower(string(kind))+".json"] = s
		each = append(each, s)
	}
	schemas["manifest.json"] = anyOf(each)

	files := map[string][]byte{}
	for name, s := range schemas {
		top := *s
		top.Version = jsonschema.Version
		data, err := json.MarshalIndent(&top, "", "  ")
		if err != nil {
			return nil, fmt.Errorf("writing %s: %w", name, err)
		}
		files[name] = append(data, '\n')
	}
	return files, nil
}

// anyOf chooses a schema by kind, so that an editor shows that kind's faults alone.
func anyOf(schemas []*jsonschema.Schema) *jsonschema.Schema {
	self, kind := &jsonschema.Schema{Ref: "#"}, &jsonschema.Schema{}
	all := &jsonschema.Schema{Title: "Fleetwright manifest", Items: self, Properties: jsonschema.NewProperties()}
	all.Properties.Set("kind", kind)
	all.Properties.Set("items", &jsonschema.Schema{Items: self})
	allow(all, "object", "array", "null")
	for _, s := range schemas {
		is := &jsonschema.Schema{Type: "object", Required: []string{"kind"}, Properties: jsonschema.NewProperties()}
		is.Properties.Set("kind", &jsonschema.Schema{Const: s.Title})
		all.AllOf = append(all.AllOf, &jsonschema.Schema{If: is, Then: s})
		kind.Enum = append(kind.Enum, s.Title)
	}
	kind.Enum = append(kind.Enum, "List", "EC2NodeClassList", "NodePoolList", "NodeOverlayList", "CapacityRequestList")
	return all
}

func constrainStruct(s *jsonschema.Schema, t reflect.Type) {
	for _, field := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if property, ok := s.Properties.Get(name); ok {
			rule := manifest.Rules.Of(t, name)
			constrain(property, field.Type, rule, !rule.Required)
			if rule.Required {
				s.Required = append(s.Required, name)
			}
		} else if name == "-" {
			s.AdditionalProperties = nil // kubelet's other settings
		}
	}
	for _, key := range slices.Sorted(maps.Keys(manifest.Rules)) {
		if name, ours := strings.CutPrefix(key, t.Name()+"."); ours && manifest.Rules[key].Ignored {
			s.Properties.Set(name, &jsonschema.Schema{Description: "Accepted, as in an export, and not read."})
		}
	}
}

// constrain widens a reflected schema to what the reader takes, and narrows it by the field's rule.
func constrain(s *jsonschema.Schema, t reflect.Type, rule strict.Rule, optional bool) {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if rule.Ignored {
		return
	}
	var most *uint64
	if rule.Max > 0 {
		most = new(uint64(rule.Max))
	}
	// Text may stand for a number or a boolean, and "" for anything unset.
	types := []string{s.Type, "string"}
	switch {
	case t.Kind() == reflect.Struct:
		constrainStruct(s, t)
		s.MaxLength = new(uint64(0))
	case t.Kind() == reflect.Map:
		constrain(s.AdditionalProperties, t.Elem(), strict.Rule{}, false)
		s.MaxProperties, s.MaxLength = most, new(uint64(0))
	case t.Kind() == reflect.Slice:
		constrain(s.Items, t.Elem(), rule, false)
		s.MaxItems, s.MaxLength = most, new(uint64(0))
	case t.Kind() == reflect.String:
		types = []string{"string", "number", "boolean"}
		constrainText(s, rule, optional)
	case t.Kind() == reflect.Bool:
		s.Pattern = `^([Tt]rue|TRUE|false|False|FALSE|[Yy]es|YES|[Nn]o|NO|[Oo]n|ON|[Oo]ff|OFF)?$`
	default:
		if t == reflect.TypeFor[api.Price]() {
			types[0] = "number"
		}
		s.Pattern, s.Minimum = `^[-+.0-9eE]*$`, json.Number(fmt.Sprint(rule.Min))
		if most != nil {
			s.Maximum = json.Number(fmt.Sprint(*most))
		}
	}
	if optional {
		types = append(types, "null")
	}
	allow(s, types...)
}

func constrainText(s *jsonschema.Schema, rule strict.Rule, optional bool) {
	for _, value := range rule.Enum {
		s.Enum = append(s.Enum, value)
	}
	if optional && s.Enum != nil {
		s.Enum = append(s.Enum, "", nil)
	}
	if rule.Pattern != nil {
		s.Pattern = rule.Pattern.String()
		if optional {
			s.Pattern += "|^$"
		}
	}
}

// allow sets several types, where the library's field holds one.
func allow(s *jsonschema.Schema, types ...string) {
	s.Type, s.Extras = "", map[string]any{"type": types}
}
