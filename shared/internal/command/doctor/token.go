package doctor

import (
	"context"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/fleetwright/fleetwright/shared/internal/aws/retry"
)

const reportToken = "do not rely on launches happening once in this region, and report this with the line above"

// repeatCall repeats the workers' CreateFleet call, as a worker does that lost the answer. It reports whether EC2 named the same machine.
func (e *experiment) repeatCall(ctx context.Context) (same bool, _ error) {
	// An interrupt must not lose the answer, which may name a second machine.
	calling, cancel := context.WithTimeout(context.WithoutCancel(ctx), checkTimeout)
	defer cancel()
	result, err := e.cloud.CreateFleet(calling, e.launch.Call)
	e.replayed = causeOf(err) == ""
	for _, instance := range result.Instances {
		if instance.ID == e.machine.ID {
			same = true
		} else {
			e.duplicates = append(e.duplicates, instance.ID)
		}
	}
	return same, err
}

// replay tests the client token while its machine runs.
func (e *experiment) replay(ctx context.Context) Result {
	if ctx.Err() != nil {
		return Result{}
	}
	switch same, err := e.repeatCall(ctx); {
	case denied(err):
		return unchecked("ec2:CreateFleet", err).fix("allow them ec2:CreateFleet, ec2:RunInstances, ec2:CreateTags, and iam:PassRole on the node role")
	case strings.HasPrefix(codeOf(err), "Idempotent"):
		return outcome(Fail, "EC2 refused the replayed token: %s", brief(err)).
			fix("report this; launches stay single, but one whose answer is lost takes 40 minutes to settle")
	case err != nil:
		return unchecked("ec2:CreateFleet", err)
	case len(e.duplicates) > 0:
		return outcome(Fail, "the replayed token launched a second machine, %s", some(e.duplicates)).fix(reportToken)
	case !same:
		return outcome(Fail, "the replayed token returned no machine, instead of %s", e.machine.ID).fix(reportToken)
	}
	return outcome(OK, "the replayed token returned %s again, and launched nothing", e.machine.ID)
}

// lateReplay tests the client token once its machine is terminated, and ends any machine that this launches.
func (e *experiment) lateReplay(ctx context.Context) Result {
	if retry.Sleep(ctx, time.Until(e.launch.Created.Add(e.ReplayAfter))) != nil {
		return outcome(Skip, "interrupted")
	}
	age := duration.HumanDuration(max(time.Since(e.launch.Created), 0))
	same, err := e.repeatCall(ctx)
	cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	if err := e.endDuplicates(cleanup); err != nil {
		return e.stillRunning(err)
	}
	switch {
	case len(e.duplicates) > 0:
		return outcome(Fail, "%s after the launch, the replayed token launched a second machine, %s, which is now terminated", age, some(e.duplicates)).fix(reportToken)
	case codeOf(err) == "IdempotentInstanceTerminated":
		return outcome(OK, "%s after the launch, EC2 refused the token of the terminated machine, and launched nothing", age)
	case err != nil:
		return unchecked("ec2:CreateFleet", err)
	case !same:
		return outcome(Warn, "%s after the launch, the replayed token returned no machine, so EC2 may have forgotten it", age).fix("report this")
	}
	return outcome(OK, "%s after the launch, the replayed token returned the terminated machine, and launched nothing", age)
}
