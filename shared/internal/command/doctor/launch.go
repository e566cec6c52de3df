package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/client"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store/feed"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// visibleWithin is how long EC2's listings are given to catch up.
const visibleWithin = time.Minute

// experiment is a Trial under way.
type experiment struct {
	*Doctor
	*Trial
	name string

	// machine and launch are set once the machine is ready.
	machine *state.NodeClaim
	launch  *state.Launch
	// replayed is set once a replay may have reached EC2, and duplicates holds the machines that it should not have made.
	replayed   bool
	duplicates []string
}

// Launch has the workers launch a machine, tests what the promises assume of EC2, and ends the machine, even once ctx has ended.
func (d *Doctor) Launch(ctx context.Context, t *Trial) {
	e := &experiment{Doctor: d, Trial: t, name: t.request.Metadata.Name}
	receipts, err := d.client.Send(ctx, t.request)
	if denied(err) {
		d.record("launch", outcome(Fail, "these credentials may not send a request").fix("allow them sqs:SendMessage on the capacity queue"))
		return
	}
	if d.record("launch", e.awaitReady(ctx, receipts, err)) == OK {
		d.run(ctx, check{"client-token", e.replay})
		d.run(ctx, check{"tags", e.tags})
		if t.forRunners {
			d.run(ctx, check{"runner-secret", e.runnerSecret})
		}
	}

	cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	ended := e.end(cleanup)
	if e.machine != nil && ended.Status != Fail {
		d.record("ec2-events", e.events(cleanup))
	}
	d.record("cleanup", ended)
}

func (e *experiment) awaitReady(ctx context.Context, receipts []client.Receipt, err error) Result {
	start := time.Now()
	waiting, cancel := context.WithTimeout(ctx, e.timeout)
	defer cancel()
	last := client.Progress{Reason: "Sent"}
	if err == nil {
		err = e.client.Wait(waiting, receipts, func(p client.Progress) { last = p })
	}
	if err == nil {
		err = e.load(ctx)
	}
	switch {
	case ctx.Err() != nil:
		return outcome(Skip, "interrupted")
	case err == nil:
		return outcome(OK, "%s, a %s in %s, was ready after %s",
			e.machine.ID, e.machine.Labels[requirement.InstanceType], e.machine.Zone(), time.Since(start).Round(time.Second))
	case waiting.Err() != nil:
		err = fmt.Errorf("no machine was ready after %s: %s: %s", e.timeout, last.Reason, last.Message)
	}
	return outcome(Fail, "%s", brief(err)).fix("run `fleetwright events request %s`, and look up the reason in docs/guides/operating.md", e.name)
}

func (e *experiment) storedRequest(ctx context.Context) (*state.Request, error) {
	found, err := e.store.Requests(ctx, e.name)
	return found[e.name], err
}

// load reads the ready machine's claim, and the launch that made it.
func (e *experiment) load(ctx context.Context) error {
	request, err := e.storedRequest(ctx)
	if err != nil {
		return err
	}
	claims, err := e.store.ClaimsOf(ctx, request)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(claims, (*state.NodeClaim).Active)
	if i < 0 {
		return errors.New("the machine ended as soon as it was ready")
	}
	launches, err := e.store.Launches(ctx, claims[i].Launch)
	e.machine, e.launch = claims[i], launches[claims[i].Launch]
	if err == nil && e.launch == nil {
		return errors.New("the machine has no stored launch")
	}
	return err
}

// replay repeats the workers' CreateFleet call, as a worker does that lost the answer.
func (e *experiment) replay(ctx context.Context) Result {
	const report = "do not rely on launches happening once in this region, and report this with the line above"
	if ctx.Err() != nil {
		return Result{}
	}
	// An interrupt must not lose the answer, which may name a second machine.
	calling, cancel := context.WithTimeout(context.WithoutCancel(ctx), checkTimeout)
	defer cancel()
	result, err := e.cloud.CreateFleet(calling, e.launch.Call)
	e.replayed = causeOf(err) == ""
	same := false
	for _, instance := range result.Instances {
		if instance.ID == e.machine.ID {
			same = true
		} else {
			e.duplicates = append(e.duplicates, instance.ID)
		}
	}
	switch {
	case denied(err):
		return unchecked("ec2:CreateFleet", err).fix("allow them ec2:CreateFleet, ec2:RunInstances, ec2:CreateTags, and iam:PassRole on the node role")
	case strings.HasPrefix(codeOf(err), "Idempotent"):
		return outcome(Fail, "EC2 refused the replayed token: %s", brief(err)).
			fix("report this; launches stay single, but one whose answer is lost takes 40 minutes to settle")
	case err != nil:
		return unchecked("ec2:CreateFleet", err)
	case len(e.duplicates) > 0:
		return outcome(Fail, "the replayed token launched a second machine, %s", some(e.duplicates)).fix(report)
	case !same:
		return outcome(Fail, "the replayed token returned no machine, instead of %s", e.machine.ID).fix(report)
	}
	return outcome(OK, "the replayed token returned %s again, and launched nothing", e.machine.ID)
}

func (e *experiment) tags(ctx context.Context) Result {
	var parts compute.Parts
	var untagged []string
	err := within(ctx, visibleWithin, func() (done bool, err error) {
		parts, err = e.cloud.PartsOf(ctx, e.machine.ID)
		untagged = lacking(parts, e.launch.Call.Tags)
		return len(untagged) == 0, err
	})
	switch {
	case err != nil:
		return unchecked("ec2:DescribeVolumes and ec2:DescribeNetworkInterfaces", err)
	case len(untagged) > 0:
		return outcome(Fail, "%s", strings.Join(untagged, "; ")).
			fix("look for a policy or a tool that removes tags, else report this; cost reports and retagging miss what has none")
	}
	return outcome(OK, "all %d tags are on %s", len(e.launch.Call.Tags), strings.Join(idsOf(parts), ", "))
}

// lacking says, for each part that is missing or lacks some of the tags, what is wrong.
func lacking(parts compute.Parts, want map[string]string) (problems []string) {
	if len(parts.Volumes) == 0 || len(parts.Interfaces) == 0 {
		return []string{"EC2 does not list the machine's volume and interface"}
	}
	for _, part := range slices.Concat(parts.Volumes, parts.Interfaces) {
		missing := slices.DeleteFunc(slices.Sorted(maps.Keys(want)), func(key string) bool {
			value, has := part.Tags[key]
			return has && value == want[key]
		})
		if len(missing) > 0 {
			problems = append(problems, part.ID+" lacks the tags "+some(missing))
		}
	}
	return problems
}

func idsOf(parts compute.Parts) (ids []string) {
	for _, part := range slices.Concat(parts.Volumes, parts.Interfaces) {
		ids = append(ids, part.ID)
	}
	return ids
}

func (e *experiment) events(ctx context.Context) Result {
	request, err := e.storedRequest(ctx)
	switch {
	case err != nil:
		return unchecked("dynamodb:BatchGetItem", err)
	case len(request.StateEvents) == 0:
		return outcome(Fail, "none of EC2's events about %s reached the workers, so Spot warnings will not either", e.machine.ID).
			fix("enable the rule %s-state-changes on the default bus, and check the instance queue's policy", e.deployment.Prefix())
	}
	return outcome(OK, "the workers received %v", request.StateEvents)
}

// within polls until check is done or fails. Running out of time is not an error: the caller judges what it last saw.
func within(ctx context.Context, limit time.Duration, check func() (bool, error)) error {
	end := time.Now().Add(limit)
	return feed.Poll(ctx, func() (bool, error) {
		done, err := check()
		return done || time.Now().After(end), err
	})
}
