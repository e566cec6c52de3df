package podbench

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

// unitPrices are the dollars an hour that one more millicore and one more byte add to the bound.
type unitPrices struct{ millicore, byte float64 }

func unitPricesAt(bounds *podsim.World, requests resources.Vector) unitPrices {
	margin := func(n resources.Name) float64 {
		more := requests
		more[n] += requests[n] / 1000
		return (bounds.ListBound("default", more) - bounds.ListBound("default", requests)) / float64(more[n]-requests[n])
	}
	return unitPrices{margin(resources.CPU), margin(resources.Memory)}
}

// worth is the price of some CPU and some memory.
type worth struct{ cpu, memory float64 }

func (u unitPrices) of(r corev1.ResourceList) worth {
	return worth{u.millicore * float64(r.Cpu().MilliValue()), u.byte * float64(r.Memory().Value())}
}

func (w worth) plus(o worth) worth { return worth{w.cpu + o.cpu, w.memory + o.memory} }

func (w worth) total() float64 { return w.cpu + w.memory }

// excess holds the dollars that machines have cost beyond their pods' worth, by cause.
type excess map[string]float64

// add takes the cluster to stay as it is for some time.
func (e excess) add(c *cluster, prices unitPrices, span time.Duration) {
	pods, daemons := map[string]worth{}, map[string]worth{}
	for _, p := range c.Cluster.Pods() {
		sums := pods
		if isDaemon(p) {
			sums = daemons
		}
		sums[p.Spec.NodeName] = sums[p.Spec.NodeName].plus(prices.of(p.Spec.Containers[0].Resources.Requests))
	}
	nodes := map[string]*corev1.Node{}
	for _, n := range c.Cluster.Nodes() {
		nodes[path.Base(n.Spec.ProviderID)] = n
	}
	e["pods that wait for a Node"] -= pods[""].total() * span.Hours()
	for _, m := range c.machines() {
		price, n := float64(m.HourlyPrice)/1e6, nodes[m.ID]
		if n == nil {
			e["booting"] += price * span.Hours()
			continue
		}
		used, all := pods[n.Name], prices.of(n.Status.Allocatable)
		if n.Spec.Unschedulable || slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Effect == corev1.TaintEffectNoSchedule }) {
			e["joining or draining"] += (price - used.total()) * span.Hours()
			continue
		}
		room := worth{all.cpu - daemons[n.Name].cpu, all.memory - daemons[n.Name].memory}
		spare := room.total() * (1 - max(used.cpu/room.cpu, used.memory/room.memory))
		e["small or dear types"] += (price - room.total()) * span.Hours()
		e["spare room"] += spare * span.Hours()
		e["CPU without memory, or the reverse"] += (room.total() - used.total() - spare) * span.Hours()
	}
}

func (e excess) describe(bound float64) string {
	var text strings.Builder
	for _, cause := range slices.Sorted(maps.Keys(e)) {
		fmt.Fprintf(&text, "\n%5.1f%% of the bound: %s", 100*e[cause]/bound, cause)
	}
	return text.String()
}

func kindOf(m api.Move) string {
	switch {
	case m.Reason != "Underutilized":
		return m.Reason
	case m.Replacements == 0:
		return "into spare room"
	case m.Replacements < len(m.Machines):
		return "onto fewer machines"
	case m.Replacements > len(m.Machines):
		return "onto more machines"
	}
	return "onto as many machines"
}

// describeMoves sums up, by kind, the moves that have started since a time.
func (c *cluster) describeMoves(since time.Time) string {
	type totals struct {
		moves, evictions int
		savings          api.Price
	}
	kinds := map[string]totals{}
	last := map[string]api.Move{} // a machine's earlier moves were undone
	for _, e := range c.Events(api.MoveStarted) {
		var m api.Move
		must(c.T, json.Unmarshal([]byte(e.Detail), &m))
		if m.Started.Before(since) {
			continue
		}
		sum := kinds[kindOf(m)]
		kinds[kindOf(m)] = totals{sum.moves + 1, 0, sum.savings + m.HourlySavings}
		for _, id := range m.Machines {
			last[id] = m
		}
	}
	for id, m := range last {
		sum := kinds[kindOf(m)]
		sum.evictions += c.evictionsFrom(id)
		kinds[kindOf(m)] = sum
	}
	var text strings.Builder
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		sum := kinds[kind]
		fmt.Fprintf(&text, "\n%5d evictions in %3d moves that saved $%.2f an hour: %s", sum.evictions, sum.moves, float64(sum.savings)/1e6, kind)
	}
	return text.String()
}

func (c *cluster) evictionsFrom(instanceID string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.evicted[instanceID]
}
