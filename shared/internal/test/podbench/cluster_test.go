package podbench

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/operator"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubelet"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

// The times of the simulated machines and pods.
const (
	bootTime  = time.Minute
	startTime = 30 * time.Second
)

var zones = []string{awssim.Region + "a", awssim.Region + "b", awssim.Region + "c"}

// cluster is the shipped workers on the simulated AWS and Kubernetes. It knows only what those show.
type cluster struct {
	*testenv.World
	// evictions counts the pods that the workers have evicted, but for DaemonSets' and those of interrupted machines.
	evictions   atomic.Int64
	interrupted map[string]bool
	// evicted counts them by instance, and mu guards it.
	evicted map[string]int
	mu      sync.Mutex
}

// run runs a test with the class "default" and no pool. The test fails for any pod that the workers bind against its rules.
func run(t *testing.T, test func(*cluster), options ...testenv.Option) {
	testenv.Run(t, func(w *testenv.World) {
		c := &cluster{World: w, interrupted: map[string]bool{}, evicted: map[string]int{}}
		c.Intercept = c.watchCall
		c.Upgrade(operator.Options{Log: slog.New(slog.NewTextHandler(w.T.Output(), &slog.HandlerOptions{Level: slog.LevelError}))})
		c.Cluster.Kubelets.Configure(func(s *kubelet.Settings) { s.Boot, s.PodStart = bootTime-s.Network-s.Devices, startTime })
		c.Send(deployment.NodeClassQueue, `{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {
			role: demo-node, amiSelectorTerms: [{alias: al2023@latest}],
			subnetSelectorTerms: [{tags: {karpenter.sh/discovery: demo}}], securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: demo}}]}}`)
		test(c)
	}, append(options, testenv.WithPods(), testenv.Repeatable())...)
}

func (c *cluster) watchCall(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
	if call.Action != "create pods/binding" && call.Action != "create pods/eviction" {
		return serve(), nil
	}
	get := func() *corev1.Pod {
		return kubesim.Get[*corev1.Pod](c.Cluster.Cluster, metav1.NamespaceDefault, path.Base(path.Dir(call.Path)))
	}
	before, response := get(), serve()
	switch {
	case response.StatusCode != http.StatusCreated:
	case call.Action == "create pods/binding":
		time.Sleep(testenv.MaxOrderingDelay) // for the pods that are bound along with it, which it may have an affinity to
		node, judge := c.node(get().Spec.NodeName), c.judge()
		judge.Pods = slices.DeleteFunc(judge.Pods, func(p *corev1.Pod) bool { return p.UID == before.UID })
		if why := judge.Objection(before, node); why != "" {
			c.T.Errorf("%s is bound to %s, but %s", before.Name, node.Name, why)
		}
	case before.DeletionTimestamp == nil && !isDaemon(before) && !c.interrupted[path.Base(c.node(before.Spec.NodeName).Spec.ProviderID)]:
		c.evictions.Add(1)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.evicted[path.Base(c.node(before.Spec.NodeName).Spec.ProviderID)]++
	}
	return response, nil
}

func isDaemon(p *corev1.Pod) bool {
	return len(p.OwnerReferences) > 0 && p.OwnerReferences[0].Kind == "DaemonSet"
}

func (c *cluster) node(name string) *corev1.Node {
	return cmp.Or(kubesim.Get[*corev1.Node](c.Cluster.Cluster, "", name), &corev1.Node{})
}

func (c *cluster) judge() podsim.Judge {
	return podsim.Judge{Nodes: c.Cluster.Nodes(), Pods: c.Cluster.Pods()}
}

// requirements are those of the pool that Karpenter's baseline was measured with.
func requirements(capacityType string) string {
	return fmt.Sprintf(`requirements: [
		{key: kubernetes.io/arch, operator: In, values: [amd64]}, {key: karpenter.sh/capacity-type, operator: In, values: [%s]},
		{key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}, {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["2"]}]`, capacityType)
}

