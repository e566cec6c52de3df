// The instance function follows machines' Signals, events and timeouts.
package main

import "github.com/fleetwright/fleetwright/shared/worker"

func main() { worker.Instance() }
