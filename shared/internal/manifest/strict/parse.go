package strict

import (
	"bytes"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Parse returns the documents in a stream of YAML or JSON, or the fault that made it unreadable.
func Parse(data []byte) ([]*Node, *Fault) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, &Fault{Message: "the input is not text", Fix: "save it as UTF-8"}
	}
	// Files joined with cat keep their marks. User data is indented or escaped, so it never starts a line.
	text = bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n"))
	// YAML is nearly a superset of JSON, but refuses surrogate pairs and values that follow one another.
	if docs, fault, ok := parseJSON(text); ok {
		return docs, fault
	}
	return parseYAML(text)
}
