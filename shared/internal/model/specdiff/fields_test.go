package specdiff

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/fleetwright/fleetwright/shared/api"
)

// eachLeaf calls visit with the path of every leaf under v, making lists and pointers on the way.
func eachLeaf(path string, v reflect.Value, visit func(path string, leaf reflect.Value)) {
	switch t := v.Type(); {
	case t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.Struct:
		v.Set(reflect.New(t.Elem()))
		eachLeaf(path, v.Elem(), visit)
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Struct:
		v.Set(reflect.MakeSlice(t, 1, 1))
		eachLeaf(path+"[]", v.Index(0), visit)
	case t.Kind() == reflect.Struct:
		for member, value := range v.Fields() {
			name, _, _ := strings.Cut(member.Tag.Get("json"), ",")
			eachLeaf(path+"."+strings.Replace(name, "-", "*", 1), value, visit)
		}
	default:
		visit(path, v)
	}
}

// fill gives v a value that is no field's default.
func fill(v reflect.Value) {
	switch t := v.Type(); {
	case t == reflect.TypeFor[json.RawMessage]():
		v.SetBytes([]byte("7"))
	case t.Kind() == reflect.String:
		v.SetString("7")
	case t.Kind() == reflect.Bool:
		v.SetBool(true)
	case t.Kind() == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		fill(v.Elem())
	case t.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(t, 1, 1))
		fill(v.Index(0))
	case t.Kind() == reflect.Map:
		entry := reflect.New(t.Elem()).Elem()
		fill(entry)
		v.Set(reflect.MakeMap(t))
		v.SetMapIndex(reflect.ValueOf("key"), entry)
	default:
		v.SetInt(7)
	}
}

// filled returns a spec with the chosen leaves set, and the paths of all its leaves.
func filled[S any](chosen func(path string) bool) (spec *S, paths []string) {
	spec = new(S)
	eachLeaf("spec", reflect.ValueOf(spec).Elem(), func(path string, leaf reflect.Value) {
		paths = append(paths, path)
		if chosen(path) {
			fill(leaf)
			if classFields[path].implied == "true" {
				leaf.Elem().SetBool(false)
			}
		}
	})
	return spec, paths
}

func TestEveryFieldIsClassed(t *testing.T) {
	t.Run("class", func(t *testing.T) { checkTable(t, classFields, Class, Current().Class) })
	t.Run("pool", func(t *testing.T) { checkTable(t, poolFields, Pool, Current().Pool) })
}

func checkTable[S any](t *testing.T, rules map[string]rule, compare func(a, b *S) []Change, hash func(*S) string) {
	t.Helper()
	blank, paths := filled[S](func(string) bool { return false })
	unused := maps.Clone(rules)
	for _, path := range paths {
		row := path
		if _, ok := rules[row]; !ok {
			row, _, _ = strings.Cut(path, "[]") // a list that is compared as one value
		}
		r, ok := rules[row]
		if !ok {
			t.Errorf("%s has no row in fields.go: add one that says what its change does to machines", path)
			continue
		}
		delete(unused, row)
		edited, _ := filled[S](func(p string) bool { return p == path })
		changes := compare(blank, edited)
		if len(changes) == 0 || slices.ContainsFunc(changes, func(c Change) bool { return c.Effect != r.effect }) {
			t.Errorf("setting %s gives %v, want changes that are %q", path, changes, r.effect)
		}
		if moved := hash(blank) != hash(edited); moved != (r.effect == Replaces) {
			t.Errorf("%s is %q, and whether the hash moves is %t", path, r.effect, moved)
		}
	}
	for row := range unused {
		t.Errorf("the row %s names no field", row)
	}
}

func TestOnlyTheseLeaveMachinesAlone(t *testing.T) {
	want := strings.Fields(`amiMinimumAge amiSelectorTerms blockDeviceMappings[].rootVolume capacityReservationSelectorTerms disruption.budgets
		disruption.consolidateAfter disruption.consolidationPolicy disruption.minimumSavings disruption.onDrift ipPrefixCount limits replicas securityGroupSelectorTerms
		standby.count standby.duration standby.maxAge standby.resources standby.schedule
		subnetSelectorTerms tags template.spec.expireAfter template.spec.readyTimeout template.spec.requirements template.spec.terminationGracePeriod weight`)
	var got []string
	for _, rules := range []map[string]rule{classFields, poolFields} {
		for row, r := range rules {
			if r.effect != Replaces {
				got = append(got, strings.TrimPrefix(row, "spec."))
			}
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func decode[S api.NodeClassSpec | api.NodePoolSpec](t *testing.T, text string) *S {
	t.Helper()
	var value any
	if err := yaml.Unmarshal([]byte("{"+text+"}"), &value); err != nil {
		t.Fatal(err)
	}
	decoder := json.NewDecoder(strings.NewReader(asJSON(value)))
	decoder.DisallowUnknownFields()
	spec := new(S)
	if err := decoder.Decode(spec); err != nil {
		t.Fatal(err)
	}
	return spec
}
