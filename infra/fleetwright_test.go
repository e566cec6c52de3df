package infra_test

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/assertions"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsevents"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseventstargets"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awssqs"

	"github.com/fleetwright/fleetwright/infra"
	"github.com/fleetwright/fleetwright/infra/internal/infratest"
	"github.com/fleetwright/fleetwright/shared/api"
)

type object = map[string]any

const sharedKey = "arn:aws:kms:us-east-1:111122223333:key/shared"

// One stack holds two deployments: "ci" with every option, and "default" with none.
var (
	template  assertions.Template
	resources map[string]infratest.Resource
	outdir    string
)

func TestMain(m *testing.M) {
	infratest.Main(m, func(out, binaries string) error {
		outdir = out
		app := awscdk.NewApp(&awscdk.AppProps{Outdir: &out, Context: &object{"aws:cdk:enable-asset-metadata": true}})
		stack := awscdk.NewStack(app, new("Test"), nil)
		role := func(name string) awsiam.Role {
			return awsiam.NewRole(stack, new("user-"+name), &awsiam.RoleProps{RoleName: &name, AssumedBy: awsiam.NewServicePrincipal(new("ec2.amazonaws.com"), nil)})
		}
		node := role("node")
		ci, err := infra.New(stack, "CI", infra.Props{
			Name: "ci", Cluster: "prod", NodeRoles: []awsiam.IRole{node}, ImageParameters: []string{"/images/*"},
			KMSKeys: []string{sharedKey}, TerminateOnDestroy: true, Dashboard: true, Binaries: binaries,
		})
		if err != nil {
			return err
		}
		if _, err := infra.New(stack, "Plain", infra.Props{Binaries: binaries}); err != nil {
			return err
		}
		ci.GrantSignal(node)
		ci.GrantRequest(role("requester"))
		ci.GrantConfigure(role("admin"))
		ci.GrantRead(role("reader"))
		ci.OnEvent("Failures", awseventstargets.NewSqsQueue(awssqs.NewQueue(stack, new("user-inbox"), nil), nil), api.RequestFailed)
		awsevents.NewRule(stack, new("user-rule"), &awsevents.RuleProps{
			RuleName: new("nightly"), Schedule: awsevents.Schedule_Expression(new("rate(1 day)")),
		}).AddTarget(ci.Target(infra.CapacityQueue, awsevents.RuleTargetInput_FromObject(object{"kind": "CapacityRequest"})))
		template = assertions.Template_FromStack(stack, nil) // fails on a cycle of dependencies
		resources = infratest.Resources(template)
		return nil
	})
}

// has asserts that some resource of a type has these properties, at any depth, among others.
func has(t *testing.T, kind string, properties object) {
	t.Helper()
	var flat []any
	for _, r := range resources {
		if r.Type == kind {
			flat = append(flat, r.Properties)
		}
	}
	result := assertions.Match_ArrayWith(&[]any{assertions.Match_ObjectLike(&properties)}).Test(flat)
	if *result.HasFailed() {
		t.Errorf("no %s has %v", kind, properties)
	}
}

