// Package internal holds only the test of how its packages may depend on one another.
package internal

import (
	"go/build"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const prefix = "github.com/fleetwright/fleetwright/shared/internal/"

// A package may import its own layer and those above it.
var layers = []struct {
	name     string
	packages []string
}{
	{"decisions", []string{
		"budget", "condition", "deployment", "drift", "family", "fleet", "instancetype", "launchtemplate",
		"manifest", "pack", "plan", "requirement", "resources", "state", "tags", "userdata", "words",
	}},
	{"adapters", []string{"bus", "cloud", "store"}},
	{"workflows", []string{"capacity", "catalog", "inbox", "instance", "launch", "nodeclass", "preview", "resolve", "sweep", "teardown", "work"}},
	{"wiring", []string{"workers"}},
}

// layerOf puts all other packages at the edge, which nothing in a Lambda may import.
func layerOf(pkg string) int {
	top, _, _ := strings.Cut(pkg, "/")
	for i, layer := range layers {
		if slices.Contains(layer.packages, top) {
			return i
		}
	}
	return len(layers)
}

func TestImportsPointUp(t *testing.T) {
	checked := 0
	err := filepath.WalkDir(".", func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		pkg, _ := build.ImportDir(dir, 0) // a folder with no Go files has no imports
		for _, path := range pkg.Imports {
			if why := forbidden(filepath.ToSlash(dir), path); why != "" {
				t.Errorf("%s imports %s: %s", dir, path, why)
			}
			checked++
		}
		return nil
	})
	if err != nil || checked == 0 {
		t.Fatalf("checked %d imports: %v", checked, err)
	}
}

func forbidden(pkg, path string) string {
	layer := layerOf(pkg)
	target, internal := strings.CutPrefix(path, prefix)
	switch {
	case strings.Contains(path, "aws-sdk-go-v2/service/ec2") && pkg != "cloud":
		return "only cloud imports the EC2 SDK"
	case internal && layerOf(target) > layer:
		return "that is below " + layers[layer].name
	case target == "cloud" && layer <= layerOf("work"):
		return "workflows declare what they need of it, so that they build without the EC2 SDK"
	case layer == 0 && (path == "context" || strings.Contains(path, "github.com/aws/")):
		return "decisions are pure"
	case layer < len(layers) && strings.HasSuffix(path, "/template"):
		return "it disables dead-code elimination, which triples a Lambda"
	}
	return ""
}
