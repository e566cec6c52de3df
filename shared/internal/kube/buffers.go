package kube

import (
	"context"

	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
)

// Buffers reads the CapacityBuffers and their sources. The CRD is read after them, so that a deletion which has emptied the list is seen.
func (c *Client) Buffers(ctx context.Context) (karpenter.Buffers, error) {
	objects, listErr := ListAll[karpenter.CapacityBuffer](ctx, c, karpenter.CapacityBuffers.Path())
	crd, err := c.CRD(ctx, karpenter.CapacityBuffers)
	if err != nil || crd == nil || crd.DeletionTimestamp != nil {
		return karpenter.Buffers{}, err
	}
	all := karpenter.Buffers{CRD: string(crd.UID), Objects: objects, Sources: map[karpenter.Source]*karpenter.SourceObject{}}
	for _, o := range objects {
		if source := o.Source(); source != (karpenter.Source{}) && all.Sources[source] == nil {
			if all.Sources[source], err = Get[karpenter.SourceObject](ctx, c, source.Path()); err != nil {
				return all, err
			}
		}
	}
	return all, listErr
}
