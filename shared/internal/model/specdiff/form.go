package specdiff

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
	"github.com/fleetwright/fleetwright/shared/internal/model/userdata"
)

// form is a spec in canonical form: each field that is set, by name.
type form map[string]leaf

type leaf struct {
	rule
	// value is never empty.
	value string
}

// meaning is empty for a field that is left out, or might as well be.
func (l leaf) meaning() string {
	if l.value == l.implied {
		return ""
	}
	return l.value
}

// classForm holds what a machine gets, whether the class spelt it out or left it to a default.
func classForm(spec *api.NodeClassSpec) form {
	effective := *spec
	effective.AMIFamily = amifamily.Of(spec)
	effective.BlockDeviceMappings = amifamily.Disks(spec)
	effective.MetadataOptions = amifamily.Metadata(spec)
	effective.UserData = userdata.Canonical(spec)
	f := form{}
	f.walk(classFields, "spec", "spec", reflect.ValueOf(effective))
	return f
}

func poolForm(spec *api.NodePoolSpec) form {
	f := form{}
	f.walk(poolFields, "spec", "spec", reflect.ValueOf(spec))
	return f
}

// walk adds the leaves under v. Its row in rules is named path, and a Change calls it field.
func (f form) walk(rules map[string]rule, path, field string, v reflect.Value) {
	if v.IsZero() { // a pointer to false or 0 is not zero
		return
	}
	v = reflect.Indirect(v)
	if r, ok := rules[path]; ok {
		f.add(r, field, v)
		return
	}
	if disks, ok := v.Interface().([]api.BlockDeviceMapping); ok {
		for _, disk := range disks {
			f.walk(rules, path+"[]", field+"["+disk.DeviceName+"]", reflect.ValueOf(disk))
		}
		return
	}
	for member, value := range v.Fields() {
		if name, _, _ := strings.Cut(member.Tag.Get("json"), ","); name == "-" {
			f.walk(rules, path+".*", field, value) // its entries stand beside the named fields
		} else {
			f.walk(rules, path+"."+name, field+"."+name, value)
		}
	}
}

func (f form) add(r rule, field string, v reflect.Value) {
	put := func(field, key string, value any) {
		text := fmt.Sprint(value)
		if r.spell != nil {
			text = r.spell(key, value)
		} else if !r.secret && (text == Unset || strings.HasPrefix(text, `"`)) {
			text = `"` + text + `"` // so that it is not taken for an absent or an empty value
		}
		f[field] = leaf{r, cmp.Or(text, `""`)}
	}
	switch {
	case v.Kind() == reflect.Map:
		for key, value := range v.Seq2() {
			put(field+"."+key.String(), key.String(), value.Interface())
		}
	case v.Kind() != reflect.Slice || v.Len() > 0:
		put(field, "", v.Interface())
	}
}
