package karpenter

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/api"
)

// Cluster is what a cluster holds of the served resources.
type Cluster struct {
	// CRDs has no entry for a kind whose definition is missing.
	CRDs    map[api.Kind]*metav1.ObjectMeta
	Objects []*Object
	Claims  []*NodeClaim
}

// Defines reports whether a kind has a CRD that is not being deleted. Otherwise nobody meant to delete its objects.
func (c *Cluster) Defines(kind api.Kind) bool {
	return c.CRDs[kind] != nil && c.CRDs[kind].DeletionTimestamp == nil
}

// Find returns an object, or nil.
func (c *Cluster) Find(kind api.Kind, name string) *Object {
	if i := slices.IndexFunc(c.Objects, func(o *Object) bool { return o.Ref() == api.Ref{Kind: kind, Name: name} }); i >= 0 {
		return c.Objects[i]
	}
	return nil
}

// Live is Find for an object that is not being deleted.
func (c *Cluster) Live(kind api.Kind, name string) *Object {
	if o := c.Find(kind, name); o != nil && o.DeletionTimestamp == nil && c.Defines(kind) {
		return o
	}
	return nil
}

// Count returns how many objects of a kind there are.
func (c *Cluster) Count(kind api.Kind) (n int) {
	for _, o := range c.Objects {
		if o.Ref().Kind == kind {
			n++
		}
	}
	return n
}
