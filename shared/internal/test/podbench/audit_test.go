package podbench

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/fleetwright/fleetwright/shared/internal/aws/cloudprovider"
	"github.com/fleetwright/fleetwright/shared/internal/command/catalogcache"
	"github.com/fleetwright/fleetwright/shared/internal/decide/audit"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/dump"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

// auditCase is a cluster that grows in steps and then shrinks, with consolidation off. It is audited, and only then gets its pool's real settings.
type auditCase struct {
	name, capacity, disruption string
	apps                       []*podsim.App
	// held apps have the annotation do-not-disrupt, and as many others a budget that allows no eviction.
	held int
}

func services(pods int, spread float64) []*podsim.App {
	return podsim.Services(rand.New(rand.NewPCG(1, uint64(pods))), "app", pods, spread, zones)
}

func TestAuditForetellsWhereTheWorkersComeToRest(t *testing.T) {
	var apps []*podsim.App
	for i := range 4 {
		apps = append(apps, podsim.NewApp(fmt.Sprint("app-", i), 2, podsim.Spec("cpu: 7, memory: 8Gi", "")))
	}
	if off := (auditCase{name: "four apps", capacity: "on-demand", apps: apps, held: 1}).run(t); math.Abs(off) > 1 {
		t.Errorf("the audit is off by %+.1f%%", off)
	}
}

func TestDataAuditIsNearWhereTheWorkersComeToRest(t *testing.T) {
	for _, tc := range []auditCase{
		{name: "default budget", capacity: "on-demand", apps: services(150, 0.3)},
		{name: "spread over zones", capacity: "on-demand", apps: services(250, 0.7), disruption: `budgets: [{nodes: "50%"}], consolidateAfter: 5m`},
		{name: "annotations and budgets", capacity: "on-demand", apps: services(200, 0.3), held: 2, disruption: `budgets: [{nodes: "100%"}]`},
		{name: "spot", capacity: "spot", apps: services(120, 0.3), disruption: `budgets: [{nodes: "3"}]`},
		{name: "only empty Nodes may go", capacity: "on-demand", apps: services(100, 0), disruption: `budgets: [{nodes: "0", reasons: [Underutilized]}]`},
	} {
		if off := tc.run(t, realCatalog(t)); math.Abs(off) > 5 {
			t.Errorf("%s: the audit is off by %+.1f%%", tc.name, off)
		}
	}
}

// run returns by how many percent the audit's price is above the one that the workers reach.
func (tc auditCase) run(t *testing.T, options ...testenv.Option) (off float64) {
	run(t, func(c *cluster) {
		c.addPool("default", tc.capacity, "disruption: {consolidateAfter: Never}", "")
		c.growAndShrink(tc.apps, tc.held)
		pool := fmt.Sprintf("{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: default}, spec: {disruption: {%s}, template: {spec: {nodeClassRef: {name: default}, %s}}}}",
			tc.disruption, requirements(tc.capacity))
		report, before := c.audit(pool), c.priceWithDisks()
		if math.Abs(percent(report.CurrentHourlyPrice.Dollars(), before)) > 0.01 {
			c.T.Errorf("%s: today's price is $%s, and EC2's machines cost $%v", tc.name, report.CurrentHourlyPrice, before)
		}
		for _, p := range c.Cluster.Pods() {
			isHeld := slices.ContainsFunc(tc.apps[:2*tc.held], func(a *podsim.App) bool { return a.Name == p.Labels["app"] })
			if isHeld && !slices.ContainsFunc(report.Nodes, func(n audit.Node) bool { return n.Name == p.Spec.NodeName }) {
				c.T.Errorf("%s: the audit ends the Node of %s, which may not be evicted", tc.name, p.Name)
			}
		}

		c.Send(deployment.NodeClassQueue, pool)
		c.settle()
		after := c.priceWithDisks()
		off = percent(report.HourlyPrice.Dollars(), after)
		c.T.Logf("%-24s $%.3f on %d machines; the audit says $%.3f after %d evictions, and the workers reach $%.3f after %d: %+.1f%%",
			tc.name, before, len(report.CurrentNodes), report.HourlyPrice.Dollars(), report.Evictions, after, c.evictions.Load(), off)
		if report.LowerBound.Dollars() > after+1e-4 {
			c.T.Errorf("%s: the workers beat the bound of $%s", tc.name, report.LowerBound)
		}
	}, options...)
	return off
}

func (c *cluster) growAndShrink(apps []*podsim.App, held int) {
	c.apply(podsim.Agents()...)
	for i, a := range apps {
		if i < held {
			a.Template.Annotations = map[string]string{scheduling.DoNotDisrupt: "true"}
		}
		if i >= held && i < 2*held {
			c.setBudget(a, 0)
		} else {
			c.setBudget(a, 1)
		}
	}
	for step := range slices.Chunk(apps, (len(apps)+3)/4) {
		c.apply(step...)
		c.Advance(3 * time.Minute)
	}
	for _, a := range apps {
		c.scale(a, (a.Replicas+1)/2)
	}
	c.Advance(20 * time.Minute)
}

// priceWithDisks adds each machine's 20 GiB of gp3 to what EC2 asks for it.
func (c *cluster) priceWithDisks() float64 {
	return c.hourlyPrice() + float64(len(c.machines()))*20*0.08/audit.HoursInMonth
}

func (c *cluster) audit(pool string) *audit.Report {
	in := audit.NewInventory()
	addAll[*corev1.Node](c, in)
	addAll[*corev1.Pod](c, in)
	addAll[*appsv1.DaemonSet](c, in)
	addAll[*appsv1.Deployment](c, in)
	addAll[*policyv1.PodDisruptionBudget](c, in)
	must(c.T, in.AddManifest(dump.Manifest{Text: []byte(pool)}))
	types, _, err := catalogcache.Fetch(c.T.Context(), cloudprovider.New(c.Cloud.Config("auditor", nil), sandbox.Demo), time.Now())
	must(c.T, err)
	return audit.Run(audit.Input{Inventory: in, Catalog: types, Region: awssim.Region, Now: time.Now()})
}

func addAll[T kubesim.Object](c *cluster, in *audit.Inventory) {
	for _, o := range kubesim.List[T](c.Cluster.Cluster) {
		must(c.T, in.Add(o))
	}
}
