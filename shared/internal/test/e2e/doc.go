// Package e2e tests Fleetwright as users meet it: messages in, machines and
// events out, with the real handlers on the simulated AWS and a fake clock.
package e2e
