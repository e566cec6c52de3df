package conformance

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
)

// webhookURL stands for the function URL, which neither side knows before it is deployed.
const webhookURL = "the webhook's URL"

type cfnTemplate struct {
	t         *testing.T
	Resources map[string]struct {
		Type       string
		Properties object
	}
}

func templateFacts(t *testing.T, path string) facts {
	template, f := cfnTemplate{t: t}, facts{}
	data, err := os.ReadFile(path)
	must(t, errors.Join(err, json.Unmarshal(data, &template)))
	for id, r := range template.Resources {
		if strings.HasPrefix(r.Type, "AWS::EC2::") {
			continue // the quickstart's network, which each tool lays out in its own way
		}
		delete(r.Properties, "Code")
		p := template.resolve(r.Properties).(object)
		switch r.Type {
		case "AWS::IAM::Policy", "AWS::IAM::ManagedPolicy": // the CDK moves what may not fit inline to a managed policy
			f.addPolicy(listOf(p["Roles"])[0], p["PolicyDocument"])
			continue
		case "AWS::SQS::QueuePolicy":
			f.addPolicy(listOf(p["Queues"])[0], p["PolicyDocument"])
			continue
		case "AWS::IAM::Role":
			p["RoleName"] = template.name(id)
		case "AWS::Events::Rule":
			for _, target := range listOf(p["Targets"]) {
				f.add(fmt.Sprint("target of ", p["Name"], " on ", canonical(p["EventBusName"])), target.(object))
			}
			delete(p, "Targets")
		case "AWS::Lambda::Function":
			if p["RecursiveLoop"] != nil {
				f.add("recursion", object{"FunctionName": p["FunctionName"], "RecursiveLoop": p["RecursiveLoop"]})
			}
			delete(p, "RecursiveLoop")
		case "AWS::CloudWatch::Dashboard":
			p["DashboardBody"] = fromJSON(t, p["DashboardBody"])
		case "Custom::FleetwrightCatalog", "Custom::FleetwrightNodeRelease", "Custom::FleetwrightTeardown":
			delete(p, "ServiceTimeout")
			r.Type = "invocation"
		}
		f.add(r.Type, p)
	}
	return f
}

// name is what Ref gives, but for a queue's URL and a function's role, which are named after their owner.
func (c cfnTemplate) name(id string) string {
	for _, key := range []string{"QueueName", "TableName", "FunctionName", "LogGroupName", "RoleName", "Name"} {
		if name, ok := c.Resources[id].Properties[key].(string); ok {
			return name
		}
	}
	for other, r := range c.Resources {
		if r.Type == "AWS::Lambda::Function" && strings.Contains(toJSON(r.Properties["Role"]), `"`+id+`"`) {
			return "role of " + c.name(other)
		}
	}
	c.t.Fatalf("%s has no name", id)
	return ""
}

func arnOf(service, resource string) string {
	return "arn:aws:" + service + ":" + awssim.Region + ":" + awssim.Account + ":" + resource
}

func (c cfnTemplate) attribute(id, attribute string) string {
	r := c.Resources[id]
	switch r.Type + "." + attribute {
	case "AWS::Lambda::Url.FunctionUrl":
		return webhookURL
	case "AWS::SQS::Queue.QueueName":
		return c.name(id)
	case "AWS::SQS::Queue.Arn":
		return arnOf("sqs", c.name(id))
	case "AWS::DynamoDB::Table.Arn":
		return arnOf("dynamodb", "table/"+c.name(id))
	case "AWS::Events::EventBus.Arn":
		return arnOf("events", "event-bus/"+c.name(id))
	case "AWS::Events::Rule.Arn":
		if bus := r.Properties["EventBusName"]; bus != nil {
			return arnOf("events", fmt.Sprint("rule/", c.resolve(bus), "/", c.name(id)))
		}
		return arnOf("events", "rule/"+c.name(id))
	case "AWS::Logs::LogGroup.Arn":
		return arnOf("logs", "log-group:"+c.name(id)+":*")
	case "AWS::Lambda::Function.Arn":
		return arnOf("lambda", "function:"+c.name(id))
	case "AWS::IAM::Role.Arn":
		return "arn:aws:iam::" + awssim.Account + ":role/" + c.name(id)
	}
	c.t.Fatalf("cannot resolve %s of a %s", attribute, r.Type)
	return ""
}

var pseudoParameters = map[any]string{"AWS::Partition": "aws", "AWS::Region": awssim.Region, "AWS::AccountId": awssim.Account}

// resolve returns a copy with the intrinsic functions applied.
func (c cfnTemplate) resolve(value any) any {
	switch v := value.(type) {
	case []any:
		items := make([]any, len(v))
		for i := range v {
			items[i] = c.resolve(v[i])
		}
		return items
	case object:
		if text, ok := pseudoParameters[v["Ref"]]; ok {
			return text
		}
		if id, ok := v["Ref"].(string); ok {
			return c.name(id)
		}
		if args, ok := v["Fn::GetAtt"].([]any); ok {
			return c.attribute(args[0].(string), args[1].(string))
		}
		if args, ok := v["Fn::Join"].([]any); ok {
			return fmt.Sprint(c.resolve(args[1]).([]any)...) // the CDK joins strings with nothing between them
		}
		fields := object{}
		for key := range v {
			fields[key] = c.resolve(v[key])
		}
		return fields
	}
	return value
}
