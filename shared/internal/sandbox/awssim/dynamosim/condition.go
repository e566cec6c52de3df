package dynamosim

import "strings"

// condition is a parsed expression: left and right joined by AND or OR, or a test of subject.
type condition struct {
	op                     string
	left, right            *condition
	subject, first, second operand
	parenthesized          bool
}

// operand is an attribute's name, or else a value.
type operand struct {
	name  string
	value value
}

func (o operand) in(item attributes) value {
	if o.name != "" {
		return item[o.name]
	}
	return o.value
}

// holds evaluates the condition. A nil one always holds, and a missing item has no attributes.
func (c *condition) holds(item attributes) bool {
	if c == nil {
		return true
	}
	subject := c.subject.in(item)
	switch c.op {
	case "AND":
		return c.left.holds(item) && c.right.holds(item)
	case "OR":
		return c.left.holds(item) || c.right.holds(item)
	case "attribute_exists":
		return subject.kind() != ""
	case "attribute_not_exists":
		return subject.kind() == ""
	case "<>":
		return !compare(subject, "=", c.first.in(item))
	case "BETWEEN":
		return compare(subject, ">=", c.first.in(item)) && compare(subject, "<=", c.second.in(item))
	}
	return compare(subject, c.op, c.first.in(item))
}

// compare is false for an absent value, and for values of different kinds.
func compare(left value, op string, right value) bool {
	if left.kind() == "" || left.kind() != right.kind() {
		return false
	}
	a, b := left.order(), right.order()
	switch op {
	case "<":
		return a < b
	case "<=":
		return a <= b
	case ">":
		return a > b
	case ">=":
		return a >= b
	case "begins_with":
		return strings.HasPrefix(a, b)
	}
	return a == b
}
