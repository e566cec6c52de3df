package manifest

import (
	"fmt"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/manifest/strict"
)

// MaxMixedBytes bounds a file that ReadMixed takes. It has room for a rendered Helm chart.
const MaxMixedBytes = 2 << 20

// ReadMixed is Read for a file that may hold other tools' objects too. It gives each of those to other, which may report faults in it.
func ReadMixed(file string, data []byte, other func(strict.Field)) (docs []Document, warnings Problems, err error) {
	if len(data) > MaxMixedBytes {
		return nil, nil, problems(file, strict.Fault{Message: fmt.Sprintf("the input is over the limit of %d KiB", MaxMixedBytes>>10), Fix: "split it, or give a dump of a cluster to `fleetwright audit -f`"})
	}
	nodes, fault := strict.Parse(data)
	if fault == nil {
		nodes, fault = unwrap(nodes)
	}
	if fault != nil {
		return nil, nil, problems(file, *fault)
	}
	ours := slices.DeleteFunc(slices.Clone(nodes), func(n *strict.Node) bool { return !mayBeOurs(n) })
	if len(ours) == len(nodes) || len(ours) > MaxManifests {
		docs, err = Read(file, data)
		return docs, nil, err
	}
	var report strict.Report
	for _, node := range nodes {
		if !slices.Contains(ours, node) {
			other(report.Root(node))
		}
	}
	if len(report.Errors) > 0 {
		return nil, nil, problems(file, report.Errors...)
	}
	docs, err = readAll(file, ours)
	return docs, problems(file, report.Warnings...), err
}
