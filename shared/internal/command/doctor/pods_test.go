package doctor_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/internal/command/doctor"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/account"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ekssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/lambdasim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubelet"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

func (p *patient) editCluster(edit func(*ekssim.Cluster)) {
	cluster, _ := p.Cloud.EKS.Cluster(account.Cluster)
	edit(&cluster)
	p.Cloud.EKS.PutCluster(cluster)
}

func (p *patient) putInCluster(objects ...kubesim.Object) {
	if err := p.Cluster.Put(objects...); err != nil {
		p.T.Fatal(err)
	}
}

func (p *patient) putKarpenter(phase corev1.PodPhase) {
	p.putInCluster(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "karpenter-0", Labels: map[string]string{"app.kubernetes.io/name": "karpenter"}},
		Spec:       corev1.PodSpec{NodeName: "fargate", Containers: []corev1.Container{{Name: "controller", Image: "karpenter"}}},
	})
	err := kubesim.Edit(p.Cluster.Cluster, kubesim.Get[*corev1.Pod](p.Cluster.Cluster, "kube-system", "karpenter-0"), func(pod *corev1.Pod) { pod.Status.Phase = phase })
	if err != nil {
		p.T.Fatal(err)
	}
}

type unreachable struct{}

func (unreachable) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, errors.New("i/o timeout")
}

func TestEachCheckOfPodsFindsItsFault(t *testing.T) {
	node, watcher := roleARN(account.NodeRole), roleARN("watcher")
	for name, c := range map[string]struct {
		fault  func(*patient)
		checks []string
		status doctor.Status
		text   string
	}{
		"none":                    {func(*patient) {}, []string{"access-entries"}, doctor.OK, "for 3 roles"},
		"none, for the function":  {func(p *patient) { p.Advance(time.Minute) }, []string{"pods"}, doctor.OK, "read the cluster"},
		"none, before deploying":  {func(p *patient) { p.name, p.cluster = "other", account.Cluster }, []string{"cluster-role", "karpenter"}, doctor.OK, ""},
		"no cluster named":        {func(p *patient) { p.name = "other" }, []string{"pods"}, doctor.Skip, "--cluster"},
		"a cluster misspelt":      {func(p *patient) { p.name, p.cluster = "other", "dmeo" }, []string{"access-entries"}, doctor.Fail, `no cluster "dmeo"`},
		"not the deployment's":    {func(p *patient) { p.cluster = "staging" }, []string{"pods"}, doctor.Fail, `"staging" was not checked`},
		"no right to see entries": {func(p *patient) { p.Cloud.EKS.Deny("ListAccessEntries") }, []string{"access-entries"}, doctor.Warn, "eks:ListAccessEntries"},
		"only aws-auth": {func(p *patient) {
			p.editCluster(func(c *ekssim.Cluster) { c.AuthenticationMode = "CONFIG_MAP" })
		}, []string{"access-entries"}, doctor.Fail, "update-cluster-config"},
		"a function's entry deleted": {func(p *patient) {
			p.Cloud.EKS.RemoveAccessEntry(account.Cluster, watcher)
		}, []string{"access-entries"}, doctor.Fail, "create-access-entry --cluster-name demo --principal-arn " + watcher},
		"a function in another group": {func(p *patient) {
			p.Cloud.EKS.PutAccessEntry(account.Cluster, watcher, ekssim.AccessEntry{Type: "STANDARD", Groups: []string{"viewers"}})
		}, []string{"access-entries"}, doctor.Fail, "update-access-entry"},
		"no entry for the nodes": {func(p *patient) {
			p.Cloud.EKS.RemoveAccessEntry(account.Cluster, node)
		}, []string{"access-entries"}, doctor.Fail, "--type EC2_LINUX"},
		"no entry for the nodes, but perhaps aws-auth": {func(p *patient) {
			p.Cloud.EKS.RemoveAccessEntry(account.Cluster, node)
			p.editCluster(func(c *ekssim.Cluster) { c.AuthenticationMode = "API_AND_CONFIG_MAP" })
		}, []string{"access-entries"}, doctor.Warn, "only if aws-auth maps it"},
		"a node role with a path": {func(p *patient) {
			p.Cloud.EKS.RemoveAccessEntry(account.Cluster, node)
			p.Cloud.EKS.PutAccessEntry(account.Cluster, roleARN("eks/"+account.NodeRole), ekssim.AccessEntry{Type: "EC2_LINUX"})
		}, []string{"access-entries"}, doctor.OK, ""},
		"a person's entry for the nodes": {func(p *patient) {
			p.Cloud.EKS.PutAccessEntry(account.Cluster, node, ekssim.AccessEntry{Type: "STANDARD"})
		}, []string{"access-entries"}, doctor.Fail, "has type STANDARD"},

		"no binding": {func(p *patient) { p.Cluster.Delete(kube.ClusterRoleBinding()) }, []string{"cluster-role"}, doctor.Fail, "cluster-role | kubectl apply"},
		"no role":    {func(p *patient) { p.Cluster.Delete(kube.ClusterRole(kube.WithBinding)) }, []string{"cluster-role"}, doctor.Fail, "no ClusterRole"},
		"an older role": {func(p *patient) {
			role := kube.ClusterRole(kube.WithBinding)
			role.Rules = slices.DeleteFunc(role.Rules, func(r rbacv1.PolicyRule) bool { return r.APIGroups[0] == "policy" })
			p.putInCluster(role)
		}, []string{"cluster-role"}, doctor.Fail, "may not list poddisruptionbudgets, watch poddisruptionbudgets"},
		"no right to bind": {func(p *patient) { p.putInCluster(kube.ClusterRole(kube.WithoutBinding)) }, []string{"cluster-role"}, doctor.Warn, "may not bind"},
		"the role under another name": {func(p *patient) {
			role, binding := kube.ClusterRole(kube.WithBinding), kube.ClusterRoleBinding()
			p.Cluster.Delete(role, binding)
			role.Name, binding.Name, binding.RoleRef.Name = "autoscaler", "autoscaler", "autoscaler"
			p.putInCluster(role, binding)
		}, []string{"cluster-role"}, doctor.OK, "every right"},
		"a caller who is no administrator": {func(p *patient) { p.transport = p.Cluster.Transport("viewer", nil) }, []string{"cluster-role"}, doctor.Warn, "may not read"},
		"a private endpoint":               {func(p *patient) { p.transport = unreachable{} }, []string{"cluster-role", "karpenter"}, doctor.Warn, "where kubectl reaches"},

		"a Karpenter":          {func(p *patient) { p.putKarpenter(corev1.PodRunning) }, []string{"karpenter"}, doctor.Warn, "namespace kube-system"},
		"a Karpenter that was": {func(p *patient) { p.putKarpenter(corev1.PodFailed) }, []string{"karpenter"}, doctor.OK, "no Karpenter"},
		"a Karpenter, before deploying": {func(p *patient) {
			p.name, p.cluster = "other", account.Cluster
			p.putKarpenter(corev1.PodRunning)
		}, []string{"karpenter"}, doctor.Warn, "fleetwright takeover"},
		"Auto Mode": {func(p *patient) { p.editCluster(func(c *ekssim.Cluster) { c.AutoMode = true }) }, []string{"karpenter"}, doctor.Warn, "Auto Mode"},

		"a cluster that the function cannot reach": {func(p *patient) {
			p.Cluster.SetDown(true)
			p.Advance(2 * time.Minute)
		}, []string{"pods"}, doctor.Fail, "subnets and securityGroups"},
		"a function that runs no cycle": {func(p *patient) {
			time.Sleep(10 * time.Minute)
			_ = p.Invoke("sweep")
		}, []string{"pods"}, doctor.Fail, "has not read the cluster"},
		"a disabled trigger": {func(p *patient) {
			p.putFunction("pods", func(f *lambdasim.Function) { f.Disabled = true })
		}, []string{"workers"}, doctor.Fail, "no queue feeds function fleetwright-demo-pods"},
	} {
		t.Run(name, func(t *testing.T) {
			examine(t, func(p *patient) {
				p.transport = kubesim.Transport(p.Cluster.Cluster) // an administrator's
				for _, function := range []string{"pods", "watcher"} {
					p.Cloud.EKS.PutAccessEntry(account.Cluster, roleARN(function), ekssim.AccessEntry{Type: "STANDARD", Groups: []string{kube.Group}})
				}
				c.fault(p)
				p.doctor().Check(p.T.Context())
				p.expectAll(c.checks, c.status, c.text)
			}, testenv.WithPods())
		})
	}
}

