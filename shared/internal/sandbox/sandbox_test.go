package sandbox_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
)

func start(t *testing.T, o sandbox.Options) (*sandbox.Sandbox, aws.Config) {
	t.Helper()
	o.Listen = "127.0.0.1:0"
	s, err := sandbox.Start(t.Context(), o)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s, aws.Config{Region: sandbox.Demo.Region, BaseEndpoint: &s.Endpoint, Credentials: credentials.NewStaticCredentialsProvider("user", "user", "")}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWorkersReadTheQueues(t *testing.T) {
	_, cfg := start(t, sandbox.Options{})
	client := sqs.NewFromConfig(cfg)
	url := func(q deployment.Queue) *string {
		out, err := client.GetQueueUrl(t.Context(), &sqs.GetQueueUrlInput{QueueName: aws.String(sandbox.Demo.QueueName(q))})
		check(t, err)
		return out.QueueUrl
	}
	for _, q := range []deployment.Queue{deployment.NodeClassQueue, deployment.CapacityQueue, deployment.InstanceQueue} {
		body := "nonsense for " + string(q)
		_, err := client.SendMessage(t.Context(), &sqs.SendMessageInput{QueueUrl: url(q), MessageBody: &body})
		check(t, err)
		out, err := client.ReceiveMessage(t.Context(), &sqs.ReceiveMessageInput{QueueUrl: url(deployment.DeadQueue), WaitTimeSeconds: 20, VisibilityTimeout: 600})
		check(t, err)
		if len(out.Messages) != 1 || *out.Messages[0].Body != body {
			t.Errorf("%q did not reach the dead queue", body)
		}
	}
}

func TestTheCatalogIsLoadedWithoutWorkers(t *testing.T) {
	s, cfg := start(t, sandbox.Options{NoWorkers: true})
	out, err := dynamodb.NewFromConfig(cfg).Scan(t.Context(), &dynamodb.ScanInput{TableName: aws.String(sandbox.Demo.Prefix())})
	check(t, err)
	if out.Count == 0 {
		t.Error("the table is empty")
	}
	if !slices.Contains(s.Exports(), "export AWS_ENDPOINT_URL="+s.Endpoint) {
		t.Errorf("no endpoint in %q", s.Exports())
	}
}

func TestATakenPortNamesTheWayOut(t *testing.T) {
	s, _ := start(t, sandbox.Options{NoWorkers: true})
	_, err := sandbox.Start(t.Context(), sandbox.Options{Listen: strings.TrimPrefix(s.Endpoint, "http://")})
	if err == nil || !strings.Contains(err.Error(), "--listen") {
		t.Errorf("got %v", err)
	}
}
