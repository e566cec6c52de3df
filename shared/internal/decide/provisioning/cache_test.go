package provisioning

import (
	"fmt"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func TestAClassInUseStaysCachedAmongManyOthers(t *testing.T) {
	p := New(deployment.Deployment{}, &instancetype.Catalog{})
	class := func(uid string) *state.Class {
		return &state.Class{ObjectMeta: state.ObjectMeta{Identity: state.Identity{UID: uid}}}
	}
	for i := range 10 * cachedClasses {
		p.typesOf(class("busy"), runnerVariant{})
		p.typesOf(class(fmt.Sprint("other-", i)), runnerVariant{})
		if !p.types.Contains(classKey{uid: "busy"}) || p.types.Len() != min(i+2, cachedClasses) {
			t.Fatalf("after %d other classes the cache holds %v", i+1, p.types.Keys())
		}
	}
}
