package iamaudit

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
)

const account = awssim.Account

var errUnknown = errors.New("what it needs is not modelled")

// Needs returns all that IAM must allow for a call, as the cloud is now. A dry run needs what the real call does.
func Needs(cloud *awssim.Cloud, call awssim.Call) ([]Need, error) {
	read := jsonNeeds
	switch call.Service {
	case "ec2":
		read = ec2Needs
	case "iam":
		read = iamNeeds
	}
	needs, err := read(cloud, call)
	if err == nil && len(needs) == 0 {
		err = errors.New("it names no resource")
	}
	if err != nil {
		return nil, fmt.Errorf("%s:%s: %w", call.Service, call.Action, err)
	}
	for i := range needs {
		needs[i] = needs[i].with("aws:RequestedRegion", awssim.Region)
		if strings.HasPrefix(call.Caller, "i-") { // the simulation's machines sign with their ids
			needs[i] = needs[i].with("ec2:SourceInstanceARN", arn("ec2", "instance/"+call.Caller))
		}
	}
	return needs, nil
}

func (n Need) with(key string, values ...string) Need {
	context := map[string][]string{}
	maps.Copy(context, n.Context)
	context[strings.ToLower(key)] = values
	n.Context = context
	return n
}

// withTags keeps every value of keys that differ only in case, so that no StringEquals passes by luck.
func (n Need) withTags(prefix string, tags map[string]string) Need {
	context := map[string][]string{}
	maps.Copy(context, n.Context)
	for key, value := range tags {
		key = strings.ToLower(prefix + key)
		context[key] = append(context[key], value)
	}
	n.Context = context
	return n
}

func (n Need) requesting(tags map[string]string) Need {
	return n.withTags("aws:RequestTag/", tags).with("aws:TagKeys", slices.Sorted(maps.Keys(tags))...)
}

func arn(service, resource string) string {
	return "arn:aws:" + service + ":" + awssim.Region + ":" + account + ":" + resource
}

// jsonInput has the members that name resources, in all of the services that speak JSON.
type jsonInput struct {
	itemInput
	Name, IndexName, QueueName, QueueURL string
	RequestItems                         map[string]struct{}
	TransactItems                        []map[string]itemInput
	Names                                []string
	Entries                              []struct{ EventBusName, Source, DetailType string }
}

// itemInput is a read or write of one item, which has either an Item or a Key.
type itemInput struct {
	TableName string
	Item, Key map[string]struct{ S string }
}

func (in itemInput) need(action string) Need {
	partition := cmp.Or(in.Item[deployment.PartitionKey].S, in.Key[deployment.PartitionKey].S)
	return Need{Action: action, Resource: arn("dynamodb", "table/"+in.TableName)}.with("dynamodb:LeadingKeys", partition)
}

var transacted = map[string]string{"Put": "PutItem", "Delete": "DeleteItem", "Update": "UpdateItem", "ConditionCheck": "ConditionCheckItem"}

