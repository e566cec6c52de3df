package strict

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
)

var (
	placeholder = regexp.MustCompile(`\$\{[A-Za-z_][\w.:-]{0,80}\}?`)
	jsonNumber  = regexp.MustCompile(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?$`)
	leadingZero = regexp.MustCompile(`^0[0-9]+$`)
	// kubectl reads YAML 1.1, where all of these are booleans.
	booleans = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}
)

// placeholder refuses text that holds a variable which nothing filled in.
func (f Field) placeholder(text string) bool {
	found := placeholder.FindString(text)
	if found != "" {
		f.reject("holds the unfilled placeholder "+found, "put its value in, with envsubst for example")
	}
	return found != ""
}

func scalar(at Field, v reflect.Value, rule Rule) {
	text := at.Text()
	if !rule.Verbatim && at.placeholder(text) {
		return
	}
	if message, fix := rule.Fault(text); message != "" {
		at.reject(message, fix)
		return
	}
	if custom, ok := v.Addr().Interface().(json.Unmarshaler); ok {
		if custom.UnmarshalJSON([]byte(text)) != nil {
			at.reject(fmt.Sprintf("%.64q is not valid", text), "write "+rule.Like)
		}
		return
	}
	switch v.Kind() {
	case reflect.String:
		v.SetString(text)
	case reflect.Bool:
		b, ok := booleans[strings.ToLower(text)]
		if !ok {
			at.reject(fmt.Sprintf("%.64q is not a boolean", text), "write true or false")
		}
		v.SetBool(b)
	default:
		v.SetInt(integer(at, rule))
	}
}

// integer also takes 3.0, which is how some languages write a computed count.
func integer(at Field, rule Rule) int64 {
	text, most := at.Text(), cmp.Or(rule.Max, math.MaxInt32)
	fix := fmt.Sprintf("write a whole number from %d to %d", rule.Min, most)
	f, _ := strconv.ParseFloat(text, 64) // too large is infinite, and so out of range
	switch {
	case leadingZero.MatchString(text):
		at.reject(fmt.Sprintf("%.64s could be octal or decimal", text), "remove the leading zero")
	case !jsonNumber.MatchString(text) && rule.Hint != "":
		at.reject(fmt.Sprintf("%.64q is not a whole number", text), "write one: "+rule.Hint)
	case !jsonNumber.MatchString(text) || f != math.Trunc(f):
		at.reject(fmt.Sprintf("%.64q is not a whole number", text), fix)
	case f < float64(rule.Min) || f > float64(most):
		at.reject(fmt.Sprintf("%.64s is out of range", text), fix)
	default:
		return int64(f)
	}
	return 0
}

// rawJSON converts a value of no known type, so here quotes do decide what is text.
func rawJSON(at Field) json.RawMessage {
	var value any
	switch at.Kind() {
	case Map:
		entries := map[string]json.RawMessage{}
		for _, entry := range at.Entries() {
			if !entry.placeholder(entry.node.Key) {
				entries[entry.node.Key] = rawJSON(entry)
			}
		}
		value = entries
	case List:
		items := []json.RawMessage{}
		for i := range at.node.Children {
			items = append(items, rawJSON(at.Index(i)))
		}
		value = items
	case Scalar:
		text, plain := at.Text(), at.node.Style == Plain
		at.placeholder(text)
		value = text
		if b, ok := booleans[strings.ToLower(text)]; ok && plain {
			value = b
		} else if plain && jsonNumber.MatchString(text) {
			value = json.Number(text)
		}
	}
	raw, _ := json.Marshal(value) // every case above is valid JSON
	return raw
}
