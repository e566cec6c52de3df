package main

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/assertions"
	"github.com/cdklabs/cdk-nag-go/cdknag/v2"
	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v4"

	"github.com/fleetwright/fleetwright/infra/internal/infratest"
)

type object = map[string]any

var (
	stack     awscdk.Stack
	standIns  string
	template  assertions.Template
	resources map[string]infratest.Resource
)

func TestMain(m *testing.M) {
	infratest.Main(m, func(out, binaries string) (err error) {
		standIns = binaries
		stack, err = newStack(awscdk.NewApp(&awscdk.AppProps{Outdir: &out, Context: &object{
			"name": "ci", "cluster": "prod", "quickstart": "true", "dashboard": true, "binaries": binaries,
			"pods": true, "subnets": "subnet-0a,subnet-0b", "securityGroups": "sg-0a",
			"nodeRoles": "plain, arn:aws:iam::111122223333:role/team/pathed",
		}}))
		if err != nil {
			return err
		}
		suppress()
		awscdk.Aspects_Of(stack).Add(cdknag.NewAwsSolutionsChecks(nil), nil)
		template = assertions.Template_FromStack(stack, nil)
		resources = infratest.Resources(template)
		return nil
	})
}

func suppress() {
	add := func(path, rule, reason string, findings ...any) {
		s := &cdknag.NagPackSuppression{Id: new("AwsSolutions-" + rule), Reason: &reason}
		if findings != nil {
			s.AppliesTo = &findings
		}
		cdknag.NagSuppressions_AddResourceSuppressionsByPath(stack, new("/Fleetwright/"+path), &[]*cdknag.NagPackSuppression{s}, new(true))
	}
	matching := func(pattern string) any { return &cdknag.RegexAppliesTo{Regex: &pattern} }
	add("Fleetwright", "IAM5", "EC2's and IAM's listings, the Pricing API and Lambda's use of a VPC take no resource.", "Resource::*")
	add("Fleetwright", "IAM5", "EC2 ids are not known at deploy. What is changed or deleted is held to the ownership tag.", matching(`/^Resource::arn:.*:ec2:/`))
	add("Fleetwright", "IAM5", "Profiles are made at run time. Changes are held to the deployment's path.", matching(`/:instance-profile\//`))
	add("Fleetwright", "IAM5", "Any of AWS's public parameters may name an image.", matching(`/::parameter\/aws\/service\/\*$/`))
	add("Quickstart/Role", "IAM5", "Session Manager's channels take no resource.", "Resource::*")
	add("Quickstart/Vpc", "VPC7", "Flow logs are billed, and this network is only for a first try.")
}

func TestNagFindsNothing(t *testing.T) {
	annotations := assertions.Annotations_FromStack(stack)
	all, anything := new("*"), assertions.Match_AnyValue()
	for _, m := range slices.Concat(*annotations.FindError(all, anything), *annotations.FindWarning(all, anything)) {
		t.Error(infratest.As[object](m))
	}
}

func TestTheQuickstartNetworkIsDeletedAfterTheTeardown(t *testing.T) {
	if ids := infratest.Unguarded(resources); len(ids) > 0 {
		t.Errorf("the teardown does not depend on %v", ids)
	}
}

