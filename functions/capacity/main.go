// The capacity function accepts requests and launches machines.
package main

import "github.com/fleetwright/fleetwright/shared/worker"

func main() { worker.Capacity() }
