package compute

import "time"

// Resource is a launch template or an instance profile that the deployment made.
type Resource struct {
	Name    string
	Created time.Time
}
