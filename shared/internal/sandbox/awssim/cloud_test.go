package awssim_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	eventtypes "github.com/aws/aws-sdk-go-v2/service/eventbridge/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
)

var (
	demo  = deployment.Deployment{Name: "demo", Region: awssim.Region}
	table = aws.String(demo.Prefix())
	item  = map[string]types.AttributeValue{"pk": &types.AttributeValueMemberS{Value: "p"}, "sk": &types.AttributeValueMemberS{Value: "s"}}
)

func run(t *testing.T, test func(*testing.T, *awssim.Cloud)) {
	synctest.Test(t, func(t *testing.T) {
		c, err := awssim.New(awssim.Options{})
		check(t, err)
		check(t, c.Provision(demo))
		test(t, c)
	})
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestACallerCanSendAsAMachine(t *testing.T) {
	run(t, func(t *testing.T, c *awssim.Cloud) {
		client := sqs.NewFromConfig(c.Config("i-0abc", nil))
		_, err := client.GetQueueUrl(t.Context(), &sqs.GetQueueUrlInput{QueueName: aws.String("absent")})
		if _, ok := errors.AsType[*sqstypes.QueueDoesNotExist](err); !ok {
			t.Errorf("a missing queue gave %v", err)
		}
		q, err := client.GetQueueUrl(t.Context(), &sqs.GetQueueUrlInput{QueueName: aws.String(demo.QueueName(deployment.InstanceQueue))})
		check(t, err)
		_, err = client.SendMessage(t.Context(), &sqs.SendMessageInput{QueueUrl: q.QueueUrl, MessageBody: aws.String("prêt <&>")})
		check(t, err)
		out, err := client.ReceiveMessage(t.Context(), &sqs.ReceiveMessageInput{
			QueueUrl: q.QueueUrl, MessageSystemAttributeNames: []sqstypes.MessageSystemAttributeName{"SenderId"},
		})
		check(t, err)
		if m := out.Messages[0]; *m.Body != "prêt <&>" || m.Attributes["SenderId"] != "ROLEID:i-0abc" || len(m.Attributes) != 1 {
			t.Errorf("received %q with %v", *m.Body, m.Attributes)
		}
	})
}

func TestRulesFeedTheQueues(t *testing.T) {
	run(t, func(t *testing.T, c *awssim.Cloud) {
		_, err := eventbridge.NewFromConfig(c.Config("user", nil)).PutEvents(t.Context(), &eventbridge.PutEventsInput{
			Entries: []eventtypes.PutEventsRequestEntry{{EventBusName: table, Source: aws.String("ci"), DetailType: aws.String(string(api.SendCapacity)), Detail: aws.String("{}")}},
		})
		check(t, err)
		for _, state := range []string{"pending", "running", "terminated"} {
			c.Events.Emit("aws.ec2", deployment.StateChange, nil, []byte(`{"state":"`+state+`"}`))
		}
		for q, want := range map[deployment.Queue]int{deployment.NodeClassQueue: 0, deployment.CapacityQueue: 1, deployment.InstanceQueue: 2} {
			if got := len(c.SQS.List(demo.QueueName(q))); got != want {
				t.Errorf("queue %s has %d messages, want %d", q, got, want)
			}
		}
	})
}

func TestALostReplyStillTookEffect(t *testing.T) {
	run(t, func(t *testing.T, c *awssim.Cloud) {
		var calls []string
		client := dynamodb.NewFromConfig(c.Config("worker", func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
			response := serve()
			if calls = append(calls, call.Caller+" "+call.Service+" "+call.Action); len(calls) == 1 {
				response.Body.Close()
				return nil, io.ErrUnexpectedEOF
			}
			return response, nil
		}))
		create := func() error {
			_, err := client.TransactWriteItems(t.Context(), &dynamodb.TransactWriteItemsInput{TransactItems: []types.TransactWriteItem{
				{Put: &types.Put{TableName: table, Item: item, ConditionExpression: aws.String("attribute_not_exists(pk)")}},
			}})
			return err
		}
		check(t, create()) // the SDK's retry carries the same token
		if want := slices.Repeat([]string{"worker dynamodb TransactWriteItems"}, 2); !slices.Equal(calls, want) {
			t.Errorf("calls: %q", calls)
		}
		err := create()
		if cancelled, ok := errors.AsType[*types.TransactionCanceledException](err); !ok || *cancelled.CancellationReasons[0].Code != "ConditionalCheckFailed" {
			t.Errorf("creating it again gave %v", err)
		}
	})
}

func TestTheSDKRetriesThrottlesAndServerErrors(t *testing.T) {
	run(t, func(t *testing.T, c *awssim.Cloud) {
		for service, call := range map[string]func(aws.Config) error{
			"dynamodb": func(cfg aws.Config) error {
				_, err := dynamodb.NewFromConfig(cfg).GetItem(t.Context(), &dynamodb.GetItemInput{TableName: table, Key: item})
				return err
			},
			"sqs": func(cfg aws.Config) error {
				_, err := sqs.NewFromConfig(cfg).ListQueues(t.Context(), nil)
				return err
			},
			"iam": func(cfg aws.Config) error {
				_, err := iam.NewFromConfig(cfg).ListInstanceProfiles(t.Context(), nil)
				return err
			},
		} {
			faults := []func(awssim.Call) *http.Response{awssim.Throttle, awssim.ServerError}
			err := call(c.Config("user", func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
				if len(faults) == 0 {
					return serve(), nil
				}
				fault := faults[0]
				faults = faults[1:]
				return fault(call), nil
			}))
			if err != nil || len(faults) > 0 {
				t.Errorf("%s: %v, with %d faults unused", service, err, len(faults))
			}
		}
	})
}
