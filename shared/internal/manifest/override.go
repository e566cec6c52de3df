package manifest

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/strict"
)

// ReadOverridden reads one manifest, with some YAML merged over its spec. Maps are merged, null removes a field, and anything else replaces it.
func ReadOverridden(data []byte, override string) (Document, error) {
	nodes, fault := split(data)
	if fault != nil {
		return Document{}, problems("", *fault)
	}
	overrides, fault := strict.Parse([]byte(override))
	if fault != nil {
		return Document{}, problems(api.AnnotationSpec, *fault)
	}
	for _, o := range overrides {
		if o.Kind == strict.Null {
			continue
		}
		if o.Key = "spec"; o.Kind != strict.Map {
			return Document{}, problems(api.AnnotationSpec, strict.Fault{Message: "must hold fields of spec", Fix: "write, for example, limits: {hourlyPrice: 5}"})
		}
		merge(nodes[0], o)
	}
	docs, err := readAll("", nodes[:1])
	if err != nil {
		return Document{}, err
	}
	return docs[0], nil
}

func merge(into, field *strict.Node) {
	i := slices.IndexFunc(into.Children, func(n *strict.Node) bool { return n.Key == field.Key })
	if i >= 0 && field.Kind == strict.Map && into.Children[i].Kind == strict.Map {
		for _, inner := range field.Children {
			merge(into.Children[i], inner)
		}
		return
	}
	if i >= 0 {
		into.Children = slices.Delete(into.Children, i, i+1)
	}
	if field.Kind != strict.Null {
		into.Children = append(into.Children, field)
	}
}
