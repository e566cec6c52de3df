package manifest_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/manifest"
)

// dataFiles returns the text of each file that matches a pattern under FLEETWRIGHT_DATA's manifests.
func dataFiles(t *testing.T, pattern string) map[string]string {
	t.Helper()
	dir := os.Getenv("FLEETWRIGHT_DATA")
	if dir == "" {
		t.Skip("FLEETWRIGHT_DATA is not set")
	}
	paths, _ := filepath.Glob(filepath.Join(dir, "manifests", pattern))
	if len(paths) == 0 {
		t.Fatalf("no %s in %s", pattern, dir)
	}
	files := map[string]string{}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		files[filepath.Base(path)] = string(data)
	}
	return files
}

func verdict(t *testing.T, name, text string, accept bool, mention string) {
	t.Run(name, func(t *testing.T) {
		docs, err := manifest.Read(name, []byte(text))
		if (err == nil) != accept || err != nil && !strings.Contains(err.Error(), mention) {
			t.Fatalf("want accepted %v, or a mention of %q; got %v", accept, mention, err)
		}
		if err != nil {
			t.Log(err)
		}
		for _, doc := range docs {
			for _, warning := range doc.Warnings {
				t.Log("warning:", warning)
			}
			roundTrip(t, doc.Manifest)
		}
	})
}

func TestDataUpstreamExamples(t *testing.T) {
	for name, text := range dataFiles(t, "upstream/*.yaml") {
		verdict(t, name, strings.ReplaceAll(text, "${CLUSTER_NAME}", "demo"), name != "windows-custom-userdata.yaml", "nodeClassRef.group")
	}
}

func TestDataOlderAPIs(t *testing.T) {
	for name, text := range dataFiles(t, "older/*.yaml") {
		verdict(t, name, text, false, strings.TrimSuffix(name, ".yaml"))
	}
}

func TestDataAsTyped(t *testing.T) {
	files := dataFiles(t, "as-typed/*")
	rows := strings.Split(strings.TrimSpace(files["expected.tsv"]), "\n")[1:]
	if len(rows) != len(files)-1 {
		t.Fatalf("%d verdicts for %d files", len(rows), len(files)-1)
	}
	for _, row := range rows {
		cells := strings.Split(row, "\t")
		verdict(t, cells[0], files[cells[0]], cells[1] == "accept", cells[2])
	}
}
