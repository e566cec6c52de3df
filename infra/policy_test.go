package infra_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fleetwright/fleetwright/infra/internal/infratest"
)

// list reads IAM's one-or-many.
type list []string

func (l *list) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]string)(l))
}

type conditions = map[string]map[string]list

type statement struct {
	Action, Resource list
	Condition        conditions
}

// allowed returns the statements that give an action to a named role or function.
func allowed(who, action string) []statement {
	for _, r := range resources {
		if r.Type == "AWS::Lambda::Function" && r.Properties["FunctionName"] == who {
			who = r.Properties["Role"].(string)
		}
	}
	var found []statement
	for _, r := range resources {
		if r.Type == "AWS::IAM::Policy" && slices.Contains(infratest.As[[]string](r.Properties["Roles"]), who) {
			found = append(found, infratest.As[struct{ Statement []statement }](r.Properties["PolicyDocument"]).Statement...)
		}
	}
	return slices.DeleteFunc(found, func(s statement) bool { return action != "" && !slices.Contains(s.Action, action) })
}

func TestOnlyTheFunctionsThatNeedAnActionHaveIt(t *testing.T) {
	for action, want := range map[string]string{
		"ec2:CreateFleet":           "nodeclass capacity",
		"ec2:CreateLaunchTemplate":  "nodeclass capacity",
		"iam:PassRole":              "nodeclass capacity",
		"ec2:TerminateInstances":    "nodeclass capacity instance sweep teardown",
		"ec2:DeleteLaunchTemplate":  "nodeclass sweep teardown",
		"iam:DeleteInstanceProfile": "nodeclass sweep teardown",
		"iam:CreateInstanceProfile": "nodeclass",
		"ec2:DeleteTags":            "nodeclass",
		"ssm:GetParameters":         "nodeclass",
		"events:PutEvents":          "nodeclass capacity instance sweep",
		"pricing:GetProducts":       "catalog",
	} {
		got := slices.DeleteFunc(slices.Clone(infratest.Functions), func(f string) bool { return len(allowed("fleetwright-ci-"+f, action)) == 0 })
		if !sameSet(got, strings.Fields(want)) {
			t.Errorf("%s is given to %v, want %s", action, got, want)
		}
	}
}

func TestActionsReachOnlyTheirResources(t *testing.T) {
	const (
		ci    = "fleetwright-ci"
		queue = "arn:Partition:sqs:Region:AccountId:" + ci
	)
	for _, c := range []struct {
		who, action string
		want        []string
	}{
		{ci + "-capacity", "iam:PassRole", []string{"node"}},
		{"fleetwright-default-capacity", "iam:PassRole", nil},
		{ci + "-capacity", "kms:CreateGrant", []string{sharedKey}},
		{"fleetwright-default-capacity", "kms:CreateGrant", nil},
		{ci + "-nodeclass", "eks:DescribeCluster", []string{"arn:Partition:eks:Region:AccountId:cluster/prod"}},
		{"fleetwright-default-nodeclass", "eks:DescribeCluster", nil},
		{ci + "-nodeclass", "ssm:GetParameters", []string{"arn:Partition:ssm:Region::parameter/aws/service/*", "arn:Partition:ssm:Region:AccountId:parameter/images/*"}},
		{ci + "-sweep", "dynamodb:Query", []string{ci, ci + "/index/due"}},
		{ci + "-capacity", "dynamodb:Query", []string{ci}},
		{ci + "-instance", "sqs:SendMessage", []string{ci + "-nodeclass", ci + "-capacity", ci + "-instance", ci + "-dead"}},
		{ci + "-sweep", "sqs:SendMessage", []string{ci + "-nodeclass", ci + "-capacity", ci + "-instance"}},
		{ci + "-catalog", "sqs:SendMessage", []string{ci + "-capacity"}},
		{"requester", "sqs:SendMessage", []string{queue + "-capacity"}},
		{"admin", "sqs:SendMessage", []string{queue + "-nodeclass"}},
		{"node", "sqs:SendMessage", []string{queue + "-instance"}},
		{"node", "events:PutEvents", nil},
		{"reader", "dynamodb:Query", []string{"arn:Partition:dynamodb:Region:AccountId:table/" + ci}},
		{"reader", "dynamodb:PutItem", nil},
		{"reader", "sqs:SendMessage", nil},
	} {
		var got []string
		for _, s := range allowed(c.who, c.action) {
			got = append(got, s.Resource...)
		}
		if !sameSet(got, c.want) {
			t.Errorf("%s has %s on %v, want %v", c.who, c.action, got, c.want)
		}
	}
}

