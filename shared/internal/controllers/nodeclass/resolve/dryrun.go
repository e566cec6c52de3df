package resolve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
)

// The reasons of a trial launch that fails. The first follows the name of the action.
const (
	authCheckFailed = "AuthCheckFailed"
	launchRefused   = "LaunchRefused"
)

// refusal is EC2's answer to one action of a trial.
type refusal struct {
	action string
	err    error
}

// dryRun asks EC2 whether the class's pools could launch. One sample that passes in one subnet is enough.
func (p *resolution) dryRun(ctx context.Context) (result, error) {
	samples, complete, err := p.samples(ctx)
	if err != nil {
		return result{}, err
	}
	var created []string
	defer func() { p.discard(ctx, created) }()
	var first result
	for _, sample := range samples {
		t, err := p.newTrial(sample)
		if err != nil {
			return failed("InvalidUserData", "%v", err), nil
		}
		if t.template != nil && !slices.Contains(created, t.template.Name) {
			if err := p.Cloud.CreateTemplate(ctx, *t.template); err != nil {
				return p.verdict(t, refusal{"CreateLaunchTemplate", err})
			}
			created = append(created, t.template.Name)
		}
		for _, override := range t.call.Configs[0].Overrides {
			refused := p.dryRunIn(ctx, t, override)
			if f, ok := errors.AsType[*compute.Failure](refused.err); refused.err == nil || ok && f.AboutType() && !complete {
				return ready(""), nil // a launch offers other types too, and its request shows what EC2 says of them
			}
			v, err := p.verdict(t, refused)
			if err != nil {
				return result{}, err
			}
			first = cmp.Or(first, v)
		}
	}
	return first, nil
}

func (p *resolution) dryRunIn(ctx context.Context, t trial, override compute.Override) refusal {
	call, config := t.call, t.call.Configs[0]
	config.Overrides = []compute.Override{override}
	call.Configs = []compute.Config{config}
	if err := untilVisible(ctx, p.class.UID, func() error { return p.Cloud.DryRunFleet(ctx, call) }); err != nil {
		return refusal{"CreateFleet", err}
	}
	return refusal{"RunInstances", untilVisible(ctx, p.class.UID, func() error { return p.Cloud.DryRunInstances(ctx, call, t.groups) })}
}

// verdict makes a result of a refusal that will not pass by itself, and returns any other as an error.
func (p *resolution) verdict(t trial, r refusal) (result, error) {
	f, definite := errors.AsType[*compute.Failure](r.err)
	last, known := p.current(api.ValidationSucceeded)
	switch {
	case !definite, f.Cause == compute.Throttled, f.Cause == compute.TemplateMissing, f.Code == "RequestExpired",
		f.Cause == compute.ProfileNotVisible && t.template != nil,
		f.Cause == compute.Quota && known && last.status == api.True: // the templates that exist go on working
		return result{}, r.err
	case f.Cause == compute.Unauthorized && f.Hint() == "" && p.spec.Role == "":
		return failed(r.action+authCheckFailed, "%s failed: %v (nodeRoles must list the role of the instance profile)", t, r.err), nil
	case f.Cause == compute.Unauthorized:
		return failed(r.action+authCheckFailed, "%s failed: %v", t, r.err), nil
	}
	return failed(launchRefused, "%s failed: %.600v; fix what EC2 names, and it is tried again within a minute", t, r.err), nil
}

func (t trial) String() string {
	if t.Pool == "" {
		return fmt.Sprintf("a trial launch of %s, a stand-in until a pool has a type to launch,", t.InstanceType)
	}
	return fmt.Sprintf("a trial launch of %s %s for pool %q", t.Capacity, t.InstanceType, t.Pool)
}

// discard deletes the trials' templates. One that stays behind has the class's
// ownership tags, and is collected like any other that is unused.
func (p *resolution) discard(ctx context.Context, names []string) {
	for _, name := range names {
		err := untilVisible(ctx, p.class.UID, func() error { return p.Cloud.DeleteNewTemplate(ctx, name) })
		if err != nil && causeOf(err) != compute.TemplateMissing {
			p.errs = append(p.errs, fmt.Errorf("deleting the trial template of class %q: %w", p.class.Name, err))
		}
	}
}
