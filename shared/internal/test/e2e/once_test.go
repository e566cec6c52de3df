package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

// deliverTogether has as many workers as it takes empty the capacity queue at once, a few messages each.
func (w world) deliverTogether(batchSize int) {
	var workers sync.WaitGroup
	slow := func(_ context.Context, _ awssim.Call, serve func() *http.Response) (*http.Response, error) {
		time.Sleep(time.Millisecond) // so that all of them read before any writes
		return serve(), nil
	}
	for {
		batch := w.Cloud.SQS.Take(w.Deployment.QueueName(deployment.CapacityQueue), batchSize)
		if len(batch.Messages) == 0 {
			break
		}
		p := sandbox.Process{Function: sandbox.Function("capacity"), Config: w.Config("capacity", slow), Deployment: w.Deployment}
		workers.Go(func() {
			response, err := p.Handle(w.T.Context(), batch.Event)
			w.Cloud.SQS.Finish(batch, response, err)
		})
	}
	workers.Wait()
}

func (w world) tokens() (tokens []string) {
	for _, call := range w.Calls("capacity", "CreateFleet") {
		tokens = append(tokens, fleetValues(call, "ClientToken")...)
	}
	return tokens
}

func loseReply(_ awssim.Call, serve func() *http.Response) (*http.Response, error) {
	return nil, errors.Join(io.ErrUnexpectedEOF, serve().Body.Close())
}

func throttle(call awssim.Call, _ func() *http.Response) (*http.Response, error) {
	return awssim.Throttle(call), nil
}

func TestACrashAfterCreateFleetAndTwoRedeliveriesGiveOneMachine(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool())
		w.crashAfter("CreateFleet")
		w.apply(request("job"))
		want(t, "the number of claims after the crash", len(w.claims()), 0)

		queue := w.Deployment.QueueName(deployment.CapacityQueue)
		held := w.Queued(deployment.CapacityQueue)[0]
		w.Cloud.SQS.Duplicate(queue, held, 0)
		w.Cloud.SQS.Duplicate(queue, held, 0)
		w.deliverTogether(1)
		w.Advance(15 * time.Second)
		w.wantMachines(1, 1)
		want(t, "the request's machine", w.wantFilled("job")[0], w.live()[0].ID)
	})
}

func TestALostReplyIsReplayedWithItsToken(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool())
		w.on("CreateFleet", func(call awssim.Call, serve func() *http.Response) (*http.Response, error) {
			w.Intercept = nil
			return loseReply(call, serve)
		})
		w.apply(request("job", "count: 3"))
		w.wantMachines(3, 3)
		if tokens := w.tokens(); len(tokens) != 2 || tokens[0] != tokens[1] {
			t.Errorf("the tokens are %v, want one, twice", tokens)
		}
	})
}

func TestARefusalAfterALostReplyIsNoOutcome(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool())
		w.on("CreateFleet", func(call awssim.Call, serve func() *http.Response) (*http.Response, error) {
			w.on("CreateFleet", throttle)
			return loseReply(call, serve)
		})
		w.apply(request("job"))
		w.Advance(28 * time.Minute)
		w.wantRequest("job", api.Pending, "Launching")
		want(t, "the number of tokens", len(slices.Compact(w.tokens())), 1)

		w.Advance(3 * time.Minute)
		calls := len(w.tokens())
		w.Advance(11 * time.Minute)
		want(t, "the number of calls once the token is no longer trusted", len(w.tokens()), calls)
		want(t, "the machine that was found by its tag", w.wantFilled("job")[0], w.live()[0].ID)
		w.wantMachines(1, 1)
	})
}

func TestMachinesOfADeletedRequestsOpenLaunchAreEnded(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool())
		w.on("CreateFleet", loseReply)
		w.apply(request("job"))
		w.apply(deletion(api.KindRequest, "job"), deletion(api.KindNodePool, "default"), deletion(api.KindNodeClass, "default"))
		wantCondition(t, w.class("default").Status.Conditions, api.Terminating, api.True, "WaitingOnNodeClaimTermination", "open launch")
		w.Intercept = nil
		w.Advance(3 * time.Minute)
		w.wantMachines(0, 1)
		w.wantNothingLeft()
	})
}

