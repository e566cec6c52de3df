package conformance

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
)

// planned is one instance of a resource in a plan.
type planned struct {
	Mode, Type, Name string
	Index            any
	Values           object

	t    *testing.T
	read []string
}

var quickstartNetwork = regexp.MustCompile(`^aws_(vpc|subnet|route|internet_gateway|security_group)`)

func planFacts(t *testing.T, m *module) facts {
	type resources[T any] struct {
		Root struct{ Resources []T } `json:"root_module"`
	}
	var plan struct {
		Planned       resources[*planned] `json:"planned_values"`
		Configuration resources[struct {
			Type, Name  string
			Expressions object
		}]
	}
	m.succeed("plan", "-out=plan")
	must(t, json.Unmarshal([]byte(m.succeed("show", "-json", "plan")), &plan))
	f := facts{}
	for _, r := range plan.Planned.Root.Resources {
		if r.Mode != "managed" || quickstartNetwork.MatchString(r.Type) {
			continue
		}
		r.t = t
		r.translate(f)
		for _, written := range plan.Configuration.Root.Resources {
			for argument := range written.Expressions {
				if written.Type == r.Type && written.Name == r.Name && !slices.Contains(r.read, argument) {
					t.Errorf("%s.%s sets %s, which is not compared", r.Type, r.Name, argument)
				}
			}
		}
	}
	return f
}

func (r *planned) get(argument string) any {
	r.read = append(r.read, argument)
	return r.Values[argument]
}

// ignore is for arguments that a plan does not know, or that only Terraform has.
func (r *planned) ignore(arguments ...string) { r.read = append(r.read, arguments...) }

func (r *planned) json(argument string) any { return fromJSON(r.t, r.get(argument)) }

// as renames arguments, given as Property=argument.
func (r *planned) as(pairs string) object {
	properties := object{}
	for pair := range strings.FieldsSeq(pairs) {
		property, argument, _ := strings.Cut(pair, "=")
		properties[property] = r.get(argument)
	}
	return properties
}

// each translates the blocks of one name.
func (r *planned) each(block string, translate func(*planned) object) (all []any) {
	for _, values := range listOf(r.get(block)) {
		all = append(all, translate(&planned{t: r.t, Values: values.(object)}))
	}
	return all
}

func (r *planned) blocks(block, pairs string) []any {
	return r.each(block, func(b *planned) object { return b.as(pairs) })
}

func (r *planned) dimensions() (all []any) {
	dimensions, _ := r.get("dimensions").(object)
	for name, value := range dimensions {
		all = append(all, object{"Name": name, "Value": value})
	}
	return all
}

// owner is the name of the function or queue that the resource is keyed by.
func (r *planned) owner() string { return fmt.Sprint(sandbox.Demo.Prefix(), "-", r.Index) }

// role names a role as the template's side does.
func (r *planned) role(argument string) any {
	if name, known := r.get(argument).(string); known {
		return name
	}
	return "role of " + r.owner()
}

func (r *planned) roleARN(argument string) string {
	return fmt.Sprint("arn:aws:iam::", awssim.Account, ":role/", r.role(argument))
}

func (r *planned) functionARN() string {
	return arnOf("lambda", fmt.Sprint("function:", r.get("function_name")))
}

func (r *planned) bus() any {
	if bus := r.get("event_bus_name"); bus != "default" {
		return bus
	}
	return nil
}

func with(properties, more object) object {
	maps.Copy(properties, more)
	return properties
}

func (r *planned) translate(f facts) {
	switch r.Type {
	case "aws_dynamodb_table":
		f.add("AWS::DynamoDB::Table", r.table())
	case "aws_sqs_queue":
		f.add("AWS::SQS::Queue", r.queue())
	case "aws_sqs_queue_policy":
		r.ignore("queue_url")
		f.addPolicy(r.owner(), r.json("policy"))
	case "aws_iam_role":
		r.ignore("name_prefix")
		f.add("AWS::IAM::Role", object{"RoleName": r.role("name"), "AssumeRolePolicyDocument": r.json("assume_role_policy")})
	case "aws_iam_role_policy":
		r.ignore("name")
		f.addPolicy(r.role("role"), r.json("policy"))
	case "aws_cloudwatch_event_bus":
		f.add("AWS::Events::EventBus", r.as("Name=name"))
	case "aws_cloudwatch_event_rule":
		f.add("AWS::Events::Rule", with(r.as("Name=name State=state ScheduleExpression=schedule_expression"),
			object{"EventBusName": r.bus(), "EventPattern": r.json("event_pattern")}))
	case "aws_cloudwatch_event_target":
		f.add(fmt.Sprint("target of ", r.get("rule"), " on ", r.bus()),
			with(r.as("Id=target_id Arn=arn Input=input"), object{"DeadLetterConfig": r.blocks("dead_letter_config", "Arn=arn")}))
	case "aws_cloudwatch_log_group":
		f.add("AWS::Logs::LogGroup", r.as("LogGroupName=name RetentionInDays=retention_in_days"))
	case "aws_cloudwatch_metric_alarm":
		f.add("AWS::CloudWatch::Alarm", r.alarm())
	case "aws_cloudwatch_dashboard":
		f.add("AWS::CloudWatch::Dashboard", object{"DashboardName": r.get("dashboard_name"), "DashboardBody": r.json("dashboard_body")})
	case "aws_eks_access_entry":
		f.add("AWS::EKS::AccessEntry", with(r.as("ClusterName=cluster_name Type=type KubernetesGroups=kubernetes_groups"),
			object{"PrincipalArn": r.roleARN("principal_arn")}))
	case "aws_ssm_parameter":
		r.ignore("insecure_value")
		f.add("AWS::SSM::Parameter", with(r.as("Name=name Type=type"), object{"Value": webhookURL}))
	default:
		r.translateLambda(f)
	}
}

