package dump_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/fleetwright/fleetwright/shared/internal/manifest/dump"
)

// seen describes what it is given.
type seen []string

func (s *seen) Add(o runtime.Object) error {
	text := fmt.Sprintf("%T %s", o, o.(metav1.Object).GetName())
	if pod, ok := o.(*corev1.Pod); ok {
		c := pod.Spec.Containers[0]
		text += fmt.Sprintf(" %v cpu=%s env=%d note=%q claim=%s", pod.Labels, c.Resources.Requests.Cpu(), len(c.Env), pod.Annotations["note"], pod.Spec.Volumes[0].PersistentVolumeClaim.ClaimName)
	}
	*s = append(*s, text)
	return nil
}

func (s *seen) AddManifest(dump.Manifest) error {
	*s = append(*s, "manifest")
	return nil
}

const (
	node = `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}}`
	pod  = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "b", "labels": {"env": "prod"}, "annotations": {"note": "é\n- x\n---\n\n# y\nitems:\nenv:\n- z\n"}}, "spec": {"newField": 1,
		"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}], "containers": [{"env": [{"name": "P", "value": "hunter2\n\n# a\n"}], "livenessProbe": {"exec": {"command": ["a"]}}, "resources": {"requests": {"cpu": 2}}}]}}`
	pool   = `{"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "c"}}`
	others = `{"apiVersion": "longhorn.io/v1beta2", "kind": "Node", "spec": []}, {"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim"}, {"apiVersion": "v1", "kind": "Secret"}`
	list   = `{"apiVersion": "v1", "items": [` + node + `,` + others + `,` + pod + `,` + pool + `], "kind": "List"}`
)

func inYAML(text string) string {
	converted, _ := yaml.JSONToYAML([]byte(strings.ReplaceAll(text, "\t", "")))
	return string(converted)
}

func TestEveryFormOfADumpReadsAlike(t *testing.T) {
	items := strings.TrimSuffix(strings.TrimPrefix(inYAML(list), "apiVersion: v1\nitems:\n"), "\nkind: List\n")
	forms := map[string]string{
		"JSON":              list,
		"an array":          "[" + node + "," + pod + "," + pool + "]",
		"JSON lines":        node + "\n" + pod + "\n" + pool + "\n",
		"a typed list":      `{"kind": "NodeList", "items": [{"metadata": {"name": "a"}}]}` + pod + pool,
		"YAML":              inYAML(list),
		"documents":         "# a comment\n---\n" + inYAML(node) + "--- # another\n" + inYAML(pod) + "---\n" + inYAML(pool) + "...\n",
		"indented items":    "kind: List\nitems:\n  # a comment\n\n  " + strings.ReplaceAll(items, "\n", "\n  "),
		"flow style":        "---\n" + strings.ReplaceAll(list, "\t", ""),
		"an anchor":         strings.NewReplacer("    - env:\n      - name: P", "    - env:\n      - name: &claim c", "claimName: c", "claimName: *claim").Replace(inYAML(list)),
		"an empty List too": "items: []\nkind: List\n---\n" + inYAML(list),
	}
	const want = `[*v1.Node a *v1.Pod b map[env:prod] cpu=2 env=0 note="é\n- x\n---\n\n# y\nitems:\nenv:\n- z\n" claim=c manifest]`
	for name, text := range forms {
		windows := strings.ReplaceAll(text, "\n", "\r\n")
		utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
		for encoding, saved := range map[string]string{"plain": text, "with a BOM": "\ufeff" + windows, "from PowerShell": utf16} {
			var got seen
			if err := dump.Read("f", strings.NewReader(saved), &got); err != nil || fmt.Sprint(got) != want {
				t.Errorf("%s, %s: %v, %v", name, encoding, got, err)
			}
		}
	}
}

func TestAFaultyDumpIsRefusedWithItsCause(t *testing.T) {
	for name, tc := range map[string]struct{ text, want string }{
		"empty":                 {" \n", "is empty"},
		"a table":               {"NAME  STATUS\na  Ready\n", "-o json"},
		"JSON that is cut off":  {list[:len(list)/2], "cut off"},
		"cut off after an item": {`{"items": [` + node, "cut off"},
		"YAML that is cut off":  {strings.TrimSuffix(inYAML(list), "kind: List\n"), "cut off"},
		"a mistyped kind":       {strings.Replace(list, `"Pod"`, `"pod"`, 1), "write Pod"},
		"bad YAML":              {"items:\n- kind: Node\n- kind: Pod\n  a: b: c\nkind: List\n", "line 4"},
		"a secret as a key":     {"items:\n- kind: Pod\n  value: {{hunter2: a}}\nkind: List\n", "line 2"},
		"a secret as an alias":  {"kind: Pod\nvalue: *hunter2\n", "line 1"},
		"a secret with a tag":   {"kind: Pod\nvalue: !!int hunter2\n", "line 1"},
		"an endless quantity":   {strings.Replace(pod, `"cpu": 2`, `"cpu": "1e-999999999"`, 1), `Pod "b": spec.containers.0.resources.requests.cpu`},
		"a field's type":        {strings.Replace(pod, `"newField": 1`, `"priority": "hunter2"`, 1), "spec.priority"},
	} {
		err := dump.Read("f", strings.NewReader(tc.text), new(seen))
		if err == nil || !strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestPodsAreCountedWithoutParsing(t *testing.T) {
	const owned = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": "driver"}]}}`
	text := `{"items": [` + strings.Repeat(owned+`, {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "spec": {}},`, 3) + node + `], "kind": "List"}`
	var indented bytes.Buffer
	if err := json.Indent(&indented, []byte(text), "", "    "); err != nil {
		t.Fatal(err)
	}
	for _, form := range []string{indented.String(), inYAML(text)} {
		utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(form, "\n", "\r\n"))
		if all, some := dump.CountPods(strings.NewReader(utf16), 9), dump.CountPods(strings.NewReader(form), 2); all != 3 || some != 2 {
			t.Errorf("%d pods, and %d up to a limit of 2, in\n%s", all, some, form)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, strings.Repeat("a", len(p))), nil }

func TestAnEndlessObjectIsRefused(t *testing.T) {
	for _, start := range []string{`{"kind": "`, "kind: "} {
		if err := dump.Read("f", io.MultiReader(strings.NewReader(start), endless{}), new(seen)); err == nil || !strings.Contains(err.Error(), "limit of 16 MiB") {
			t.Errorf("%s: %v", start, err)
		}
	}
}
