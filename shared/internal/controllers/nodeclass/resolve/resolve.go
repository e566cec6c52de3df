// Package resolve works out a class's status from what is in the account, so
// that a launch has nothing left to look up.
package resolve

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/retry"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/model/backoff"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/condition"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/launchtemplate"
	"github.com/fleetwright/fleetwright/shared/internal/model/userdata"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Cloud is what resolving needs of AWS. A lookup by name returns compute.ErrNotFound
// for what does not exist, and a definite refusal holds a *compute.Failure.
type Cloud interface {
	Cluster(ctx context.Context) (userdata.Cluster, error)
	Subnets(ctx context.Context, s compute.Selector) ([]compute.Subnet, error)
	SecurityGroups(ctx context.Context, s compute.Selector) ([]compute.SecurityGroup, error)
	Images(ctx context.Context, s compute.Selector) ([]compute.Image, error)
	Reservations(ctx context.Context, s compute.Selector) ([]api.Reservation, error)
	PlacementGroup(ctx context.Context, s api.PlacementGroupSelector) (api.PlacementGroup, error)
	// Parameters leaves out those that do not exist.
	Parameters(ctx context.Context, names []string) (map[string]string, error)
	LatestTemplate(ctx context.Context, name string) (compute.ExistingTemplate, error)
	FindProfile(ctx context.Context, name string) error
	// FindRole is called only when ReadOnly, so the workers need no right to it.
	FindRole(ctx context.Context, name string) error

	// EnsureProfile can be repeated. It returns compute.ErrNotFound if the role does not exist.
	EnsureProfile(ctx context.Context, name, role, class, classUID string) error
	CreateTemplate(ctx context.Context, t launchtemplate.Template) error
	// DeleteNewTemplate fails with compute.TemplateMissing while EC2 does not show the template.
	DeleteNewTemplate(ctx context.Context, name string) error
	DryRunFleet(ctx context.Context, call compute.Call) error
	DryRunInstances(ctx context.Context, call compute.Call, groups []string) error
}

// Resolver resolves the classes of one deployment.
type Resolver struct {
	Cloud      Cloud
	Deployment deployment.Deployment
	// ReadOnly makes no call that changes anything: a managed profile's name is
	// predicted, and the permission check is left out.
	ReadOnly bool
	// Planner, if set, lets the trial launch use what the class's pools would launch.
	Planner func(context.Context, *state.CatalogPointer) (*provisioning.Planner, error)
}

// Class brings a class's Status, Cluster and Validated up to date, as if it had no pools. Every step runs,
// whatever happens to the others. A step that gets no answer from AWS keeps its
// list and its condition, and its error is among those returned.
func (r Resolver) Class(ctx context.Context, class *state.Class, now time.Time) error {
	return r.begin(state.NewTxn(nil, now), class).all(ctx)
}

func (r Resolver) begin(tx *state.Txn, class *state.Class) *resolution {
	return &resolution{Resolver: r, tx: tx, class: class, spec: &class.Spec, status: &class.Status, now: tx.Now}
}

func (p *resolution) all(ctx context.Context) error {
	p.findCluster(ctx)
	p.runners(ctx)
	steps := []struct {
		condition string
		run       func(context.Context) (result, error)
	}{
		{api.AMIsReady, p.images},
		{api.CapacityReservationsReady, p.reservations},
		{api.PlacementGroupReady, p.placementGroup},
		{api.SubnetsReady, p.subnets},
		{api.SecurityGroupsReady, p.securityGroups},
		{api.InstanceProfileReady, p.profile},
		{api.ValidationSucceeded, p.validate},
	}
	for _, step := range steps {
		v, err := step.run(ctx)
		if err != nil {
			v = p.onError(step.condition, err)
		}
		c := api.Condition{Type: step.condition, Status: v.status, Reason: v.reason, Message: v.message}
		if c.Status == api.True {
			c.Reason = c.Type
		}
		p.set(c)
		p.done = append(p.done, step.condition)
	}
	p.set(condition.Ready(p.status.Conditions, p.class.Generation, p.done...))
	return errors.Join(p.errs...)
}

// resolution is one resolution of one class. Its steps replace the status's lists and
// never edit them, since the caller may hold the old ones to compare.
type resolution struct {
	Resolver
	// tx is where the class's pools are read from.
	tx     *state.Txn
	class  *state.Class
	spec   *api.NodeClassSpec
	status *api.NodeClassStatus
	now    time.Time

	// clusterErr is why the cluster could not be described this time.
	clusterErr error
	// vpc is that of the subnets, if they were found in one.
	vpc string
	// done lists the conditions that have been set.
	done []string
	errs []error
}

// result is what a step found.
type result struct {
	status          api.ConditionStatus
	reason, message string
}

// ready is a good result. Its note, which may be empty, becomes the condition's message.
func ready(note string) result { return result{status: api.True, message: note} }

func failed(reason, format string, args ...any) result {
	return result{api.False, reason, fmt.Sprintf(format, args...)}
}

func (p *resolution) set(c api.Condition) {
	p.status.Conditions = condition.Set(p.status.Conditions, c, p.class.Generation, p.now)
}

// current returns the result already reached at this generation, if there is one.
func (p *resolution) current(conditionType string) (result, bool) {
	c := p.status.Conditions.Get(conditionType)
	return result{c.Status, c.Reason, c.Message}, c.Status != api.Unknown && c.ObservedGeneration == p.class.Generation
}

// onError notes a step's error, and returns what its condition says meanwhile.
func (p *resolution) onError(conditionType string, err error) result {
	if !errors.Is(err, p.clusterErr) {
		p.errs = append(p.errs, fmt.Errorf("checking %s of class %q: %w", conditionType, p.class.Name, err))
	}
	if v, ok := p.current(conditionType); ok {
		return v
	}
	if causeOf(err) == compute.Unauthorized {
		return result{api.Unknown, string(compute.Unauthorized), err.Error()}
	}
	return result{api.Unknown, "AwaitingReconciliation", err.Error() + "; this is tried again automatically"}
}

func causeOf(err error) compute.Cause {
	if failure, ok := errors.AsType[*compute.Failure](err); ok {
		return failure.Cause
	}
	return ""
}

var visibilityBackoff = backoff.Policy{Base: 500 * time.Millisecond, Cap: 4 * time.Second}

// untilVisible repeats a call for about ten seconds while AWS has not caught up
// with a template or a profile that was just made.
func untilVisible(ctx context.Context, name string, call func() error) error {
	const retries = 4
	for n := 0; ; n++ {
		err := call()
		if cause := causeOf(err); cause != compute.TemplateMissing && cause != compute.ProfileNotVisible || n == retries {
			return err
		}
		if retry.Sleep(ctx, visibilityBackoff.Delay(n, name)) != nil {
			return err
		}
	}
}
