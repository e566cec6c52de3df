package manifest

import (
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/internal/manifest/strict"
)

// Foreign reports whether a file is plainly another tool's, as a kustomization, a Helm chart's values or a Lambda event is.
// What may be a manifest with a fault is not foreign: passing over that would have --prune delete its object.
func Foreign(data []byte) bool {
	nodes, fault := split(data)
	return fault == nil && !slices.ContainsFunc(nodes, mayBeOurs)
}

func mayBeOurs(node *strict.Node) bool {
	at := new(strict.Report).Root(node)
	version, kind := strings.ToLower(at.Key("apiVersion").Text()), at.Key("kind").Text()
	switch {
	case at.Kind() != strict.Map, strict.Nearest(kind, sendable()) != "":
		return true
	case strings.Contains(version, "karpenter"), strings.Contains(version, "fleetwright"):
		return true
	case version != "" && kind != "":
		return false
	}
	return at.Key("spec").Set() || at.Key("metadata").Set() || at.Key("target").Set()
}
