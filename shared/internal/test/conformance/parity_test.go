package conformance

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
)

// The template and the plan are both reduced to facts in CloudFormation's words. A resource or
// a property that only one of them has is a difference, and so is one that the test cannot translate.
func TestMotoTerraformPlansWhatTheCDKSynthesizes(t *testing.T) {
	m, binaries := newModule(t, shim(t)), t.TempDir()
	for _, f := range deployment.Functions(deployment.Features()...) {
		must(t, errors.Join(os.Mkdir(filepath.Join(binaries, f.Name), 0o755), os.WriteFile(filepath.Join(binaries, f.Name, "bootstrap"), nil, 0o600)))
	}
	for name, keys := range map[string]object{
		"defaults":   {},
		"quickstart": {"quickstart": true, "github": true, "cluster": "prod", "pods": true},
		"github":     {"github": true, "subnets": []string{"subnet-0a"}, "securityGroups": []string{"sg-0a"}},
		"everything": {
			"cluster": "prod", "github": true, "dashboard": true, "terminateOnDestroy": true, "memory": 1000,
			"pods": true, "subnets": []string{"subnet-0a", "subnet-0b"}, "securityGroups": []string{"sg-0a"},
			"nodeRoles":       []string{"plain", "arn:aws:iam::" + awssim.Account + ":role/team/pathed"},
			"imageParameters": []string{"/images/*", "arn:aws:ssm:us-east-1:111122223333:parameter/shared"},
			"kmsKeys":         []string{"arn:aws:kms:us-east-1:111122223333:key/shared"},
		},
	} {
		context, variables := []string{"binaries=" + binaries}, object{"name": sandbox.Demo.Name}
		for key, value := range keys {
			variables[strings.ToLower(regexp.MustCompile(`[A-Z]`).ReplaceAllString(key, "_$0"))] = value
			if list, ok := value.([]string); ok {
				value = strings.Join(list, ",")
			}
			context = append(context, fmt.Sprint(key, "=", value))
		}
		out := t.TempDir()
		must(t, synthesize(t.Context(), root, out, context...))
		m.set(variables)
		cdk, terraform := templateFacts(t, filepath.Join(out, templateFile)), planFacts(t, m)
		for _, fact := range slices.Sorted(maps.Keys(cdk)) {
			if !terraform[fact] {
				t.Errorf("%s: only the CDK has %s", name, fact)
			}
		}
		for _, fact := range slices.Sorted(maps.Keys(terraform)) {
			if !cdk[fact] {
				t.Errorf("%s: only Terraform has %s", name, fact)
			}
		}
		t.Logf("%s: compared %d facts", name, len(cdk))
	}
}

// facts is a set of resources, each as its type and its properties in JSON.
type facts map[string]bool

func (f facts) add(kind string, properties object) { f[kind+" "+toJSON(canonical(properties))] = true }

// addPolicy adds a fact for each action on each resource, since it does not matter how statements group them.
func (f facts) addPolicy(holder, document any) {
	for _, statement := range listOf(document.(object)["Statement"]) {
		s := maps.Clone(statement.(object))
		actions, resources := listOf(s["Action"]), listOf(s["Resource"])
		delete(s, "Sid")
		for _, s["Action"] = range actions {
			for _, s["Resource"] = range resources {
				f.add(fmt.Sprint("policy of ", holder), s)
			}
		}
	}
}

func listOf(v any) []any {
	if list, ok := v.([]any); ok || v == nil {
		return list
	}
	return []any{v}
}

func toJSON(v any) string {
	text, _ := json.Marshal(v) // it was all decoded from JSON
	return string(text)
}

// canonical drops what is unset, sorts lists, and unwraps a list of one.
func canonical(value any) any {
	switch v := value.(type) {
	case object:
		kept := object{}
		for key, field := range v {
			if field = canonical(field); field != nil {
				kept[key] = field
			}
		}
		if len(kept) == 0 {
			return nil
		}
		return kept
	case []any:
		var items []any
		for _, item := range v {
			items = append(items, canonical(item))
		}
		slices.SortFunc(items, func(a, b any) int { return strings.Compare(toJSON(a), toJSON(b)) })
		if len(items) > 1 {
			return items
		}
		return append(items, nil)[0]
	}
	if value == "" || value == false {
		return nil
	}
	return value
}

// fromJSON decodes a property that holds JSON as text.
func fromJSON(t *testing.T, text any) (v any) {
	if text, _ := text.(string); text != "" {
		must(t, json.Unmarshal([]byte(text), &v))
	}
	return v
}