func TestResources(t *testing.T) {
	absent := assertions.Match_Absent()
	key := func(name, kind string) object { return object{"AttributeName": name, "KeyType": kind} }
	to := func(arn string) []any {
		return []any{object{"Arn": arn, "DeadLetterConfig": object{"Arn": "fleetwright-ci-dead"}}}
	}
	for _, c := range []struct {
		name, kind string
		want       object
	}{
		{"the table is on demand, recoverable and indexed by what is due", "AWS::DynamoDB::Table", object{
			"TableName": "fleetwright-ci", "BillingMode": "PAY_PER_REQUEST", "KeySchema": []any{key("pk", "HASH"), key("sk", "RANGE")},
			"TimeToLiveSpecification": object{"AttributeName": "ttl", "Enabled": true}, "PointInTimeRecoverySpecification": object{"PointInTimeRecoveryEnabled": true},
			"GlobalSecondaryIndexes": []any{object{
				"IndexName": "due", "KeySchema": []any{key("dueShard", "HASH"), key("dueAt", "RANGE")}, "Projection": object{"ProjectionType": "KEYS_ONLY"},
			}},
		}},
		{"a queue is encrypted, outwaits its worker and redrives", "AWS::SQS::Queue", object{
			"QueueName": "fleetwright-ci-capacity", "SqsManagedSseEnabled": true, "VisibilityTimeout": 540, "MessageRetentionPeriod": 1209600,
			"RedrivePolicy": object{"deadLetterTargetArn": "fleetwright-ci-dead", "maxReceiveCount": 12},
		}},
		{"an event source caps concurrency, fails single messages and never waits", "AWS::Lambda::EventSourceMapping", object{
			"EventSourceArn": "fleetwright-ci-capacity", "FunctionName": "fleetwright-ci-capacity", "BatchSize": 10,
			"ScalingConfig": object{"MaximumConcurrency": 10}, "FunctionResponseTypes": []any{"ReportBatchItemFailures"}, "MaximumBatchingWindowInSeconds": absent,
		}},
		{"a worker may wake itself, and declares what SAM overrides", "AWS::Lambda::Function", object{
			"FunctionName": "fleetwright-ci-capacity", "Runtime": "provided.al2023", "Architectures": []any{"arm64"}, "Timeout": 90, "MemorySize": 1769,
			"RecursiveLoop": "Allow", "ReservedConcurrentExecutions": absent, "LoggingConfig": object{"LogGroup": "/aws/lambda/fleetwright-ci-capacity"},
			"Environment": object{"Variables": object{"FLEETWRIGHT_NAME": "ci", "FLEETWRIGHT_CLUSTER": "prod", "AWS_ENDPOINT_URL": ""}},
		}},
		{"logs expire", "AWS::Logs::LogGroup", object{"LogGroupName": "/aws/lambda/fleetwright-ci-sweep", "RetentionInDays": 30}},
		{"classes on the bus reach their queue from any source", "AWS::Events::Rule", object{
			"EventBusName": "fleetwright-ci", "Targets": to("fleetwright-ci-nodeclass"),
			"EventPattern": object{"detail-type": []any{"Fleetwright NodeClass"}, "source": absent},
		}},
		{"AWS's events come from the default bus", "AWS::Events::Rule", object{
			"EventBusName": absent, "Targets": to("fleetwright-ci-instance"),
			"EventPattern": object{"source": []any{"aws.health"}, "detail": object{"eventTypeCategory": []any{"scheduledChange"}}},
		}},
		{"the sweep runs each minute", "AWS::Events::Rule", object{"ScheduleExpression": "rate(1 minute)", "Targets": to("fleetwright-ci-sweep")}},
		{"a failed sweep is not retried", "AWS::Lambda::EventInvokeConfig", object{"FunctionName": "fleetwright-ci-sweep", "MaximumRetryAttempts": 0}},
		{"the catalog runs each hour", "AWS::Events::Rule", object{"ScheduleExpression": "rate(1 hour)", "Targets": to("fleetwright-ci-catalog")}},
		{"a failed refresh is soon tried again", "AWS::Events::Rule", object{
			"ScheduleExpression": "rate(5 minutes)", "Targets": []any{object{"Arn": "fleetwright-ci-catalog", "Input": `{"retry":true}`}},
		}},
		{"the catalog runs at deploy", "Custom::FleetwrightCatalog", object{"ServiceToken": "fleetwright-ci-catalog", "ServiceTimeout": "900"}},
		{"destroy refuses by default", "Custom::FleetwrightTeardown", object{"ServiceToken": "fleetwright-default-teardown", "TerminateOnDestroy": "false"}},
		{"destroy terminates when told to", "Custom::FleetwrightTeardown", object{"ServiceToken": "fleetwright-ci-teardown", "TerminateOnDestroy": "true"}},
		{"a user's rule can send a manifest", "AWS::Events::Rule", object{"Name": "nightly", "Targets": []any{object{
			"Arn": "fleetwright-ci-capacity", "Input": `{"kind":"CapacityRequest"}`, "DeadLetterConfig": object{"Arn": "fleetwright-ci-dead"},
		}}}},
		{"OnEvent picks our events by type", "AWS::Events::Rule", object{
			"EventBusName": "fleetwright-ci", "EventPattern": object{"source": []any{"fleetwright"}, "detail-type": []any{"CapacityRequest Failed"}},
		}},
		{"silence of the sweep is an alarm", "AWS::CloudWatch::Alarm", object{
			"Namespace": "AWS/Lambda", "MetricName": "Invocations",
			"ComparisonOperator": "LessThanThreshold", "TreatMissingData": "breaching",
		}},
		{"one dead letter is an alarm", "AWS::CloudWatch::Alarm", object{"Dimensions": []any{object{"Value": "fleetwright-ci-dead"}}, "Threshold": 1}},
	} {
		t.Run(c.name, func(t *testing.T) { has(t, c.kind, c.want) })
	}
}