func TestALaunchComparesTheNodeWithWhatWasExpected(t *testing.T) {
	for name, c := range map[string]struct {
		memory string
		noJoin bool
		status doctor.Status
		text   string
	}{
		"as expected": {"", false, doctor.OK, "the Node joined, and has cpu"},
		"less memory": {"1Mi", false, doctor.Warn, "memory 1Mi (expected"},
		"no Node":     {"", true, doctor.Fail, "did not join the cluster within 5m"},
	} {
		t.Run(name, func(t *testing.T) {
			examine(t, func(p *patient) {
				p.transport, p.cluster = kubesim.Transport(p.Cluster.Cluster), account.Cluster
				p.intercept = func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
					if call.Action != "DescribeCluster" || c.memory == "" {
						return serve(), nil
					}
					return serve(), kubesim.Edit(p.Cluster.Cluster, kubesim.List[*corev1.Node](p.Cluster.Cluster)[0], func(node *corev1.Node) {
						node.Status.Allocatable[corev1.ResourceMemory] = resource.MustParse(c.memory)
					})
				}
				p.Cluster.Kubelets.Configure(func(s *kubelet.Settings) { s.NoJoin = c.noJoin })
				p.launch(p.T.Context())
				p.expect("node", c.status, c.text)
			}, testenv.WithPods())
		})
	}
}
