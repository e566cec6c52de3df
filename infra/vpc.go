package infra

import (
	"errors"
	"fmt"

	"github.com/aws/aws-cdk-go/awscdk/v2/awslambda"
	"github.com/aws/jsii-runtime-go"
)

// The most that Lambda takes for one function.
const (
	maxSubnets        = 16
	maxSecurityGroups = 5
)

func checkVPC(p Props) error {
	switch subnets, groups := len(p.Subnets), len(p.SecurityGroups); {
	case !p.Pods && !p.GitHub && subnets+groups > 0:
		return errors.New("subnets and securityGroups are for the functions that call the cluster or GitHub: " +
			"turn pods on, or github, or leave them out. Machines get theirs from their class")
	case (subnets == 0) != (groups == 0):
		return errors.New("subnets and securityGroups go together: give both, or neither")
	case subnets > maxSubnets || groups > maxSecurityGroups:
		return fmt.Errorf("there are %d subnets and %d securityGroups, and Lambda takes %d and %d at most", subnets, groups, maxSubnets, maxSecurityGroups)
	}
	return nil
}

// joinVPC puts a function in the deployment's subnets, if it has any.
func (f *Fleetwright) joinVPC(function awslambda.Function) {
	if len(f.props.Subnets) == 0 {
		return
	}
	networkInterfaces().grant(function)
	// The CDK's own setting takes a VPC, which would have to be looked up.
	function.Node().DefaultChild().(awslambda.CfnFunction).SetVpcConfig(&awslambda.CfnFunction_VpcConfigProperty{
		SubnetIds: jsii.Strings(f.props.Subnets...), SecurityGroupIds: jsii.Strings(f.props.SecurityGroups...),
	})
}

// networkInterfaces is what Lambda needs, on every resource, to attach a function to a VPC.
// The function's own calls carry the condition's key, so its code gets none of it.
func networkInterfaces() statement {
	return allow("ec2:CreateNetworkInterface", "ec2:DeleteNetworkInterface", "ec2:DescribeNetworkInterfaces", "ec2:DescribeSubnets",
		"ec2:AssignPrivateIpAddresses", "ec2:UnassignPrivateIpAddresses").on("*").where("Null", "lambda:SourceFunctionArn", "true")
}
