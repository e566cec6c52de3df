package strict

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// No line of JSON can look like this, so it can only stand between documents.
var separator = regexp.MustCompile(`(?m)^---[ \t\r]*$`)

type jsonParser struct {
	allowance
	tokens       *json.Decoder
	text         []byte
	offset, line int
	fault        *Fault
}

// parseJSON reads a stream of JSON values. If the text is anything else, ok is false.
func parseJSON(text []byte) (docs []*Node, fault *Fault, ok bool) {
	if !utf8.Valid(text) {
		return nil, nil, false
	}
	text = separator.ReplaceAll(text, nil)
	p := jsonParser{tokens: json.NewDecoder(bytes.NewReader(text)), text: text, line: 1}
	p.tokens.UseNumber()
	for p.tokens.More() {
		doc := p.value(0)
		if doc == nil {
			return nil, p.fault, p.fault != nil
		}
		docs = append(docs, doc)
	}
	return docs, nil, len(bytes.TrimSpace(text[p.offset:])) == 0
}

func (p *jsonParser) next() (json.Token, bool) {
	token, err := p.tokens.Token()
	if err != nil {
		return nil, false
	}
	raw := p.text[p.offset:p.tokens.InputOffset()]
	p.offset += len(raw)
	p.line += bytes.Count(raw, []byte("\n"))
	// The library turns half a surrogate pair into U+FFFD, and says nothing.
	if s, _ := token.(string); strings.ContainsRune(s, utf8.RuneError) &&
		!bytes.ContainsRune(raw, utf8.RuneError) && !bytes.Contains(bytes.ToLower(raw), []byte(`\ufffd`)) {
		p.fault = &Fault{Line: p.line, Message: "a string holds half of a surrogate pair", Fix: "write the whole character"}
	}
	return token, p.fault == nil
}

// value returns nil when it cannot go on.
func (p *jsonParser) value(depth int) *Node {
	token, ok := p.next()
	if !ok {
		return nil
	}
	n := &Node{Line: p.line, TextLine: p.line}
	switch t := token.(type) {
	case string:
		n.Kind, n.Text = Scalar, t
	case json.Number, bool:
		n.Kind, n.Text, n.Style = Scalar, fmt.Sprint(t), Plain
	case json.Delim:
		n.Kind = List
		if t == '{' {
			n.Kind = Map
		}
	}
	p.fault = p.spend(n, depth)
	if p.fault != nil || n.Kind >= List && !p.children(n, depth) {
		return nil
	}
	return n
}

func (p *jsonParser) children(n *Node, depth int) bool {
	for p.tokens.More() {
		var key json.Token
		if n.Kind == Map {
			var ok bool
			if key, ok = p.next(); !ok {
				return false
			}
		}
		keyLine := p.line
		child := p.value(depth + 1)
		if child == nil {
			return false
		}
		if name, ok := key.(string); ok {
			child.Key, child.Line = name, keyLine
		}
		n.Children = append(n.Children, child)
	}
	_, closed := p.next()
	return closed
}
