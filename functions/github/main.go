// The github function requests, registers and removes the runners of GitHub Actions jobs.
package main

import "github.com/fleetwright/fleetwright/shared/worker/actions"

func main() { actions.GitHub() }
