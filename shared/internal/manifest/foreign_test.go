package manifest_test

import (
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/manifest"
)

func TestOnlyWhatIsPlainlyAnotherToolsIsForeign(t *testing.T) {
	for _, c := range []struct {
		name, text string
		want       bool
	}{
		{"a kustomization", "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources: [a.yaml]", true},
		{"one with no kind", "resources: [a.yaml]", true},
		{"a Helm chart", "apiVersion: v2\nname: fleet", true},
		{"a Lambda event", `{"Records": [{"body": "kind: NodePool"}]}`, true},
		{"a Namespace", "apiVersion: v1\nkind: Namespace\nmetadata: {name: a}", true},
		{"a pool", pool(""), false},
		{"a pool after a Namespace", "apiVersion: v1\nkind: Namespace\n---\n" + pool(""), false},
		{"a misspelt kind", "apiVersion: v1\nkind: Nodepol", false},
		{"an older kind", "apiVersion: karpenter.sh/v1alpha5\nkind: Provisioner", false},
		{"a manifest that lost its first lines", "metadata: {name: p}\nspec: {replicas: 1}", false},
		{"a merge conflict", "<<<<<<< HEAD\na: 1\n=======", false},
		{"plain text", "404: Not Found: try again", false},
		{"an empty file", "", false},
	} {
		if got := manifest.Foreign([]byte(c.text)); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}
