package dump

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strconv"

	"sigs.k8s.io/yaml"
)

// YAML's parsers hold a whole document, and a dump is one. So its lines are cut into the items of its List, which are parsed one at a time.
var (
	documentMark = regexp.MustCompile(`^(---|\.\.\.)(\s|$)`)
	itemsKey     = regexp.MustCompile(`^items:\s*(#.*)?$`)
	listKind     = regexp.MustCompile(`(?m)^kind:\s*["']?(\w*List)\b`)
)

// chunk is some lines of a file.
type chunk struct {
	text []byte
	line int
}

func (c *chunk) add(text []byte, line int) {
	if len(c.text) == 0 {
		c.line = line
	}
	c.text = append(append(c.text, text...), '\n')
}

// document is one that is being read.
type document struct {
	// rest holds all but the items.
	rest, item      chunk
	isList, inItems bool
	// indent is that of the items' dashes, or -1 before the first.
	indent int
}

func (r *reader) readYAML(in io.Reader) error {
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, maxObjectBytes)
	var doc document
	for number := 1; lines.Scan(); number++ {
		line := lines.Bytes()
		if !bytes.HasPrefix(line, []byte(" ")) && documentMark.Match(line) {
			if err := r.endDocument(&doc); err != nil {
				return err
			}
			doc, line = document{}, line[len("---"):]
		}
		if err := r.addLine(&doc, line, number); err != nil {
			return err
		}
	}
	if err := lines.Err(); err != nil {
		return err
	}
	return r.endDocument(&doc)
}

func (r *reader) addLine(doc *document, line []byte, number int) error {
	content := bytes.TrimLeft(line, " ")
	indent := len(line) - len(content)
	switch {
	case !doc.inItems && itemsKey.Match(line):
		doc.isList, doc.inItems, doc.indent = true, true, -1
	case !doc.inItems:
		doc.rest.add(line, number)
	case len(bytes.TrimSpace(content)) == 0 || content[0] == '#' || doc.indent >= 0 && indent > doc.indent:
		doc.item.add(line, number)
	case content[0] == '-' && (doc.indent < 0 || indent == doc.indent):
		err := r.endItem(doc)
		doc.indent, content[0] = indent, ' '
		doc.item.add(line, number)
		return err
	case indent > 0:
		return fmt.Errorf("line %d: this belongs to no item of the List: check its indentation", number)
	default:
		doc.inItems = false
		doc.rest.add(line, number)
	}
	return nil
}

func (r *reader) endItem(doc *document) error {
	item := doc.item
	doc.item = chunk{text: item.text[:0]}
	return r.addYAML(item, true, doc.kind())
}

// kind returns that of a List, if it has been read.
func (doc *document) kind() string {
	if match := listKind.FindSubmatch(doc.rest.text); match != nil {
		return string(match[1])
	}
	return ""
}

func (r *reader) endDocument(doc *document) error {
	switch {
	case !doc.isList:
		return r.addYAML(doc.rest, false, "")
	case doc.kind() == "": // kubectl prints it after the items
		return io.ErrUnexpectedEOF
	}
	return r.endItem(doc)
}

func (r *reader) addYAML(c chunk, listed bool, listKind string) error {
	text, err := yaml.YAMLToJSON(prune(c.text))
	if err != nil { // a pruned block may have had an anchor
		text, err = yaml.YAMLToJSON(c.text)
	}
	switch {
	case err != nil:
		return describeSyntax(c, err)
	case string(text) == "null":
		return nil
	case text[0] == '[' || !listed && bytes.Contains(text, []byte(`"items":[`)) && bytes.Contains(text, []byte(`List"`)): // a List in flow style
		err = r.readJSON(bytes.NewReader(text))
	default:
		err = r.add(Manifest{Text: c.text, Line: c.line, JSON: text, Listed: listed}, listKind)
	}
	if err != nil {
		return fmt.Errorf("line %d: %w", c.line, err)
	}
	return nil
}

var syntaxError = regexp.MustCompile(`^yaml: line (\d+): (.*)`)

// describeSyntax gives a fault its line in the file. The parser's other errors quote values, which may be secret.
func describeSyntax(c chunk, err error) error {
	match := syntaxError.FindStringSubmatch(err.Error())
	if match == nil {
		return fmt.Errorf("line %d: the object that starts here is not valid YAML", c.line)
	}
	offset, _ := strconv.Atoi(match[1]) // it is digits
	return fmt.Errorf("line %d: %s", c.line+offset-1, match[2])
}