func TestQuickstartManifestSelectsWhatTheStackMakes(t *testing.T) {
	data, err := os.ReadFile("../../events/quickstart.yaml")
	if err != nil {
		t.Fatal(err)
	}
	type terms []struct{ Tags map[string]string }
	var class struct {
		Spec struct {
			Role    string
			Subnets terms `yaml:"subnetSelectorTerms"`
			Groups  terms `yaml:"securityGroupSelectorTerms"`
		}
	}
	if err := yaml.NewDecoder(bytes.NewReader(data)).Decode(&class); err != nil {
		t.Fatal(err)
	}
	type tag struct{ Key, Value string }
	selects := func(selector terms, r infratest.Resource) bool {
		for key, value := range selector[0].Tags {
			if !slices.Contains(infratest.As[[]tag](r.Properties["Tags"]), tag{key, value}) {
				return false
			}
		}
		return true
	}
	got := map[string]int{}
	for _, r := range resources {
		switch p := r.Properties; {
		case r.Type == "AWS::EC2::Subnet" && selects(class.Spec.Subnets, r) && p["MapPublicIpOnLaunch"] == true:
			got["public subnets"]++
		case r.Type == "AWS::EC2::SecurityGroup" && selects(class.Spec.Groups, r) && p["SecurityGroupIngress"] == nil:
			got["closed groups"]++
		case r.Type == "AWS::IAM::Role" && p["RoleName"] == class.Spec.Role:
			got["roles"]++
		case r.Type == "AWS::EC2::NatGateway", r.Type == "AWS::EC2::EIP", r.Type == "AWS::EC2::VPCEndpoint":
			got["billed while idle"]++
		}
	}
	if diff := cmp.Diff(map[string]int{"public subnets": 2, "closed groups": 1, "roles": 1}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestListedRolesAndTheQuickstartsMayBePassed(t *testing.T) {
	want := []any{"arn:Partition:iam::AccountId:role/plain", "arn:aws:iam::111122223333:role/team/pathed", quickstartName}
	var got []any
	for _, r := range resources {
		for _, s := range infratest.As[struct{ Statement []object }](r.Properties["PolicyDocument"]).Statement {
			if s["Action"] == "iam:PassRole" {
				got = append(got, s["Resource"])
			}
		}
	}
	if diff := cmp.Diff([]any{want, want, want}, got); diff != "" {
		t.Errorf("nodeclass, capacity and pods may pass (-want +got):\n%s", diff)
	}
}

func TestTheStackIsNamedForItsDeploymentAndSaysWhereToSend(t *testing.T) {
	if got := *stack.StackName(); got != "fleetwright-ci" {
		t.Errorf("the stack is %s", got)
	}
	outputs := *template.FindOutputs(new("*"), nil)
	for _, id := range []string{"NodeClassQueueUrl", "CapacityQueueUrl", "InstanceQueueUrl", "DeadQueueUrl", "EventBusName", "NextCommand"} {
		if outputs[id] == nil {
			t.Errorf("no output %s", id)
		}
	}
}

func TestSettings(t *testing.T) {
	for _, c := range []struct {
		name    string
		context object
		refusal string
	}{
		{"text from the command line", object{"terminateOnDestroy": "true", "quickstart": "false", "nodeRoles": "a, b,"}, ""},
		{"types from cdk.json", object{"terminateOnDestroy": true, "quickstart": false, "nodeRoles": []any{"a", "b"}}, ""},
		{"a flag is not guessed at", object{"terminateOnDestroy": "no"}, `terminateOnDestroy: "no" is not true or false`},
		{"a role is not a pattern", object{"nodeRoles": "*"}, `nodeRoles: "*" is not a role's name`},
		{"a path needs an ARN", object{"nodeRoles": "team/node"}, "its ARN if it has a path"},
		{"a name is not that of a guard stack", object{"name": "ci-guard"}, "another deployment's guard stack"},
		{"memory has no unit", object{"memory": "512MB"}, `memory: "512MB" is not a whole number`},
		{"a key is not an alias", object{"kmsKeys": "alias/ebs"}, "IAM takes no alias"},
		{"a subnet is not a name", object{"subnets": "subnet-0a, private-b"}, `subnets: "private-b" is not an id`},
		{"a group is not a subnet", object{"securityGroups": []any{"subnet-0a"}}, "such as sg-"},
		{"a cluster is not an ARN", object{"cluster": "arn:aws:eks:us-east-1:111122223333:cluster/prod"}, "is not a cluster's name"},
		{"a name is not a number", object{"name": 7.0}, "name: 7 is not a string"},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, err := readSettings(func(key string) any { return c.context[key] })
			if c.refusal != "" {
				if err == nil || !strings.Contains(err.Error(), c.refusal) {
					t.Errorf("got %v, want %q", err, c.refusal)
				}
			} else if err != nil || got.quickstart || !got.TerminateOnDestroy || !slices.Equal(got.nodeRoles, []string{"a", "b"}) {
				t.Errorf("got %+v, %v", got, err)
			}
		})
	}
}

func TestTheQuickstartFitsANewAccountsMemory(t *testing.T) {
	got := map[any]any{}
	for _, r := range resources {
		if r.Type == "AWS::Lambda::Function" {
			got[r.Properties["FunctionName"]] = r.Properties["MemorySize"]
		}
	}
	if got["fleetwright-ci-capacity"] != 512.0 || got["fleetwright-ci-sweep"] != 256.0 {
		t.Errorf("memory is %v", got)
	}
	for _, memory := range []any{"1024", 1024.0} {
		s, err := readSettings(func(key string) any { return object{"quickstart": true, "memory": memory}[key] })
		if err != nil || s.MemoryMB != 1024 {
			t.Errorf("memory=%#v gave %d, %v", memory, s.MemoryMB, err)
		}
	}
}
