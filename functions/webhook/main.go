// The webhook function checks the signatures of GitHub's events, and queues those about jobs.
package main

import "github.com/fleetwright/fleetwright/shared/worker/actions"

func main() { actions.Webhook() }
