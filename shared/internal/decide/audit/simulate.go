package audit

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	policyv1 "k8s.io/api/policy/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption/consolidation"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption/simulation"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// A cluster is at rest once no move has started after maxWaits of the decision's own waits, each of at least minWait.
	minWait, maxWaits = 15 * time.Minute, 3
	// longWait is that of a patient scenario.
	longWait = 24 * time.Hour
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
	// patient has days pass, so that the moves which wait for their machines to age are made too.
	patient bool
	// seed chooses the order in which evicted pods land.
	seed uint64
}

func (s scenario) isEdit() bool { return s.pool != nil || s.machine != nil }

// Where a small cluster comes to rest depends on the order in which its pods land. It is simulated up to maxRuns times, within runPods in all.
const maxRuns, runPods = 7, 3000

// likeliestRest returns the run of today's cluster that has the median bill.
func (a *auditor) likeliestRest() outcome {
	var parts []int
	for i := range a.simulated {
		parts = append(parts, i)
	}
	runs := make([]outcome, min(runPods/max(podsOn(a.today.machines()), 1), maxRuns)|1)
	for i := range runs {
		runs[i] = a.simulate(a.today, scenario{seed: uint64(i)}, parts...)
	}
	slices.SortStableFunc(runs, func(x, y outcome) int { return cmp.Compare(a.billOf(x).total, a.billOf(y).total) })
	return runs[len(runs)/2]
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
		w.settle()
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
	scenario  scenario
	random    *rand.Rand
	evictions int
}

func (a *auditor) newWorld(tx *state.Txn, machines []*machine, s scenario) *world {
	w := &world{
		auditor: a, tx: tx, scenario: s, random: rand.New(rand.NewPCG(s.seed, 0)),
		cluster: scheduling.NewCluster(), machines: map[string]*machine{}, undone: map[string]bool{},
	}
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

// settle decides and moves until the cluster is at rest. It was at rest before an edit, so it then waits only once that has led to a move:
// what time alone brings is not the edit's doing.
func (w *world) settle() {
	waits := 0
	for round := range maxRounds {
		plan := w.decide()
		wait := max(plan.RequeueAt.Sub(w.tx.Now), minWait)
		switch {
		case len(plan.Commands) > 0:
			w.carryOut(plan.Commands)
			continue
		case waits == maxWaits:
			return
		case w.scenario.patient:
			wait = longWait
		case w.scenario.isEdit() && round == 0, wait >= time.Hour:
			return
		}
		waits++
		w.tx.Now = w.tx.Now.Add(wait)
	}
}

func (w *world) decide() disruption.Plan {
	var claims []*state.NodeClaim
	for _, name := range slices.Sorted(maps.Keys(w.machines)) {
		if c := w.machines[name].claim; !w.undone[name] && (w.scenario.only == "" || c.Pool == w.scenario.only) {
			claims = append(claims, c)
		}
	}
	sim := simulation.New(w.planner, w.tx, simulation.Input{Cluster: w.cluster, Claims: claims})
	in := sim.Disruption()
	in.Consolidate, in.Steady = consolidation.Method(sim), true
	return disruption.Decide(w.tx, in)
}

func (w *world) result() (machines []*machine) {
	for _, n := range w.cluster.Nodes() {
		m := *w.machines[n.Name]
		m.pods = n.Pods()
		machines = append(machines, &m)
	}
	return machines
}
