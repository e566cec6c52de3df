package resolve

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/userdata"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// validFor is how long a passed permission check is trusted while its inputs stay the same.
const validFor = 30 * time.Minute

// validate checks that a launch from the resolved status could work.
func (p *resolution) validate(ctx context.Context) (result, error) {
	if p.class.Cluster == nil {
		if p.clusterErr != nil {
			return result{}, p.clusterErr
		}
		if amifamily.Of(p.spec) != api.Custom {
			return failed("ClusterCIDRResolutionFailed", "%s boot data joins a cluster, but %s", amifamily.Of(p.spec), p.noCluster()), nil
		}
	}
	if v, blocked := p.blocked(); blocked {
		return v, nil
	}
	trial, err := p.newTrial(p.standIn())
	switch {
	case errors.Is(err, userdata.ErrTooLarge):
		return failed("UserDataSizeLimitExceeded", "%v", err), nil
	case err != nil:
		return failed("InvalidUserData", "%v", err), nil
	}

	key, last := p.trialKey(trial), p.class.Validated
	if last.Key == key && p.now.Sub(last.At) < validFor {
		return ready(""), nil
	}
	v, err := p.check(ctx)
	switch {
	case err != nil, p.ReadOnly:
	case v.status == api.True:
		p.class.Validated = state.Validation{Key: key, At: p.now}
	default:
		p.class.Validated = state.Validation{Key: p.lineage()}
	}
	return v, err
}

// blocked mirrors the earlier conditions, if one of them is not True.
func (p *resolution) blocked() (result, bool) {
	for _, status := range []api.ConditionStatus{api.False, api.Unknown} {
		var names []string
		for _, name := range p.done {
			if p.status.Conditions.Get(name).Status == status {
				names = append(names, name)
			}
		}
		if len(names) > 0 {
			return result{status, "DependenciesNotReady", "waiting for " + strings.Join(names, ", ")}, true
		}
	}
	return result{}, false
}

func (p *resolution) check(ctx context.Context) (result, error) {
	if name := p.spec.InstanceProfile; name != "" {
		// To EC2, a profile that does not exist looks like one that is not visible yet.
		// Launching does not need the right to read it, so neither does this check.
		switch err := p.Cloud.FindProfile(ctx, name); {
		case errors.Is(err, compute.ErrNotFound):
			return failed("InstanceProfileNotFound", "IAM has no instance profile %q; create it, or change spec.instanceProfile", name), nil
		case err != nil && causeOf(err) != compute.Unauthorized:
			return result{}, err
		}
	}
	if !p.ReadOnly {
		return p.dryRun(ctx)
	}
	if v, ok := p.current(api.ValidationSucceeded); ok && (v.reason == launchRefused || strings.HasSuffix(v.reason, authCheckFailed)) {
		return v, nil
	}
	return ready(""), nil
}
