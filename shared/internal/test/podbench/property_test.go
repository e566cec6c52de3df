package podbench

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

// forSeeds runs a test on the sandbox's own instance types, once for each seed.
func forSeeds(t *testing.T, seeds uint64, test func(*cluster, *rand.Rand)) {
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			run(t, func(c *cluster) { test(c, rand.New(rand.NewPCG(seed, 1))) })
		})
	}
}

func (c *cluster) addAwkwardPools() {
	const neverMoved = "disruption: {consolidateAfter: Never}"
	c.addPool("default", "on-demand", neverMoved, "")
	c.addPool("limited", "on-demand", "weight: 5, limits: {cpu: 16}, "+neverMoved, "")
	c.addPool("tainted", "on-demand", "weight: 9, "+neverMoved, "taints: [{key: team, effect: NoSchedule}]")
}

func TestOneRoundOfLaunchesRunsEveryPod(t *testing.T) {
	forSeeds(t, 30, func(c *cluster, random *rand.Rand) {
		c.addAwkwardPools()
		c.launchAll(podsim.Awkward(random, zones))
		limited := 0
		for _, m := range c.machines() {
			if m.Tags[tags.NodePool] == "limited" {
				limited += m.VCPUs
			}
		}
		if limited > 16 {
			c.T.Errorf("the limited pool has %d CPUs", limited)
		}
	})
}

func TestPodsThatComeInWavesAllRun(t *testing.T) {
	forSeeds(t, 8, func(c *cluster, random *rand.Rand) {
		c.addAwkwardPools()
		apps := podsim.Awkward(random, zones)
		c.apply(apps...)
		growing := deployments(apps)[1:]
		for range 12 {
			c.RunUntil(time.Now().Add(15 * time.Second))
			a := growing[random.IntN(len(growing))]
			c.scale(a, a.Replicas+random.IntN(4))
		}
		c.Advance(5 * time.Minute)
		if pending := c.pending(); len(pending) > 0 {
			c.T.Errorf("%s is pending", pending[0].Name)
		}
	})
}

// shrink runs seeded apps, and takes a seeded share of their pods away. It returns the price before that.
func (c *cluster) shrink(random *rand.Rand) (apps []*podsim.App, price float64) {
	c.addPool("default", "on-demand", "disruption: {consolidateAfter: Never}", "")
	c.apply(podsim.Agents()...)
	for wave := range 1 + random.IntN(3) {
		more := podsim.Services(random, fmt.Sprint("wave", wave), 20+random.IntN(40), 0.3, zones)
		c.apply(more...)
		c.Advance(3 * time.Minute)
		apps = append(apps, more...)
	}
	price = c.hourlyPrice()
	for _, a := range apps {
		c.scale(a, random.IntN(a.Replicas+1))
		c.setBudget(a, 1+random.IntN(3))
	}
	c.addPool("default", "on-demand", "disruption: {budgets: [{nodes: 3}]}", "")
	return apps, price
}

func TestAShrunkClusterComesToRestAtALowerPrice(t *testing.T) {
	forSeeds(t, 6, func(c *cluster, random *rand.Rand) {
		protected := podsim.NewApp("protected", 1, podsim.Spec("cpu: 100m", ""))
		protected.Template.Annotations = map[string]string{doNotDisrupt: "true"}
		c.apply(protected)
		apps, before := c.shrink(random)
		find := func() *corev1.Pod {
			pods := c.Cluster.Pods()
			return pods[slices.IndexFunc(pods, func(p *corev1.Pod) bool { return p.Labels["app"] == protected.Name })]
		}
		first := find()
		c.settle()
		moves, after := c.count(api.MoveStarted), c.hourlyPrice()
		if after > before || c.count(api.MoveDraining) > 0 && after == before || len(c.pending()) > 0 || find().UID != first.UID {
			c.T.Errorf("%d moves took $%.3f to $%.3f, with %d pods pending; the protected pod was %s, and is %s", moves, before, after, len(c.pending()), first.Name, find().Name)
		}

		if c.Advance(90 * time.Minute); c.count(api.MoveStarted) > moves {
			c.T.Errorf("at rest, it made %d more moves", c.count(api.MoveStarted)-moves)
		}
		for _, a := range append(apps, protected) {
			c.scale(a, 0)
		}
		if c.settle(); len(c.machines())+len(c.Cluster.Nodes()) > 0 {
			c.T.Errorf("with no pods, %d machines are left", len(c.machines()))
		}
	})
}

func TestARollReplacesEveryMachine(t *testing.T) {
	forSeeds(t, 4, func(c *cluster, random *rand.Rand) {
		c.shrink(random)
		images, err := c.Cloud.PublishImages("al2023", "v20261201")
		must(c.T, err)
		c.settle()
		for _, m := range c.machines() {
			if !slices.Contains(images, m.Image) {
				c.T.Errorf("%s still runs the old image", m.ID)
			}
		}
		if pending := c.pending(); len(pending) > 0 {
			c.T.Errorf("%s is pending", pending[0].Name)
		}
	})
}
