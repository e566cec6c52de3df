package audit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// moveTime is about what a boot takes, and what a drain does.
const moveTime = 3 * time.Minute

// carryOut launches the moves' replacements, places their pods as the scheduler expects them to land, and ends their machines.
func (w *world) carryOut(commands []disruption.Command) {
	leaving := map[string]bool{}
	var launched []*state.NodeClaim
	for _, c := range commands {
		for _, id := range c.Claims {
			leaving[id] = true
		}
		launched = append(launched, w.launch(c.Demands, w.newID())...)
	}
	w.scatter(leaving)
	plan := w.place(leaving, launched, scheduling.Options{Scatter: true, Quick: true})
	if len(plan.Demands) > 0 { // these pods would be pending, and so be launched for
		launched = append(launched, w.launch(plan.Demands, "")...)
		plan = w.place(leaving, launched, scheduling.Options{Scatter: true, NoLaunch: true})
	}
	for _, u := range plan.Unplaced {
		w.undone[u.Pod.Spec.NodeName] = true
	}
	w.tx.Now = w.tx.Now.Add(moveTime)
	for _, c := range launched {
		w.open(c)
	}
	for _, p := range plan.Placed {
		if !w.undone[p.Pod.Spec.NodeName] {
			w.bind(*p.Pod.Pod, cmp.Or(p.Node, p.Machine))
			w.evictions++
		}
	}
	for _, name := range slices.Sorted(maps.Keys(leaving)) {
		if !w.undone[name] {
			w.end(w.machines[name])
		}
	}
	w.tx.Now = w.tx.Now.Add(moveTime)
}

// scatter moves most of the leaving Nodes' pods to the spare room of the others, in the random order in which kube-scheduler would meet them.
func (w *world) scatter(leaving map[string]bool) {
	const waves = 4 // the last is left to the caller
	wave := map[types.NamespacedName]int{}
	for _, name := range slices.Sorted(maps.Keys(leaving)) {
		for _, p := range w.cluster.Node(name).Pods() {
			wave[nameOf(p)] = w.random.IntN(waves)
		}
	}
	for i := range waves - 1 {
		in := scheduling.Input{Cluster: w.cluster, Leaving: leaving, Held: func(p *scheduling.Pod) bool { return wave[nameOf(p)] != i }}
		for _, p := range scheduling.NewScheduler(w.planner, w.tx, in).Schedule(scheduling.Options{Scatter: true, NoLaunch: true}).Placed {
			w.bind(*p.Pod.Pod, p.Node)
			w.evictions++
		}
	}
}

func (w *world) place(leaving map[string]bool, launched []*state.NodeClaim, options scheduling.Options) scheduling.Plan {
	in := scheduling.Input{Cluster: w.cluster, Leaving: leaving}
	for _, c := range launched {
		in.Machines = append(in.Machines, scheduling.MachineOf(c))
	}
	return scheduling.NewScheduler(w.planner, w.tx, in).Schedule(options)
}

func (w *world) launch(demands []provisioning.Demand, move string) (claims []*state.NodeClaim) {
	for _, d := range demands {
		for d.Count > 0 {
			l, _ := w.planner.Next(w.tx, d)
			if l == nil {
				break // its pods will have no place, which undoes the move
			}
			l.ClaimTemplate.Move = move
			launched := w.tx.AssumeLaunched(l, w.newID)
			claims, d.Count = append(claims, launched...), d.Count-max(len(launched), 1)
		}
	}
	return claims
}

func (a *auditor) newID() string {
	a.serial++
	return fmt.Sprint("(new ", a.serial, ")") // which no Node can be named
}

// open gives a new machine its Node, and its DaemonSets' pods.
func (w *world) open(c *state.NodeClaim) {
	w.tx.SetNode(c, state.NodeStatus{Name: c.ID, Initialized: w.tx.Now, Opened: w.tx.Now})
	w.tx.Flush()
	node := scheduling.PlannedNode(c)
	w.machines[c.ID] = &machine{claim: c, node: node, planned: true}
	w.cluster.Set(node)
	for _, name := range scheduling.MissingDaemonSets(w.cluster, w.cluster.Node(c.ID)) {
		if sample := w.daemons[name]; sample != nil {
			pod := *sample.Pod
			pod.Name, pod.DeletionTimestamp = pod.Name+c.ID, nil
			w.bind(pod, c.ID)
		}
	}
}

func (w *world) bind(pod corev1.Pod, node string) {
	pod.Spec.NodeName = node
	w.cluster.Set(&pod)
}

func (w *world) end(m *machine) {
	for _, p := range w.cluster.Node(m.claim.ID).Pods() {
		w.cluster.Delete(p.Pod)
	}
	w.cluster.Delete(m.node)
	w.tx.AssumeGone(m.claim)
	delete(w.machines, m.claim.ID)
}
