package infra

import (
	"errors"
	"slices"
	"strings"

	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/jsii-runtime-go"
)

func checkPods(p Props) error {
	if p.Pods && p.Cluster == "" {
		return errors.New("pods needs cluster: name the EKS cluster whose pods are to get machines")
	}
	return checkVPC(p)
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
		f.joinVPC(function)
	}
}

// podsPolicy is the capacity function's, with what it takes to find the cluster.
func (f *Fleetwright) podsPolicy() []statement {
	return slices.Concat(f.work(), f.reject(), f.launch(), f.takeOver(), []statement{f.describeCluster()})
}

// takeOver moves instances between the cluster's Karpenter and the deployment. It reaches no other
// instance, nor one that another deployment owns. Karpenter's tags are added, and never removed.
func (f *Fleetwright) takeOver() []statement {
	const cluster, pool, class = "eks:eks-cluster-name", "karpenter.sh/nodepool", "karpenter.k8s.aws/ec2nodeclass"
	namespace, _, _ := strings.Cut(f.topology.OwnerTag, ":")
	ofKarpenter := func(s statement) statement {
		return s.where("StringEquals", "aws:ResourceTag/"+cluster, f.props.Cluster).
			where("Null", "aws:ResourceTag/"+pool, "false").where("Null", "aws:ResourceTag/"+class, "false").whereAll("StringLike", "aws:TagKeys", namespace+":*")
	}
	return []statement{
		ofKarpenter(f.tagged(allow("ec2:CreateTags"), "instance")).where("Null", "aws:ResourceTag/"+f.topology.OwnerTag, "true"),
		ofKarpenter(f.owned(allow("ec2:DeleteTags"), "instance")),
		f.describe("Volumes"),
		f.owned(allow("ec2:CreateTags"), "instance", "volume").whereAll("StringEquals", "aws:TagKeys", cluster, pool, class, "karpenter.sh/nodeclaim"),
	}
}

// readShifts finds the cluster's zonal shifts. ARC's actions take no resource, and name it in a condition.
func (f *Fleetwright) readShifts() []statement {
	if !f.props.Pods {
		return nil
	}
	shifts := allow("arc-zonal-shift:GetManagedResource").on("*").where("StringEquals", "arc-zonal-shift:ResourceIdentifier", f.byName("eks", "cluster/"+f.props.Cluster))
	return []statement{f.describeCluster(), shifts}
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