// addPool applies a pool, with more fields of its spec and of its template's spec.
func (c *cluster) addPool(name, capacityType, spec, template string) {
	c.Send(deployment.NodeClassQueue, fmt.Sprintf(
		"{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: %s}, spec: {template: {spec: {nodeClassRef: {name: default}, %s, %s}}, %s}}",
		name, requirements(capacityType), template, spec))
	c.Settle()
}

func metaOf(a *podsim.App) (metav1.ObjectMeta, *metav1.LabelSelector) {
	return metav1.ObjectMeta{Name: a.Name}, &metav1.LabelSelector{MatchLabels: a.Template.Labels}
}

// apply creates apps, or updates them.
func (c *cluster) apply(apps ...*podsim.App) {
	for _, a := range apps {
		meta, selector := metaOf(a)
		var o kubesim.Object = &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: new(int32(a.Replicas)), Selector: selector, Template: a.Template}}
		if a.Daemon {
			o = &appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: selector, Template: a.Template}}
		}
		must(c.T, c.Cluster.Put(o))
	}
}

func (c *cluster) scale(a *podsim.App, replicas int) {
	a.Replicas = replicas
	c.apply(a)
}

func (c *cluster) setBudget(a *podsim.App, maxUnavailable int) {
	meta, selector := metaOf(a)
	spec := policyv1.PodDisruptionBudgetSpec{Selector: selector, MaxUnavailable: new(intstr.FromInt(maxUnavailable))}
	must(c.T, c.Cluster.Put(&policyv1.PodDisruptionBudget{ObjectMeta: meta, Spec: spec}))
}

func deployments(apps []*podsim.App) []*podsim.App {
	return slices.DeleteFunc(slices.Clone(apps), func(a *podsim.App) bool { return a.Daemon })
}

// launchAll starts apps from no machines. One round of launches must run them all, with no machine to spare.
func (c *cluster) launchAll(apps []*podsim.App) {
	c.apply(apps...)
	c.RunUntil(time.Now().Add(bootTime / 2))
	first := len(c.machines())
	time.Sleep(bootTime / 2) // so that all Nodes are found ready at once, or kube-scheduler may give the first one the pods of another
	c.RunUntil(time.Now().Add(bootTime/2 + startTime))
	if faults, launched := c.judge().Faults(zones), len(c.Cloud.EC2.Instances()); len(faults) > 0 || launched > first {
		c.T.Errorf("%d machines were an afterthought; faults: %v", launched-first, faults)
	}
}

// settle lets time pass until no machine has come or gone for a while, and fails the test if that takes a day.
func (c *cluster) settle() {
	const quiet = 20 * time.Minute
	for range 24 * time.Hour / quiet {
		before := c.Cloud.EC2.Changes()
		c.ResetCalls()
		if c.Advance(quiet); c.Cloud.EC2.Changes() == before {
			return
		}
	}
	c.T.Fatalf("the cluster does not come to rest: %d moves, %d undone", c.count(api.MoveStarted), c.count(api.MoveUndone))
}

func (c *cluster) count(event api.EventType) int { return len(c.Events(event)) }

func (c *cluster) machines() []ec2sim.Instance {
	return slices.DeleteFunc(c.Cloud.EC2.Instances(), func(m ec2sim.Instance) bool { return !m.Live() })
}

// hourlyPrice is in dollars.
func (c *cluster) hourlyPrice() (total float64) {
	for _, m := range c.machines() {
		total += float64(m.HourlyPrice) / 1e6
	}
	return total
}

// bill returns the dollars that EC2 charges for the time from then until now.
func (c *cluster) bill(from time.Time) (total float64) {
	for _, m := range c.Cloud.EC2.Instances() {
		ran := cmp.Or(m.Ended, time.Now()).Sub(slices.MaxFunc([]time.Time{m.Launched, from}, time.Time.Compare))
		total += float64(m.HourlyPrice) / 1e6 * max(ran, 0).Hours()
	}
	return total
}

func (c *cluster) pending() []*corev1.Pod {
	return slices.DeleteFunc(c.Cluster.Pods(), func(p *corev1.Pod) bool { return p.Spec.NodeName != "" })
}
