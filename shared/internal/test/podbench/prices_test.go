package podbench

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

const anyCapacity = "spot, on-demand"

func (c *cluster) setPricing(a account) {
	c.Send(deployment.NodeClassQueue, a.pricing())
	c.Settle()
}

func forAnHour(machines []ec2sim.Instance) (all []usage) {
	for _, m := range machines {
		all = append(all, usage{m, 1})
	}
	return all
}

// usageIn returns how long each machine ran in an hour that has ended.
func (c *cluster) usageIn(hour time.Time) (all []usage) {
	for _, m := range c.Cloud.EC2.Instances() {
		from, until := max(m.Launched.Sub(hour), 0), min(cmp.Or(m.Ended, time.Now()).Sub(hour), time.Hour)
		if until > from {
			all = append(all, usage{m, (until - from).Hours()})
		}
	}
	return all
}

// randomAccount has commitments for about as much as some machines cost, or less.
func randomAccount(random *rand.Rand, like []ec2sim.Instance, listPrice func(string) float64) account {
	a := account{perNode: 0.03 * float64(random.IntN(2))}
	pick := func() ec2sim.Instance { return like[random.IntN(len(like))] }
	amount := func() float64 { return math.Round(100*listPrice(pick().Type)*(0.3+2*random.Float64())) / 100 }
	for len(a.plans)+len(a.reserved) == 0 {
		if random.IntN(3) > 0 {
			a.plans = append(a.plans, savingsPlan{"", amount(), 0.28})
		}
		if family, _, _ := strings.Cut(pick().Type, "."); random.IntN(2) == 0 {
			a.plans = append(a.plans, savingsPlan{family, amount(), 0.4})
		}
		if m := pick(); random.IntN(2) == 0 {
			a.reserved = append(a.reserved, reservedInstances{m.Type, m.Zone, 1 + random.IntN(2), listPrice(m.Type)})
		}
	}
	return a
}

func (c *cluster) listPrice(instanceType string) float64 {
	types := c.Cloud.Catalog.Types()
	return float64(types[slices.IndexFunc(types, func(t *ec2sim.InstanceType) bool { return t.Name == instanceType })].OnDemand) / 1e6
}

// noteReplacements lets time pass, and notes by instance id the move that each machine was launched for.
func (c *cluster) noteReplacements(d time.Duration, launchedFor map[string]string, pools ...string) {
	table := store.New(c.Cloud.Config("test", nil), c.Deployment)
	for range d / bootTime {
		c.RunUntil(time.Now().Add(bootTime))
		claims, err := store.Collect(table.Claims(c.T.Context(), pools...))
		must(c.T, err)
		for _, claim := range claims {
			launchedFor[claim.ID] = claim.Move
		}
	}
}

// checkSavings replays the moves in the order in which they became final, and returns how many claimed a saving.
func (c *cluster) checkSavings(a account, launchedFor map[string]string) (savings int) {
	ended, final := map[string]bool{}, map[string]bool{"": true}
	hourlyBill := func(at time.Time) float64 {
		dollars, _ := a.charge(forAnHour(slices.DeleteFunc(c.Cloud.EC2.Instances(), func(m ec2sim.Instance) bool {
			return m.Launched.After(at) || ended[m.ID] || !final[launchedFor[m.ID]]
		})))
		return dollars
	}
	for _, e := range c.Events(api.MoveDraining) {
		var m api.Move
		must(c.T, json.Unmarshal(e.Detail, &m))
		before := hourlyBill(e.Time)
		final[m.ID] = true
		for _, id := range m.Machines {
			ended[id] = true
		}
		const rounding = 0.0001
		claimed, saved := float64(m.HourlySavings)/1e6, before-hourlyBill(e.Time)
		if claimed > 0 || m.Reason == "Underutilized" {
			savings++
			if saved <= 0 || math.Abs(claimed-saved) > rounding {
				c.T.Errorf("%s: %s, and the bill falls by $%.6f under %+v", m.Reason, m.Message, saved, a)
			}
		}
	}
	return savings
}

