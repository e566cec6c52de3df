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
	var listed []string
	var bounds []int
	excluded := map[string]bool{}
	for _, r := range s {
		switch {
		case r.Key != key, r.Operator == api.DoesNotExist:
		case r.Operator == api.In:
			listed = append(listed, r.Values...)
		case r.Operator == api.NotIn:
			for _, value := range r.Values {
				excluded[value] = true
			}
		case len(r.Values) == 1:
			bound, _ := strconv.Atoi(r.Values[0])
			bounds = append(bounds, bound)
		default:
			bounds = append(bounds, 0)
		}
	}
	slices.Sort(listed)
	for _, value := range listed {
		if s.Allows(key, value) {
			return value, true
		}
	}
	// An allowed number, if there is one, lies no further from a bound than the exclusions can push it.
	for step := 0; step <= len(excluded)+1 && len(listed) == 0; step++ {
		for _, bound := range bounds {
			for _, n := range []int{bound + step, bound - step} {
				if value := strconv.Itoa(n); n >= 0 && !excluded[value] && s.Allows(key, value) {
					return value, true
				}
			}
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
