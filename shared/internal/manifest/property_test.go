package manifest_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
)

// speller writes a JSON value in one of the many ways that mean the same.
type speller struct {
	*rand.Rand
	t    *testing.T
	yaml bool
}

func (s speller) write(v any, indent string, flow bool) string {
	flow = flow || !s.yaml || s.IntN(4) == 0
	var parts []string
	open, shut := "{", "}"
	switch v := v.(type) {
	case map[string]any:
		keys := slices.Sorted(maps.Keys(v))
		s.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
		for _, key := range keys {
			parts = append(parts, s.text(key)+": "+s.write(v[key], indent+"  ", flow))
		}
		if s.yaml && len(parts) > 0 && flow && s.IntN(3) == 0 {
			parts[0] = "<<: {" + parts[0] + "}"
		}
	case []any:
		open, shut = "[", "]"
		for _, item := range v {
			parts = append(parts, map[bool]string{false: "- "}[flow]+s.write(item, indent+"  ", flow))
		}
	case string:
		return s.text(v)
	default:
		return fmt.Sprint(v)
	}
	if flow || len(parts) == 0 {
		return open + strings.Join(parts, ", ") + shut
	}
	return "\n" + indent + strings.Join(parts, []string{"\n", " # note\n", "\n\n"}[s.IntN(3)]+indent)
}

func (s speller) text(v string) string {
	// Quotes matter only in kubelet settings that pass through, where the sample has "12".
	if s.yaml && v != "" && v != "12" && strings.Trim(strings.ToLower(v), "abcdefghijklmnopqrstuvwxyz0123456789./-") == "" && s.IntN(2) == 0 {
		return v
	}
	if s.yaml || s.IntN(2) == 0 {
		return asJSON(s.t, v)
	}
	escaped := ""
	for _, unit := range utf16.Encode([]rune(v)) {
		escaped += fmt.Sprintf(`\u%04x`, unit)
	}
	return `"` + escaped + `"`
}

func (s speller) file(docs []any) string {
	var text string
	switch s.IntN(3) {
	case 0:
		text = s.write(docs, "", false)
	case 1:
		text = s.write(map[string]any{"apiVersion": "v1", "kind": "List", "items": docs}, "", false)
	default:
		for _, doc := range docs {
			if s.yaml || s.IntN(2) == 0 {
				text += "\n---\n"
			}
			text += s.write(doc, "", false)
		}
	}
	if s.IntN(2) == 0 {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	switch s.IntN(4) {
	case 0:
		text = "\ufeff" + text
	case 1:
		text, _ = unicode.UTF16(s.IntN(2) == 0, unicode.UseBOM).NewEncoder().String(text)
	}
	return text
}

func TestEquivalentSpellingsReadAlike(t *testing.T) {
	want := manifests(read(t, everyField(t)))
	var docs []any
	if err := json.Unmarshal([]byte(asJSON(t, want)), &docs); err != nil {
		t.Fatal(err)
	}
	for seed := range uint64(150) {
		text := speller{rand.New(rand.NewPCG(seed, 0)), t, seed%3 > 0}.file(docs)
		if diff := cmp.Diff(want, manifests(read(t, text))); diff != "" {
			t.Fatalf("seed %d:\n%s", seed, diff)
		}
	}
}

func TestWindowsLineEndsLeaveUserDataAlone(t *testing.T) {
	text := everyField(t)
	if diff := cmp.Diff(read(t, text), read(t, strings.ReplaceAll(text, "\n", "\r\n"))); diff != "" {
		t.Error(diff)
	}
}

func TestAnyTextSurvivesJSON(t *testing.T) {
	alphabet := []rune("a0 \t\r\n\x00\x7f\u0085\u2028\ufeff\ufffd🚀\"'\\#:-&*!|<>%[]")
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		text := make([]rune, r.IntN(20))
		for i := range text {
			text[i] = alphabet[r.IntN(len(alphabet))]
		}
		roundTrip(t, &api.CapacityRequest{
			TypeMeta: api.TypeOf(api.KindRequest), Metadata: api.ObjectMeta{Name: "r"},
			Spec: api.RequestSpec{Count: 1 + r.IntN(5000), MaxHourlyPrice: api.Price(r.Int64N(1e9)), Tags: map[string]string{"k" + string(text): string(text)}},
		})
	}
}

// FuzzRead holds Read to its promises: bounded problems, or manifests that survive JSON.
func FuzzRead(f *testing.F) {
	for doc := range strings.SplitSeq(everyField(f), "---\n") {
		f.Add(doc)
		f.Add(asJSON(f, read(f, doc)[0].Manifest))
	}
	for _, tc := range refusals {
		if len(tc.text) < 500 {
			f.Add(tc.text)
		}
	}
	f.Add("kind: AWSNodeTemplate\nspec: {amiSelector: {aws::name: 'a,b', c: 'd,e'}}\n---\nkind: Provisioner\nspec: {requirements: [{key: a}]}")
	f.Fuzz(func(t *testing.T, text string) {
		docs, err := manifest.Read("f", []byte(text))
		problems, _ := errors.AsType[manifest.Problems](err)
		if (len(docs) == 0) == (len(problems) == 0) || len(problems) > 51 {
			t.Fatalf("%d documents and %d problems", len(docs), len(problems))
		}
		for _, p := range problems {
			if p.Message == "" || len(p.String()) > 1600 {
				t.Fatalf("problem %q", p)
			}
		}
		for _, doc := range docs {
			roundTrip(t, doc.Manifest)
		}
	})
}