func TestNoMoveThatIsCalledASavingRaisesTheBill(t *testing.T) {
	forSeeds(t, 6, func(c *cluster, random *rand.Rand) {
		addPools := func(disruption string) {
			c.addPool("mixed", anyCapacity, disruption, "")
			c.addPool("steady", "on-demand", disruption, "")
		}
		addPools("disruption: {consolidateAfter: Never}")
		apps := podsim.Services(random, "app", 40+random.IntN(40), 0.3, zones)
		for i, a := range apps {
			a.Template.Spec.NodeSelector = map[string]string{"karpenter.sh/nodepool": []string{"mixed", "mixed", "steady"}[i%3]}
		}
		c.launchAll(apps)
		a, launchedFor := randomAccount(random, c.machines(), c.listPrice), map[string]string{}
		c.setPricing(a)
		addPools("disruption: {minimumSavings: 1%, budgets: [{nodes: 3}]}")
		for round := range 4 {
			if round == 2 {
				_, err := c.Cloud.PublishImages("al2023", "v20261201")
				must(c.T, err)
			}
			c.noteReplacements(12*time.Minute, launchedFor, "mixed", "steady")
			for _, app := range apps {
				c.scale(app, random.IntN(app.Replicas*3/2+2))
			}
		}
		if c.checkSavings(a, launchedFor) == 0 {
			c.T.Error("no move claimed a saving")
		}
	})
}

func TestMovesFillAnIdleCommitmentAndARollKeepsItFull(t *testing.T) {
	forSeeds(t, 2, func(c *cluster, random *rand.Rand) {
		c.addPool("default", anyCapacity, "", "")
		c.launchAll(podsim.Services(random, "app", 80, 0.3, zones))
		a := account{plans: []savingsPlan{{hourly: c.hourlyPrice(), discount: 0.28}}}
		c.setPricing(a)
		wantFull := func(when string) {
			c.settle()
			all := forAnHour(c.machines())
			_, unused := a.charge(all)
			const smallestMachine = 0.055 // at the plan's rates
			if unused > smallestMachine || !slices.ContainsFunc(all, func(u usage) bool { return u.CapacityType == ec2sim.Spot }) {
				c.T.Errorf("%s, $%.3f of $%.3f is unused, or no machine is spot", when, unused, a.plans[0].hourly)
			}
		}
		wantFull("at rest")
		_, err := c.Cloud.PublishImages("al2023", "v20261201")
		must(c.T, err)
		wantFull("after a roll")
	})
}

// The pools are Karpenter's pattern for a Savings Plan.
func TestAHeavierPoolStaysFullUnderConsolidationAndRolls(t *testing.T) {
	run(t, func(c *cluster) {
		c.addPool("committed", "on-demand", "weight: 100, limits: {cpu: 24}", "")
		c.addPool("overflow", "spot", "", "")
		app := podsim.NewApp("app", 0, podsim.Spec("cpu: 3, memory: 4Gi", ""))
		for replicas := range 9 {
			c.scale(app, replicas+1)
			c.Advance(2 * time.Minute)
		}
		wantFull := func(when string) {
			c.settle()
			cpus := map[string]int{}
			for _, m := range c.machines() {
				cpus[m.Tags[tags.NodePool]] += m.VCPUs
			}
			if cpus["committed"] <= 20 || len(c.pending()) > 0 {
				c.T.Errorf("%s, the pools have these CPUs: %v, and %d pods are pending", when, cpus, len(c.pending()))
			}
		}
		wantFull("at rest")
		images, err := c.Cloud.PublishImages("al2023", "v20261201")
		must(c.T, err)
		wantFull("after a roll")
		if slices.ContainsFunc(c.machines(), func(m ec2sim.Instance) bool { return !slices.Contains(images, m.Image) }) {
			c.T.Error("a machine still runs the old image")
		}
	})
}

func TestDataClustersCountAFeeForEachNode(t *testing.T) {
	withFee := account{perNode: 0.03}
	for _, name := range slices.Sorted(maps.Keys(baselines(t))) {
		launch := func(declared account) (dollars float64, machines int) {
			run(t, func(c *cluster) {
				c.setPricing(declared)
				c.addPool("default", "on-demand", "", "")
				c.launchAll(load(t, name))
				dollars, _ = withFee.charge(forAnHour(c.machines()))
				machines = len(c.machines())
			}, realCatalog(t))
			return dollars, machines
		}
		counting, machines := launch(withFee)
		ignoring, more := launch(account{})
		t.Logf("%-10s $%.3f on %d machines, and $%.3f on %d if the fee is ignored", name, counting, machines, ignoring, more)
		// The packer is a heuristic, so where the fee changes nothing that matters, either plan may be a little cheaper.
		if above := percent(counting, ignoring); above > 0.1 {
			t.Errorf("%s costs %.2f%% more if the fee is counted", name, above)
		}
	}
}
