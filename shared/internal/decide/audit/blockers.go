package audit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// blockers prices what keeps a cluster that is at rest from costing less.
func (a *auditor) blockers(rest outcome) []Saving {
	var savings []Saving
	for _, pool := range a.pools {
		if !servesPods(pool) || a.assumed {
			continue
		}
		name := pool.Metadata.Name
		for _, setting := range a.settingsOf(pool, rest) {
			edit := func(p *api.NodePool) {
				if p.Metadata.Name == name {
					setting.lift(p)
				}
			}
			setting.Name, setting.HourlyPrice = name, a.try(rest, scenario{pool: edit, only: name}, inPools(name)).saving
			savings = append(savings, setting.Saving)
		}
	}
	return slices.Concat(savings, a.holds(rest), a.spreadRules(rest))
}

// setting is one of a pool's that may cost money.
type setting struct {
	Saving
	lift func(*api.NodePool)
}

// settingsOf returns one setting for a pool that does not consolidate, since no edit would save anything before that one.
func (a *auditor) settingsOf(pool *api.NodePool, rest outcome) (settings []setting) {
	subject := "NodePool " + pool.Metadata.Name
	if kind, causes, edits := a.whyNeverConsolidated(pool); kind != "" {
		return []setting{{Saving{Kind: kind, Message: subject + " has " + strings.Join(causes, ", and "), Edit: strings.Join(edits, ", and ")}, a.allowConsolidation}}
	}
	if minimum := cmp.Or(pool.Spec.Disruption.MinimumSavings, "10%"); minimum != "0%" {
		settings = append(settings, setting{
			Saving{Kind: MinimumSavings, Message: fmt.Sprintf("%s skips moves that save under %s", subject, minimum), Edit: "set its minimumSavings to 0%, for more evictions"},
			func(p *api.NodePool) { p.Spec.Disruption.MinimumSavings = "0%" },
		})
	}
	var used, largest resources.Vector
	nodes := 0
	for _, m := range rest.machines() {
		if m.claim.Pool == pool.Metadata.Name {
			used, largest, nodes = used.Plus(m.claim.Size), largest.Max(m.claim.Size), nodes+1
		}
	}
	if most := a.mostAtOnce(pool, state.Underutilized, nodes); most < min(nodes, fewAtOnce) {
		settings = append(settings, setting{
			Saving{Kind: NodePoolBudget, Message: fmt.Sprintf("%s's budgets let a move merge only %s", subject, plural.Count(most, "Node")),
				Edit: fmt.Sprintf(`set spec.disruption.budgets to nodes: "%d"`, fewAtOnce)},
			func(p *api.NodePool) { p.Spec.Disruption.Budgets = []api.Budget{{Nodes: fmt.Sprint(fewAtOnce)}} },
		})
	}
	if needed := used.Plus(largest); needed.Min(resources.Limits(pool.Spec.Limits)) != needed {
		settings = append(settings, setting{
			Saving{Kind: NodePoolLimits, Message: subject + "'s limits leave no room for a replacement", Edit: "raise its spec.limits"},
			func(p *api.NodePool) { p.Spec.Limits = nil },
		})
	}
	return settings
}

// fewAtOnce is the budget that is suggested to a pool whose own is smaller.
const fewAtOnce = 5

func (a *auditor) whyNeverConsolidated(pool *api.NodePool) (kind SavingKind, causes, edits []string) {
	d := &pool.Spec.Disruption
	if a.budgetsForbid(pool) {
		kind, causes, edits = NodePoolBudget, []string{"budgets that never let a Node go"}, []string{`set spec.disruption.budgets to nodes: "10%"`}
	}
	if d.ConsolidationPolicy == "WhenEmpty" {
		kind, causes, edits = ConsolidationPolicy, append(causes, "consolidationPolicy: WhenEmpty"), append(edits, "set consolidationPolicy: WhenEmptyOrUnderutilized")
	}
	if d.ConsolidateAfter == api.Never {
		kind, causes, edits = ConsolidationPolicy, append(causes, "consolidateAfter: Never"), append(edits, "set consolidateAfter: 5m")
	}
	return kind, causes, edits
}

