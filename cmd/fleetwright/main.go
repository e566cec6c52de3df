// Fleetwright sends manifests to a deployment, reads its state, and runs the local sandbox.
package main

import (
	"os"

	"github.com/fleetwright/fleetwright/shared/cli"
)

func main() { os.Exit(cli.Main()) }
