// The nodeclass function stores classes and pools, resolves their status, and cleans up after them.
package main

import "github.com/fleetwright/fleetwright/shared/worker"

func main() { worker.NodeClass() }
