package requirement

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/api"
)

// parse reads requirements on the key k, such as "Gt 5; NotIn 6 7".
func parse(text string) (s Set) {
	for r := range strings.SplitSeq(text, ";") {
		words := strings.Fields(r)
		s = append(s, api.Requirement{Key: "k", Operator: api.Operator(words[0]), Values: words[1:]})
	}
	return s
}

func TestOperators(t *testing.T) {
	// The label is absent, empty, 4, 5 and 10 in turn.
	cases := []Labels{{}, {"k": ""}, {"k": "4"}, {"k": "5"}, {"k": "10"}}
	for text, want := range map[string]string{
		"In 4 5": "--yy-", "NotIn 4": "yy-yy", "Exists": "-yyyy", "DoesNotExist": "y----",
		"Gt 5": "----y", "Gte 5": "---yy", "Lt 5": "--y--", "Lte 5": "--yy-",
		"Gt 4; Lt 10": "---y-", "Gt x": "-----", "Gt": "-----", "Near 5": "-----",
	} {
		for i, labels := range cases {
			if got := parse(text).Matches(labels); got != (want[i] == 'y') {
				t.Errorf("%s on %v: got %t", text, labels, got)
			}
		}
	}
}

func TestJoinMakesKeysCanonicalInACopy(t *testing.T) {
	pool := []api.Requirement{{Key: "beta.kubernetes.io/arch", Operator: api.In, Values: []string{"amd64"}}}
	s := Join(pool, parse("NotIn a"))
	r, unmet := s.Unmet(Labels{Arch: "arm64"})
	if !unmet || Describe(r) != "kubernetes.io/arch In [amd64]" || pool[0].Key == Arch {
		t.Errorf("unmet: %s; the pool's key: %s", Describe(r), pool[0].Key)
	}
	if !s.Names(Arch, "amd64") || s.Names("k", "a") || s.Allows(Arch, "arm64") || !s.Allows(OS, "linux") {
		t.Errorf("Names or Allows is wrong for %v", s)
	}
	if !WellKnown(s[0].Key) || !WellKnown(Zone) || WellKnown("k") {
		t.Error("WellKnown is wrong")
	}
}

func TestChoose(t *testing.T) {
	for text, want := range map[string]string{
		"In b a": "a", "In a b; NotIn a": "b", "Gt 5": "6", "Lt 5": "4", "Gte 5": "5", "Exists": "0",
		"Gt 5; NotIn 6 7": "8", "Lt 5; NotIn 4": "3", "Exists; NotIn 0 1": "2",
		"In a; In b": "", "NotIn a": "", "DoesNotExist": "", "Gt 5; Lt 6": "", "Lt 0": "",
	} {
		if got, ok := parse(text).Choose("k"); got != want || ok != (want != "") {
			t.Errorf("%s: got %q, %t; want %q", text, got, ok, want)
		}
	}
}

func TestChooseFindsAValueWheneverOneExists(t *testing.T) {
	operators := []string{"Gt", "Gte", "Lt", "Lte", "NotIn", "NotIn", "NotIn"}
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		text := "Exists"
		for range random.IntN(7) {
			text += "; " + operators[random.IntN(len(operators))] + " " + strconv.Itoa(random.IntN(6))
		}
		s, exists := parse(text), false
		for n := range 8 {
			exists = exists || s.Allows("k", strconv.Itoa(n))
		}
		if got, ok := s.Choose("k"); ok != exists || ok && !s.Allows("k", got) {
			t.Fatalf("seed %d, %s: got %q, %t", seed, text, got, ok)
		}
	}
}