func TestAMachineThatDescribeDoesNotShowYetIsNotGone(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool())
		w.Cloud.EC2.Configure(func(s *ec2sim.Settings) { s.InstanceDelay = 8 * time.Minute })
		w.apply(request("kept"), request("dropped"))
		w.apply(deletion(api.KindRequest, "dropped"))
		w.Advance(7 * time.Minute)
		want(t, "the number of claims", len(w.claims()), 2)
		w.Advance(5 * time.Minute)
		w.wantMachines(1, 2)
		want(t, "privateIP", w.claim(w.wantFilled("kept")[0]).Status.PrivateIP, w.live()[0].PrivateIP.String())
	})
}

func TestFailingLaunchesMakeNoMoreTemplatesThanOne(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool())
		w.on("CreateFleet", func(call awssim.Call, _ func() *http.Response) (*http.Response, error) {
			return awssim.Refusal(call, http.StatusBadRequest, "PendingVerification", "the account is being verified"), nil
		})
		small := "requirements: [{key: karpenter.k8s.aws/instance-family, operator: In, values: [m5]}]"
		w.apply(request("first", small))
		templates := len(w.templates())
		for i := range 100 {
			w.send(request(fmt.Sprint("job-", i), small, fmt.Sprintf("tags: {job: j%d}", i)))
		}
		for len(w.tokens()) < 1000 {
			w.Restart()
			w.Advance(time.Minute)
		}
		want(t, "the number of templates", len(w.templates()), templates)
		w.wantRequest("first", api.Pending, "LaunchFailed", "PendingVerification")
	})
}

func TestATemplateThatSomeoneDeletedIsMadeAgain(t *testing.T) {
	scenario(t, func(_ *testing.T, w world) {
		w.apply(class(), pool(), request("first"))
		for _, template := range w.templates() {
			w.Cloud.EC2.Remove(template.ID)
		}
		w.apply(request("second"))
		w.wantFilled("second")
	})
}

func TestOnlyProvableOrphansAreTerminated(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(), request("job"))
		stray := func(deployment, launch string) string {
			return must(w.Cloud.EC2.LaunchForeign(ec2sim.Foreign{Tags: ec2sim.Tags{tags.Deployment: deployment, tags.Launch: launch}}))
		}
		closed := w.live()[0].Token
		orphan, unknown, theirs := stray("demo", closed), stray("demo", "from-another-table"), stray("other", closed)
		w.Advance(25 * time.Minute)
		for id, live := range map[string]bool{orphan: false, unknown: true, theirs: true, w.wantFilled("job")[0]: true} {
			machine, _ := w.Cloud.EC2.Instance(id)
			want(t, "whether "+id+" is live", machine.Live(), live)
		}
		if reports := details[api.Stray](w, api.InstanceUnknown); len(reports) != 1 || reports[0].InstanceID != unknown {
			t.Errorf("reported %v, want %s once", reports, unknown)
		}
	})
}

func TestTheSweepCollectsWhatNoMachineOrSpecNeeds(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.Cloud.IAM.AddRole("next-role")
		w.apply(class(), pool(), request("old"))
		held, profile := w.live()[0].Template, w.profiles()[0]
		w.apply(class("role: next-role"))
		w.apply(request("new"))
		current := w.live()[1].Template
		w.apply(deletion(api.KindRequest, "new"))
		exists := func(name string) bool {
			return slices.Contains(w.profiles(), name) || slices.ContainsFunc(w.templates(), func(t ec2sim.Template) bool { return t.Name == name })
		}
		w.Advance(25 * time.Minute)
		want(t, "whether a machine's template and profile, and the spec's template, are kept", exists(held) && exists(profile) && exists(current), true)

		w.apply(deletion(api.KindRequest, "old"))
		w.Advance(11 * time.Minute)
		want(t, "whether the outdated template or profile is left", exists(held) || exists(profile), false)
		want(t, "whether the spec's template is kept", exists(current), true)
	})
}

func TestEventsThatCouldNotBeSentGoOutLater(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool())
		w.on("PutEvents", throttle)
		w.apply(request("job"))
		want(t, "the number of Fulfilled events", len(w.Events(api.RequestFulfilled)), 0)
		w.Intercept = nil
		w.Advance(5 * time.Minute)
		want(t, "the number of Fulfilled events", len(w.Events(api.RequestFulfilled)), 1)
	})
}