func TestOnlyTheDeploymentThatAsksPaysForADashboard(t *testing.T) {
	for kind, want := range map[string]int{"AWS::CloudWatch::Dashboard": 1, "AWS::CloudWatch::Alarm": 2 * 4} {
		if got := len(*template.FindResources(&kind, nil)); got != want {
			t.Errorf("%d of %s, want %d", got, kind, want)
		}
	}
}

func TestTheDashboardShowsEveryMetricOfTheWorkers(t *testing.T) {
	var dashboard string
	for _, r := range resources {
		if r.Type == "AWS::CloudWatch::Dashboard" {
			dashboard = fmt.Sprint(r.Properties)
		}
	}
	for _, name := range []string{"MachinesLaunched", "MessageFailures", "Conflicts", "QueueDelay", "TimeToLaunch", "OldestPendingRequest"} {
		if !strings.Contains(dashboard, `"Fleetwright","`+name+`","Deployment","ci"`) {
			t.Errorf("it has no graph of %s", name)
		}
	}
}

func TestTwoDeploymentsShareNoName(t *testing.T) {
	seen := map[[2]any]bool{}
	for _, r := range resources {
		if r.Type == "AWS::Lambda::Permission" {
			continue // it refers to a function by name
		}
		for _, key := range []string{"Name", "QueueName", "TableName", "FunctionName", "LogGroupName", "AlarmName"} {
			if name := [2]any{r.Type, r.Properties[key]}; name[1] != nil {
				if seen[name] {
					t.Errorf("two resources are %v", name)
				}
				seen[name] = true
			}
		}
	}
}

func TestADeploymentAndItsNodeRolesAreDeletedAfterTheTeardown(t *testing.T) {
	for _, id := range infratest.Unguarded(resources) {
		if !strings.HasPrefix(id, "user") || strings.HasPrefix(id, "usernode") {
			t.Errorf("the teardown does not depend on %s", id)
		}
	}
}

func TestSAMFindsEachFunctionsOwnBinary(t *testing.T) {
	var found []string
	for _, r := range resources {
		name, _ := r.Properties["FunctionName"].(string)
		if name, ours := strings.CutPrefix(name, "fleetwright-ci-"); ours && r.Type == "AWS::Lambda::Function" {
			path, _ := r.Metadata["aws:asset:path"].(string)
			if got, err := os.ReadFile(filepath.Join(outdir, path, "bootstrap")); err != nil || string(got) != name {
				t.Errorf("the code of %s is %q, %v", name, got, err)
			}
			found = append(found, name)
		}
	}
	if !sameSet(found, infratest.Functions) {
		t.Errorf("functions are %v", found)
	}
}

func TestNewRefuses(t *testing.T) {
	large := t.TempDir()
	if err := infratest.WriteBinaries(large); err != nil {
		t.Fatal(err)
	}
	if err := os.Truncate(filepath.Join(large, "sweep", "bootstrap"), 25_000_001); err != nil {
		t.Fatal(err)
	}
	x86 := t.TempDir()
	header, err := binary.Append(nil, binary.LittleEndian, elf.Header64{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), 1}, Version: 1, Machine: uint16(elf.EM_X86_64),
	})
	if err := errors.Join(err, infratest.WriteBinaries(x86), os.WriteFile(filepath.Join(x86, "sweep", "bootstrap"), header, 0o755)); err != nil {
		t.Fatal(err)
	}
	stack := awscdk.NewStack(awscdk.NewApp(&awscdk.AppProps{Outdir: new(t.TempDir())}), new("Refused"), nil)
	for want, props := range map[string]infra.Props{
		"must be 1 to 32 lowercase":        {Name: "My_CI"},
		"function nodeclass has no binary": {Binaries: t.TempDir()},
		"over the limit of 25 MB":          {Binaries: large},
		"is built for x86_64":              {Binaries: x86},
		"must be from 256 to 10240":        {MemoryMB: 128},
	} {
		if _, err := infra.New(stack, "Fleetwright", props); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func sameSet(a, b []string) bool {
	set := func(s []string) []string { return slices.Compact(slices.Sorted(slices.Values(s))) }
	return slices.Equal(set(a), set(b))
}
