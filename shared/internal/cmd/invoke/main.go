// Invoke is `make invoke`: it runs the function FUNCTION with the event in the file EVENT under SAM, against a sandbox.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/fleetwright/fleetwright/shared/internal/test/conformance"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "invoke:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	root, err := os.Getwd()
	if err != nil {
		return err
	}
	return conformance.Invocation{Function: os.Getenv("FUNCTION"), Event: os.Getenv("EVENT"), Root: root, Out: os.Stdout, Log: os.Stderr}.Run(ctx)
}
