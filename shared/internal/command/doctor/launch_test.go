package doctor_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/command/doctor"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/eventsim"
)

// launch runs a trial in the pool "default" while the workers serve it.
func (p *patient) launch(ctx context.Context) {
	d := p.doctor()
	trial, err := d.Estimate(p.T.Context(), "default", 5*time.Minute)
	if err != nil {
		p.T.Fatal(err)
	}
	trial.ReplayAfter = p.replayAfter
	done := make(chan struct{})
	go func() {
		defer close(done)
		d.Launch(ctx, trial)
	}()
	for {
		select {
		case <-done:
			return
		default:
			p.Advance(time.Second)
		}
	}
}

func (p *patient) expectNothingLeft() {
	p.T.Helper()
	for _, i := range p.Cloud.EC2.Instances() {
		if i.State != ec2sim.Terminated {
			p.T.Errorf("%s is left %s, after %+v", i.ID, i.State, p.results)
		}
	}
	if volumes, letters := p.Cloud.EC2.Volumes(), p.DeadLetters(); len(volumes)+len(letters) > 0 {
		p.T.Errorf("left %v and %v", volumes, letters)
	}
}

// rewriting edits AWS's answers to the calls of one action.
func rewriting(action, old, edited string) awssim.Interceptor {
	return func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
		response := serve()
		if call.Action != action {
			return response, nil
		}
		body, err := io.ReadAll(response.Body)
		response.Body, response.ContentLength = io.NopCloser(strings.NewReader(strings.ReplaceAll(string(body), old, edited))), -1
		return response, err
	}
}

func configure(change func(*ec2sim.Settings)) func(*patient) {
	return func(p *patient) { p.Cloud.EC2.Configure(change) }
}

func TestEachLaunchCheckFindsItsFaultAndLeavesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		fault    func(*patient)
		check    string
		status   doctor.Status
		text     string
		machines int
	}{
		"none":          {func(*patient) {}, "ec2-events", doctor.OK, "terminated", 1},
		"slow listings": {configure(func(s *ec2sim.Settings) { s.InstanceDelay = 30 * time.Second }), "tags", doctor.OK, "eni-", 1},
		"a long grace period": {
			func(p *patient) { p.applyPool("default", "terminationGracePeriod: 48h", "") }, "cleanup", doctor.OK, "no machine", 1,
		},
		"no capacity": {func(p *patient) { p.Cloud.EC2.SetCapacity(ec2sim.Pool{}, 0) }, "launch", doctor.Fail, "InsufficientCapacity", 0},
		"no signal":   {func(p *patient) { p.applyPool("default", "readyTimeout: 1h", "") }, "launch", doctor.Fail, "ready", 1},
		"tokens ignored": {
			configure(func(s *ec2sim.Settings) { s.IgnoresTokens = true }), "client-token", doctor.Fail, "launched a second machine", 2,
		},
		"tokens ignored, and the answer lost": {func(p *patient) {
			p.Cloud.EC2.Configure(func(s *ec2sim.Settings) { s.IgnoresTokens = true })
			p.intercept = func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
				response := serve()
				if call.Action == "CreateFleet" {
					response.Body.Close()
					return nil, io.ErrUnexpectedEOF
				}
				return response, nil
			}
		}, "client-token", doctor.Fail, "ec2:CreateFleet failed", 2},
		"replays refused": {
			configure(func(s *ec2sim.Settings) { s.CallInProgressFor = time.Hour }), "client-token", doctor.Fail, "IdempotentCallInProgress", 1,
		},
		"no right to replay": {
			func(p *patient) { p.refuse("CreateFleet", 403, "UnauthorizedOperation", "no") }, "client-token", doctor.Warn, "iam:PassRole", 1,
		},
		"untagged volumes":    {configure(func(s *ec2sim.Settings) { s.FleetTagsSkip = "volume" }), "tags", doctor.Fail, "vol-", 1},
		"untagged interfaces": {configure(func(s *ec2sim.Settings) { s.FleetTagsSkip = "network-interface" }), "tags", doctor.Fail, "eni-", 1},
		"a token that outlives its machine": {
			func(p *patient) { p.replayAfter = 3 * time.Minute }, "late-replay", doctor.OK, "3m after the launch", 1,
		},
		"a late replay refused": {configure(func(s *ec2sim.Settings) { s.LateReplayFails = true }), "late-replay", doctor.OK, "EC2 refused", 1},
		"a token forgotten with its machine": {func(p *patient) {
			p.intercept = func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
				if call.Action == "CreateFleet" && !p.Cloud.EC2.Instances()[0].Live() {
					p.Cloud.EC2.Configure(func(s *ec2sim.Settings) { s.IgnoresTokens = true })
				}
				return serve(), nil
			}
		}, "late-replay", doctor.Fail, "launched a second machine", 2},
		"another image than was recorded": {
			func(p *patient) { p.intercept = rewriting("DescribeInstances", "<imageId>ami-", "<imageId>ami-f") }, "fleet-answer", doctor.Fail, "and EC2 shows", 1,
		},
		"an instance without its launch's tag": {
			func(p *patient) { p.intercept = rewriting("DescribeInstances", "fleetwright:deployment", "removed") }, "fleet-answer", doctor.Fail, "does not find", 1,
		},
		"a bus that refuses the workers": {func(p *patient) {
			p.Cloud.Events.SetFaults(eventsim.Faults{Fail: func(e eventsim.Event) bool { return e.Source == api.EventSource }})
		}, "bus-out", doctor.Fail, "events:PutEvents", 1},
		"a rule that delivers nothing": {func(p *patient) {
			p.Cloud.Events.SetFaults(eventsim.Faults{Drop: func(e eventsim.Event) bool { return e.DetailType == string(api.SendCapacity) }})
		}, "bus-in", doctor.Fail, "fleetwright-demo-capacity-events", 1},
		"no right to put events": {
			func(p *patient) { p.refuse("PutEvents", 400, "AccessDeniedException", "no") }, "bus-in", doctor.Warn, "allow them events:PutEvents", 1,
		},
		"no events": {func(p *patient) {
			p.Cloud.Events.SetFaults(eventsim.Faults{Drop: func(e eventsim.Event) bool { return e.Source == "aws.ec2" }})
		}, "ec2-events", doctor.Fail, "fleetwright-demo-state-changes", 1},
	} {
		t.Run(name, func(t *testing.T) {
			examine(t, func(p *patient) {
				c.fault(p)
				p.launch(p.T.Context())
				p.expect(c.check, c.status, c.text)
				p.expectNothingLeft()
				if got := len(p.Cloud.EC2.Instances()); got != c.machines {
					p.T.Errorf("launched %d machines, want %d", got, c.machines)
				}
			})
		})
	}
}

