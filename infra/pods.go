package infra

import (
	"errors"
	"slices"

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
