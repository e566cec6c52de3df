package audit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption/consolidation"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption/simulation"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// moveTime is about what a boot and a drain take.
	moveTime = 3 * time.Minute
	// A cluster is at rest once no move has started after maxWaits of the decision's own waits, each of at least minWait.
	minWait, maxWaits = 15 * time.Minute, 3
	// maxRounds is a guard. A budget of one Node takes a round for each.
	maxRounds = 1000
)

// outcome is a cluster, today's or after some moves.
type outcome struct {
	parts [][]*machine
	// evictions is by part.
	evictions []int
	now       time.Time
}

func (o outcome) machines() []*machine { return slices.Concat(o.parts...) }

// scenario is an edit of the cluster. The zero one changes nothing.
type scenario struct {
	// pool changes a shallow copy.
	pool func(*api.NodePool)
	// machine returns a changed copy, or its argument.
	machine    func(*machine) *machine
	withoutPDB bool
	// only, if set, names the one pool whose machines may move, which saves deciding about the others.
	only string
}

// simulate brings some parts of a cluster to rest. They share one transaction with the others, and so limits and commitments.
func (a *auditor) simulate(from outcome, s scenario, parts ...int) outcome {
	to := outcome{parts: slices.Clone(from.parts), evictions: slices.Clone(from.evictions), now: from.now}
	for _, i := range parts {
		if s.machine != nil {
			to.parts[i] = slices.Clone(to.parts[i])
			for j, m := range to.parts[i] {
				to.parts[i][j] = s.machine(m)
			}
		}
	}
	tx := a.begin(from.now, func(p *api.NodePool) {
		if s.pool != nil {
			s.pool(p)
		}
		p.Spec.Disruption = withoutWaits(p.Spec.Disruption, len(from.parts)-1, a.Now)
	}, to.machines())
	for _, i := range parts {
		tx.Now = from.now
		w := a.newWorld(tx, to.parts[i], s)
		w.settle(s.pool != nil || s.machine != nil)
		to.parts[i], to.evictions[i] = w.result(), to.evictions[i]+w.evictions
		if tx.Now.After(to.now) {
			to.now = tx.Now
		}
	}
	return to
}

// world is one part of a cluster, while it is simulated.
type world struct {
	*auditor
	tx      *state.Txn
	cluster *scheduling.Cluster
	// machines is by name. Their pods are as at the start: the cluster has the present ones.
	machines map[string]*machine
	// undone names those whose move found no room after all, and which are left alone from then on.
	undone    map[string]bool
	only      string
	evictions int
}

func (a *auditor) newWorld(tx *state.Txn, machines []*machine, s scenario) *world {
	w := &world{auditor: a, tx: tx, cluster: scheduling.NewCluster(), machines: map[string]*machine{}, undone: map[string]bool{}, only: s.only}
	for _, o := range a.shared {
		w.cluster.Set(o)
	}
	budgets := map[*policyv1.PodDisruptionBudget]bool{}
	for _, m := range machines {
		w.machines[m.claim.ID] = m
		w.cluster.Set(m.node)
		for _, p := range m.pods {
			w.cluster.Set(a.atSuccessorsSize(p))
			if d := a.cluster.DeploymentOf(p.Pod); d != nil && w.cluster.DeploymentOf(p.Pod) == nil {
				w.cluster.Set(d)
			}
			for _, b := range a.cluster.Budgets(p) {
				if !budgets[b] && !s.withoutPDB {
					budgets[b] = true
					w.cluster.Set(b)
				}
			}
		}
	}
	return w
}

// settle decides and moves until the cluster is at rest. If it was at rest before an edit, it waits only once that has led to a move:
// what time alone brings is not the edit's doing.
func (w *world) settle(wasAtRest bool) {
	waits := 0
	for round := range maxRounds {
		switch plan := w.decide(); {
		case len(plan.Commands) > 0:
			w.carryOut(plan.Commands)
		case wasAtRest && round == 0, waits == maxWaits, plan.RequeueAt.Sub(w.tx.Now) >= time.Hour:
			return
		default:
			waits++
			w.tx.Now = w.tx.Now.Add(max(plan.RequeueAt.Sub(w.tx.Now), minWait))
		}
	}
}

func (w *world) decide() disruption.Plan {
	var claims []*state.NodeClaim
	for _, name := range slices.Sorted(maps.Keys(w.machines)) {
		if c := w.machines[name].claim; !w.undone[name] && (w.only == "" || c.Pool == w.only) {
			claims = append(claims, c)
		}
	}
	sim := simulation.New(w.planner, w.tx, simulation.Input{Cluster: w.cluster, Claims: claims})
	in := sim.Disruption()
	in.Consolidate, in.Steady = consolidation.Method(sim), true
	return disruption.Decide(w.tx, in)
}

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

func (w *world) result() (machines []*machine) {
	for _, n := range w.cluster.Nodes() {
		m := *w.machines[n.Name]
		m.pods = n.Pods()
		machines = append(machines, &m)
	}
	return machines
}
