package view

import (
	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Class returns a class as users read it.
func Class(c *state.Class) *api.EC2NodeClass {
	v := &api.EC2NodeClass{TypeMeta: api.TypeOf(api.KindNodeClass), Metadata: metadata(&c.Identity, c.Versioned), Spec: c.Spec, Status: c.Status}
	annotate(&v.Metadata, api.AnnotationNodeClassHash, api.AnnotationNodeClassHashVersion, c.Hash)
	v.Status.Conditions = withWarnings(&c.ObjectMeta, c.Status.Conditions)
	return v
}
