package specdiff

import (
	"reflect"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
)

// Profile returns the changes between two specs of a runner profile, sorted by field. None affects a machine.
func Profile(before, after *api.RunnerProfileSpec) []Change {
	return compare(plainForm(before), plainForm(after))
}

// Quota is Profile for quotas.
func Quota(before, after *api.QuotaSpec) []Change {
	return compare(plainForm(before), plainForm(after))
}

// plainForm is the form of a spec whose fields are all leaves without a rule of their own.
func plainForm[S any](spec *S) form {
	rules := map[string]rule{}
	for field := range reflect.TypeFor[S]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		rules["spec."+name] = rule{}
	}
	f := form{}
	f.walk(rules, "spec", "spec", reflect.ValueOf(spec))
	return f
}
