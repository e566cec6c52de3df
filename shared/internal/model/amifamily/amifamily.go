// Package amifamily says what a class's image family is, and what follows from it.
package amifamily

import (
	"cmp"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
)

// Aliased lists the families that an alias can name, which it does in lowercase.
var Aliased = []api.AMIFamily{api.AL2, api.AL2023, api.Bottlerocket, api.Windows2019, api.Windows2022, api.Windows2025}

// Alias returns the family and version of the class's alias. The family is empty if there is none, or it is unknown.
func Alias(spec *api.NodeClassSpec) (api.AMIFamily, string) {
	for _, term := range spec.AMISelectorTerms {
		name, version, _ := strings.Cut(term.Alias, "@")
		for _, f := range Aliased {
			if name == strings.ToLower(string(f)) {
				return f, version
			}
		}
	}
	return "", ""
}

// Of returns the family that decides a class's boot data. With an existing template it is Custom.
func Of(spec *api.NodeClassSpec) api.AMIFamily {
	aliased, _ := Alias(spec)
	return cmp.Or(spec.AMIFamily, aliased, api.Custom)
}

// WindowsBuild returns the family's node.kubernetes.io/windows-build label, or "" for Linux.
func WindowsBuild(f api.AMIFamily) string {
	return map[api.AMIFamily]string{
		api.Windows2019: "10.0.17763", api.Windows2022: "10.0.20348", api.Windows2025: "10.0.26100",
	}[f]
}

// IsWindows reports whether f is one of the Windows families.
func IsWindows(f api.AMIFamily) bool { return strings.HasPrefix(string(f), "Windows") }
