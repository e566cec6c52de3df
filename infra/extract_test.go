package infra_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/assertions"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/google/go-cmp/cmp"

	"github.com/fleetwright/fleetwright/infra"
	"github.com/fleetwright/fleetwright/infra/internal/infratest"
)

var update = flag.Bool("update", false, "rewrite the generated files")

// The end-to-end tests hold every call against this extract, so that they need no CDK.
func TestThePoliciesExtractIsCurrent(t *testing.T) {
	const path = "../shared/internal/test/iamaudit/policies.json"
	policies := synthesizePolicies(t, func(*infra.Props) {})
	var holders []string
	for _, holder := range slices.Sorted(maps.Keys(policies)) {
		holders = append(holders, fmt.Sprintf("  %q: [\n    %s\n  ]", holder, strings.Join(policies[holder], ",\n    ")))
	}
	want := strings.NewReplacer("the-name", "{name}", "the-cluster", "{cluster}").Replace("{\n" + strings.Join(holders, ",\n") + "\n}\n")
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, string(got)); diff != "" {
		t.Errorf("the extract is stale; run go generate ./infra (-want +got):\n%s", diff)
	}

	longest := strings.NewReplacer("the-name", strings.Repeat("n", 32), "the-cluster", strings.Repeat("c", 100),
		"{region}", "ap-southeast-1", "{account}", "123456789012", "arn:aws:", "arn:aws-us-gov:")
	for holder, statements := range policies {
		if size := len(longest.Replace(strings.Join(statements, ","))); size > 8000 {
			t.Errorf("the policy of %s can take %d of IAM's 10,240 characters, which leaves too few for more node roles", holder, size)
		}
	}
}

// synthesizePolicies returns the statements, in JSON, of each function and of a holder of each grant.
func synthesizePolicies(t *testing.T, change func(*infra.Props)) map[string][]string {
	stack := awscdk.NewStack(awscdk.NewApp(&awscdk.AppProps{Outdir: new(t.TempDir())}), new("Extract"), nil)
	role := func(name string) awsiam.IRole {
		return awsiam.NewRole(stack, &name, &awsiam.RoleProps{RoleName: &name, AssumedBy: awsiam.NewServicePrincipal(new("ec2.amazonaws.com"), nil)})
	}
	props := infra.Props{
		Name: "the-name", Cluster: "the-cluster", Pods: true, GitHub: true, NodeRoles: []awsiam.IRole{role("demo-node"), role("next-role")},
		ImageParameters: []string{"/images/*"}, Binaries: filepath.Join(filepath.Dir(outdir), "binaries"),
	}
	change(&props)
	f, err := infra.New(stack, "Fleetwright", props)
	if err != nil {
		t.Fatal(err)
	}
	f.GrantRequest(role("GrantRequest"))
	f.GrantConfigure(role("GrantConfigure"))
	f.GrantSignal(role("GrantSignal"))
	f.GrantRunner(role("GrantRunner"))
	f.GrantRead(role("GrantRead"))
	all := infratest.As[map[string]infratest.Resource]((*assertions.Template_FromStack(stack, nil).ToJSON())["Resources"])

	holders := map[string]string{} // by their roles' logical ids
	for id, r := range all {
		switch name, _ := r.Properties["RoleName"].(string); {
		case r.Type == "AWS::IAM::ManagedPolicy", r.Properties["ManagedPolicyArns"] != nil, r.Properties["Policies"] != nil:
			t.Errorf("%s gives rights that the extract would miss", id)
		case name != "":
			holders[id] = name
		case r.Type == "AWS::Lambda::Function":
			role := infratest.As[map[string][]string](r.Properties["Role"])["Fn::GetAtt"][0]
			holders[role] = strings.TrimPrefix(r.Properties["FunctionName"].(string), "fleetwright-the-name-")
		}
	}
	policies := map[string][]string{}
	for _, id := range slices.Sorted(maps.Keys(all)) {
		if all[id].Type != "AWS::IAM::Policy" {
			continue
		}
		holder := holders[infratest.As[[]struct{ Ref string }](all[id].Properties["Roles"])[0].Ref]
		for _, s := range infratest.As[struct{ Statement []object }](resolve(t, all, all[id].Properties["PolicyDocument"])).Statement {
			for _, key := range []string{"Action", "Resource"} {
				s[key] = infratest.As[list](s[key])
			}
			line, err := json.Marshal(s)
			if err != nil {
				t.Fatal(err)
			}
			policies[holder] = append(policies[holder], string(line))
		}
	}
	return policies
}

// resolve does to intrinsics what CloudFormation would, but for the region and the account.
func resolve(t *testing.T, all map[string]infratest.Resource, value any) any {
	switch v := value.(type) {
	case []any:
		for i := range v {
			v[i] = resolve(t, all, v[i])
		}
	case object:
		for key := range v {
			v[key] = resolve(t, all, v[key])
		}
		if join, ok := v["Fn::Join"].([]any); ok {
			return strings.Join(infratest.As[[]string](join[1]), join[0].(string))
		}
		if text := map[any]string{"AWS::Partition": "aws", "AWS::Region": "{region}", "AWS::AccountId": "{account}"}[v["Ref"]]; text != "" {
			return text
		}
		if attribute, ok := v["Fn::GetAtt"].([]any); ok && attribute[1] == "Arn" {
			r := all[attribute[0].(string)]
			if shape, ok := arnShapes[r.Type]; ok {
				return fmt.Sprintf(shape.format, r.Properties[shape.name])
			}
		}
		if v["Ref"] != nil || v["Fn::GetAtt"] != nil {
			t.Fatalf("cannot resolve %v", v)
		}
	}
	return value
}

var arnShapes = map[string]struct{ name, format string }{
	"AWS::DynamoDB::Table":  {"TableName", "arn:aws:dynamodb:{region}:{account}:table/%s"},
	"AWS::SQS::Queue":       {"QueueName", "arn:aws:sqs:{region}:{account}:%s"},
	"AWS::Events::EventBus": {"Name", "arn:aws:events:{region}:{account}:event-bus/%s"},
	"AWS::Logs::LogGroup":   {"LogGroupName", "arn:aws:logs:{region}:{account}:log-group:%s:*"},
	"AWS::IAM::Role":        {"RoleName", "arn:aws:iam::{account}:role/%s"},
}
