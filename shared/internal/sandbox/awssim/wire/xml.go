package wire

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"time"
)

// TimeLayout is how the query services write times.
const TimeLayout = "2006-01-02T15:04:05.000Z"

// RawXML is the content of an element, already encoded.
type RawXML string

// Respond answers an action with the struct out (nil for none), or with err if there is one.
// Empty strings and nil members are left out, but a response's own lists are always there.
func (d Dialect) Respond(w http.ResponseWriter, action string, out any, err error) {
	w.Header().Set("Content-Type", "text/xml;charset=UTF-8")
	w.Header().Set("X-Amzn-Requestid", RequestID)
	e := encoder{dialect: d}
	e.WriteString(xml.Header)
	switch {
	case err != nil:
		refusal := asError(err)
		w.WriteHeader(refusal.Status)
		e.refusal(refusal)
	case d == EC2:
		fmt.Fprintf(&e, `<%sResponse xmlns="http://ec2.amazonaws.com/doc/2016-11-15/"><requestId>%s</requestId>`, action, RequestID)
		e.result(out)
		fmt.Fprintf(&e, `</%sResponse>`, action)
	default:
		fmt.Fprintf(&e, `<%sResponse xmlns="https://iam.amazonaws.com/doc/2010-05-08/"><%[1]sResult>`, action)
		e.result(out)
		fmt.Fprintf(&e, `</%sResult><ResponseMetadata><RequestId>%s</RequestId></ResponseMetadata></%[1]sResponse>`, action, RequestID)
	}
	_, _ = w.Write(e.Bytes()) // fails only when the caller has gone
}

type encoder struct {
	bytes.Buffer
	dialect Dialect
}

func (e *encoder) refusal(err *Error) {
	before, after := "<Response><Errors><Error>", "</Error></Errors><RequestID>"+RequestID+"</RequestID></Response>"
	if e.dialect == IAM {
		before, after = "<ErrorResponse><Error><Type>Sender</Type>", "</Error><RequestId>"+RequestID+"</RequestId></ErrorResponse>"
	}
	e.WriteString(before)
	e.element("Code", reflect.ValueOf(err.Code))
	e.element("Message", reflect.ValueOf(err.Message))
	e.WriteString(after)
}

func (e *encoder) result(out any) {
	if out != nil {
		e.members(reflect.Indirect(reflect.ValueOf(out)), true)
	}
}

func (e *encoder) members(v reflect.Value, top bool) {
	for _, m := range membersOf(v.Type()) {
		field, name := v.FieldByIndex(m.index), m.xml[e.dialect]
		if name != "-" && (present(field) || top && field.Kind() == reflect.Slice) {
			e.element(name, field)
		}
	}
}

func present(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Bool, reflect.Int, reflect.Float64:
		return true
	case reflect.Map:
		return v.Len() > 0
	default:
		return !v.IsZero()
	}
}

func (e *encoder) element(name string, v reflect.Value) {
	e.WriteByte('<')
	e.WriteString(name)
	e.WriteByte('>')
	e.content(reflect.Indirect(v))
	e.WriteString("</")
	e.WriteString(name)
	e.WriteByte('>')
}

func (e *encoder) content(v reflect.Value) {
	item := [...]string{EC2: "item", IAM: "member"}[e.dialect]
	switch v.Kind() {
	case reflect.Struct:
		if v.Type() == timeType {
			e.WriteString(v.Interface().(time.Time).UTC().Format(TimeLayout))
		} else {
			e.members(v, false)
		}
	case reflect.Slice:
		for i := range v.Len() {
			e.element(item, v.Index(i))
		}
	case reflect.Map: // tags
		tags := v.Interface().(map[string]string)
		for _, key := range slices.Sorted(maps.Keys(tags)) {
			value := tags[key]
			e.element(item, reflect.ValueOf(struct{ Key, Value *string }{&key, &value}))
		}
	case reflect.Bool:
		e.WriteString(strconv.FormatBool(v.Bool()))
	case reflect.Int:
		e.WriteString(strconv.FormatInt(v.Int(), 10))
	case reflect.Float64:
		e.WriteString(strconv.FormatFloat(v.Float(), 'f', -1, 64))
	default:
		if v.Type() == reflect.TypeFor[RawXML]() {
			e.WriteString(v.String())
		} else {
			_ = xml.EscapeText(e, []byte(v.String())) // a buffer cannot fail
		}
	}
}

// Elements encodes a list whose items have a name of their own.
func Elements(name string, items []string) RawXML {
	var e encoder
	for _, item := range items {
		e.element(name, reflect.ValueOf(item))
	}
	return RawXML(e.String())
}
