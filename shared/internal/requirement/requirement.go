// Package requirement matches labels against requirements, and names the well-known labels.
package requirement

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/fleetwright/fleetwright/shared/api"
)

// Labels maps label keys to values. An empty value is not an absent label.
type Labels map[string]string

// Set is a list of requirements that must all hold. Its keys are canonical.
type Set []api.Requirement

// Join returns the intersection of lists, with aliased keys made canonical.
func Join(lists ...[]api.Requirement) Set {
	set := slices.Concat(lists...)
	for i := range set {
		set[i].Key = Canonical(set[i].Key)
	}
	return set
}

// Accepts reports whether a label, which may be absent, meets r.
func Accepts(r api.Requirement, value string, present bool) bool {
	switch r.Operator {
	case api.In:
		return present && slices.Contains(r.Values, value)
	case api.NotIn:
		return !present || !slices.Contains(r.Values, value)
	case api.Exists:
		return present
	case api.DoesNotExist:
		return !present
	default:
		return present && len(r.Values) == 1 && compares(r.Operator, value, r.Values[0])
	}
}

func compares(op api.Operator, value, bound string) bool {
	v, errValue := strconv.Atoi(value)
	b, errBound := strconv.Atoi(bound)
	return errValue == nil && errBound == nil &&
		(op == api.Gt && v > b || op == api.Gte && v >= b || op == api.Lt && v < b || op == api.Lte && v <= b)
}

// Unmet returns the first requirement that labels fail.
func (s Set) Unmet(labels Labels) (api.Requirement, bool) {
	for _, r := range s {
		if value, present := labels[r.Key]; !Accepts(r, value, present) {
			return r, true
		}
	}
	return api.Requirement{}, false
}

// Matches reports whether labels meet every requirement.
func (s Set) Matches(labels Labels) bool {
	_, unmet := s.Unmet(labels)
	return !unmet
}

// Allows reports whether the label key may have value.
func (s Set) Allows(key, value string) bool {
	return !slices.ContainsFunc(s, func(r api.Requirement) bool { return r.Key == key && !Accepts(r, value, true) })
}

// Names reports whether an In requirement lists value for key.
func (s Set) Names(key, value string) bool {
	return slices.ContainsFunc(s, func(r api.Requirement) bool {
		return r.Key == key && r.Operator == api.In && slices.Contains(r.Values, value)
	})
}

// Choose returns a value for a label that no instance type supplies: the least
// one listed, else a number within bounds. It fails if none is called for or allowed.
func (s Set) Choose(key string) (string, bool) {
	var listed, made []string
	for _, r := range s {
		if r.Key != key || r.Operator == api.NotIn || r.Operator == api.DoesNotExist {
			continue
		}
		if r.Operator == api.In {
			listed = append(listed, r.Values...)
			continue
		}
		bound := 0
		if len(r.Values) == 1 {
			bound, _ = strconv.Atoi(r.Values[0])
		}
		made = append(made, strconv.Itoa(bound), strconv.Itoa(bound+1), strconv.Itoa(max(bound-1, 0)))
	}
	slices.Sort(listed)
	for _, value := range append(listed, made...) {
		if s.Allows(key, value) {
			return value, true
		}
	}
	return "", false
}

// Describe writes r as people say it: "kubernetes.io/arch In [amd64]".
func Describe(r api.Requirement) string {
	if len(r.Values) == 0 {
		return r.Key + " " + string(r.Operator)
	}
	return fmt.Sprintf("%s %s %.200s", r.Key, r.Operator, fmt.Sprint(r.Values))
}
