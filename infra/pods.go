package infra

import (
	"errors"
	"fmt"
	"slices"

	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awslambda"
	"github.com/aws/jsii-runtime-go"
)

// The most that Lambda takes for one function.
const (
	maxSubnets        = 16
	maxSecurityGroups = 5
)

func checkPods(p Props) error {
	switch subnets, groups := len(p.Subnets), len(p.SecurityGroups); {
	case p.Pods && p.Cluster == "":
		return errors.New("pods needs cluster: name the EKS cluster whose pods are to get machines")
	case !p.Pods && subnets+groups > 0:
		return errors.New("subnets and securityGroups are for the functions that pods adds: turn pods on, or leave them out. Machines get theirs from their class")
	case (subnets == 0) != (groups == 0):
		return errors.New("subnets and securityGroups go together: give both, or neither")
	case subnets > maxSubnets || groups > maxSecurityGroups:
		return fmt.Errorf("there are %d subnets and %d securityGroups, and Lambda takes %d and %d at most", subnets, groups, maxSubnets, maxSecurityGroups)
	}
	return nil
}

// addPods lets the feature's functions reach the cluster and sign in to it.
func (f *Fleetwright) addPods() {
	for _, fn := range f.topology.Functions {
		if fn.Feature != podsFeature {
			continue
		}
		function := f.Functions[fn.Name]
		// It has no access policy: the group's rights are those of `fleetwright cluster-role`.
		awseks.NewCfnAccessEntry(f.Construct, new(fn.Name+"-access"), &awseks.CfnAccessEntryProps{
			ClusterName: &f.props.Cluster, PrincipalArn: function.Role().RoleArn(),
			Type: new("STANDARD"), KubernetesGroups: jsii.Strings(f.topology.KubernetesGroup),
		})
		if len(f.props.Subnets) > 0 {
			networkInterfaces().grant(function)
			// The CDK's own setting takes a VPC, which would have to be looked up.
			function.Node().DefaultChild().(awslambda.CfnFunction).SetVpcConfig(&awslambda.CfnFunction_VpcConfigProperty{
				SubnetIds: jsii.Strings(f.props.Subnets...), SecurityGroupIds: jsii.Strings(f.props.SecurityGroups...),
			})
		}
	}
}

// networkInterfaces is what Lambda needs, on every resource, to attach a function to a VPC.
// The function's own calls carry the condition's key, so its code gets none of it.
func networkInterfaces() statement {
	return allow("ec2:CreateNetworkInterface", "ec2:DeleteNetworkInterface", "ec2:DescribeNetworkInterfaces", "ec2:DescribeSubnets",
		"ec2:AssignPrivateIpAddresses", "ec2:UnassignPrivateIpAddresses").on("*").where("Null", "lambda:SourceFunctionArn", "true")
}

// podsPolicy is the capacity function's, with what it takes to find the cluster.
func (f *Fleetwright) podsPolicy() []statement {
	return slices.Concat(f.work(), f.reject(), f.launch(), []statement{f.describeCluster()})
}

func (f *Fleetwright) watcherPolicy() []statement {
	return []statement{f.describeCluster(), f.send(podsQueue)}
}

func (f *Fleetwright) describeCluster() statement {
	return allow("eks:DescribeCluster").on(f.byName("eks", "cluster/"+f.props.Cluster))
}

// requeue allows sending to some queues, and to that of pods, whose plans any change of state can outdate.
func (f *Fleetwright) requeue(queues ...Queue) statement {
	if f.props.Pods {
		queues = append(queues, podsQueue)
	}
	return f.send(queues...)
}