// allowConsolidation makes the edits that whyNeverConsolidated names.
func (a *auditor) allowConsolidation(p *api.NodePool) {
	d := &p.Spec.Disruption
	if a.budgetsForbid(p) {
		d.Budgets = nil
	}
	d.ConsolidationPolicy, d.ConsolidateAfter = "", ""
}

// maxSpreadRules bounds the workloads whose rules are priced, since each takes a simulation.
const maxSpreadRules = 3

// spreadRules prices the rules of the workloads that have a pod on at least half the Nodes of its pool, and can have no more on one.
func (a *auditor) spreadRules(rest outcome) (savings []Saving) {
	nodesOf, poolOf, poolSize := map[workload]int{}, map[workload]string{}, map[string]int{}
	for _, m := range slices.Concat(rest.parts[:a.simulated]...) {
		poolSize[m.claim.Pool]++
		seen := map[workload]bool{}
		for _, p := range m.pods {
			if w := workloadOf(p); m.claim.Owner == state.OwnedByPods && p.Reschedulable() && !seen[w] && spreadsByHost(&p.Spec) {
				seen[w], nodesOf[w], poolOf[w] = true, nodesOf[w]+1, m.claim.Pool
			}
		}
	}
	maps.DeleteFunc(nodesOf, func(w workload, nodes int) bool { return nodes < max(poolSize[poolOf[w]]/2, 2) })
	widest := slices.SortedFunc(maps.Keys(nodesOf), func(x, y workload) int { return cmp.Or(nodesOf[y]-nodesOf[x], cmp.Compare(x.String(), y.String())) })
	for _, w := range widest[:min(len(widest), maxSpreadRules)] {
		lift := editPods(func(p *scheduling.Pod, edited *corev1.Pod) {
			if workloadOf(p) == w {
				dropHostSpread(&edited.Spec)
			}
		})
		savings = append(savings, Saving{
			Kind: OnePodPerNode, Name: w.qualifiedName(), HourlyPrice: a.try(rest, scenario{machine: lift}, inPools(poolOf[w])).saving,
			Message: w.String() + " needs a Node for each of its pods",
			Edit:    "spread it by zone, and drop its rule on " + corev1.LabelHostname,
		})
	}
	return savings
}

func spreadsByHost(spec *corev1.PodSpec) bool {
	a := spec.Affinity
	return slices.ContainsFunc(spec.TopologySpreadConstraints, isHostSpread) ||
		a != nil && a.PodAntiAffinity != nil && slices.ContainsFunc(a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, isHostTerm)
}

func isHostSpread(c corev1.TopologySpreadConstraint) bool {
	return c.TopologyKey == corev1.LabelHostname && c.WhenUnsatisfiable == corev1.DoNotSchedule
}

func isHostTerm(t corev1.PodAffinityTerm) bool { return t.TopologyKey == corev1.LabelHostname }

func dropHostSpread(spec *corev1.PodSpec) {
	spec.TopologySpreadConstraints = slices.DeleteFunc(slices.Clone(spec.TopologySpreadConstraints), isHostSpread)
	if spec.Affinity = spec.Affinity.DeepCopy(); spec.Affinity != nil && spec.Affinity.PodAntiAffinity != nil {
		terms := &spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		*terms = slices.DeleteFunc(*terms, isHostTerm)
	}
}

// editPods returns a scenario's edit of a machine. edit gets a shallow copy of each pod.
func editPods(edit func(p *scheduling.Pod, edited *corev1.Pod)) func(*machine) *machine {
	return func(m *machine) *machine {
		changed := *m
		changed.pods = nil
		for _, p := range m.pods {
			edited := *p
			edited.Pod = new(*p.Pod)
			edit(p, edited.Pod)
			changed.pods = append(changed.pods, &edited)
		}
		return &changed
	}
}