func TestGrantsOnTheBusAreLimitedByDetailType(t *testing.T) {
	for who, detailType := range map[string]string{"requester": "Fleetwright Capacity", "admin": "Fleetwright NodeClass"} {
		want := []statement{{list{"events:PutEvents"}, list{"arn:Partition:events:Region:AccountId:event-bus/fleetwright-ci"}, conditions{
			"ForAllValues:StringEquals": {"events:detail-type": {detailType}}, "Null": {"events:detail-type": {"false"}},
		}}}
		if diff := cmp.Diff(want, allowed(who, "events:PutEvents")); diff != "" {
			t.Errorf("%s (-want +got):\n%s", who, diff)
		}
	}
}

// An action that is not listed here fails the test, so that a new one gets a rule.
func TestFunctionsChangeOnlyWhatTheDeploymentOwns(t *testing.T) {
	for _, function := range infratest.Functions {
		for _, s := range allowed("fleetwright-ci-"+function, "") {
			equals := s.Condition["StringEquals"]
			owned := slices.Equal(equals["aws:ResourceTag/fleetwright:deployment"], list{"ci"})
			tagged := slices.Equal(equals["aws:RequestTag/fleetwright:deployment"], list{"ci"})
			keepsOwner := slices.Equal(s.Condition["ForAllValues:StringNotLike"]["aws:TagKeys"], list{"fleetwright:*"}) &&
				slices.Equal(s.Condition["Null"]["aws:TagKeys"], list{"false"})
			for _, action := range s.Action {
				for _, resource := range s.Resource {
					service, verb, _ := strings.Cut(action, ":")
					var safe bool
					switch {
					case strings.Contains(action, "*"):
					case service == "dynamodb", service == "sqs", service == "events", service == "logs":
						name := strings.TrimPrefix(strings.TrimPrefix(resource, "/aws/lambda/"), "arn:Partition:sqs:Region:AccountId:")
						safe = strings.HasPrefix(name, "fleetwright-ci")
					case strings.HasPrefix(verb, "Describe"), strings.HasPrefix(verb, "Get"), strings.HasPrefix(verb, "List"):
						safe = true
					case verb == "PassRole":
						safe = slices.Contains(equals["iam:PassedToService"], "ec2.amazonaws.com")
					case service == "kms":
						safe = resource == sharedKey && slices.Equal(equals["kms:ViaService"], list{"ec2.Region.amazonaws.com"})
					case service == "iam":
						safe = resource == "arn:Partition:iam::AccountId:instance-profile/fleetwright/Region/ci/*"
					case verb == "TerminateInstances", verb == "DeleteLaunchTemplate":
						safe = owned
					case verb == "CreateTags", verb == "DeleteTags":
						safe = owned && keepsOwner || equals["ec2:CreateAction"] != nil
					case verb == "CreateLaunchTemplate":
						safe = tagged
					case verb == "CreateFleet", verb == "RunInstances":
						safe = tagged || resource != "*" && !strings.HasSuffix(resource, ":instance/*")
					}
					if !safe {
						t.Errorf("%s has %s on %s when %v", function, action, resource, s.Condition)
					}
				}
			}
		}
	}
}
