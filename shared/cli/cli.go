// Package cli is the entry point of the fleetwright command.
package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/fleetwright/fleetwright/shared/internal/command"
)

// Main runs the process's command line and returns its exit status.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal does not wait for the clean-up
	return command.Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
}