func (r *planned) translateLambda(f facts) {
	switch r.Type {
	case "aws_lambda_function":
		r.ignore("filename", "source_code_hash")
		f.add("AWS::Lambda::Function", with(
			r.as("FunctionName=function_name Runtime=runtime Architectures=architectures Handler=handler MemorySize=memory_size Timeout=timeout"),
			object{
				"Role": r.roleARN("role"), "Environment": r.blocks("environment", "Variables=variables"),
				"LoggingConfig": object{"LogGroup": "/aws/lambda/" + r.owner()}, // Lambda's default
				"VpcConfig":     r.blocks("vpc_config", "SubnetIds=subnet_ids SecurityGroupIds=security_group_ids"),
			}))
	case "aws_lambda_function_recursion_config":
		f.add("recursion", r.as("FunctionName=function_name RecursiveLoop=recursive_loop"))
	case "aws_lambda_event_source_mapping":
		f.add("AWS::Lambda::EventSourceMapping", with(
			r.as("FunctionName=function_name EventSourceArn=event_source_arn BatchSize=batch_size FunctionResponseTypes=function_response_types"),
			object{"ScalingConfig": r.blocks("scaling_config", "MaximumConcurrency=maximum_concurrency")}))
	case "aws_lambda_function_event_invoke_config":
		f.add("AWS::Lambda::EventInvokeConfig", r.as(`FunctionName=function_name Qualifier=qualifier
			MaximumRetryAttempts=maximum_retry_attempts MaximumEventAgeInSeconds=maximum_event_age_in_seconds`))
	case "aws_lambda_permission":
		f.add("AWS::Lambda::Permission", with(r.as(`Action=action Principal=principal SourceArn=source_arn
			FunctionUrlAuthType=function_url_auth_type InvokedViaFunctionUrl=invoked_via_function_url`), object{"FunctionName": r.functionARN()}))
	case "aws_lambda_function_url":
		f.add("AWS::Lambda::Url", object{"TargetFunctionArn": r.functionARN(), "AuthType": r.get("authorization_type")})
		// The provider adds these to a public URL, as the test on moto shows.
		f.add("AWS::Lambda::Permission", object{"FunctionName": r.functionARN(), "Principal": "*", "Action": "lambda:InvokeFunctionUrl", "FunctionUrlAuthType": "NONE"})
		f.add("AWS::Lambda::Permission", object{"FunctionName": r.functionARN(), "Principal": "*", "Action": "lambda:InvokeFunction", "InvokedViaFunctionUrl": true})
	case "aws_lambda_invocation":
		properties := r.json("input").(object)["ResourceProperties"].(object)
		delete(properties, "Code")
		if r.get("lifecycle_scope") == "CRUD" { // or it would not run at destroy
			f.add("invocation", with(properties, object{"ServiceToken": r.functionARN()}))
		}
	default:
		r.t.Errorf("%s is not compared", r.Type)
	}
}

func (r *planned) table() object {
	keys := []any{object{"AttributeName": r.get("hash_key"), "KeyType": "HASH"}}
	if key := r.get("range_key"); key != nil {
		keys = append(keys, object{"AttributeName": key, "KeyType": "RANGE"})
	}
	return with(r.as("TableName=name BillingMode=billing_mode"), object{
		"KeySchema":                        keys,
		"AttributeDefinitions":             r.blocks("attribute", "AttributeName=name AttributeType=type"),
		"TimeToLiveSpecification":          r.blocks("ttl", "AttributeName=attribute_name Enabled=enabled"),
		"PointInTimeRecoverySpecification": r.blocks("point_in_time_recovery", "PointInTimeRecoveryEnabled=enabled"),
		"GlobalSecondaryIndexes": r.each("global_secondary_index", func(index *planned) object {
			return object{
				"IndexName": index.get("name"), "Projection": index.as("ProjectionType=projection_type"),
				"KeySchema": index.blocks("key_schema", "AttributeName=attribute_name KeyType=key_type"),
			}
		}),
	})
}

// queue leaves out SQS's default visibility timeout, as the template does.
func (r *planned) queue() object {
	properties := r.as("QueueName=name MessageRetentionPeriod=message_retention_seconds SqsManagedSseEnabled=sqs_managed_sse_enabled")
	properties["RedrivePolicy"] = r.json("redrive_policy")
	if seconds := r.get("visibility_timeout_seconds"); seconds != 30.0 {
		properties["VisibilityTimeout"] = seconds
	}
	return properties
}

func (r *planned) alarm() object {
	queries := r.each("metric_query", func(query *planned) object {
		return with(query.as("Id=id Expression=expression ReturnData=return_data"), object{
			"MetricStat": query.each("metric", func(m *planned) object {
				metric := with(m.as("Namespace=namespace MetricName=metric_name"), object{"Dimensions": m.dimensions()})
				return with(m.as("Period=period Stat=stat"), object{"Metric": metric})
			}),
		})
	})
	return with(r.as(`AlarmName=alarm_name AlarmDescription=alarm_description Namespace=namespace MetricName=metric_name Statistic=statistic
		Period=period ComparisonOperator=comparison_operator Threshold=threshold EvaluationPeriods=evaluation_periods
		DatapointsToAlarm=datapoints_to_alarm TreatMissingData=treat_missing_data`), object{"Dimensions": r.dimensions(), "Metrics": queries})
}
