package dynamosim

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

const maxExpressionBytes = 4096

// placeholders are the #names and :values that a request's expression may use.
type placeholders struct {
	ExpressionAttributeNames  map[string]string
	ExpressionAttributeValues attributes
}

// parse reads an expression, which must use every placeholder. No expression gives a nil condition.
func (p placeholders) parse(expression *string) (*condition, error) {
	names, values := p.ExpressionAttributeNames, p.ExpressionAttributeValues
	switch {
	case expression == nil && names == nil && values == nil:
		return nil, nil
	case expression == nil:
		return nil, invalid("ExpressionAttributeNames and ExpressionAttributeValues can only be specified when using expressions")
	case names != nil && len(names) == 0, values != nil && len(values) == 0:
		return nil, invalid("ExpressionAttributeNames and ExpressionAttributeValues must not be empty")
	case len(*expression) > maxExpressionBytes:
		return nil, invalid("Expression size has exceeded the maximum allowed size")
	}
	if err := values.normalize(); err != nil {
		return nil, err
	}
	tokens := token.FindAllString(*expression, -1)
	r := parser{placeholders: p, tokens: tokens}
	c := r.or()
	if len(r.tokens) > 0 {
		r.fail("Syntax error; token: %q", r.tokens[0])
	}
	for _, name := range append(slices.Sorted(maps.Keys(names)), slices.Sorted(maps.Keys(values))...) {
		if !strings.ContainsAny(name, "#:") || !slices.Contains(tokens, name) {
			r.fail("Value provided in ExpressionAttributeNames or ExpressionAttributeValues unused in expressions: keys: {%s}", name)
		}
	}
	return c, r.err
}

var (
	token    = regexp.MustCompile(`[#:]?\w+|<[=>]|>=|\S`)
	bareName = regexp.MustCompile(`^[A-Za-z]\w*$`)
)

// parser descends recursively. After an error it sees no more tokens, and its result is unused.
type parser struct {
	placeholders
	tokens []string
	err    error
}

func (p *parser) fail(format string, args ...any) {
	if p.err == nil {
		p.err = invalid("Invalid expression: "+format, args...)
	}
	p.tokens = nil
}

func (p *parser) next() string {
	if len(p.tokens) == 0 {
		return "<EOF>"
	}
	t := p.tokens[0]
	p.tokens = p.tokens[1:]
	return t
}

func (p *parser) accept(want string) bool {
	found := len(p.tokens) > 0 && strings.EqualFold(p.tokens[0], want)
	if found {
		p.next()
	}
	return found
}

func (p *parser) expect(want string) {
	if !p.accept(want) {
		p.fail("Syntax error; token: %q, expected %q", p.next(), want)
	}
}

func (p *parser) or() *condition  { return p.joined("OR", p.and) }
func (p *parser) and() *condition { return p.joined("AND", p.term) }

func (p *parser) joined(op string, side func() *condition) *condition {
	c := side()
	for p.accept(op) {
		c = &condition{op: op, left: c, right: side()}
	}
	return c
}

func (p *parser) term() *condition {
	if p.accept("(") {
		c := p.or()
		p.expect(")")
		if c.parenthesized {
			p.fail("The expression has redundant parentheses")
		}
		c.parenthesized = true
		return c
	}
	if len(p.tokens) > 1 && p.tokens[1] == "(" {
		return p.function()
	}
	c := &condition{subject: p.operand(), op: strings.ToUpper(p.next())}
	switch c.op {
	case "=", "<>", "<", "<=", ">", ">=":
		c.first = p.operand()
	case "BETWEEN":
		c.first = p.operand()
		p.expect("AND")
		c.second = p.operand()
		low, high := c.first.value, c.second.value
		if low.kind() != "" && high.kind() != "" && !compare(low, "<=", high) {
			p.fail("The BETWEEN operator requires bounds of one type, the upper no less than the lower")
		}
	default:
		p.fail("Syntax error; token: %q", c.op)
	}
	return c
}

func (p *parser) function() *condition {
	c := &condition{op: p.next()}
	p.expect("(")
	c.subject = p.operand()
	if c.subject.name == "" {
		p.fail("Operator or function requires a document path; operator or function: %s", c.op)
	}
	switch c.op {
	case "attribute_exists", "attribute_not_exists":
	case "begins_with":
		p.expect(",")
		c.first = p.operand()
		if c.first.value.kind() == "N" {
			p.fail("Incorrect operand type for operator or function; operator or function: begins_with, operand type: N")
		}
	default:
		p.fail("function %s is not simulated", c.op)
	}
	p.expect(")")
	return c
}

func (p *parser) operand() operand {
	switch t := p.next(); {
	case t[0] == '#':
		name := p.ExpressionAttributeNames[t]
		if name == "" {
			p.fail("An expression attribute name used in the document path is not defined; attribute name: %s", t)
		}
		return operand{name: name}
	case t[0] == ':':
		v, defined := p.ExpressionAttributeValues[t]
		if !defined {
			p.fail("An expression attribute value used in expression is not defined; attribute value: %s", t)
		}
		return operand{value: v}
	case !bareName.MatchString(t):
		p.fail("Syntax error; token: %q", t)
	case reserved(t):
		p.fail("Attribute name is a reserved keyword; reserved keyword: %s", t)
	default:
		return operand{name: t}
	}
	return operand{}
}