func TestAMachineThatCannotBeEndedIsReported(t *testing.T) {
	examine(t, func(p *patient) {
		p.Cloud.EC2.Deny("TerminateInstances")
		p.launch(p.T.Context())
		p.expect("cleanup", doctor.Fail, "fleetwright delete request doctor-")
	})
}

// interrupt runs a trial that is interrupted during its nth call, and reports whether it made that many. A killed one makes no more.
func (p *patient) interrupt(n int, killed bool) bool {
	ctx, cancel := context.WithCancel(p.T.Context())
	defer cancel()
	calls := 0
	p.intercept = func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
		if killed && errors.Is(ctx.Err(), context.Canceled) {
			return awssim.Denial(call), nil
		}
		if calls > 0 || call.Service == "sqs" {
			calls++
		}
		if calls == n {
			cancel()
		}
		return serve(), nil
	}
	p.launch(ctx)
	return calls >= n
}

func TestAnInterruptAtAnyCallLeavesNothing(t *testing.T) {
	for n, reached := 1, true; reached; n++ {
		t.Run(fmt.Sprint("call ", n), func(t *testing.T) {
			reached = false
			examine(t, func(p *patient) {
				p.Cloud.EC2.Configure(func(s *ec2sim.Settings) { s.IgnoresTokens = true })
				reached = p.interrupt(n, false)
				p.expectNothingLeft()
				p.Advance(time.Minute) // nor does anything launch later
				p.expectNothingLeft()
			})
		})
	}
}

func TestTheLeaseEndsTheMachineOfADoctorThatWasKilled(t *testing.T) {
	examine(t, func(p *patient) {
		p.interrupt(3, true)
		p.Advance(time.Minute)
		if machines := p.Cloud.EC2.Instances(); len(machines) != 1 || !machines[0].Live() {
			p.T.Fatalf("want one running machine, got %+v", machines)
		}
		p.Advance(7 * time.Minute)
		p.expectNothingLeft()
	})
}

func TestATrialIsRefusedBeforeItCostsAnything(t *testing.T) {
	examine(t, func(p *patient) {
		p.applyPool("static", "", "replicas: 0")
		p.applyPool("full", "", "limits: {cpu: 0}")
		p.applyClass("blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 20Gi, deleteOnTermination: false}}]")
		for pool, want := range map[string]string{"absent": "NodePoolNotFound", "static": "NodePoolIsStatic", "full": "limit", "default": "left behind"} {
			if _, err := p.doctor().Estimate(p.T.Context(), pool, time.Minute); err == nil || !strings.Contains(err.Error(), want) {
				p.T.Errorf("pool %s: got %v, want %s", pool, err, want)
			}
		}
	})
}
