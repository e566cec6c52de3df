package faultsim

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// room is what each Node that could take a pod has left, by name, from a time on.
type room struct {
	since time.Time
	nodes map[string]space
}

type space struct {
	machine               *machine
	millicores, mebibytes int64
	// pods counts those of each app, by its index.
	pods [mostApps]int
}

func (s space) with(a *app) space {
	s.millicores, s.mebibytes = s.millicores-a.millicores, s.mebibytes-a.mebibytes
	s.pods[a.index]++
	return s
}

// observeRoom notes the room on the Nodes that are Ready, and are not being emptied.
func (c *cluster) observeRoom(machines map[string]*machine) {
	nodes := map[string]space{}
	for _, n := range c.Nodes() {
		if has := n.Status.Allocatable; machines[n.Name] != nil && isReady(n) && !hasTaint(n, disruptedTaint) && n.DeletionTimestamp == nil {
			nodes[n.Name] = space{machine: machines[n.Name], millicores: has.Cpu().MilliValue(), mebibytes: has.Memory().Value() >> 20}
		}
	}
	for _, p := range c.Pods() {
		left, usable := nodes[p.Spec.NodeName]
		if !usable || p.DeletionTimestamp != nil || p.Status.Phase == corev1.PodFailed {
			continue
		}
		if known := c.byUID[p.UID]; known != nil {
			left = left.with(known.app)
		} else { // a DaemonSet's
			left.millicores -= p.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
		}
		nodes[p.Spec.NodeName] = left
	}
	if len(c.rooms) == 0 || !maps.Equal(c.rooms[len(c.rooms)-1].nodes, nodes) {
		c.rooms = append(c.rooms, room{time.Now(), nodes})
	}
}

func (c *cluster) roomsSince(t time.Time) []room {
	later, _ := slices.BinarySearchFunc(c.rooms, t, func(r room, t time.Time) int { return r.since.Compare(t) })
	return c.rooms[max(later-1, 0):]
}

// holds reports whether pods fit together on the other Nodes: by CPU, memory, anti-affinity and zone spread.
func (r room) holds(pods []*pod) bool {
	others := maps.Clone(r.nodes)
	for _, p := range pods {
		delete(others, p.Spec.NodeName)
	}
	return fits(pods, slices.Collect(maps.Values(others)))
}

// fits tries every placement.
func fits(pods []*pod, nodes []space) bool {
	if len(pods) == 0 {
		return true
	}
	a := pods[0].app
	for i, before := range nodes {
		after := before.with(a)
		if after.millicores < 0 || after.mebibytes < 0 || a.apart && before.pods[a.index] > 0 || a.spread && skews(a, before.machine.Zone, nodes) {
			continue
		}
		if fits(pods[1:], slices.Concat(nodes[:i], []space{after}, nodes[i+1:])) {
			return true
		}
	}
	return false
}

// skews reports whether a zone has more of an app's pods than another, so that one more would break a maxSkew of 1.
func skews(a *app, zone string, nodes []space) bool {
	counts := map[string]int{}
	for _, n := range nodes {
		counts[n.machine.Zone] += n.pods[a.index]
	}
	return counts[zone] > slices.Min(slices.Collect(maps.Values(counts)))
}
