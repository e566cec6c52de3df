package wire

import (
	"cmp"
	"io"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"
)

// Dialect is one of the two variants of the query protocol.
//
// Requests and responses are plain structs. A member's name is its field's, with
// initialisms as AWS spells them (ImageID is ImageId, and imageId in EC2's XML),
// unless a `query` or `xml` tag gives another. Embedded structs are flattened.
type Dialect int

// The dialects.
const (
	EC2 Dialect = iota
	IAM
)

// ReadForm returns a request's parameters.
func ReadForm(w http.ResponseWriter, r *http.Request) (url.Values, error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, cmp.Or[io.ReadCloser](r.Body, http.NoBody), maxBody))
	if err != nil {
		return nil, Errorf("InvalidInput", "The request body could not be read: %v", err)
	}
	// Not url.ParseQuery, which stops at 10,000 parameters: a large fleet has more.
	form := url.Values{}
	for pair := range strings.SplitSeq(cmp.Or(string(body), r.URL.RawQuery), "&") {
		rawKey, rawValue, _ := strings.Cut(pair, "=")
		key, keyErr := url.QueryUnescape(rawKey)
		value, valueErr := url.QueryUnescape(rawValue)
		if keyErr != nil || valueErr != nil || !utf8.ValidString(value) {
			return nil, Errorf("MalformedQueryString", "The parameter %q is badly encoded.", rawKey)
		}
		if key != "" {
			form.Set(key, value)
		}
	}
	return form, nil
}

// Decode fills the struct that dst points to. A parameter that it has no field for is an error.
func (d Dialect) Decode(form url.Values, dst any) error {
	root := reflect.ValueOf(dst).Elem()
	for _, key := range slices.Sorted(maps.Keys(form)) {
		if key == "Action" || key == "Version" {
			continue
		}
		if err := d.set(root, key, key, form); err != nil {
			return err
		}
	}
	return nil
}

// set stores the parameter key in v, which is rest away from the parameter's own field.
func (d Dialect) set(v reflect.Value, rest, key string, form url.Values) error {
	if v.Kind() == reflect.Pointer {
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		v = v.Elem()
	}
	switch {
	case v.Kind() == reflect.Slice:
		if rest == "" && form.Get(key) == "" {
			return nil // an empty list
		}
		if d == IAM {
			rest = strings.TrimPrefix(rest, "member.")
		}
		head, tail, _ := strings.Cut(rest, ".")
		// A list cannot be longer than the form, which bounds what an index can allocate.
		if n, err := strconv.Atoi(head); err == nil && n >= 1 && n <= len(form) {
			if n > v.Len() {
				v.Grow(n - v.Len())
				v.SetLen(n)
			}
			return d.set(v.Index(n-1), tail, key, form)
		}
	case v.Kind() == reflect.Struct && v.Type() != timeType:
		head, tail, _ := strings.Cut(rest, ".")
		for _, m := range membersOf(v.Type()) {
			if m.query == head && head != "-" {
				return d.set(v.FieldByIndex(m.index), tail, key, form)
			}
		}
	case rest == "":
		if !setScalar(v, form.Get(key)) {
			return Errorf("InvalidParameterValue", "Invalid value '%s' for %s", form.Get(key), key)
		}
		return nil
	}
	return Errorf("UnknownParameter", "The parameter %s is not recognized", key)
}

func setScalar(v reflect.Value, text string) bool {
	var err error
	switch p := v.Addr().Interface().(type) {
	case *bool:
		*p, err = strconv.ParseBool(text)
	case *int:
		*p, err = strconv.Atoi(text)
	case *float64:
		*p, err = strconv.ParseFloat(text, 64)
	case *time.Time:
		*p, err = time.Parse(time.RFC3339, text)
	default:
		v.SetString(text)
	}
	return err == nil
}

type member struct {
	index []int
	query string
	xml   [2]string // by Dialect
}

var (
	timeType    = reflect.TypeFor[time.Time]()
	memberCache sync.Map // reflect.Type to []member
	initialisms = strings.NewReplacer("ID", "Id", "ARN", "Arn", "IP", "Ip", "HTTP", "Http", "DNS", "Dns", "CPU", "Cpu", "API", "Api", "UDP", "Udp", "TCP", "Tcp")
)

func membersOf(t reflect.Type) []member {
	if cached, ok := memberCache.Load(t); ok {
		return cached.([]member)
	}
	var members []member
	for _, f := range reflect.VisibleFields(t) {
		if f.Anonymous || !f.IsExported() {
			continue
		}
		name, tag := initialisms.Replace(f.Name), f.Tag.Get("xml")
		members = append(members, member{
			index: f.Index,
			query: cmp.Or(f.Tag.Get("query"), name),
			xml:   [2]string{EC2: cmp.Or(tag, LowerFirst(name)), IAM: cmp.Or(tag, name)},
		})
	}
	memberCache.Store(t, members)
	return members
}

// LowerFirst turns a member's name into EC2's usual name for its element.
func LowerFirst(name string) string {
	if name == "" {
		return ""
	}
	return strings.ToLower(name[:1]) + name[1:]
}
