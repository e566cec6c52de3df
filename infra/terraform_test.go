package infra_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fleetwright/fleetwright/infra"
)

// features turns on, by the names that the Terraform module uses, each thing that adds rights. Each builds on another.
var features = []struct {
	name, after string
	enable      func(*infra.Props)
}{
	{"base", "", func(*infra.Props) {}},
	{"cluster", "base", func(p *infra.Props) { p.Cluster = "the-cluster" }},
	{"pods", "cluster", func(p *infra.Props) { p.Pods = true }},
	{"vpc", "pods", func(p *infra.Props) { p.Subnets, p.SecurityGroups = []string{"subnet-0a"}, []string{"sg-0a"} }},
	{"github", "base", func(p *infra.Props) { p.GitHub = true }},
	{"github-vpc", "github", func(p *infra.Props) { p.Subnets, p.SecurityGroups = []string{"subnet-0a"}, []string{"sg-0a"} }},
}

var placeholders = strings.NewReplacer(
	"arn:aws:iam::{account}:role/demo-node", "{node_roles}", "arn:the-parameters", "{image_parameters}", "arn:the-keys", "{kms_keys}",
	"arn:aws:", "arn:{partition}:", "the-name", "{name}", "the-cluster", "{cluster}",
)

func TestTheTerraformModulesDataIsCurrent(t *testing.T) {
	topology, err := os.ReadFile("topology.json")
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"topology.json": string(topology), "policies.json": policiesByFeature(t)} {
		path := "../terraform/generated/" + name
		if *update {
			if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		got, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, string(got)); diff != "" {
			t.Errorf("%s is stale; run go generate ./infra (-want +got):\n%s", path, diff)
		}
	}
}

// policiesByFeature returns, in JSON, the statements that each feature adds for each holder.
func policiesByFeature(t *testing.T) string {
	settings, policies := map[string]infra.Props{}, map[string]map[string][]string{}
	var sections []string
	for _, f := range features {
		props := settings[f.after]
		f.enable(&props)
		settings[f.name] = props
		policies[f.name] = synthesizePolicies(t, func(p *infra.Props) {
			props.Name, props.Binaries, props.NodeRoles = p.Name, p.Binaries, p.NodeRoles[:1]
			props.ImageParameters, props.KMSKeys = []string{"arn:the-parameters"}, []string{"arn:the-keys"}
			*p = props
		})
		var holders []string
		for _, holder := range slices.Sorted(maps.Keys(policies[f.name])) {
			if added := without(t, policies[f.name][holder], policies[f.after][holder]); len(added) > 0 {
				holders = append(holders, fmt.Sprintf("    %q: [\n      %s\n    ]", holder, strings.Join(added, ",\n      ")))
			}
		}
		sections = append(sections, fmt.Sprintf("  %q: {\n%s\n  }", f.name, strings.Join(holders, ",\n")))
	}
	return placeholders.Replace("{\n" + strings.Join(sections, ",\n") + "\n}\n")
}

type extractedStatement struct {
	Effect           string
	Action, Resource []string
	Condition        json.RawMessage `json:",omitempty"`
}

func parseStatement(t *testing.T, text string) (s extractedStatement) {
	if err := json.Unmarshal([]byte(text), &s); err != nil {
		t.Fatal(err)
	}
	return s
}

// without takes out of statements the resources on which others allow the same.
func without(t *testing.T, statements, others []string) (rest []string) {
	for _, text := range statements {
		s := parseStatement(t, text)
		for _, other := range others {
			if o := parseStatement(t, other); slices.Equal(o.Action, s.Action) && slices.Equal(o.Condition, s.Condition) {
				s.Resource = slices.DeleteFunc(s.Resource, func(r string) bool { return slices.Contains(o.Resource, r) })
			}
		}
		if line, _ := json.Marshal(s); len(s.Resource) > 0 { // it has just been decoded
			rest = append(rest, string(line))
		}
	}
	return rest
}
