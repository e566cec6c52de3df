package doctor

import (
	"context"
	"errors"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store/feed"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// end ends all that the experiment launched, and waits until EC2 shows nothing of it.
func (e *experiment) end(ctx context.Context) Result {
	if err := errors.Join(e.endDuplicates(ctx), e.endRequest(ctx)); err != nil {
		return e.stillRunning(err)
	}
	var left []string
	err := within(ctx, 3*visibleWithin, func() (bool, error) {
		parts, err := e.cloud.PartsTagged(ctx, state.DiagnosticTag, e.name)
		left = idsOf(parts)
		return len(left) == 0, err
	})
	switch {
	case err != nil:
		return unchecked("ec2:DescribeVolumes and ec2:DescribeNetworkInterfaces", err)
	case len(left) > 0:
		return outcome(Fail, "%s outlived the machine", some(left)).
			fix("delete them; the image or the launch template turns off DeleteOnTermination")
	}
	return outcome(OK, "no machine, volume or interface is left")
}

func (e *experiment) stillRunning(err error) Result {
	return outcome(Fail, "a machine may still be running: %s", brief(err)).
		fix("run `fleetwright delete request %s --wait`, and terminate any instance that has the tag %s=%[1]s", e.name, state.DiagnosticTag)
}

// endDuplicates terminates what a replay launched. The workers would too, as orphans, but only at their next comparison.
func (e *experiment) endDuplicates(ctx context.Context) error {
	if !e.replayed {
		return nil
	}
	// The replay's answer may have been lost.
	launched, err := e.cloud.Launched(ctx, e.launch.ID)
	if err != nil && !denied(err) {
		return err
	}
	for _, instance := range launched {
		if instance.ID != e.machine.ID {
			e.duplicates = appendNew(e.duplicates, instance.ID)
		}
	}
	return feed.Poll(ctx, func() (bool, error) {
		if _, err := e.cloud.Terminate(ctx, e.duplicates); err != nil {
			return false, err
		}
		instances, err := e.cloud.Instances(ctx, e.duplicates)
		alive := slices.ContainsFunc(instances, func(i compute.Instance) bool { return i.State != compute.Terminated })
		return len(instances) == len(e.duplicates) && !alive, err
	})
}

// endRequest deletes the request, which also stops one that is still on its queue. Each
// machine is signalled done, so that it does not wait out its pool's grace period.
func (e *experiment) endRequest(ctx context.Context) error {
	if _, err := e.client.Send(ctx, &api.Delete{Target: e.request.Ref()}); err != nil {
		return err
	}
	signalled := map[string]bool{}
	return feed.Poll(ctx, func() (bool, error) {
		request, err := e.storedRequest(ctx)
		if err != nil || request == nil || !request.Deleting() {
			return false, err
		}
		claims, err := e.store.ClaimsOf(ctx, request)
		if err != nil {
			return false, err
		}
		for _, c := range claims {
			if !signalled[c.ID] {
				signalled[c.ID] = true
				if _, err := e.client.Send(ctx, &api.Signal{Spec: api.SignalSpec{InstanceID: c.ID, State: api.SignalDone}}); err != nil {
					return false, err
				}
			}
		}
		return !request.Visible(), nil
	})
}
