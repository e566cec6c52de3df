package dump

import (
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// lenient also saves the decoder from remembering every name.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// readJSON reads a series of objects, Lists and arrays.
func (r *reader) readJSON(in io.Reader) error {
	d := jsontext.NewDecoder(in, lenient)
	for {
		var err error
		switch d.PeekKind() {
		case '[':
			err = r.readItems(d, "")
		case '{':
			err = r.readObjectOrList(d)
		default:
			if _, err = d.ReadToken(); err == nil {
				err = errNoObject
			} else if err == io.EOF { // one that is wrapped is not the end
				return nil
			}
		}
		if err != nil {
			return err
		}
	}
}

var errNoObject = errors.New("this is not a Kubernetes object: give kubectl -o json or -o yaml")

// readObjectOrList streams the member "items". It gathers the others, since an object that has no items is no List.
func (r *reader) readObjectOrList(d *jsontext.Decoder) error {
	if _, err := d.ReadToken(); err != nil {
		return err
	}
	members, isList := map[string]jsontext.Value{}, false
	for d.PeekKind() != '}' {
		token, err := d.ReadToken()
		if err != nil {
			return err
		}
		if name := token.String(); name == "items" && d.PeekKind() == '[' {
			isList, err = true, r.readItems(d, strings.Trim(string(members["kind"]), `"`))
		} else {
			var value jsontext.Value
			value, err = d.ReadValue()
			members[name] = value.Clone()
		}
		if err != nil {
			return err
		}
	}
	if _, err := d.ReadToken(); err != nil || isList {
		return err
	}
	text, err := json.Marshal(members, lenient, json.Deterministic(true)) // sorted, so that a fault in the spec is found after the name
	if err != nil {
		return err
	}
	return r.add(Manifest{Text: text, JSON: text}, "")
}

func (r *reader) readItems(d *jsontext.Decoder, listKind string) error {
	if _, err := d.ReadToken(); err != nil {
		return err
	}
	for d.PeekKind() != ']' {
		text, err := d.ReadValue()
		if err == nil {
			err = r.add(Manifest{Text: text, JSON: text, Listed: true}, listKind)
		}
		if err != nil {
			return err
		}
	}
	_, err := d.ReadToken()
	return err
}
