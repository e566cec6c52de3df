package infra

import (
	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/jsii-runtime-go"
)

// statement allows actions on resources. With no resources it allows nothing.
type statement struct {
	actions, resources []string
	when               []condition
}

type condition struct {
	operator, key string
	values        []string
}

func allow(actions ...string) statement { return statement{actions: actions} }

func (s statement) on(resources ...string) statement {
	s.resources = resources
	return s
}

func (s statement) where(operator, key string, values ...string) statement {
	s.when = append(s.when, condition{operator, key, values})
	return s
}

// whereAll tests every value of a key, which must be there: ForAllValues alone is true of a missing key.
func (s statement) whereAll(operator, key string, values ...string) statement {
	return s.where("ForAllValues:"+operator, key, values...).where("Null", key, "false")
}

func (s statement) grant(grantee awsiam.IGrantable) awsiam.Grant {
	if len(s.resources) == 0 {
		return nil
	}
	options := &awsiam.GrantOnPrincipalOptions{Grantee: grantee, Actions: jsii.Strings(s.actions...), ResourceArns: jsii.Strings(s.resources...)}
	if len(s.when) > 0 {
		conditions := map[string]*map[string]any{}
		for _, c := range s.when {
			if conditions[c.operator] == nil {
				conditions[c.operator] = &map[string]any{}
			}
			(*conditions[c.operator])[c.key] = c.values
		}
		options.Conditions = &conditions
	}
	return awsiam.Grant_AddToPrincipal(options)
}

func arn(service, region, account, resource string) string {
	return "arn:" + *awscdk.Aws_PARTITION() + ":" + service + ":" + region + ":" + account + ":" + resource
}

func (f *Fleetwright) region() string  { return *awscdk.Stack_Of(f.Construct).Region() }
func (f *Fleetwright) account() string { return *awscdk.Stack_Of(f.Construct).Account() }

// ec2 returns the ARNs of all of an account's EC2 resources of some kinds, in the stack's region.
func (f *Fleetwright) ec2(account string, kinds ...string) []string {
	var arns []string
	for _, kind := range kinds {
		arns = append(arns, arn("ec2", f.region(), account, kind+"/*"))
	}
	return arns
}
