package scheduling

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// A CapacityBuffer is planned for as placeholders: pods that exist only here, and that get their places after all real ones.
// They are placed afresh in each plan, so a real pod that takes their room simply leaves them in need of a machine.

// buffers is the part of a Cluster that holds the placeholders.
type buffers struct {
	storedBuffers []state.Buffer
	placeholders  []*Pod
}

// SetBuffers replaces the buffers that plans keep room for.
func (c *Cluster) SetBuffers(stored []state.Buffer) {
	if !reflect.DeepEqual(stored, c.storedBuffers) {
		c.storedBuffers = stored
		c.admitBuffers()
		c.generation++
	}
}

func (c *Cluster) admitBuffers() {
	for _, p := range c.placeholders {
		c.shapes.count(p, -1)
	}
	c.placeholders = nil
	for _, b := range c.storedBuffers {
		var template corev1.PodTemplateSpec
		if json.Unmarshal(b.Template, &template) != nil || b.Replicas == 0 {
			continue
		}
		pod := c.PodOf(b.Namespace, &template)
		pod.Name, pod.Spec.Priority = "capacity-buffer-"+b.Name, new(int32(math.MinInt32))
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: "CapacityBuffer", Name: pod.Name}}
		s := c.shapes.intern(draftShape(pod))
		s.buffer, pod = b.Key(), trimPod(pod, s)
		for range b.Replicas {
			p := &Pod{Pod: pod, Shape: s.key, shape: s}
			c.shapes.count(p, 1)
			c.placeholders = append(c.placeholders, p)
		}
	}
}

// Placeholders returns those of all buffers. The list must not be changed.
func (c *Cluster) Placeholders() []*Pod { return c.placeholders }

// Buffer returns the key of a placeholder's buffer, and "" for a real pod.
func (p *Pod) Buffer() string { return p.shape.buffer }

func (p *Pod) isPlaceholder() bool { return p.shape.buffer != "" }

// HasPlaceholders reports whether a machine's planned pods include some.
func (c *Cluster) HasPlaceholders(plannedPods map[string]int) bool {
	for key := range plannedPods {
		if s := c.shapes.byKey[key]; s != nil && s.buffer != "" {
			return true
		}
	}
	return false
}

// Requested totals the pods and placeholders that machines are bought for.
func (c *Cluster) Requested() state.Requested {
	var total resources.Vector
	for _, p := range c.pods {
		if p.Reschedulable() {
			total = total.Plus(p.shape.requests)
		}
	}
	for _, p := range c.placeholders {
		total = total.Plus(p.shape.requests)
	}
	return state.Requested{Millicores: total[resources.CPU], Memory: total[resources.Memory]}
}

// placeholdersToPlace leaves out those that a move has launched machines for.
func (s *Scheduler) placeholdersToPlace() []*Pod {
	coming := map[string]int{}
	for _, m := range s.input.Replacements {
		for key, count := range m.Planned {
			coming[key] += count
		}
	}
	return slices.DeleteFunc(slices.Clone(s.cluster.placeholders), func(p *Pod) bool {
		coming[p.Shape]--
		return coming[p.Shape] >= 0
	})
}

// partBuffers splits workloads into the real ones and the placeholders.
func partBuffers(workloads []*workload) (actual, placeholders []*workload) {
	for _, w := range workloads {
		if w.shape.buffer == "" {
			actual = append(actual, w)
		} else {
			placeholders = append(placeholders, w)
		}
	}
	return actual, placeholders
}

// placeBuffers places the placeholders in what the real pods have left, and returns those that have no place.
func (r *run) placeBuffers(workloads []*workload) (unplaced []Unplaced) {
	if len(workloads) == 0 {
		return nil
	}
	// These options say where evicted pods may go. A buffer counts on any room that there is.
	options, actual := r.Options, r.unplaced
	r.NoSpareRoom, r.Avoid, r.unplaced = false, nil, nil
	for _, pool := range r.tx.PodPools() {
		r.full[pool] = r.full[pool] || r.isAwaited(pool, actual)
	}
	r.placePlannedPods(workloads)
	workloads = slices.DeleteFunc(workloads, r.settled)
	// Nodes that have pods are filled first, so that a buffer keeps no more machines than it needs.
	for _, w := range slices.SortedStableFunc(slices.Values(workloads), largerFirst) {
		r.fill(w, w.required, (*host).isInUse)
	}
	r.placeAll(slices.DeleteFunc(workloads, (*workload).done))
	unplaced, r.unplaced, r.Options = r.unplaced, actual, options
	return unplaced
}

func (h *host) isInUse() bool {
	for p := range h.pods {
		if p.Reschedulable() && !p.isPlaceholder() {
			return h.isOpen()
		}
	}
	return false
}

// isAwaited reports whether a real pod waits for room under a limit that a pool's machines count against.
func (s *Scheduler) isAwaited(name string, unplaced []Unplaced) bool {
	pool := s.tx.Pool(name)
	return pool != nil && slices.ContainsFunc(unplaced, func(u Unplaced) bool {
		return len(u.Reason.Limits) > 0 && slices.ContainsFunc(s.tx.LimitsOn(pool), func(l state.Limit) bool { return slices.Contains(u.Reason.Limits.Names(), l.Queue) })
	})
}

// reserveBuffers notes the placeholders that a plan has put on open Nodes. Each later plan must find them a place again, after
// its own pods: kube-scheduler knows nothing of them. Those in a pool whose limits hold up a real pod are dropped, so that their machines can go.
func (s *Scheduler) reserveBuffers(plan *Plan) {
	s.reserved.placeholders, s.reserved.buffered = nil, map[string]bool{}
	for _, h := range plan.hosts {
		if pool, _ := h.label(api.LabelNodePool); !h.isOpen() || !slices.ContainsFunc(h.added, (*Pod).isPlaceholder) || s.isAwaited(pool, plan.Unplaced) {
			continue
		}
		s.reserved.buffered[h.node.Name] = true
		for _, p := range h.added {
			if p.isPlaceholder() {
				s.reserved.placeholders = append(s.reserved.placeholders, p)
			}
		}
	}
}

// HoldsBuffer reports whether the last reserved plan counts on a Node for a buffer's room.
func (s *Scheduler) HoldsBuffer(n *Node) bool { return s.reserved.buffered[n.Name] }

// BufferRooms sums a plan up, by the key of each buffer that has placeholders.
func (p *Plan) BufferRooms() map[string]state.BufferRoom {
	rooms := map[string]state.BufferRoom{}
	for _, where := range p.Placed {
		if room := rooms[where.Pod.Buffer()]; where.Pod.isPlaceholder() && where.Node != "" && where.Machine == "" {
			room.Fit++
			rooms[where.Pod.Buffer()] = room
		}
	}
	for _, u := range p.Unbuffered {
		if room := rooms[u.Pod.Buffer()]; room.Why == "" {
			room.Why = fmt.Sprintf("%.300s", u.Reason.Message)
			rooms[u.Pod.Buffer()] = room
		}
	}
	return rooms
}
