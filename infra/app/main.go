// The app is what `cdk deploy` runs from the repository's root: one stack and
// its guard, configured by the context keys in docs/reference/deployment.md.
package main

import (
	"fmt"
	"os"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/jsii-runtime-go"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "fleetwright:", err)
		os.Exit(1)
	}
}

func run() error {
	defer jsii.Close()
	app := awscdk.NewApp(nil)
	if _, err := newStack(app); err != nil {
		return err
	}
	app.Synth(nil)
	return nil
}
