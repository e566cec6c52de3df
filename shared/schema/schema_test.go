package schema_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	validator "github.com/santhosh-tekuri/jsonschema/v5"
	"go.yaml.in/yaml/v4"

	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/schema"
)

func TestPublishedSchemasAreCurrent(t *testing.T) {
	t.Chdir("../..")
	files, err := schema.Generate()
	if err != nil {
		t.Fatal(err)
	}
	if published, _ := filepath.Glob("schemas/*.json"); len(published) != len(files) {
		t.Errorf("schemas/ has %d files, want %d", len(published), len(files))
	}
	for name, want := range files {
		if got, _ := os.ReadFile(filepath.Join("schemas", name)); !bytes.Equal(got, want) {
			t.Errorf("schemas/%s is stale: go run ./tools/genschema", name)
		}
	}
}

// check validates YAML as an editor would, with unquoted scalars typed.
func check(t *testing.T, file, text string) error {
	t.Helper()
	compiled, err := validator.Compile(filepath.Join("../../schemas", file))
	if err != nil {
		t.Fatal(err)
	}
	var value any
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	data, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(data, &value); err != nil {
		t.Fatal(err)
	}
	return compiled.Validate(value)
}

func TestSchemasAcceptWhatTheReaderDoes(t *testing.T) {
	sample, err := os.ReadFile("../internal/manifest/testdata/every-field.yaml")
	if err != nil {
		t.Fatal(err)
	}
	exported := "kind: CapacityRequest\nmetadata: {name: 12, uid: u, labels: ''}\nspec: {count: '2', allOrNothing: yes, lease: null}\nstatus: {new: 1}"
	for _, text := range append(strings.Split(string(sample), "---\n"), exported) {
		docs, err := manifest.Read("", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		ref := docs[0].Manifest.Ref()
		for _, file := range []string{strings.ToLower(string(ref.Kind)) + ".json", "manifest.json"} {
			if err := check(t, file, text); err != nil {
				t.Errorf("%s refuses %s: %v", file, ref, err)
			}
		}
	}
}

func TestSchemasRefuseSlips(t *testing.T) {
	const request = "kind: CapacityRequest\nmetadata: {name: r}\nspec: "
	for name, text := range map[string]string{
		"an unknown kind":       "kind: Pod",
		"an unknown key":        request + "{cuont: 1}",
		"a number out of range": request + "{count: 5001}",
		"text for a map":        request + "{tags: a}",
		"an unknown operator":   request + "{requirements: [{key: a, operator: in}]}",
		"a missing field":       "kind: Delete",
		"a bad item of a List":  "kind: List\nitems: [{kind: Signal, spec: {instanceID: web, state: done}}]",
	} {
		t.Run(name, func(t *testing.T) {
			if check(t, "manifest.json", text) == nil {
				t.Error("accepted")
			}
		})
	}
}
