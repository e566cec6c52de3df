package mirror

import (
	"context"
	"strings"

	"github.com/fleetwright/fleetwright/shared/internal/decide/mirror"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
)

// yieldToRival gives the cluster to a Karpenter that is at work though we hold the Lease, and reports whether there is one.
// Its pod alone is no proof, since whoever may create pods could then stop us. Only a Karpenter at work rehashes a pool or a class.
func (r *reconciler) yieldToRival(ctx context.Context, cluster *karpenter.Cluster) (bool, error) {
	if !mirror.IsHashedByKarpenter(cluster) {
		return false, nil
	}
	pods, err := r.client.Karpenters(ctx)
	if err != nil {
		return false, err
	}
	rivals := mirror.Rivals(pods, r.takeover.Namespace)
	if len(rivals) == 0 {
		return false, nil
	}
	if err := r.beginHandback(ctx, strings.Join(rivals, "\n")); err != nil {
		return false, err
	}
	// Without the Lease the handback writes no NodeClaim, which that Karpenter would launch a machine for.
	return true, r.releaseLease(ctx)
}
