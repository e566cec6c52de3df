// The watcher function watches the cluster, and tells the pods function when it has changed.
package main

import "github.com/fleetwright/fleetwright/shared/worker/podsworker"

func main() { podsworker.Watcher() }
