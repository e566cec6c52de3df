package compute

import "github.com/fleetwright/fleetwright/shared/internal/model/tags"

// Part is a volume or a network interface.
type Part struct {
	ID   string
	Tags tags.Set
}

// Parts are what EC2 makes beside an instance.
type Parts struct{ Volumes, Interfaces []Part }
