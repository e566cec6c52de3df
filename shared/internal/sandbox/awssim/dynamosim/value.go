package dynamosim

import (
	"regexp"
	"strconv"
	"strings"
)

// value is an attribute's value as it is on the wire. Exactly one field is set.
type value struct {
	S *string `json:",omitempty"`
	N *string `json:",omitempty"`
	B *[]byte `json:",omitempty"`
}

// attributes are an item, a key, or an expression's values.
type attributes map[string]value

// kind is "S", "N", "B", or "" for the value of an absent attribute.
func (v value) kind() string {
	switch {
	case v.S != nil:
		return "S"
	case v.N != nil:
		return "N"
	case v.B != nil:
		return "B"
	}
	return ""
}

func (v value) text() string {
	switch {
	case v.S != nil:
		return *v.S
	case v.N != nil:
		return *v.N
	case v.B != nil:
		return string(*v.B)
	}
	return ""
}

// order returns bytes that sort as DynamoDB sorts values of this kind.
func (v value) order() string {
	if v.N == nil {
		return v.text()
	}
	n, _ := parseNumber(*v.N) // normalize has accepted it
	return n.order()
}

func (v value) size() int {
	switch {
	case v.N != nil:
		return (len(strings.Trim(strings.Replace(*v.N, ".", "", 1), "-0"))+1)/2 + 1
	case v.B != nil:
		return len(*v.B)
	}
	return len(v.text())
}

func (a attributes) size() (bytes int) {
	for name, v := range a {
		bytes += len(name) + v.size()
	}
	return bytes
}

// normalize checks every value, and respells numbers as DynamoDB returns them.
func (a attributes) normalize() error {
	for name, v := range a {
		switch {
		case name == "":
			return invalid("Empty attribute name")
		case v.kind() == "", v.S != nil && v.N != nil, v.kind() != "B" && v.B != nil:
			return invalid("Supplied AttributeValue must contain exactly one of the supported datatypes")
		case v.N != nil:
			n, err := parseNumber(*v.N)
			if err != nil {
				return err
			}
			*v.N = n.String()
		}
	}
	return nil
}

// number is d.ddd × 10^exponent. Its digits neither start nor end with 0, so zero has none.
type number struct {
	negative bool
	digits   string
	exponent int
}

const (
	maxDigits   = 38
	minExponent = -130
	maxExponent = 125
)

var numberSyntax = regexp.MustCompile(`^([+-]?)(\d*)\.?(\d*)(?:[eE]([+-]?\d{1,9}))?$`)

func parseNumber(text string) (number, error) {
	m := numberSyntax.FindStringSubmatch(text)
	if m == nil || m[2]+m[3] == "" {
		return number{}, invalid("The parameter cannot be converted to a numeric value: %s", text)
	}
	digits := strings.TrimLeft(m[2]+m[3], "0")
	if digits == "" {
		return number{}, nil
	}
	exponent, _ := strconv.Atoi(m[4]) // absent is zero
	n := number{negative: m[1] == "-", digits: strings.TrimRight(digits, "0"), exponent: exponent + len(digits) - len(m[3]) - 1}
	if len(n.digits) > maxDigits || n.exponent < minExponent || n.exponent > maxExponent {
		return number{}, invalid("Attempting to store a number outside the supported precision or range: %s", text)
	}
	return n, nil
}

func (n number) String() string {
	var text string
	switch whole := n.exponent + 1; {
	case whole >= len(n.digits):
		text = n.digits + strings.Repeat("0", whole-len(n.digits))
	case whole > 0:
		text = n.digits[:whole] + "." + n.digits[whole:]
	default:
		text = "0." + strings.Repeat("0", -whole) + n.digits
	}
	if n.negative {
		return "-" + text
	}
	return text
}

// order is a sign, one byte of exponent, the digits and a terminator, inverted for negatives.
func (n number) order() string {
	if n.digits == "" {
		return "1"
	}
	magnitude := append(append([]byte{byte(n.exponent - minExponent)}, n.digits...), 0)
	if !n.negative {
		return "2" + string(magnitude)
	}
	for i := range magnitude {
		magnitude[i] = ^magnitude[i]
	}
	return "0" + string(magnitude)
}
