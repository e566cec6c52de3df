package sqssim

import (
	"crypto/md5"
	"encoding/binary"
	"encoding/hex"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

const (
	maxBytes         = 1 << 20 // of a message, and of a batch
	maxAttributes    = 10
	maxAttributeName = 256
)

// Attribute is a message attribute.
type Attribute struct {
	DataType    string
	StringValue string `json:",omitempty"`
	BinaryValue []byte `json:",omitempty"`
}

// content is what a sender chooses.
type content struct {
	MessageBody       string
	MessageAttributes map[string]Attribute
	DelaySeconds      *int
}

func (c content) size() int {
	bytes := len(c.MessageBody)
	for name, a := range c.MessageAttributes {
		bytes += len(name) + len(a.DataType) + len(a.StringValue) + len(a.BinaryValue)
	}
	return bytes
}

func (c content) check() error {
	switch {
	case c.MessageBody == "":
		return wire.Errorf("MissingParameter", "The request must contain the parameter MessageBody.")
	case c.size() > maxBytes:
		return invalid("One or more parameters are invalid. Reason: Message must be shorter than %d bytes.", maxBytes)
	case !allowed(c.MessageBody):
		return wire.Errorf("InvalidMessageContents", "Invalid characters found. Valid unicode characters are #x9 | #xA | #xD | #x20 to #xD7FF | #xE000 to #xFFFD | #x10000 to #x10FFFF")
	case len(c.MessageAttributes) > maxAttributes:
		return invalid("Number of message attributes [%d] exceeds the allowed maximum [%d].", len(c.MessageAttributes), maxAttributes)
	}
	for _, name := range slices.Sorted(maps.Keys(c.MessageAttributes)) {
		if err := c.MessageAttributes[name].check(name); err != nil {
			return err
		}
	}
	return nil
}

func allowed(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool {
		return r < ' ' && r != '\t' && r != '\n' && r != '\r' || r == 0xFFFE || r == 0xFFFF
	})
}

var (
	attributeName = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*$`)
	reservedName  = regexp.MustCompile(`(?i)^(aws|amazon)\.`)
	number        = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)
)

func (a Attribute) check(name string) error {
	if !attributeName.MatchString(name) || reservedName.MatchString(name) || len(name) > maxAttributeName {
		return invalid("Message (user) attribute name %q is invalid or reserved.", name)
	}
	var valid bool
	switch kind, _, _ := strings.Cut(a.DataType, "."); kind {
	case "String":
		valid = a.StringValue != "" && allowed(a.StringValue) && a.BinaryValue == nil
	case "Number":
		valid = number.MatchString(a.StringValue) && a.BinaryValue == nil
	case "Binary":
		valid = len(a.BinaryValue) > 0 && a.StringValue == ""
	}
	if !valid {
		return invalid("Message (user) attribute %q must contain a valid, non-empty value of type String, Number or Binary.", name)
	}
	return nil
}

func digest(data []byte) string {
	sum := md5.Sum(data)
	return hex.EncodeToString(sum[:])
}

// digestAttributes hashes SQS's encoding: by name, each field after its length, and a byte for the value's kind.
func digestAttributes(attributes map[string]Attribute) string {
	if len(attributes) == 0 {
		return ""
	}
	var encoded []byte
	field := func(s string) { encoded = append(binary.BigEndian.AppendUint32(encoded, uint32(len(s))), s...) }
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		a := attributes[name]
		kind, value := byte(1), a.StringValue
		if a.BinaryValue != nil {
			kind, value = 2, string(a.BinaryValue)
		}
		field(name)
		field(a.DataType)
		encoded = append(encoded, kind)
		field(value)
	}
	return digest(encoded)
}
