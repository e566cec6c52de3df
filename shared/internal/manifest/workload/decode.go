package workload

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/fleetwright/fleetwright/shared/internal/manifest/strict"
)

// decode fills one of Kubernetes' structs. Unlike strict.Decode it lets a field from a newer Kubernetes pass with a warning,
// keeps ${NAME} as text, since commands hold it, and tells an empty selector from none.
func decode(at strict.Field, v reflect.Value) {
	switch _, custom := v.Addr().Interface().(json.Unmarshaler); {
	case at.Kind() == strict.Null:
	case v.Type() == reflect.TypeFor[resource.Quantity]():
		v.Set(reflect.ValueOf(quantity(at)))
	case custom: // times, and ports by name, have no bearing on a price
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		decode(at, v.Elem())
	case v.Kind() == reflect.Struct && is(at, strict.Map):
		decodeStruct(at, v)
	case v.Kind() == reflect.Map && is(at, strict.Map):
		v.Set(reflect.MakeMap(v.Type()))
		for _, entry := range at.Entries() {
			value := reflect.New(v.Type().Elem()).Elem()
			decode(entry, value)
			v.SetMapIndex(reflect.ValueOf(entry.Node().Key).Convert(v.Type().Key()), value)
		}
	case v.Kind() == reflect.Slice && is(at, strict.List):
		v.Set(reflect.MakeSlice(v.Type(), len(at.Node().Children), len(at.Node().Children)))
		for i := range v.Len() {
			decode(at.Index(i), v.Index(i))
		}
	case v.Kind() == reflect.String && is(at, strict.Scalar):
		v.SetString(at.Text())
	case v.Kind() == reflect.Bool:
		strict.Decode(at, v.Addr().Interface(), nil)
	case v.CanInt() && is(at, strict.Scalar):
		n, err := strconv.ParseInt(strings.TrimSuffix(at.Text(), ".0"), 0, v.Type().Bits()) // as for kubectl, a file's mode may be octal
		if err != nil {
			at.Refuse(fmt.Sprintf("%.64q is not a whole number in range", at.Text()), "write one, or render the template first")
		}
		v.SetInt(n)
	}
}

func is(at strict.Field, kind strict.Kind) bool {
	if at.Kind() != kind {
		at.Refuse(fmt.Sprintf("is %s, but must be %s", at.Kind(), kind), "check the indentation and the dashes")
	}
	return at.Kind() == kind
}

func decodeStruct(at strict.Field, v reflect.Value) {
	fields := map[string]reflect.Value{}
	addFields(fields, v)
	for _, entry := range at.Entries() {
		key := entry.Node().Key
		if field, known := fields[key]; known {
			decode(entry, field)
		} else if near := strict.Nearest(key, slices.Sorted(maps.Keys(fields))); near != "" {
			entry.Refuse("is not a field here", "did you mean "+near+"?")
		} else {
			entry.Warn("is not a known field here, so the plan ignores it", "check its indentation")
		}
	}
}

func addFields(byName map[string]reflect.Value, v reflect.Value) {
	for field, value := range v.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			byName[name] = value
		} else if field.Anonymous {
			addFields(byName, value)
		}
	}
}

// boundedQuantity keeps out signs, and the exponents that would make the parser run for minutes.
var boundedQuantity = regexp.MustCompile(`^[0-9.]{1,24}([a-zA-Z]{0,2}|[eE][-+]?[0-9]{1,2})$`)

// ParseQuantity is resource.ParseQuantity for text that no API server has checked.
func ParseQuantity(text string) (resource.Quantity, error) {
	if !boundedQuantity.MatchString(text) {
		return resource.Quantity{}, resource.ErrFormatWrong
	}
	return resource.ParseQuantity(text)
}

func quantity(at strict.Field) resource.Quantity {
	q, err := ParseQuantity(at.Text())
	if err != nil {
		at.Refuse(fmt.Sprintf("%.64q is not an amount", at.Text()), "write one such as 2, 500m or 16Gi")
	}
	return q
}
