package manifest_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
)

// class returns a valid class with lines added to its spec. A line replaces a default with the same key.
func class(lines ...string) string {
	return withSpec("kind: EC2NodeClass\nmetadata: {name: c}\nspec:\n", lines,
		"role: node", "amiSelectorTerms: [{alias: al2023@latest}]",
		"subnetSelectorTerms: [{id: subnet-1}]", "securityGroupSelectorTerms: [{id: sg-1}]")
}

// pool returns a valid pool with entries added to its template's spec, and lines to its own.
func pool(template string, lines ...string) string {
	return withSpec("kind: NodePool\nmetadata: {name: p}\nspec:\n", lines,
		"limits: {nodes: 10}", "template: {spec: {nodeClassRef: {name: c}, "+template+"}}")
}

func request(lines ...string) string {
	return withSpec("kind: CapacityRequest\nmetadata: {name: r}\nspec:\n", lines)
}

func requiring(key, operator, values string) string {
	return request(fmt.Sprintf("requirements: [{key: %s, operator: %s, values: [%s]}]", key, operator, values))
}

func labelled(labels string) string {
	return pool("", "template: {metadata: {labels: {"+labels+"}}, spec: {nodeClassRef: {name: c}}}")
}

func withSpec(head string, lines []string, defaults ...string) string {
	given := "\n" + strings.Join(lines, "\n")
	for _, line := range defaults {
		if key, _, _ := strings.Cut(line, ":"); !strings.Contains(given, "\n"+key+":") {
			lines = append(lines, line)
		}
	}
	return head + "  " + strings.ReplaceAll(strings.Join(lines, "\n"), "\n", "\n  ") + "\n"
}

func numbered(n int, format string) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, format, i)
	}
	return b.String()
}

func read(t testing.TB, text string) []manifest.Document {
	t.Helper()
	docs, err := manifest.Read("f.yaml", []byte(text))
	if err != nil {
		t.Fatalf("%v\nin:\n%.3000s", err, text)
	}
	return docs
}

func refused(t *testing.T, text string) manifest.Problems {
	t.Helper()
	docs, err := manifest.Read("f.yaml", []byte(text))
	problems, ok := errors.AsType[manifest.Problems](err)
	if !ok || docs != nil {
		t.Fatalf("got %d documents and %v, want Problems", len(docs), err)
	}
	return problems
}

func asJSON(t testing.TB, v any) string {
	t.Helper()
	data, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func roundTrip(t *testing.T, m api.Manifest) {
	t.Helper()
	if diff := cmp.Diff(m, read(t, asJSON(t, m))[0].Manifest); diff != "" {
		t.Fatalf("reading its JSON changed the manifest:\n%s", diff)
	}
}
