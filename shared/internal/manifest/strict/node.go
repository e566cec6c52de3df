// Package strict reads YAML and JSON into Go structs by their json tags. Scalars
// keep the text that was typed, nothing unknown gets through, and each fault has
// a line, a field and a fix.
package strict

import (
	"fmt"
	"slices"
)

// Kind is the shape of a Node.
type Kind int

// The shapes.
const (
	Null Kind = iota
	Scalar
	List
	Map
)

func (k Kind) String() string { return [...]string{"nothing", "a single value", "a list", "a map"}[k] }

// Style is how a scalar was written.
type Style int

// The styles.
const (
	Quoted  Style = iota
	Plain         // without quotes, so perhaps a number or a boolean
	Literal       // a | block, whose lines are the file's
	Folded        // a > block
)

// Node is a value with its aliases expanded and its merge keys applied.
type Node struct {
	Kind     Kind
	Key      string // within a Map
	Line     int    // of the key, if there is one
	Text     string
	Style    Style
	TextLine int // where a scalar's text starts
	Children []*Node

	refused bool // what follows from a fault is not reported as well
}

func (n *Node) child(key string) *Node {
	if n != nil && n.Kind == Map {
		if i := slices.IndexFunc(n.Children, func(c *Node) bool { return c.Key == key }); i >= 0 {
			return n.Children[i]
		}
	}
	return nil
}

// blank reports whether n is what templates render for a value that is not set.
func (n *Node) blank() bool { return n == nil || n.Kind == Null || n.Kind == Scalar && n.Text == "" }

// The bounds on a parsed input. Only aliases can take 256 KiB past the last two.
const (
	maxDepth = 64
	maxNodes = 150_000
	maxText  = 4 << 20
)

// allowance counts what an input has expanded to.
type allowance struct{ nodes, text int }

func (a *allowance) spend(n *Node, depth int) *Fault {
	a.nodes++
	a.text += len(n.Text)
	switch {
	case depth > maxDepth:
		return &Fault{Line: n.Line, Message: fmt.Sprintf("values are nested more than %d deep", maxDepth),
			Fix: "look for unclosed brackets, or an alias inside its own anchor"}
	case a.nodes > maxNodes || a.text > maxText:
		return &Fault{Line: n.Line, Message: "the input holds too much once its aliases are expanded",
			Fix: "use fewer aliases, or split the input"}
	}
	return nil
}
