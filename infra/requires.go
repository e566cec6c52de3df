//go:build fleetwright_functions

package infra

// Never compiled. These imports make `go mod tidy` and `go mod vendor`, in a
// module that uses the construct, keep what building the functions needs.
import (
	_ "github.com/fleetwright/fleetwright/functions/capacity"
	_ "github.com/fleetwright/fleetwright/functions/catalog"
	_ "github.com/fleetwright/fleetwright/functions/github"
	_ "github.com/fleetwright/fleetwright/functions/instance"
	_ "github.com/fleetwright/fleetwright/functions/nodeclass"
	_ "github.com/fleetwright/fleetwright/functions/pods"
	_ "github.com/fleetwright/fleetwright/functions/sweep"
	_ "github.com/fleetwright/fleetwright/functions/teardown"
	_ "github.com/fleetwright/fleetwright/functions/watcher"
	_ "github.com/fleetwright/fleetwright/functions/webhook"
)
