// Package iamaudit holds calls to the simulated AWS against the IAM policies that the
// CDK construct synthesizes. It models the part of IAM that those policies use, and
// anything beyond that part is an error, never a pass.
package iamaudit

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

//go:generate go test ../../../../infra -run TestThePoliciesExtractIsCurrent -update

// extract is held equal to the synthesized template by a test of the construct. Its deployment
// has the node roles demo-node and next-role, and the image parameters /images/*.
//
//go:embed policies.json
var extract string

// Need is one question that AWS puts to IAM.
type Need struct {
	Action, Resource string
	// Context holds condition keys, in lowercase because IAM ignores their case.
	Context map[string][]string
	// Gone marks a resource that does not exist, so that IAM sees neither its tags nor its path.
	Gone bool
}

func (n Need) String() string {
	return fmt.Sprintf("%s on %s with %v", n.Action, n.Resource, n.Context)
}

// Policy allows what any of its statements does, unless another denies it.
type Policy []statement

type statement struct {
	denies     bool
	actions    []string
	resources  []*regexp.Regexp
	conditions []func(context map[string][]string) bool
}

// Policies returns a deployment's policies by holder: a function's name, or a grant's, such as GrantRead.
func Policies(d deployment.Deployment) (map[string]Policy, error) {
	filled := strings.NewReplacer("{name}", d.Name, "{cluster}", d.Cluster, "{region}", d.Region, "{account}", account).Replace(extract)
	var documents map[string]json.RawMessage
	if err := json.Unmarshal([]byte(filled), &documents); err != nil {
		return nil, fmt.Errorf("reading policies.json: %w", err)
	}
	policies := map[string]Policy{}
	for holder, document := range documents {
		var err error
		if policies[holder], err = Parse(string(document)); err != nil {
			return nil, fmt.Errorf("the policy of %s: %w", holder, err)
		}
	}
	return policies, nil
}

// Parse reads a JSON list of statements, in which every value but the effect is a list.
func Parse(document string) (Policy, error) {
	var written []struct {
		Effect           string
		Action, Resource []string
		Condition        map[string]map[string][]string
	}
	decoder := json.NewDecoder(strings.NewReader(document))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&written); err != nil {
		return nil, err
	}
	var p Policy
	for _, w := range written {
		if w.Effect != "Allow" && w.Effect != "Deny" {
			return nil, fmt.Errorf("effect %q is not modelled", w.Effect)
		}
		if i := slices.IndexFunc(w.Action, func(a string) bool { return !actionName.MatchString(a) }); i >= 0 {
			return nil, fmt.Errorf("action %q is not a plain name", w.Action[i])
		}
		s := statement{denies: w.Effect == "Deny", actions: w.Action}
		for _, resource := range w.Resource {
			s.resources = append(s.resources, arnPattern(resource))
		}
		for operator, keys := range w.Condition {
			for key, values := range keys {
				holds, err := newCondition(operator, strings.ToLower(key), values)
				if err != nil {
					return nil, err
				}
				s.conditions = append(s.conditions, holds)
			}
		}
		p = append(p, s)
	}
	return p, nil
}

// Allows reports whether IAM would.
func (p Policy) Allows(n Need) (allowed bool) {
	for _, s := range p {
		if !s.appliesTo(n) {
			continue
		}
		if s.denies {
			return false
		}
		allowed = true
	}
	return allowed
}

func (s statement) appliesTo(n Need) bool {
	if !slices.Contains(s.actions, n.Action) || !matchesAny(s.resources, n.Resource) {
		return false
	}
	for _, holds := range s.conditions {
		if !holds(n.Context) {
			return false
		}
	}
	return true
}

// Actions lists those that the policy allows on anything, sorted.
func (p Policy) Actions() (actions []string) {
	for _, s := range p {
		if !s.denies {
			actions = append(actions, s.actions...)
		}
	}
	slices.Sort(actions)
	return slices.Compact(actions)
}

var (
	actionName = regexp.MustCompile(`^[a-z0-9-]+:[A-Za-z]+$`)
	// Needs sets these keys wherever AWS does. Any other would look absent, which some operators accept.
	modelledKey = regexp.MustCompile(`^(aws:(requestedregion|tagkeys|(request|resource)tag/.+)|arc-zonal-shift:resourceidentifier|dynamodb:leadingkeys|ec2:createaction|iam:passedtoservice|events:(source|detail-type))$`)
	// IAM's documentation forbids a plain operator on these.
	multivalued = []string{"aws:tagkeys", "dynamodb:leadingkeys", "events:source", "events:detail-type"}
)

func newCondition(operator, key string, values []string) (func(map[string][]string) bool, error) {
	if !modelledKey.MatchString(key) {
		return nil, fmt.Errorf("condition key %s is not modelled", key)
	}
	switch {
	case operator == "Null":
		return func(c map[string][]string) bool { return slices.Contains(values, fmt.Sprint(len(c[key]) == 0)) }, nil
	case operator == "StringEquals" && !slices.Contains(multivalued, key):
		return func(c map[string][]string) bool { return len(c[key]) == 1 && slices.Contains(values, c[key][0]) }, nil
	case operator == "ForAllValues:StringEquals":
		return func(c map[string][]string) bool {
			allowed := substitute(values, c)
			return !slices.ContainsFunc(c[key], func(v string) bool { return !slices.Contains(allowed, v) })
		}, nil
	case operator == "ForAllValues:StringLike":
		patterns := likePatterns(values)
		return func(c map[string][]string) bool {
			return !slices.ContainsFunc(c[key], func(v string) bool { return !matchesAny(patterns, v) })
		}, nil
	case operator == "ForAllValues:StringNotLike":
		patterns := likePatterns(values)
		return func(c map[string][]string) bool {
			return !slices.ContainsFunc(c[key], func(v string) bool { return matchesAny(patterns, v) })
		}, nil
	}
	return nil, fmt.Errorf("condition operator %s on %s is not modelled", operator, key)
}

// substitute fills in the one policy variable that is modelled. A caller that lacks it matches nothing by it.
func substitute(values []string, context map[string][]string) (filled []string) {
	for _, v := range values {
		if v == "${ec2:SourceInstanceARN}" {
			filled = append(filled, context["ec2:sourceinstancearn"]...)
		} else {
			filled = append(filled, v)
		}
	}
	return filled
}

func likePatterns(values []string) (patterns []*regexp.Regexp) {
	for _, v := range values {
		patterns = append(patterns, regexp.MustCompile("^"+wildcards(v, "(?s:.)")+"$"))
	}
	return patterns
}

// arnPattern lets a wildcard span colons only in the last of an ARN's six parts.
func arnPattern(arn string) *regexp.Regexp {
	parts := strings.SplitN(arn, ":", 6)
	for i, part := range parts {
		parts[i] = wildcards(part, "[^:]")
		if i == len(parts)-1 {
			parts[i] = wildcards(part, ".")
		}
	}
	return regexp.MustCompile("^" + strings.Join(parts, ":") + "$")
}

func wildcards(pattern, character string) string {
	return strings.NewReplacer(`\*`, character+"*", `\?`, character).Replace(regexp.QuoteMeta(pattern))
}

func matchesAny(patterns []*regexp.Regexp, text string) bool {
	return slices.ContainsFunc(patterns, func(p *regexp.Regexp) bool { return p.MatchString(text) })
}
