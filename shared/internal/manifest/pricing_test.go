package manifest_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/manifest"
)

func TestBadPricesAreRefusedWithTheirLineAndTheFix(t *testing.T) {
	const (
		pricing = "kind: Pricing\nmetadata: {name: default}\nspec:\n  "
		overlay = "kind: NodeOverlay\nmetadata: {name: o}\nspec:\n  "
		plan    = "commitments: [{name: a, hourlyCommitment: 1, discount: 28%, "
	)
	for text, want := range map[string][2]string{
		"kind: Pricing\n\n\nmetadata: {name: mine}": {"metadata.name", "a deployment has one Pricing"},
		pricing + "perNode: $0.03":                  {"spec.perNode", "no currency sign"},
		pricing + "perNode: -1":                     {"spec.perNode", "such as 0.03"},
		pricing + "perNode: 1e8":                    {"spec.perNode", "divide a monthly fee by 730"},
		pricing + "pernode: 1":                      {"spec.pernode", "did you mean perNode?"},
		pricing + "burstableUtilization: 0.5":       {"spec.burstableUtilization", "such as 50%"},
		pricing + "generationPremium: 101%":         {"spec.generationPremium", "up to 100%"},
		pricing + "commitments: [{name: a, hourlyCommitment: 1, discount: 100%}]":                      {"discount", "below 100%"},
		pricing + "commitments: [{name: a, hourlyCommitment: 1, discount: 0.28}]":                      {"discount", "such as 28%"},
		pricing + "commitments: [{name: a, hourlyCommitment: 1}]":                                      {"discount", "such as 28%"},
		pricing + "commitments: [{name: a, hourlyCommitment: 0, discount: 1%}]":                        {"hourlyCommitment", "remove the commitment"},
		pricing + plan + "}, {name: a, hourlyCommitment: 1, discount: 1%}]":                            {"commitments[1].name", "rename one"},
		pricing + plan + "requirements: [{key: karpenter.k8s.aws/instance-famly, operator: Exists}]}]": {"key", "did you mean karpenter.k8s.aws/instance-family?"},
		overlay + "{price: '1', priceAdjustment: '+1'}":                                                {"spec.priceAdjustment", "remove one"},
		overlay + "price: -1":                                                                 {"spec.price", "such as 0.50"},
		overlay + "priceAdjustment: 10%":                                                      {"spec.priceAdjustment", "with a sign"},
		overlay + "priceAdjustment: -101%":                                                    {"spec.priceAdjustment", "no less than -100%"},
		overlay + "{price: '1', weight: 10001}":                                               {"spec.weight", "from 1 to 10000"},
		overlay + "capacity: {memory: 1Gi}":                                                   {"spec.capacity.memory", "remove it"},
		overlay + "capacity: {vpc.amazonaws.com/efa: 1}":                                      {"spec.capacity", "remove it"},
		overlay + "capacity: {widget: 1}":                                                     {"spec.capacity.widget", "example.com/widget"},
		overlay + "capacity: {example.com/widget: 0.5}":                                       {"spec.capacity", "a whole number"},
		overlay + "{price: '1', requirements: [{key: team, operator: NotIn}]}":                {"values", "list the values"},
		overlay + "{price: '1', requirements: [{key: team, operator: Exists, minValues: 2}]}": {"minValues", "remove it"},
	} {
		_, err := manifest.Read("f", []byte(text))
		problems, _ := errors.AsType[manifest.Problems](err)
		if len(problems) != 1 || problems[0].Line != 4 || !strings.Contains(problems[0].Field, want[0]) || !strings.Contains(problems[0].Fix, want[1]) {
			t.Errorf("%s\n  got %v", text, err)
		}
	}
}

func TestPricesAsPeopleWriteThemSurviveARoundTrip(t *testing.T) {
	for _, text := range []string{
		"{kind: Pricing, metadata: {name: default}}",
		"{kind: Pricing, metadata: {name: default}, spec: {perNode: '0.03', burstableUtilization: 0%, commitments: [{name: a, hourlyCommitment: 12.50, discount: 27.5%}]}}",
		"{apiVersion: karpenter.sh/v1alpha1, kind: NodeOverlay, metadata: {name: o}, spec: {requirements: [], priceAdjustment: +.5}}",
		"{kind: NodeOverlay, metadata: {name: o}, spec: {price: 0, capacity: {hugepages-2Mi: 100Mi, nvidia.com/gpu: 4}, " +
			"requirements: [{key: karpenter.sh/nodepool, operator: In, values: [gpu]}]}, status: {conditions: []}}",
	} {
		doc := read(t, text)[0]
		if roundTrip(t, doc.Manifest); len(doc.Warnings) > 0 {
			t.Errorf("%s: %v", text, doc.Warnings)
		}
	}
}
