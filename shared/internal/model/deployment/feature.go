package deployment

import "slices"

// Feature is a part of a deployment that is off unless it is turned on. What has no feature is always there.
type Feature string

// The features.
const (
	Pods   Feature = "pods"
	GitHub Feature = "github"
)

// Features lists them all.
func Features() []Feature { return []Feature{Pods, GitHub} }

// In reports whether a deployment with these features has what belongs to f.
func (f Feature) In(enabled []Feature) bool { return f == "" || slices.Contains(enabled, f) }
