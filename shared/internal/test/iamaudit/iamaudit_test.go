package iamaudit_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/test/iamaudit"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// fleet is the body of a CreateFleet that gives some kinds of resource a deployment's tag.
func fleet(template, owner string, kinds ...string) string {
	body := "LaunchTemplateConfigs.1.LaunchTemplateSpecification.LaunchTemplateName=" + template + "&LaunchTemplateConfigs.1.Overrides.1.SubnetId=subnet-1"
	for i, kind := range kinds {
		body += fmt.Sprintf("&TagSpecification.%[1]d.ResourceType=%[2]s&TagSpecification.%[1]d.Tag.1.Key=%[3]s&TagSpecification.%[1]d.Tag.1.Value=%[4]s",
			i+1, kind, tags.Deployment, owner)
	}
	return body
}

func TestGuard(t *testing.T) {
	cloud := must(awssim.New(awssim.Options{}))
	policies := must(iamaudit.Policies(deployment.Deployment{Name: "demo", Region: awssim.Region, Cluster: "demo"}))
	machine := func(owner string) string {
		return must(cloud.EC2.LaunchForeign(ec2sim.Foreign{Tags: ec2sim.Tags{tags.Deployment: owner}}))
	}
	ours, theirs := machine("demo"), machine("other")
	cloud.IAM.AddRole("admin")
	cloud.IAM.AddProfile("admin", "admin")
	cloud.EC2.AddTemplate(ec2sim.Template{Name: "node", Profile: "demo-node"})
	admin := cloud.EC2.AddTemplate(ec2sim.Template{Name: "admin", Profile: "admin"})
	all := []string{"fleet", "instance", "volume", "network-interface"}
	const table = `{"TableName": "fleetwright-demo"}`

	for name, c := range map[string]struct{ caller, action, body, denial string }{
		"our instance is terminated":        {"instance", "ec2:TerminateInstances", "InstanceId.1=" + ours, ""},
		"another deployment's is not":       {"instance", "ec2:TerminateInstances", "InstanceId.1=" + ours + "&InstanceId.2=" + theirs, "instance/" + theirs},
		"an action that the function lacks": {"catalog", "ec2:TerminateInstances", "InstanceId.1=" + ours, "ec2:TerminateInstances"},
		"lacked, on what is gone":           {"catalog", "ec2:TerminateInstances", "InstanceId.1=i-0", "ec2:TerminateInstances"},
		"a caller with no policy":           {"stranger", "ec2:DescribeInstances", "", "ec2:DescribeInstances"},
		"an unknown action":                 {"capacity", "ec2:StopInstances", "InstanceId.1=" + ours, "not modelled"},
		"an unknown service":                {"capacity", "s3:GetObject", "{}", "not modelled"},
		"a call that names nothing":         {"capacity", "ec2:TerminateInstances", "", "no resource"},
		"a tagged fleet":                    {"capacity", "ec2:CreateFleet", fleet("node", "demo", all...), ""},
		"a role that is no node role":       {"capacity", "ec2:CreateFleet", fleet("admin", "demo", all...), "iam:PassRole on arn:aws:iam::123456789012:role/admin"},
		"that role in a dry run":            {"nodeclass", "ec2:CreateFleet", fleet("admin", "demo", all...) + "&DryRun=true", "iam:PassRole"},
		"that role in a profile":            {"nodeclass", "iam:AddRoleToInstanceProfile", "InstanceProfileName=new&RoleName=admin", "iam:PassRole"},
		"a fleet with untagged volumes":     {"capacity", "ec2:CreateFleet", fleet("node", "demo", "fleet", "instance", "network-interface"), "ec2:RunInstances on arn:aws:ec2:us-east-1:123456789012:volume/*"},
		"a fleet with untagged interfaces":  {"capacity", "ec2:CreateFleet", fleet("node", "demo", "fleet", "instance", "volume"), ""},
		"a fleet tagged as another's":       {"capacity", "ec2:CreateFleet", fleet("node", "other", all...), "ec2:CreateTags"},
		"a user's tag is set":               {"nodeclass", "ec2:CreateTags", "ResourceId.1=" + ours + "&Tag.1.Key=team&Tag.1.Value=a", ""},
		"an ownership tag is not":           {"nodeclass", "ec2:CreateTags", "ResourceId.1=" + ours + "&Tag.1.Key=team&Tag.2.Key=" + tags.Launch, "ec2:CreateTags"},
		"another's instance is not adopted": {"capacity", "ec2:CreateTags", "ResourceId.1=" + theirs + "&Tag.1.Key=" + tags.Deployment + "&Tag.1.Value=demo", "ec2:CreateTags"},
		"removing every tag":                {"nodeclass", "ec2:DeleteTags", "ResourceId.1=" + ours, "ec2:DeleteTags"},
		"someone's own template":            {"sweep", "ec2:DeleteLaunchTemplate", "LaunchTemplateId=" + admin, admin},
		"a profile outside our path":        {"sweep", "iam:DeleteInstanceProfile", "InstanceProfileName=admin", "instance-profile/admin"},
		"a transaction of allowed writes":   {"capacity", "dynamodb:TransactWriteItems", `{"TransactItems": [{"Put": ` + table + `}, {"ConditionCheck": ` + table + `}]}`, ""},
		"a transaction with an update":      {"capacity", "dynamodb:TransactWriteItems", `{"TransactItems": [{"Put": ` + table + `}, {"Update": ` + table + `}]}`, "dynamodb:UpdateItem"},
		"the index, but for the sweep":      {"capacity", "dynamodb:Query", `{"TableName": "fleetwright-demo", "IndexName": "due"}`, "index/due"},
		"another deployment's queue":        {"capacity", "sqs:SendMessageBatch", `{"QueueUrl": "http://sqs/1/fleetwright-other-capacity"}`, "sqs:SendMessage on"},
		"an event with another source":      {"capacity", "events:PutEvents", `{"Entries": [{"EventBusName": "fleetwright-demo", "Source": "aws.ec2"}]}`, "aws.ec2"},
		"a requester's event":               {"GrantRequest", "events:PutEvents", `{"Entries": [{"EventBusName": "fleetwright-demo", "DetailType": "Fleetwright Capacity"}]}`, ""},
		"a requester's class":               {"GrantRequest", "events:PutEvents", `{"Entries": [{"EventBusName": "fleetwright-demo", "DetailType": "Fleetwright NodeClass"}]}`, "NodeClass"},
		"a parameter that is not listed":    {"nodeclass", "ssm:GetParameters", `{"Names": ["/images/ci", "/secrets/key"]}`, "parameter/secrets/key"},
	} {
		t.Run(name, func(t *testing.T) {
			call := awssim.Call{Caller: c.caller, Body: []byte(c.body)}
			call.Service, call.Action, _ = strings.Cut(c.action, ":")
			var audit iamaudit.Audit
			var reported string
			guard := audit.Guard(cloud, policies, func(err error) { reported += err.Error() }, nil)
			response, err := guard(t.Context(), call, func() *http.Response { return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody} })
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			allowed := c.denial == ""
			if (response.StatusCode == http.StatusOK) != allowed || (reported == "") != allowed || !strings.Contains(reported, c.denial) {
				t.Errorf("got HTTP %d and the report %q, want the denial %q", response.StatusCode, reported, c.denial)
			}
			unused := audit.Unused(c.caller, policies[c.caller])
			if allowed && (slices.Contains(unused, c.action) || len(unused) == 0) {
				t.Errorf("the unused actions are %v", unused)
			}
		})
	}
}