func jsonNeeds(_ *awssim.Cloud, call awssim.Call) (needs []Need, err error) {
	action := call.Service + ":" + call.Action
	if action == "eks:DescribeCluster" {
		return []Need{{Action: action, Resource: arn("eks", "cluster/"+path.Base(call.Path))}}, nil
	}
	if action == "arc-zonal-shift:GetManagedResource" {
		return []Need{Need{Action: action, Resource: "*"}.with("arc-zonal-shift:ResourceIdentifier", strings.TrimPrefix(call.Path, "/managedresources/"))}, nil
	}
	var in jsonInput
	if err := json.Unmarshal(call.Body, &in); err != nil {
		return nil, err
	}
	need := func(action, resource string) { needs = append(needs, Need{Action: action, Resource: resource}) }
	switch action {
	case "dynamodb:GetItem", "dynamodb:PutItem", "dynamodb:DeleteItem":
		needs = append(needs, in.need(action))
	case "dynamodb:Query":
		if in.IndexName != "" {
			in.TableName += "/index/" + in.IndexName
		}
		need(action, arn("dynamodb", "table/"+in.TableName))
	case "dynamodb:BatchGetItem":
		for _, table := range slices.Sorted(maps.Keys(in.RequestItems)) {
			need(action, arn("dynamodb", "table/"+table))
		}
	case "dynamodb:TransactWriteItems":
		for _, item := range in.TransactItems {
			for kind, write := range item {
				needs = append(needs, write.need("dynamodb:"+cmp.Or(transacted[kind], kind)))
			}
		}
	case "sqs:GetQueueUrl":
		need(action, arn("sqs", in.QueueName))
	case "sqs:SendMessage", "sqs:SendMessageBatch", "sqs:ChangeMessageVisibility", "sqs:GetQueueAttributes", "sqs:ReceiveMessage", "sqs:DeleteMessage":
		need(strings.TrimSuffix(action, "Batch"), arn("sqs", path.Base(in.QueueURL)))
	case "events:PutEvents":
		for _, e := range in.Entries {
			n := Need{Action: action, Resource: arn("events", "event-bus/"+cmp.Or(e.EventBusName, "default"))}
			needs = append(needs, n.with("events:source", e.Source).with("events:detail-type", e.DetailType))
		}
	case "ssm:GetParameter":
		need(action, parameterARN(in.Name))
	case "ssm:GetParameters":
		for _, name := range in.Names {
			need(action, parameterARN(name))
		}
	case "pricing:GetProducts":
		need(action, "*")
	default:
		return nil, errUnknown
	}
	return needs, nil
}

func parameterARN(name string) string {
	switch {
	case strings.HasPrefix(name, "arn:"):
		return name
	case strings.HasPrefix(name, "/aws/service/"): // public parameters belong to no account
		return "arn:aws:ssm:" + awssim.Region + "::parameter" + name
	}
	return arn("ssm", "parameter/"+strings.TrimPrefix(name, "/"))
}

const iamARN = "arn:aws:iam::" + account + ":"

func iamNeeds(cloud *awssim.Cloud, call awssim.Call) ([]Need, error) {
	form, err := url.ParseQuery(string(call.Body))
	if err != nil {
		return nil, err
	}
	name := form.Get("InstanceProfileName")
	n := Need{Action: "iam:" + call.Action, Resource: iamARN + "instance-profile/" + name, Gone: true}
	for _, p := range cloud.IAM.Profiles() {
		if strings.EqualFold(p.Name, name) {
			n = Need{Action: n.Action, Resource: p.ARN}.withTags("aws:ResourceTag/", p.Tags)
		}
	}
	switch call.Action {
	case "GetInstanceProfile", "RemoveRoleFromInstanceProfile", "DeleteInstanceProfile":
		return []Need{n}, nil
	case "AddRoleToInstanceProfile":
		return []Need{n, passRole(form.Get("RoleName"))}, nil
	case "ListInstanceProfiles":
		return []Need{{Action: n.Action, Resource: "*"}}, nil
	case "CreateInstanceProfile":
		tags := tagsAt(form, "Tags.member")
		n = Need{Action: n.Action, Resource: iamARN + "instance-profile" + cmp.Or(form.Get("Path"), "/") + name}.requesting(tags)
		if len(tags) == 0 {
			return []Need{n}, nil
		}
		return []Need{n, {Action: "iam:TagInstanceProfile", Resource: n.Resource, Context: n.Context}}, nil
	}
	return nil, errUnknown
}

func passRole(name string) Need {
	return Need{Action: "iam:PassRole", Resource: iamARN + "role/" + name}.with("iam:PassedToService", "ec2.amazonaws.com")
}

// members returns the keys list.1, list.2 and so on, for as long as the form has that key plus field.
func members(form url.Values, list, field string) (keys []string) {
	for {
		key := fmt.Sprintf("%s.%d", list, len(keys)+1)
		if !form.Has(key + field) {
			return keys
		}
		keys = append(keys, key)
	}
}

func tagsAt(form url.Values, list string) map[string]string {
	tags := map[string]string{}
	for _, tag := range members(form, list, ".Key") {
		tags[form.Get(tag+".Key")] = form.Get(tag + ".Value")
	}
	return tags
}
