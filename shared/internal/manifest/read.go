// Package manifest reads and validates all input, alike for the CLI and the workers.
package manifest

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/strict"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
)

// The limits on input.
const (
	MaxBytes     = 256 << 10 // of a file or a message
	MaxManifests = 100       // in a file or a message
	MaxMachines  = compute.MaxMachines
	MaxWorkloads = 500     // of a request
	MaxReplicas  = 100_000 // over all of a request's workloads

	maxAllOrNothing = 500 // one CreateFleet call
	// These keep stored items, and the events that carry them, well within what AWS takes.
	maxManifestBytes = 128 << 10
	maxMetadataBytes = 16 << 10
	maxClaimBytes    = 16 << 10
)

// Document is one valid manifest of an input.
type Document struct {
	Manifest api.Manifest
	Line     int
	Warnings []Problem
}

// reading is a document on its way to being a Document.
type reading struct {
	report   *strict.Report
	at       strict.Field
	manifest api.Manifest
}

// Read returns the manifests in data, validated, or else Problems. File only labels the problems.
//
// It fills in what can have only one value, makes counts 1 where unset, days hours and a bare
// disk size Gi, and drops what a server sets. Other defaults are left unset.
func Read(file string, data []byte) ([]Document, error) {
	nodes, fault := split(data)
	if fault != nil {
		return nil, problems(file, *fault)
	}
	return readAll(file, nodes)
}

func readAll(file string, nodes []*strict.Node) ([]Document, error) {
	var (
		readings []reading
		faults   []strict.Fault
	)
	for _, node := range nodes {
		report := &strict.Report{}
		at := report.Root(node)
		readings = append(readings, reading{report, at, readOne(at)})
		faults = append(faults, report.Errors...)
		if len(faults) > strict.MaxFaults {
			break
		}
	}
	if len(faults) > 0 {
		return nil, problems(file, faults...)
	}
	warnTogether(readings)
	docs := make([]Document, len(readings))
	for i, r := range readings {
		docs[i] = Document{Manifest: r.manifest, Line: nodes[i].Line, Warnings: problems(file, r.report.Warnings...)}
	}
	return docs, nil
}

// split returns a node for each manifest in data.
func split(data []byte) ([]*strict.Node, *strict.Fault) {
	if len(data) > MaxBytes {
		return nil, &strict.Fault{Message: fmt.Sprintf("the input is over the limit of %d KiB", MaxBytes>>10), Fix: "split it"}
	}
	docs, fault := strict.Parse(data)
	if fault != nil {
		return nil, fault
	}
	nodes, fault := unwrap(docs)
	switch {
	case fault != nil:
		return nil, fault
	case len(nodes) == 0:
		return nil, &strict.Fault{Message: "the input holds no manifest", Fix: "check the file, or the command that made it"}
	case len(nodes) > MaxManifests:
		return nil, &strict.Fault{Line: nodes[MaxManifests].Line, Fix: "split it",
			Message: fmt.Sprintf("the input holds %d manifests, over the limit of %d", len(nodes), MaxManifests)}
	}
	return nodes, nil
}

var (
	listKinds = []string{"", "List", "EC2NodeClassList", "NodePoolList", "NodeOverlayList", "CapacityRequestList"}
	listKeys  = []string{"apiVersion", "kind", "metadata", "items"}
)

// unwrap replaces arrays and Lists with their items, and skips empty documents.
func unwrap(docs []*strict.Node) (nodes []*strict.Node, fault *strict.Fault) {
	for _, doc := range docs {
		var report strict.Report
		at := report.Root(doc)
		items := at.Key("items")
		switch kind := at.Key("kind").Text(); {
		case doc.Kind == strict.Null:
			continue
		case doc.Kind == strict.List:
			items = at
		case !slices.Contains(listKinds, kind), kind == "" && items.Kind() != strict.List:
			nodes = append(nodes, doc)
			continue
		}
		for _, entry := range at.Entries() {
			if key := entry.Node().Key; !slices.Contains(listKeys, key) {
				entry.Refuse("is not a field of a List", strict.Suggest(key, listKeys))
			}
		}
		if items.Set() && items.Kind() != strict.List {
			items.Refuse("must be a list", `start each manifest with "- "`)
		}
		if len(report.Errors) > 0 {
			return nil, &report.Errors[0]
		}
		inner, fault := unwrap(items.Node().Children)
		if fault != nil {
			return nil, fault
		}
		nodes = append(nodes, inner...)
	}
	return nodes, nil
}

// readOne returns nil if it cannot tell what the document is.
func readOne(at strict.Field) api.Manifest {
	if at.Kind() != strict.Map {
		at.Refuse("this is not a manifest", "a manifest is a YAML or JSON object with a kind")
		return nil
	}
	if refuseOlder(at) {
		return nil
	}
	name := api.Kind(at.Key("kind").Text())
	i := slices.IndexFunc(kinds, func(k kind) bool { return k.name == name })
	switch {
	case i >= 0:
		return decode(at, kinds[i])
	case name == api.KindNodeClaim:
		at.Key("kind").Refuse("a NodeClaim can be read, but not sent", "ask for machines with a CapacityRequest")
	case name == "" && at.Key("Records").Kind() == strict.List:
		at.Refuse("this is a Lambda event, not a manifest", "send only the manifest, which is the body of its record")
	case name == "":
		at.Key("kind").Refuse("is required", strict.Suggest("", sendable()))
	default:
		at.Key("kind").Refuse(fmt.Sprintf("%.64q is not a kind that Fleetwright takes", name), strict.Suggest(string(name), sendable()))
	}
	return nil
}

func decode(at strict.Field, k kind) api.Manifest {
	if version, want := at.Key("apiVersion"), k.name.APIVersion(); version.Text() != "" && version.Text() != want {
		version.Refuse(fmt.Sprintf("%.64q is not the version of %s", version.Text(), k.name), "write "+want)
	}
	at.Key("metadata", "annotations").Drop(serverAnnotations...)
	m := k.empty()
	strict.Decode(at, m, Rules)
	k.check(at, m)
	if stored, err := json.Marshal(m); err != nil {
		at.Refuse("the manifest cannot be written as JSON", "simplify it")
	} else if len(stored) > maxManifestBytes {
		at.Refuse(fmt.Sprintf("the manifest is %d bytes as JSON, over the limit of %d KiB", len(stored), maxManifestBytes>>10), "shorten its longest lists and values")
	}
	return m
}

func names[S ~string](values ...S) []string {
	out := make([]string, len(values))
	for i, v := range values {
		out[i] = string(v)
	}
	return out
}