func TestARunnersRoleCannotReadTheAppsSecretsWhateverElseItIsGiven(t *testing.T) {
	policies := must(iamaudit.Policies(deployment.Deployment{Name: "demo", Region: awssim.Region}))
	everyParameter := must(iamaudit.Parse(`[{"Effect": "Allow", "Action": ["ssm:GetParameter", "ssm:GetParameters"], "Resource": ["*"]}]`))
	role := slices.Concat(everyParameter, policies["GrantRunner"])
	for name, want := range map[string]bool{"/fleetwright/demo/github/app": false, "/fleetwright/demo/github/webhook-secret": false, "/team/setting": true} {
		for _, action := range everyParameter.Actions() {
			need := iamaudit.Need{Action: action, Resource: "arn:aws:ssm:us-east-1:123456789012:parameter" + name}
			if got := role.Allows(need); got != want {
				t.Errorf("%s: allowed is %t, want %t", need, got, want)
			}
		}
	}
}

func TestWhatIsNotModelledIsRefused(t *testing.T) {
	for name, statement := range map[string]string{
		"an operator":                       `"Effect": "Allow", "Condition": {"StringEqualsIfExists": {"ec2:CreateAction": ["x"]}}`,
		"a key":                             `"Effect": "Allow", "Condition": {"Null": {"ec2:InstanceType": ["true"]}}`,
		"a plain operator on a set of keys": `"Effect": "Allow", "Condition": {"StringEquals": {"aws:TagKeys": ["x"]}}`,
		"a wildcard action":                 `"Effect": "Allow", "Action": ["ec2:*"]`,
		"an element":                        `"Effect": "Allow", "NotAction": ["ec2:RunInstances"]`,
		"an effect":                         `"Effect": "Permit"`,
	} {
		if _, err := iamaudit.Parse("[{" + statement + "}]"); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}
