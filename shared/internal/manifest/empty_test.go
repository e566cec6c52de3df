package manifest_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
)

func TestAnEmptyValueIsWarnedOfAndReadAsUnset(t *testing.T) {
	for want, text := range map[string]string{
		"spec.count: is empty, so it counts as 1":            request("count: @"),
		"spec.workloads[0].count: is empty":                  request("workloads: [{name: a, count: @}]"),
		"spec.nodePool: is empty, so any pool":               request("nodePool: @"),
		"spec.allOrNothing: is empty":                        request("allOrNothing: @"),
		"spec.deadline: is empty":                            request("deadline: @"),
		"spec.lease: is empty":                               request("lease: @"),
		"spec.replicas: is empty, so the pool is not static": pool("", "replicas: @"),
		"spec.template.spec.expireAfter: is empty":           pool("expireAfter: @"),
		"nodes: is empty, so the budget allows 10%":          pool(rolling, "replicas: 2", "disruption: {onDrift: Replace, budgets: [{nodes: @}]}"),
		"ebs.encrypted: is empty":                            disk("volumeSize: 20, encrypted: @"),
	} {
		for _, empty := range []string{"", `""`, "null"} {
			doc := read(t, strings.Replace(text, ": @", ": "+empty, 1))[0]
			if got := manifest.Problems(doc.Warnings); len(got) != 1 || !strings.Contains(got.Error(), want) {
				t.Errorf("%q: want only %q, got:\n%v", empty, want, got)
			}
			roundTrip(t, doc.Manifest)
		}
	}
}

// A single value added to a spec fails here until it is required, warned of when empty, or listed as quiet.
func TestEverySingleValueSaysWhatEmptyMeans(t *testing.T) {
	// Empty is a usual value of these, changes nothing, or is refused unless another field stands in.
	quiet := strings.Fields(`NodeClassSpec.userData NodeClassSpec.amiFamily NodeClassSpec.launchTemplate NodeClassSpec.role
		NodeClassSpec.instanceProfile NodeClassRef.group NodeClassRef.kind Taint.value Disruption.consolidationPolicy Disruption.consolidateAfter`)
	seen := map[string]bool{}
	var walk func(reflect.Type)
	walk = func(owner reflect.Type) {
		for field := range owner.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			key, inner := owner.Name()+"."+name, field.Type
			if inner.Kind() == reflect.Pointer || inner.Kind() == reflect.Slice {
				inner = inner.Elem()
			}
			seen[key] = true
			switch rule := manifest.Rules[key]; {
			case inner.Kind() == reflect.Struct:
				walk(inner)
			case field.Type.Kind() == reflect.Slice, field.Type.Kind() == reflect.Map:
			case !rule.Required && rule.IfEmpty == "" && !slices.Contains(quiet, key):
				t.Errorf("%s may be left empty in silence: add it to ifEmpty", key)
			}
		}
	}
	walk(reflect.TypeFor[api.NodeClassSpec]())
	walk(reflect.TypeFor[api.NodePoolSpec]())
	walk(reflect.TypeFor[api.RequestSpec]())
	walk(reflect.TypeFor[api.RunnerProfileSpec]())
	walk(reflect.TypeFor[api.QuotaSpec]())
	walk(reflect.TypeFor[api.PricingSpec]())
	walk(reflect.TypeFor[api.NodeOverlaySpec]())
	for key, rule := range manifest.Rules {
		if rule.IfEmpty != "" && !seen[key] {
			t.Errorf("%s is not a field", key)
		}
	}
}
