package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/fleetwright/fleetwright/infra"
)

type settings struct {
	infra.Props
	nodeRoles  []string
	quickstart bool
	guard      bool
	// keys holds the context keys that were given, and that say what is deployed.
	keys map[string]givenKey
}

// givenKey is a context key's value as -c takes it, and whether that differs from the default.
type givenKey struct {
	text     string
	inEffect bool
}

// A wildcard would let the workers pass roles that nobody listed.
var roleNameOrARN = regexp.MustCompile(`^(arn:[a-z-]+:iam::\d{12}:role/([^*?]+/)?)?[\w+=,.@-]{1,64}$`)

var clusterName = regexp.MustCompile(`^([0-9A-Za-z][\w-]{0,99})?$`)

var keyARN = regexp.MustCompile(`^arn:[a-z-]+:kms:[a-z0-9-]+:\d{12}:key/[\w-]+$`)

// newAccountMemoryMB is the most that some new accounts allow a function.
const newAccountMemoryMB = 512

func readSettings(lookup func(key string) any) (settings, error) {
	c := contextReader{lookup: lookup, given: map[string]givenKey{}}
	s := settings{
		Props: infra.Props{
			Name:               c.text("name"),
			Cluster:            c.text("cluster"),
			Pods:               c.flag("pods"),
			Subnets:            c.ids("subnets", "subnet"),
			SecurityGroups:     c.ids("securityGroups", "sg"),
			ImageParameters:    c.list("imageParameters"),
			KMSKeys:            c.list("kmsKeys"),
			MemoryMB:           c.number("memory"),
			GitHub:             c.flag("github"),
			TerminateOnDestroy: c.flag("terminateOnDestroy"),
			Dashboard:          c.flag("dashboard"),
			Binaries:           c.text("binaries"),
		},
		nodeRoles:  c.list("nodeRoles"),
		quickstart: c.flag("quickstart"),
		guard:      lookup("guard") == nil || c.flag("guard"),
		keys:       c.given,
	}
	for _, key := range []string{"name", "guard", "binaries"} { // leaving one of these out removes nothing
		delete(s.keys, key)
	}
	if strings.HasSuffix(s.Name, guardSuffix) {
		c.refuse("name", s.Name, "free: a name that ends in "+guardSuffix+" is that of another deployment's guard stack. Choose another")
	}
	if !clusterName.MatchString(s.Cluster) {
		c.refuse("cluster", s.Cluster, "a cluster's name, as opposed to its ARN or endpoint")
	}
	for _, role := range s.nodeRoles {
		if !roleNameOrARN.MatchString(role) {
			c.refuse("nodeRoles", role, "a role's name, or its ARN if it has a path")
		}
	}
	for _, key := range s.KMSKeys {
		if !keyARN.MatchString(key) {
			c.refuse("kmsKeys", key, "a key's ARN, such as arn:aws:kms:REGION:ACCOUNT:key/ID. IAM takes no alias or bare id")
		}
	}
	if s.quickstart && s.MemoryMB == 0 {
		s.MemoryMB = newAccountMemoryMB
	}
	return s, c.err
}

// contextReader takes values both as -c gives them, in text, and as cdk.json does, in JSON's types.
type contextReader struct {
	lookup func(key string) any
	given  map[string]givenKey
	err    error
}

func (c *contextReader) note(key, text string, inEffect bool) {
	if c.lookup(key) != nil {
		c.given[key] = givenKey{text, inEffect}
	}
}

func (c *contextReader) refuse(key string, got any, want string) {
	c.err = errors.Join(c.err, fmt.Errorf("context key %s: %#v is not %s", key, got, want))
}

func (c *contextReader) text(key string) string {
	value := c.lookup(key)
	text, ok := value.(string)
	if !ok && value != nil {
		c.refuse(key, value, "a string")
	}
	text = strings.TrimSpace(text)
	c.note(key, text, text != "")
	return text
}

func (c *contextReader) flag(key string) bool {
	value := c.lookup(key)
	if value == nil {
		return false
	}
	set, err := strconv.ParseBool(fmt.Sprint(value))
	if err != nil {
		c.refuse(key, value, "true or false")
	}
	c.note(key, strconv.FormatBool(set), set)
	return set
}

func (c *contextReader) number(key string) int {
	value := c.lookup(key)
	if value == nil || value == "" {
		c.note(key, "", false)
		return 0
	}
	n, err := strconv.Atoi(strings.TrimSpace(fmt.Sprint(value)))
	if err != nil || n <= 0 {
		c.refuse(key, value, "a whole number above zero, with no unit")
	}
	c.note(key, strconv.Itoa(n), true)
	return n
}

func (c *contextReader) list(key string) []string {
	var list []string
	items, ok := c.lookup(key).([]any)
	if !ok {
		list = strings.FieldsFunc(c.text(key), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	}
	for _, item := range items {
		text, ok := item.(string)
		if !ok {
			c.refuse(key, item, "a string")
		}
		list = append(list, text)
	}
	c.note(key, strings.Join(list, ","), len(list) > 0)
	return list
}

// ids reads a list of EC2's ids of one kind.
func (c *contextReader) ids(key, prefix string) []string {
	ids, valid := c.list(key), regexp.MustCompile("^"+prefix+"-[0-9a-f]+$")
	for _, id := range ids {
		if !valid.MatchString(id) {
			c.refuse(key, id, "an id, such as "+prefix+"-0123456789abcdef0")
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}
