// Package conformance runs the real binaries under tools that are not ours: SAM
// for `make invoke` and, in its tests, Lambda's Runtime Interface Emulator and moto.
package conformance

import (
	"context"
	_ "embed" // for the stage's classes and pools
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/client"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/githubsim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
)

//go:embed stage.yaml
var classesAndPools string

//go:embed runners.yaml
var runners string

// cast names the stage's requests, of one machine each, after that machine's state.
// Events call their machines i-00000000000000001 and so on, in this order.
var cast = []string{"launched", "booting", "ready", "draining", "terminated"}

var workQueues = []deployment.Queue{deployment.NodeClassQueue, deployment.CapacityQueue, deployment.InstanceQueue}

// stage is a sandbox without workers, holding something for every sample event to act on.
type stage struct {
	*sandbox.Sandbox
	machines map[string]string // instance ids by request
	cluster  *kubesim.Cluster  // nil unless pods are on
}

func newStage(ctx context.Context, listen string, features ...deployment.Feature) (_ *stage, err error) {
	s, options := &stage{machines: map[string]string{}}, sandbox.Options{Listen: listen, NoWorkers: true}
	if deployment.Pods.In(features) {
		if s.cluster, options.Cluster, err = newCluster(); err != nil {
			return nil, err
		}
	}
	if s.Sandbox, err = sandbox.Start(ctx, options); err != nil {
		return nil, err
	}
	if deployment.GitHub.In(features) {
		err = s.apply(ctx, deployment.NodeClassQueue, runners)
	}
	if err := errors.Join(err, s.set(ctx)); err != nil {
		return nil, errors.Join(fmt.Errorf("preparing the sandbox: %w", err), s.Close())
	}
	return s, nil
}

func (s *stage) set(ctx context.Context) error {
	if err := s.apply(ctx, deployment.NodeClassQueue, classesAndPools); err != nil {
		return err
	}
	if err := s.launch(ctx, "agents", "booting", "ready", "draining", "terminated"); err != nil {
		return err
	}
	for _, name := range []string{"ready", "draining", "terminated"} {
		if err := s.apply(ctx, deployment.InstanceQueue, manifest(api.KindSignal, "spec: {instanceID: %s, state: ready}", s.machines[name])); err != nil {
			return err
		}
	}
	if err := s.apply(ctx, deployment.CapacityQueue, manifest(api.KindDelete, "target: {kind: NodeClaim, name: %s}", s.machines["draining"])); err != nil {
		return err
	}
	// Nothing reads the instance queue from here on, so the deployment has yet to hear that one machine ended and one runs.
	s.Cloud.EC2.Terminate(s.machines["terminated"])
	if err := s.launch(ctx, "default", "launched"); err != nil {
		return err
	}
	// Nor the capacity queue, so this pool has yet to launch.
	return s.apply(ctx, deployment.NodeClassQueue,
		manifest(api.KindNodePool, "metadata: {name: standby}\nspec: {replicas: 1, template: {spec: {nodeClassRef: {name: default}, requirements: []}}}"))
}

func manifest(kind api.Kind, format string, args ...any) string {
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\n%s\n", kind.APIVersion(), kind, fmt.Sprintf(format, args...))
}

// apply sends a message, and runs the workers of its queue until that is empty.
func (s *stage) apply(ctx context.Context, q deployment.Queue, body string) error {
	queue := sandbox.Demo.QueueName(q)
	if _, err := s.Cloud.SQS.Send(queue, "stage", body); err != nil {
		return err
	}
	worker := sandbox.Process{Function: sandbox.Function(string(q)), Config: s.Cloud.Config("stage", nil), Deployment: sandbox.Demo}
	for {
		batch := s.Cloud.SQS.Take(queue, deployment.BatchSize)
		if len(batch.Messages) == 0 {
			return nil
		}
		response, err := worker.Handle(ctx, batch.Event)
		if failed := s.Cloud.SQS.Finish(batch, response, err); len(failed) > 0 {
			return errors.Join(fmt.Errorf("function %s failed %d messages", q, len(failed)), err)
		}
	}
}

// launch requests a machine for each name, and waits until EC2 is at rest.
func (s *stage) launch(ctx context.Context, pool string, names ...string) error {
	var body string
	for _, name := range names {
		body += manifest(api.KindRequest, "metadata: {name: %s}\nspec: {nodePool: %s, resources: {cpu: 2}}", name, pool)
	}
	if err := s.apply(ctx, deployment.CapacityQueue, body); err != nil {
		return err
	}
	reader := client.New(s.Cloud.Config("stage", nil), sandbox.Demo.Name)
	for _, name := range names {
		request, err := reader.Request(ctx, name)
		if err != nil {
			return err
		}
		if len(request.Status.Nodes) == 0 {
			return fmt.Errorf("request %s launched nothing: %s", name, request.Status.Message)
		}
		s.machines[name] = request.Status.Nodes[0]
	}
	moving := func(i ec2sim.Instance) bool { return i.State == ec2sim.Pending || i.State == ec2sim.ShuttingDown }
	for ctx.Err() == nil && slices.ContainsFunc(s.Cloud.EC2.Instances(), moving) {
		time.Sleep(20 * time.Millisecond)
	}
	return ctx.Err()
}

// fill gives an event the stage's instance ids. Whatever ResponseURL it has becomes the sandbox's, at the endpoint that the function uses.
func (s *stage) fill(e event, endpoint string) ([]byte, error) {
	fields := map[string]any{}
	for name, value := range e {
		fields[name] = value
		if strings.EqualFold(name, "ResponseURL") { // as the handler's decoder matches it
			fields[name] = endpoint + sandbox.ResponsePath
		}
	}
	if e["requestContext"] != nil {
		headers, err := signedHeaders(e)
		if err != nil {
			return nil, err
		}
		fields["headers"] = headers
	}
	data, err := json.Marshal(fields)
	var ids []string
	for i, name := range cast {
		ids = append(ids, fmt.Sprintf("i-%017d", i+1), s.machines[name])
	}
	return []byte(strings.NewReplacer(ids...).Replace(string(data))), err
}

// signedHeaders signs a webhook that has no signature as the sandbox's GitHub would, so that its body can be edited.
func signedHeaders(e event) (map[string]string, error) {
	const signature = "x-hub-signature-256"
	var body string
	headers := map[string]string{}
	if err := errors.Join(json.Unmarshal(e["body"], &body), json.Unmarshal(e["headers"], &headers)); err != nil || headers == nil {
		return nil, errors.New("a function URL's event needs a body and headers\n  start from events/lambda/webhook-job-queued.json")
	}
	if headers[signature] == "" {
		headers[signature] = githubsim.Signature([]byte(body))
	}
	return headers, nil
}
