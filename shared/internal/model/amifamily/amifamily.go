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

// Windows is the Platform of a Windows image.
const Windows = "windows"

// Runs returns the family of the system on one of the class's images. A Custom class takes
// it from its alias, else from the image's name, and it stays Custom if that does not say.
func Runs(spec *api.NodeClassSpec, image *api.AMI) api.AMIFamily {
	if f := Of(spec); f != api.Custom {
		return f
	}
	if aliased, _ := Alias(spec); aliased != "" {
		return aliased
	}
	switch name := strings.ToLower(image.Name); {
	case image.Platform == Windows:
		for _, f := range Aliased {
			if year, ok := strings.CutPrefix(string(f), "Windows"); ok && strings.Contains(name, "server-"+year) {
				return f
			}
		}
	case strings.Contains(name, "al2023"):
		return api.AL2023
	case strings.Contains(name, "bottlerocket"):
		return api.Bottlerocket
	}
	return api.Custom
}

// ImageByID returns one of a status's images. Of any other, only the id is known.
func ImageByID(status *api.NodeClassStatus, id string) *api.AMI {
	for i := range status.AMIs {
		if status.AMIs[i].ID == id {
			return &status.AMIs[i]
		}
	}
	return &api.AMI{ID: id}
}
