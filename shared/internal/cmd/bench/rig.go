package main

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/sqssim"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	class = `apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  role: demo-node
  amiSelectorTerms: [{alias: al2023@latest}]
  subnetSelectorTerms: [{tags: {karpenter.sh/discovery: demo}}]
  securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: demo}}]
`
	// The pool allows every type in the catalog, which is the most work for the planner.
	pool = `apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec:
      nodeClassRef: {name: default}
      requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]
`
	requestHead = "apiVersion: fleetwright/v1\nkind: CapacityRequest\nmetadata: {name: %s}\nspec:\n"
)

func request(name string, count int) string {
	return fmt.Sprintf(requestHead+"  count: %d\n  resources: {cpu: 2, memory: 4Gi}\n", name, count)
}

func deletion(request string) string {
	return fmt.Sprintf("apiVersion: fleetwright/v1\nkind: Delete\ntarget: {kind: CapacityRequest, name: %s}\n", request)
}

// rig is a sandbox with one ready class and pool, whose workers are the real binaries. Nothing runs until it is asked to.
type rig struct {
	*sandbox.Sandbox
	bin     string
	proxy   *proxy
	server  *httptest.Server
	table   *store.Store
	lambdas map[string]*lambda
	queues  []deployment.Queue

	logged      byteCounter
	invocations map[string]int
	// ownReads are the read units that settle has used, which are not the product's.
	ownReads float64
}

// withRig measures in a rig of its own.
func (b *bench) withRig(ctx context.Context, measure func(*rig) error) error {
	box, err := sandbox.Start(ctx, sandbox.Options{Listen: "127.0.0.1:0", Catalog: b.catalog, NoWorkers: true})
	if err != nil {
		return err
	}
	defer box.Close()
	r := &rig{
		Sandbox: box, bin: b.bin, proxy: &proxy{cloud: box.Cloud}, table: store.New(box.Cloud.Config("bench", nil), sandbox.Demo),
		lambdas: map[string]*lambda{}, invocations: map[string]int{},
		queues: []deployment.Queue{deployment.NodeClassQueue, deployment.CapacityQueue, deployment.InstanceQueue},
	}
	r.server = httptest.NewServer(r.proxy)
	defer r.server.Close()
	defer func() {
		for name := range r.lambdas {
			r.stop(name)
		}
	}()
	r.send(deployment.NodeClassQueue, class+"---\n"+pool)
	if err := r.settle(ctx, 1, func(c *state.Snapshot) bool { return c.ClassReadiness("default").Status == api.True }); err != nil {
		return err
	}
	r.proxy.take()
	return measure(r)
}

// command inherits no setting, so that it can reach nothing but the sandbox.
func (r *rig) command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(r.bin, name), args...)
	cmd.Env = append(r.Environment(), "AWS_ENDPOINT_URL="+r.server.URL, "AWS_CONFIG_FILE="+os.DevNull, "AWS_SHARED_CREDENTIALS_FILE="+os.DevNull)
	cmd.Stderr = os.Stderr
	return cmd
}

// invoke starts the function's process if there is none.
func (r *rig) invoke(ctx context.Context, function string, event any) (response events.SQSEventResponse, err error) {
	if r.lambdas[function] == nil {
		l, err := r.startLambda(ctx, function)
		if err != nil {
			return response, err
		}
		r.lambdas[function] = l
	}
	r.invocations[function]++
	err = r.lambdas[function].invoke(event, &response)
	return response, err
}

// tick invokes a scheduled function.
func (r *rig) tick(ctx context.Context, function string) error {
	_, err := r.invoke(ctx, function, struct{}{})
	return err
}

// stop ends a function's process, so that its next invocation is cold.
func (r *rig) stop(function string) (used footprint) {
	if l := r.lambdas[function]; l != nil {
		delete(r.lambdas, function)
		used = l.stop()
	}
	return used
}

func (r *rig) send(q deployment.Queue, body string) {
	if _, err := r.Cloud.SQS.Send(sandbox.Demo.QueueName(q), sqssim.SenderID("bench"), body); err != nil {
		panic(err) // the queue is there, and the messages are our own
	}
}

// deliver hands a queue's function one batch, and reports whether there was one.
func (r *rig) deliver(ctx context.Context, q deployment.Queue, batchSize int) (bool, error) {
	batch := r.Cloud.SQS.Take(sandbox.Demo.QueueName(q), batchSize)
	if len(batch.Messages) == 0 {
		return false, nil
	}
	response, err := r.invoke(ctx, string(q), batch.Event)
	if failed := r.Cloud.SQS.Finish(batch, response, err); err == nil && len(failed) > 0 {
		err = fmt.Errorf("function %s failed %d messages", q, len(failed))
	}
	return true, err
}

// largeBatch is a batch size that gets through EC2's events quickly, where they are not what is measured.
const largeBatch = 1000

// settle delivers messages until none is waiting and done is true.
func (r *rig) settle(ctx context.Context, batchSize int, done func(*state.Snapshot) bool) error {
	const patience = time.Minute
	for lastBusy := time.Now(); time.Since(lastBusy) < patience; {
		busy := false
		for _, q := range r.queues {
			delivered, err := r.deliver(ctx, q, batchSize)
			if err != nil {
				return err
			}
			busy = busy || delivered
		}
		if dead := r.Cloud.SQS.List(sandbox.Demo.QueueName(deployment.DeadQueue)); len(dead) > 0 {
			return fmt.Errorf("a message was rejected: %v", dead[0].Attributes)
		}
		if busy {
			lastBusy = time.Now()
			continue
		}
		before := r.Cloud.DynamoDB.Usage().ReadUnits
		snapshot, err := r.table.Snapshot(ctx)
		r.ownReads += r.Cloud.DynamoDB.Usage().ReadUnits - before
		if err != nil || done(snapshot) {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
	return errors.New("the workers have nothing left to do, and have not got there")
}

// running is true once the pool has exactly n machines, all ready.
func running(n int) func(*state.Snapshot) bool {
	return func(c *state.Snapshot) bool {
		u := c.UsageOf("default")
		return u.Ready == n && u.Machines == n
	}
}
