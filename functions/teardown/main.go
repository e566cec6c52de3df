// The teardown function removes what the deployment made when its stack is deleted.
package main

import "github.com/fleetwright/fleetwright/shared/worker"

func main() { worker.Teardown() }
