package manifest_test

import (
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/manifest"
)

func profile(fields string) string {
	return "{apiVersion: fleetwright/v1, kind: RunnerProfile, metadata: {name: linux}, spec: {" + fields + "}}"
}

func TestAProfileWithEveryFieldIsRead(t *testing.T) {
	doc := read(t, profile(`nodePool: github, repositories: ["demo/*", Acme/a.b], allowPublic: true, resources: {cpu: 2, memory: 8Gi},
		maxResources: {cpu: 32, memory: 128Gi}, maxHourlyPrice: 1.5, scope: Organization, runnerGroup: Default, maxRunners: 100,
		image: ubuntu-24.04, labels: [self-hosted, Linux, x64, big], spot: false, jobTimeout: 6h, rerunInterrupted: true`))[0]
	if len(doc.Warnings) > 0 {
		t.Errorf("warnings: %v", doc.Warnings)
	}
	roundTrip(t, doc.Manifest)
}

func TestProfileRefusals(t *testing.T) {
	const valid = "nodePool: p, repositories: [a/b], "
	for want, fields := range map[string]string{
		"spec.nodePool: is required":           "repositories: [a/b]",
		"spec.repositories: is empty":          "nodePool: p, repositories: []",
		"only NAME may hold *":                 `nodePool: p, repositories: ["*/*"]`,
		`"acme" is not valid`:                  "nodePool: p, repositories: [acme]",
		"cpu: 2 is less than the 4":            valid + "resources: {cpu: 4}, maxResources: {cpu: 2}",
		"did you mean cpu?":                    valid + "maxResources: {cpus: 2}",
		"less than a mebibyte":                 valid + "resources: {memory: 8}",
		"only an organization has runner":      valid + "scope: Repository, runnerGroup: g",
		"did you mean Organization?":           valid + "scope: organisation",
		"longer than GitHub lets a job run":    valid + "jobTimeout: 121h",
		"did you mean ubuntu-24.04?":           valid + "image: ubuntu-2404",
		"label of GitHub's own runners":        valid + "labels: [big, ubuntu-latest]",
		"which names a profile":                valid + "labels: [fleetwright/big]",
		"with no comma":                        valid + `labels: ["linux, big"]`,
		"spec.maxRunners":                      valid + "maxRunners: 0",
		"maxHourlyPrice: must be more than ze": valid + "maxHourlyPrice: 0",
	} {
		if _, err := manifest.Read("f", []byte(profile(fields))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", fields, err, want)
		}
	}
}
