// The pods function gives pending pods machines, and joins, drains and consolidates Nodes.
package main

import "github.com/fleetwright/fleetwright/shared/worker/podsworker"

func main() { podsworker.Pods() }
