package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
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
	tokenWorks := false
	if d.record("launch", e.awaitReady(ctx, receipts, err)) == OK {
		tokenWorks = d.run(ctx, check{"client-token", e.replay}) == OK
		if t.joins && ctx.Err() == nil {
			d.record("node", e.node(ctx))
		}
		for _, c := range e.machineChecks() {
			d.run(ctx, c)
		}
	}

	cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	ended := e.end(cleanup)
	if e.machine != nil && ended.Status != Fail {
		d.record("ec2-events", e.ec2Events(cleanup))
	}
	if d.record("cleanup", ended) != Fail && tokenWorks && ctx.Err() == nil {
		d.record("late-replay", e.lateReplay(ctx))
	}
}

// machineChecks lists the checks of a ready machine. The last one begins to end it.
func (e *experiment) machineChecks() []check {
	checks := []check{{"tags", e.tags}, {"fleet-answer", e.fleetAnswer}}
	if e.forRunners {
		checks = append(checks, check{"runner-secret", e.runnerSecret})
	}
	return append(checks, check{"bus-out", e.busOut}, check{"bus-in", e.busIn})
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
	return outcome(Fail, "%s", brief(err)).fix("run `fleetwright events request %s`, and look up the reason in docs/reference/reasons.md", e.name)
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

// fleetAnswer compares the claim, which the workers made of CreateFleet's answer, with the instance. It finds the
// instance by the launch's tag, as the workers do when that answer is lost.
func (e *experiment) fleetAnswer(ctx context.Context) Result {
	var found *compute.Instance
	err := within(ctx, visibleWithin, func() (bool, error) {
		instances, err := e.cloud.Launched(ctx, e.launch.ID)
		if i := slices.IndexFunc(instances, func(i compute.Instance) bool { return i.ID == e.machine.ID }); i >= 0 {
			found = &instances[i]
		}
		return found != nil, err
	})
	if err != nil {
		return unchecked("ec2:DescribeInstances", err)
	}
	if found == nil {
		return outcome(Fail, "EC2 does not find %s by its launch's tag", e.machine.ID).
			fix("look for a policy or a tool that removes tags, else report this; a launch whose answer is lost could be repeated")
	}
	labels := e.machine.Labels
	recorded := compute.LaunchedInstance{
		ID: e.machine.ID, Spot: labels[requirement.CapacityType] == string(compute.Spot),
		Override: compute.Override{InstanceType: labels[requirement.InstanceType], Subnet: e.machine.Subnet, Zone: e.machine.Zone(), Image: labels[api.LabelImageID]},
	}
	if recorded != found.LaunchedInstance {
		return outcome(Fail, "the workers recorded %s, and EC2 shows %s", describe(recorded), describe(found.LaunchedInstance)).
			fix("report this; labels, prices and drift all go by what was recorded")
	}
	return outcome(OK, "EC2 finds the machine by its launch's tag, and shows what the workers recorded: %s", describe(recorded))
}

func describe(i compute.LaunchedInstance) string {
	market := compute.MarketOnDemand
	if i.Spot {
		market = compute.MarketSpot
	}
	return fmt.Sprintf("%s %s from %s in %s of %s", market, i.InstanceType, i.Image, i.Subnet, i.Zone)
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

// within polls until check is done or fails. Running out of time is not an error: the caller judges what it last saw.
func within(ctx context.Context, limit time.Duration, check func() (bool, error)) error {
	end := time.Now().Add(limit)
	return feed.Poll(ctx, func() (bool, error) {
		done, err := check()
		return done || time.Now().After(end), err
	})
}
