package strict

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// MaxFaults is how many errors, and how many warnings, a Report keeps.
const MaxFaults = 50

// Fault is one thing wrong, or worth knowing, at one place.
type Fault struct {
	Line    int
	Field   string
	Message string
	Fix     string
}

// Report collects the faults of one document.
type Report struct{ Errors, Warnings []Fault }

// Root returns the field that is the whole document.
func (r *Report) Root(doc *Node) Field { return Field{report: r, node: doc, line: doc.Line} }

// Field is a place in a document. One that is absent has its nearest ancestor's line.
type Field struct {
	report *Report
	node   *Node
	path   string
	line   int
	moot   bool // an ancestor was refused
}

// A key that is not a name may be a line of user data that slipped out of its block.
var nameLike = regexp.MustCompile(`^[^\pC=$"'` + "`" + `]{1,130}$`)

func (f Field) descend(n *Node, path string) Field {
	child := Field{report: f.report, node: n, path: path, line: f.line, moot: f.Refused()}
	if n != nil {
		child.line = n.Line
	}
	return child
}

func (f Field) entry(n *Node, key string) Field {
	if !nameLike.MatchString(key) {
		key = "(key)"
	}
	return f.descend(n, strings.TrimPrefix(f.path+".", ".")+key)
}

// Key returns the field that keys lead to, one level each.
func (f Field) Key(keys ...string) Field {
	for _, key := range keys {
		f = f.entry(f.node.child(key), key)
	}
	return f
}

// Index returns an item of a list.
func (f Field) Index(i int) Field {
	var item *Node
	if f.Kind() == List && i < len(f.node.Children) {
		item = f.node.Children[i]
	}
	return f.descend(item, fmt.Sprintf("%s[%d]", f.path, i))
}

// Node returns what was written, which is a Null node if nothing was.
func (f Field) Node() Node {
	if f.node == nil {
		return Node{}
	}
	return *f.node
}

// Kind returns the shape of what was written.
func (f Field) Kind() Kind { return f.Node().Kind }

// Text returns a scalar as it was typed, and "" for anything else.
func (f Field) Text() string {
	if f.Kind() != Scalar {
		return ""
	}
	return f.node.Text
}

// Set reports whether the field holds anything but nulls, empty text and empty maps or lists.
func (f Field) Set() bool { return f.node.set() }

func (n *Node) set() bool {
	return !n.blank() && (n.Kind == Scalar || n.refused || slices.ContainsFunc(n.Children, (*Node).set))
}

// Drop removes entries from a map, so that Decode does not see them.
func (f Field) Drop(keys ...string) {
	if f.Kind() == Map {
		f.node.Children = slices.DeleteFunc(f.node.Children, func(c *Node) bool { return slices.Contains(keys, c.Key) })
	}
}

// Refused reports whether Decode could not read the field, or one that holds it.
func (f Field) Refused() bool { return f.moot || f.node != nil && f.node.refused }

// Refuse records an error, unless Decode has already refused the field.
func (f Field) Refuse(message, fix string) { f.add(&f.report.Errors, f.line, message, fix) }

// Warn records a warning.
func (f Field) Warn(message, fix string) { f.add(&f.report.Warnings, f.line, message, fix) }

// RefuseLine records an error at a line of the field's text, counted from 1.
func (f Field) RefuseLine(line int, message, fix string) {
	switch n := f.Node(); {
	case line < 1:
		f.Refuse(message, fix)
	case n.Style == Literal:
		f.add(&f.report.Errors, n.TextLine+line-1, message, fix)
	default:
		f.Refuse(fmt.Sprintf("at its line %d: %s", line, message), fix)
	}
}

func (f Field) add(to *[]Fault, line int, message, fix string) {
	if !f.Refused() && !full(*to) {
		*to = append(*to, Fault{Line: line, Field: clip(f.path), Message: clip(message), Fix: clip(fix)})
	}
}

// One more than the limit is kept, to show that there were more.
func full(faults []Fault) bool { return len(faults) > MaxFaults }

// reject refuses a value that could not be read, and silences later checks of it.
func (f Field) reject(message, fix string) {
	f.Refuse(message, fix)
	f.node.refused = true
}

func clip(s string) string {
	const limit = 500
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit], "") + "…"
}
