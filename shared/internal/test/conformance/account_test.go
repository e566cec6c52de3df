package conformance

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/cfn"
	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	bridgetypes "github.com/aws/aws-sdk-go-v2/service/eventbridge/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/fleetwright/fleetwright/shared/internal/aws/cloudprovider"
	"github.com/fleetwright/fleetwright/shared/internal/aws/httpclient"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
)

// account is a deployment on moto. It plays the parts of AWS that moto lacks: Lambda's triggers, and EC2's events.
type account struct {
	t          *testing.T
	deployment deployment.Deployment
	config     aws.Config
	cloud      *cloudprovider.Client
	sqs        *sqs.Client
	functions  map[string]*lambda
	announced  map[string]compute.State
}

func newAccount(t *testing.T, endpoint string, define func(deployment.Function) (definition, error)) *account {
	d := deployment.Deployment{Name: sandbox.Demo.Name, Region: sandbox.Demo.Region}
	config := httpclient.Wrap(aws.Config{Region: d.Region, BaseEndpoint: &endpoint, Credentials: credentials.NewStaticCredentialsProvider("testing", "testing", "")})
	a := &account{t, d, config, cloudprovider.New(config, d), sqs.NewFromConfig(config), map[string]*lambda{}, map[string]compute.State{}}
	for _, f := range deployment.Functions() {
		definition, err := define(f)
		must(t, err)
		var log bytes.Buffer
		l, err := startLambda(t.Context(), binary("aws-lambda-rie"), binary(f.Name), definition, map[string]string{"AWS_ENDPOINT_URL": endpoint}, &log)
		must(t, err)
		a.functions[f.Name] = l
		t.Cleanup(func() {
			if l.stop(); t.Failed() || strings.Contains(log.String(), `"level":"ERROR"`) {
				t.Errorf("log of function %s:\n%s", f.Name, &log)
			}
		})
	}
	return a
}

func (a *account) invoke(function string, input any) {
	a.t.Helper()
	payload, err := json.Marshal(input)
	var e event
	must(a.t, errors.Join(err, json.Unmarshal(payload, &e)))
	answer, err := a.functions[function].invoke(payload)
	must(a.t, err)
	must(a.t, judge(e, answer))
}

// customResource invokes a function with a sample event, and returns what it tells CloudFormation.
func (a *account) customResource(function, sample string) (response cfn.Response) {
	a.t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if err := json.NewDecoder(r.Body).Decode(&response); err != nil {
			a.t.Error(err)
		}
	}))
	defer server.Close()
	var event cfn.Event
	data, err := os.ReadFile(samplePath(sample))
	must(a.t, err)
	must(a.t, json.Unmarshal(data, &event))
	event.ResponseURL = server.URL
	a.invoke(function, event)
	return response
}

// fleetwright runs the CLI, and the workers for as long as it takes.
func (a *account) fleetwright(args ...string) {
	a.t.Helper()
	var out bytes.Buffer
	cmd := command(a.t.Context(), *a.config.BaseEndpoint, binary("fleetwright"), append(args, "--name", a.deployment.Name)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = root, &out, &out
	must(a.t, cmd.Start())
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case err := <-ended:
			a.t.Logf("fleetwright %s\n%s", strings.Join(args, " "), &out)
			must(a.t, err)
			return
		case <-time.After(200 * time.Millisecond):
			for _, q := range workQueues {
				a.deliver(q)
			}
			a.announce()
		}
	}
}

func (a *account) receive(q deployment.Queue) (url *string, messages []sqstypes.Message) {
	found, err := a.sqs.GetQueueUrl(a.t.Context(), &sqs.GetQueueUrlInput{QueueName: new(a.deployment.QueueName(q))})
	must(a.t, err)
	received, err := a.sqs.ReceiveMessage(a.t.Context(), &sqs.ReceiveMessageInput{
		QueueUrl: found.QueueUrl, MaxNumberOfMessages: deployment.BatchSize, MessageSystemAttributeNames: []sqstypes.MessageSystemAttributeName{"All"},
	})
	must(a.t, err)
	return found.QueueUrl, received.Messages
}

func (a *account) deliver(q deployment.Queue) {
	url, messages := a.receive(q)
	if len(messages) == 0 {
		return
	}
	var batch events.SQSEvent
	for _, m := range messages {
		batch.Records = append(batch.Records, events.SQSMessage{MessageId: *m.MessageId, ReceiptHandle: *m.ReceiptHandle, Body: *m.Body, Attributes: m.Attributes})
	}
	a.invoke(string(q), batch)
	for _, m := range messages {
		_, err := a.sqs.DeleteMessage(a.t.Context(), &sqs.DeleteMessageInput{QueueUrl: url, ReceiptHandle: m.ReceiptHandle})
		must(a.t, err)
	}
}

// announce puts changes of state on the default bus, from where the stack's own rule must deliver them.
func (a *account) announce() {
	owned, err := a.cloud.Owned(a.t.Context())
	must(a.t, err)
	known, err := a.cloud.Instances(a.t.Context(), slices.Collect(maps.Keys(a.announced)))
	must(a.t, err)
	for _, i := range slices.Concat(owned, known) {
		if a.announced[i.ID] == i.State {
			continue
		}
		a.announced[i.ID] = i.State
		_, err := eventbridge.NewFromConfig(a.config).PutEvents(a.t.Context(), &eventbridge.PutEventsInput{Entries: []bridgetypes.PutEventsRequestEntry{{
			Source: new("aws.ec2"), DetailType: new(deployment.StateChange), Detail: new(fmt.Sprintf(`{"instance-id": %q, "state": %q}`, i.ID, i.State)),
		}}})
		must(a.t, err)
	}
}
