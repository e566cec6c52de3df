// The sweep function finds what is due, and compares EC2 with the table.
package main

import "github.com/fleetwright/fleetwright/shared/worker"

func main() { worker.Sweep() }
