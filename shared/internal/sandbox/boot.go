package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/eventsim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/sqssim"
)

// BootMode says what simulated machines do once they are launched.
type BootMode string

// The modes. The zero value is BootSilent.
const (
	// BootSilent machines run, and leave their Signals to the user.
	BootSilent BootMode = "silent"
	// BootReady machines signal ready once they run, and drained when they are told to drain.
	BootReady BootMode = "ready"
	// BootFail machines are terminated by EC2 before they run.
	BootFail BootMode = "fail"
)

// machinesQueue receives the events that machines act on.
const machinesQueue = "sandbox-machines"

// SetBoot changes what machines do from now on.
func (s *Sandbox) SetBoot(mode BootMode) error {
	if mode != BootSilent && mode != BootReady && mode != BootFail {
		return fmt.Errorf("%.40q is not a way to boot: use ready, fail or silent", mode)
	}
	s.boot.Store(&mode)
	s.Cloud.EC2.ClearBootFailures()
	if mode == BootFail {
		for _, image := range s.Cloud.EC2.Images() {
			s.Cloud.EC2.FailImage(image.ID, ec2sim.InternalFailure)
		}
	}
	return nil
}

// subscribeMachines routes to machinesQueue as a user's own rules would.
func (s *Sandbox) subscribeMachines() error {
	running := fmt.Sprintf(`{"detail-type": [%q], "detail": {"state": ["running"]}}`, deployment.StateChange)
	draining := fmt.Sprintf(`{"detail-type": [%q]}`, api.NodeClaimDraining)
	target := s.Cloud.SQS.ARN(machinesQueue)
	return errors.Join(
		s.Cloud.SQS.CreateQueue(sqssim.Queue{Name: machinesQueue, Visibility: time.Minute, Retention: time.Hour}),
		s.Cloud.Events.Route(eventsim.DefaultBus, machinesQueue, running, target),
		s.Cloud.Events.Route(Demo.Prefix(), machinesQueue, draining, target),
	)
}

// playMachines sends the Signals that boot scripts would, each as its own machine.
func (s *Sandbox) playMachines(ctx context.Context) {
	for ctx.Err() == nil {
		batch := s.Cloud.SQS.Await(ctx, machinesQueue, deployment.BatchSize)
		for _, m := range batch.Messages {
			if *s.boot.Load() != BootReady {
				continue
			}
			s.running.Go(func() {
				if err := s.answer(ctx, m.Body); err != nil {
					s.log.Error("machine did not signal", "error", err)
				}
			})
		}
		s.Cloud.SQS.Finish(batch, events.SQSEventResponse{}, nil)
	}
}

func (s *Sandbox) answer(ctx context.Context, body string) error {
	var event struct {
		Type   api.EventType `json:"detail-type"`
		Detail struct {
			InstanceID string         `json:"instance-id"`
			Metadata   api.ObjectMeta `json:"metadata"`
		} `json:"detail"`
	}
	if err := json.Unmarshal([]byte(body), &event); err != nil {
		return err
	}
	spec := api.SignalSpec{InstanceID: event.Detail.InstanceID, State: api.SignalReady}
	if event.Type == api.NodeClaimDraining {
		spec = api.SignalSpec{InstanceID: event.Detail.Metadata.Name, State: api.SignalDrained}
	} else if !s.awaitBoot(ctx, spec.InstanceID) {
		return nil
	}
	signal, err := json.Marshal(api.Signal{TypeMeta: api.TypeOf(api.KindSignal), Spec: spec})
	if err != nil {
		return err
	}
	_, err = s.Cloud.SQS.Send(Demo.QueueName(deployment.InstanceQueue), sqssim.SenderID(spec.InstanceID), string(signal))
	return err
}

// awaitBoot waits out a machine's boot, and reports whether it still runs.
func (s *Sandbox) awaitBoot(ctx context.Context, id string) bool {
	select {
	case <-time.After(s.bootTime):
		m, _ := s.Cloud.EC2.Instance(id)
		return m.State == ec2sim.Running
	case <-ctx.Done():
		return false
	}
}
