// Package release says which version of Fleetwright is running.
package release

import (
	"cmp"
	"runtime/debug"
)

// Stamp is set for releases, with -ldflags "-X <this package>.Stamp=v1.2.3".
var Stamp string

// Version returns the Stamp, else the version that Go recorded in the binary.
func Version() string {
	built := ""
	if info, ok := debug.ReadBuildInfo(); ok {
		built = info.Main.Version
	}
	return cmp.Or(Stamp, built, "(devel)")
}
