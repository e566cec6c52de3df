// Package launch runs the protocol that makes a launch happen once: Intent,
// Call, Record. Any worker can take over a launch between any two steps.
package launch

import (
	"context"
	"sync"

	"golang.org/x/sync/singleflight"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/launchtemplate"
)

// Cloud is what a launch needs of EC2.
type Cloud interface {
	// CreateFleet makes one attempt. Its error is a *compute.Failure only if that attempt did nothing.
	CreateFleet(ctx context.Context, call compute.Call) (compute.Result, error)
	// CreateTemplate succeeds if the template is there already.
	CreateTemplate(ctx context.Context, t launchtemplate.Template) error
	// Launched lists the instances that carry a launch's tag, terminated ones included.
	Launched(ctx context.Context, launchID string) ([]compute.Instance, error)
}

// Launcher is what a process remembers between invocations: which templates exist, and how fast it may call EC2.
type Launcher struct {
	cloud     Cloud
	limiter   *limiter
	templates sync.Map // the names of those that exist
	creating  singleflight.Group
}

// New returns a launcher.
func New(cloud Cloud) *Launcher { return &Launcher{cloud: cloud, limiter: newLimiter()} }
