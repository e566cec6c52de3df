package strict

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

const renderFirst = "render the template first, or quote the value"

func parseYAML(text []byte) ([]*Node, *Fault) {
	var (
		docs    []*Node
		e       expander
		decoder = yaml.NewDecoder(bytes.NewReader(text))
	)
	for {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return docs, nil
		} else if err != nil {
			return nil, syntaxFault(text, err)
		}
		for _, root := range doc.Content {
			n, fault := e.expand(root, 0)
			if fault != nil {
				return nil, fault
			}
			docs = append(docs, n)
		}
	}
}

// syntaxFault never repeats the input, because the line may be user data.
func syntaxFault(text []byte, err error) *Fault {
	fault := &Fault{Message: "this is not valid YAML or JSON", Fix: "check the indentation, quotes and brackets here and just above"}
	load, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return fault
	}
	fault.Line = load.Mark.Line
	switch {
	case load.Stage == yaml.ReaderStage:
		fault.Line = 1 + bytes.Count(text[:min(load.Mark.Index, len(text))], []byte("\n"))
		fault.Message, fault.Fix = "this is not text: "+load.Message, "save the file as UTF-8"
		return fault
	case strings.Contains(load.Message, "unknown anchor"), strings.Contains(load.ContextMsg, "alias"):
		fault.Message, fault.Fix = "a value that starts with * is an alias, and this one has no anchor", "quote the value, or define the anchor above it"
		return fault
	case load.Stage == yaml.ScannerStage, load.Stage == yaml.ParserStage:
		fault.Message += ": " + load.Message
		if start := load.ContextMark.Line; start > 0 && start != fault.Line {
			fault.Message += fmt.Sprintf(" %s from line %d", load.ContextMsg, start)
		}
	}
	if lines := strings.Split(string(text), "\n"); fault.Line >= 1 && fault.Line <= len(lines) {
		switch line := lines[fault.Line-1]; {
		case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
			fault.Fix = "indent with spaces, not tabs"
		case strings.Contains(line+lines[max(fault.Line-2, 0)], "\u00a0"):
			fault.Fix = "this line or the one above has a no-break space, as text copied from a web page does: type a plain space instead"
		case strings.Contains(line, "{{"), strings.Contains(line, "${"):
			fault.Fix = renderFirst
		}
	}
	return fault
}

type expander struct{ allowance }

var standardTags = []string{"!", "!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!map", "!!seq", "!!merge"}

func (e *expander) expand(from *yaml.Node, depth int) (*Node, *Fault) {
	n := &Node{Line: from.Line}
	if from.Kind == yaml.AliasNode {
		from = from.Alias
	}
	if from.Style&yaml.TaggedStyle != 0 && !slices.Contains(standardTags, from.ShortTag()) {
		return nil, &Fault{Line: from.Line, Message: "a value that starts with ! is a YAML tag, which has no meaning here", Fix: renderFirst}
	}
	n.Text, n.TextLine = from.Value, from.Line
	if fault := e.spend(n, depth); fault != nil {
		return nil, fault
	}
	switch {
	case from.Kind == yaml.MappingNode:
		n.Kind = Map
		return n, e.entries(n, from, depth)
	case from.Kind == yaml.SequenceNode:
		n.Kind = List
		for _, item := range from.Content {
			child, fault := e.expand(item, depth+1)
			if fault != nil {
				return nil, fault
			}
			n.Children = append(n.Children, child)
		}
	case from.ShortTag() == "!!null":
	case from.Style&yaml.LiteralStyle != 0:
		n.Kind, n.Style, n.TextLine = Scalar, Literal, from.Line+1
	case from.Style&yaml.FoldedStyle != 0:
		n.Kind, n.Style = Scalar, Folded
	case from.Style == 0, from.ShortTag() != "!!str":
		n.Kind, n.Style = Scalar, Plain
	default:
		n.Kind = Scalar
	}
	return n, nil
}

// entries keeps repeated keys, for Decode to report by their field.
func (e *expander) entries(n *Node, from *yaml.Node, depth int) *Fault {
	var merge *Node
	for pair := range slices.Chunk(from.Content, 2) {
		key, keyFault := e.expand(pair[0], depth+1)
		value, valueFault := e.expand(pair[1], depth+1)
		if fault := cmp.Or(keyFault, valueFault); fault != nil {
			return fault
		}
		value.Key, value.Line = key.Text, key.Line
		switch {
		case key.Kind >= List:
			return &Fault{Line: key.Line, Message: "a key is not text, as happens where {{ }} is left in a template", Fix: renderFirst}
		case key.Text != "<<" || key.Style != Plain:
			n.Children = append(n.Children, value)
		case merge != nil:
			return &Fault{Line: key.Line, Message: "<< is repeated", Fix: "merge several maps with <<: [*first, *second]"}
		default:
			merge = value
		}
	}
	if merge == nil {
		return nil
	}
	return n.merge(merge)
}

// merge adds the entries that n lacks. Among several sources the first wins.
func (n *Node) merge(from *Node) *Fault {
	sources := []*Node{from}
	if from.Kind == List {
		sources = from.Children
	}
	owner := map[string]*Node{}
	for _, c := range n.Children {
		owner[c.Key] = n
	}
	for _, source := range sources {
		if source.Kind != Map {
			return &Fault{Line: from.Line, Message: "<< can only merge maps", Fix: "give it the alias of a map"}
		}
		for _, c := range source.Children {
			if o, taken := owner[c.Key]; !taken || o == source {
				owner[c.Key] = source
				n.Children = append(n.Children, c)
			}
		}
	}
	return nil
}
