// Package test holds the test of how the folders of shared/internal may depend on one another.
// Its subfolders hold the test rigs, which are never shipped.
package test

import (
	"go/build"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"
)

const prefix = "github.com/fleetwright/fleetwright/shared/internal/"

// layers lists the top folders, lowest first. A package may import its own folder and lower ones.
var layers = []string{
	"model", "manifest", "state", "decide", // pure
	"aws", "kube", "github", "reconcile", "controllers", "operator", // the rest of a Lambda
	"sandbox", "command", "test", "cmd",
}

func rank(pkg string) int {
	top, _, _ := strings.Cut(pkg, "/")
	return slices.Index(layers, top)
}

// controllerOf returns the name of the controller that a package belongs to, or "".
func controllerOf(pkg string) string {
	rest, ok := strings.CutPrefix(pkg, "controllers/")
	if !ok {
		return ""
	}
	name, _, _ := strings.Cut(rest, "/")
	return name
}

// forbidden says why pkg may not import a path, or returns "".
func forbidden(pkg, imported string) string {
	target, internal := strings.CutPrefix(imported, prefix)
	switch {
	case rank(pkg) < 0:
		return "its top folder is not a layer"
	case internal && rank(target) > rank(pkg):
		return "that is a higher layer"
	case controllerOf(pkg) != "" && controllerOf(target) != "" && controllerOf(pkg) != controllerOf(target):
		return "no controller calls another: the operator composes them"
	case strings.Contains(imported, "aws-sdk-go-v2/service/ec2") && pkg != "aws/cloudprovider":
		return "only the cloud provider imports the EC2 SDK"
	case target == "aws/cloudprovider" && rank(pkg) < rank("operator"):
		return "controllers declare what they need of it, so that they build without the EC2 SDK"
	case rank(pkg) < rank("aws") && (imported == "context" || imported == "os" || strings.Contains(imported, "github.com/aws/")):
		return "decisions are pure"
	case rank(pkg) <= rank("operator") && strings.HasSuffix(imported, "/template"):
		return "it disables dead-code elimination, which triples the size of a Lambda"
	}
	return ""
}

func TestImportsFollowTheLayers(t *testing.T) {
	checked := 0
	err := fs.WalkDir(os.DirFS(".."), ".", func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		pkg, _ := build.ImportDir(path.Join("..", dir), 0) // a folder with no Go files has no imports
		for _, imported := range pkg.Imports {
			if why := forbidden(dir, imported); why != "" {
				t.Errorf("%s imports %s: %s", dir, imported, why)
			}
			checked++
		}
		return nil
	})
	if err != nil || checked == 0 {
		t.Fatalf("checked %d imports: %v", checked, err)
	}
}

func TestEachRuleRefusesAnImport(t *testing.T) {
	for pkg, imported := range map[string]string{
		"misc":                  "fmt",
		"state":                 prefix + "decide/drift",
		"controllers/request":   prefix + "controllers/nodeclaim",
		"operator":              "github.com/aws/aws-sdk-go-v2/service/ec2",
		"controllers/nodeclass": prefix + "aws/cloudprovider",
		"decide/binpack":        "context",
		"reconcile":             "text/template",
	} {
		if forbidden(pkg, imported) == "" {
			t.Errorf("%s may import %s", pkg, imported)
		}
	}
}

func TestTheClientLinksNoWorkerCode(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../../client").Output()
	if err != nil {
		t.Fatal(err)
	}
	for dep := range strings.FieldsSeq(string(out)) {
		pkg, internal := strings.CutPrefix(dep, prefix)
		if strings.Contains(dep, "aws-lambda-go") || strings.HasSuffix(dep, "service/ec2") || internal && rank(pkg) > rank("aws") {
			t.Errorf("package client links %s", dep)
		}
	}
}
