// The catalog function stores instance types, offerings and prices.
package main

import "github.com/fleetwright/fleetwright/shared/worker"

func main() { worker.Catalog() }
