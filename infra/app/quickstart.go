package main

import (
	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsec2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/constructs-go/constructs/v10"
	"github.com/aws/jsii-runtime-go"
)

// events/quickstart.yaml selects the network by this tag, and the role by this name.
const (
	discoveryTag   = "karpenter.sh/discovery"
	quickstartName = "fleetwright-quickstart"
)

// quickstart is a place to launch that costs nothing while it is empty.
type quickstart struct {
	scope constructs.Construct
	role  awsiam.Role
}

func newQuickstart(stack awscdk.Stack) quickstart {
	scope := constructs.NewConstruct(stack, new("Quickstart"))
	vpc := awsec2.NewVpc(scope, new("Vpc"), &awsec2.VpcProps{
		NatGateways:         new(0.0),
		SubnetConfiguration: &[]*awsec2.SubnetConfiguration{{Name: new("public"), SubnetType: awsec2.SubnetType_PUBLIC}},
	})
	group := awsec2.NewSecurityGroup(scope, new("Machines"), &awsec2.SecurityGroupProps{
		Vpc: vpc, Description: new("Fleetwright quickstart machines: nothing in, anything out"),
	})
	for _, selected := range []constructs.IConstruct{vpc, group} {
		awscdk.Tags_Of(selected).Add(new(discoveryTag), new(quickstartName), nil)
	}

	role := awsiam.NewRole(scope, new("Role"), &awsiam.RoleProps{
		RoleName: new(quickstartName), AssumedBy: awsiam.NewServicePrincipal(new("ec2.amazonaws.com"), nil),
	})
	// Enough for a Session Manager shell. AWS's managed policy would also read every SSM parameter.
	role.AddToPolicy(awsiam.NewPolicyStatement(&awsiam.PolicyStatementProps{
		Actions: jsii.Strings("ssm:UpdateInstanceInformation",
			"ssmmessages:CreateControlChannel", "ssmmessages:CreateDataChannel", "ssmmessages:OpenControlChannel", "ssmmessages:OpenDataChannel"),
		Resources: jsii.Strings("*"),
	}))
	return quickstart{scope, role}
}
