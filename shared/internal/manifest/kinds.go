package manifest

import (
	"reflect"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/strict"
)

// kind is a kind of manifest that can be sent.
type kind struct {
	name  api.Kind
	empty func() api.Manifest
	check func(strict.Field, api.Manifest)
}

// kindOf takes the check of what Rules cannot say, which gets the decoded manifest.
func kindOf[T any, M interface {
	*T
	api.Manifest
}](check func(strict.Field, M)) kind {
	name := M(new(T)).Ref().Kind
	return kind{
		name: name,
		empty: func() api.Manifest {
			m := M(new(T))
			reflect.ValueOf(m).Elem().FieldByName("TypeMeta").Set(reflect.ValueOf(api.TypeOf(name)))
			return m
		},
		check: func(at strict.Field, m api.Manifest) { check(at, m.(M)) },
	}
}

// ConfigurationKinds are those that stay until they are deleted, and that it takes the right to configure to send.
var ConfigurationKinds = []api.Kind{api.KindNodeClass, api.KindNodePool, api.KindRunnerProfile, api.KindQuota, api.KindPricing, api.KindNodeOverlay}

var kinds = []kind{
	kindOf(checkClass), kindOf(checkPool), kindOf(checkProfile), kindOf(checkQuota), kindOf(checkPricing), kindOf(checkOverlay),
	kindOf(checkRequest), kindOf(checkDelete), kindOf(func(strict.Field, *api.Signal) {}),
}

// Kinds returns an empty manifest of each kind that can be sent.
func Kinds() (all []api.Manifest) {
	for _, k := range kinds {
		all = append(all, k.empty())
	}
	return all
}

func sendable() (all []string) {
	for _, k := range kinds {
		all = append(all, string(k.name))
	}
	return all
}
