package strict

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Rule is what can be said of a field without looking at another.
type Rule struct {
	Required bool
	// Ignored fields are accepted and not read. They need not exist in the struct.
	Ignored bool
	// Moved is the fix for a key that the struct no longer has.
	Moved string
	// IfEmpty, if set, warns of a key with no value, by saying what follows from leaving it unset.
	IfEmpty string
	// Verbatim text may hold ${VAR}, and is never quoted in a fault.
	Verbatim bool
	// Min and Max bound a number, if Max is set. Max also bounds the length of a list or a map.
	Min, Max int64
	// Hint is added to the fix when a number's place holds something else.
	Hint string
	// Enum and Pattern restrict text, or each item of a list. Like describes the Pattern.
	Enum    []string
	Pattern *regexp.Regexp
	Like    string
}

// Rules maps "Struct.jsonName" to a rule.
type Rules map[string]Rule

// Of returns the rule for a key of a struct.
func (r Rules) Of(t reflect.Type, key string) Rule { return r[t.Name()+"."+key] }

// Fault says why text breaks the rule's Enum or Pattern. The message is empty if it does not.
func (r Rule) Fault(text string) (message, fix string) {
	switch {
	case r.Enum != nil && !slices.Contains(r.Enum, text):
		return fmt.Sprintf("%.64q is not a known value", text), Suggest(text, r.Enum)
	case r.Pattern != nil && !r.Pattern.MatchString(text):
		return fmt.Sprintf("%.64q is not valid", text), "write " + r.Like
	}
	return "", ""
}

// Nearest returns the choice that word is most likely a misspelling of, or "".
func Nearest(word string, choices []string) string {
	best, least := "", 1+min(2, (len(word)+1)/4)
	word = strings.ToLower(word)
	for _, choice := range choices {
		if gap := len(word) - len(choice); max(gap, -gap) > 4 {
			continue
		}
		if d := distance(squash.Replace(word), squash.Replace(strings.ToLower(choice))); d < least {
			best, least = choice, d
		}
	}
	return best
}

// distance counts two swapped letters as one slip.
func distance(a, b string) int {
	d := levenshtein.ComputeDistance(a, b)
	if d == 2 && slices.Equal(slices.Sorted(slices.Values([]rune(a))), slices.Sorted(slices.Values([]rune(b)))) {
		return 1
	}
	return d
}

var squash = strings.NewReplacer("-", "", "_", "", "\ufeff", "")

// Suggest returns a fix that names the nearest choice, or else all of them.
func Suggest(word string, choices []string) string {
	if near := Nearest(word, choices); near != "" {
		return "did you mean " + near + "?"
	}
	if len(choices) == 1 {
		return "write " + choices[0]
	}
	return "use one of " + strings.Join(choices, ", ")
}
