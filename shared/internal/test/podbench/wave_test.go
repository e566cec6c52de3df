package podbench

import (
	"fmt"
	"math"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubelet"
)

// What Karpenter's controller made of the same on a real control plane. The wave's price includes perNode.
const (
	perNode = 0.03

	karpentersHalvedPrice     = 8.28
	karpentersHalvedEvictions = 86
	karpentersWavePrice       = 11.09
	karpentersWaveEvictions   = 118
)

// TestDataAHalvingAndAWaveBeatKarpenter halves web-300, and then plays a day in six minutes: up to the whole, down to a third, and back to half.
func TestDataAHalvingAndAWaveBeatKarpenter(t *testing.T) {
	const steps, step = 24, 15 * time.Second
	apps, peaks := load(t, "web-300"), map[string]int{}
	for _, a := range apps {
		peaks[a.Name] = a.Replicas
	}
	run(t, func(c *cluster) {
		scaleTo := func(share float64) {
			for _, a := range deployments(apps) {
				c.scale(a, int(math.Ceil(float64(peaks[a.Name])*share-1e-6)))
				c.setBudget(a, (a.Replicas+3)/4)
			}
		}
		c.Cluster.Kubelets.Configure(func(s *kubelet.Settings) { s.Boot, s.PodStart = 2*time.Second, time.Second })
		c.Send(deployment.NodeClassQueue, fmt.Sprintf("{apiVersion: fleetwright/v1, kind: Pricing, metadata: {name: default}, spec: {perNode: %v}}", perNode))
		c.addPool("default", "on-demand", "disruption: {budgets: [{nodes: 100%}]}", "")
		c.launchAll(apps)

		began := time.Now()
		scaleTo(0.5)
		c.Advance(7 * time.Minute)
		evictions := c.evictions.Swap(0)
		t.Logf("halved: $%.3f on %d machines, after %d evictions%s", c.hourlyPrice(), len(c.machines()), evictions, c.describeMoves(began))
		if c.hourlyPrice() > karpentersHalvedPrice || evictions > karpentersHalvedEvictions {
			t.Errorf("Karpenter takes $%.2f and %d evictions", karpentersHalvedPrice, karpentersHalvedEvictions)
		}

		began = time.Now()
		s, before, fees := &script{cluster: c, bound: map[types.UID]bool{}}, len(c.Cloud.EC2.Instances()), 0.0
		s.noteWaits()
		s.waits = nil
		for i := 1; i <= steps; i++ {
			scaleTo((2 + math.Sin(2*math.Pi*float64(i)/steps-math.Pi/6)) / 3)
			c.RunUntil(began.Add(time.Duration(i) * step))
			s.noteWaits()
			fees += perNode * float64(len(c.machines())) / steps
		}
		price, launches := c.bill(began)/(steps*step).Hours()+fees, len(c.Cloud.EC2.Instances())-before
		t.Logf("the wave: a mean of $%.2f, %d launches, %d evictions, %d undone, %.0f pod-seconds pending%s",
			price, launches, c.evictions.Load(), c.count(api.MoveUndone), sum(s.waits).Seconds(), c.describeMoves(began))
		if price > karpentersWavePrice || c.evictions.Load() > karpentersWaveEvictions {
			t.Errorf("Karpenter takes $%.2f and %d evictions", karpentersWavePrice, karpentersWaveEvictions)
		}
	}, realCatalog(t))
}
