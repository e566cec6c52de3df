package audit

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/drain"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/decide/surge"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// hold is an annotation, a PodDisruptionBudget or a selector that keeps a Node.
type hold struct {
	kind                SavingKind
	name, subject, edit string
}

// holds prices them all in one simulation, since a cluster may have hundreds, and several may keep one Node. The saving is
// divided among the Nodes that then go, by what each has idle, and each Node's part equally among its holds.
func (a *auditor) holds(rest outcome) (savings []Saving) {
	weight := func(m *machine) float64 {
		if len(a.held[m.claim.ID]) == 0 {
			return 0
		}
		const least = 0.1 // even a full Node may be of a dear type
		return m.listPrice() * max(1-max(m.use(resources.CPU), m.use(resources.Memory)), least)
	}
	if len(a.neverConsolidated) > 0 { // what that saves is another blocker's
		rest = a.try(rest, scenario{pool: a.allowConsolidation}, weight).outcome
	}
	t := a.try(rest, scenario{pool: a.releasePool, machine: a.release, withoutPDB: true}, weight)

	var freed []*machine
	var total float64
	for i, part := range rest.parts {
		tried := !slices.Equal(part, t.parts[i])
		for _, m := range part {
			if !tried || !slices.ContainsFunc(t.parts[i], func(after *machine) bool { return after.claim.ID == m.claim.ID }) {
				freed, total = append(freed, m), total+weight(m)
			}
		}
	}
	index := map[hold]int{}
	for _, m := range freed {
		for _, h := range a.held[m.claim.ID] {
			if _, known := index[h]; !known {
				index[h], savings = len(savings), append(savings, Saving{Kind: h.kind, Name: h.name, Edit: h.edit})
			}
			s := &savings[index[h]]
			s.HourlyPrice += api.Price(float64(t.saving) * weight(m) / max(total, 1) / float64(len(a.held[m.claim.ID])))
			s.Nodes = append(s.Nodes, m.claim.ID)
			s.Message = fmt.Sprintf("%s keeps %s", h.subject, plural.Count(len(s.Nodes), "Node"))
		}
	}
	return savings
}

func (a *auditor) findHolds(machines []*machine) {
	a.held, a.surging, a.neverConsolidated = map[string][]hold{}, map[string][]string{}, map[string]bool{}
	tx := a.begin(a.Now, nil, nil)
	for _, m := range machines {
		a.held[m.claim.ID] = a.holdsOn(tx, m)
	}
	for _, p := range a.pools {
		if kind, _, _ := a.whyNeverConsolidated(p); kind != "" {
			a.neverConsolidated[p.Metadata.Name] = true
		}
	}
}

func (a *auditor) holdsOn(tx *state.Txn, m *machine) (holds []hold) {
	if m.claim.Owner != state.OwnedByPods {
		return nil
	}
	add := func(h hold) {
		if !slices.Contains(holds, h) {
			holds = append(holds, h)
		}
	}
	const annotation = scheduling.DoNotDisrupt
	switch name := m.claim.ID; {
	case m.node.Annotations[annotation] != "true":
	case a.poolOf(m).Spec.Template.Metadata.Annotations[annotation] == "true":
		add(hold{DoNotDisrupt, m.claim.Pool, "do-not-disrupt in NodePool " + m.claim.Pool, "remove " + annotation + " from its template and its Nodes"})
	default:
		add(hold{DoNotDisrupt, name, "do-not-disrupt on Node " + name, fmt.Sprintf("kubectl annotate node %s %s-", name, annotation)})
	}
	for _, p := range m.pods {
		w := workloadOf(p)
		if protected, _ := scheduling.Protection(p.Pod, a.Now); protected {
			add(hold{DoNotDisrupt, w.qualifiedName(), "do-not-disrupt on " + w.String(), "remove " + annotation + " from its pods, or give it a duration"})
		}
		if !p.Reschedulable() {
			continue
		}
		switch h, holds := a.budgetHold(p); {
		case holds && h.edit == loosenBudget && surge.ObstacleOf(a.cluster, tx, m.claim, p.Pod, a.Now) == "":
			a.surging[m.claim.ID] = append(a.surging[m.claim.ID], h.name)
		case holds:
			add(h)
		}
		if key := a.narrowSelector(&p.Spec); key != "" {
			add(hold{NodeSelector, w.qualifiedName(), w.String() + "'s node selector", "stop selecting on " + key})
		}
	}
	return holds
}

// loosenBudget is the edit of one that allows no eviction even with every pod healthy.
const loosenBudget = "set maxUnavailable: 1, or add a replica"

func (a *auditor) budgetHold(p *scheduling.Pod) (_ hold, holds bool) {
	budgets := a.cluster.Budgets(p)
	if len(budgets) == 0 {
		return hold{}, false
	}
	name := p.Namespace + "/" + budgets[0].Name
	h := hold{kind: PodDisruptionBudget, name: name, subject: "PodDisruptionBudget " + name}
	switch refusal := drain.RefusalOf(p, budgets); {
	case len(budgets) > 1:
		h.edit = "narrow its selector: " + budgets[1].Name + " covers the same pods"
	case drain.IsTolerated(p.Pod):
		h.edit = "stop its pods tolerating " + scheduling.TaintDisrupted
	case refusal.Lasting:
		h.edit = loosenBudget
	case refusal.Message != "":
		h.edit = "make its pods healthy, or set unhealthyPodEvictionPolicy: AlwaysAllow"
	}
	return h, h.edit != ""
}

// isNarrow is true of a label that ties a pod to its instance type, or that no pool's machines would have.
func (a *auditor) isNarrow(key string) bool {
	switch key = requirement.Canonical(key); key {
	case requirement.InstanceType:
		return true
	case requirement.NodePool, requirement.NodeClass, scheduling.LabelRegistered, scheduling.LabelInitialized:
		return a.assumed
	}
	return !requirement.WellKnown(key) && !slices.ContainsFunc(a.pools, func(p *api.NodePool) bool {
		_, fixed := p.Spec.Template.Metadata.Labels[key]
		return fixed || slices.ContainsFunc(p.Spec.Template.Spec.Requirements, func(r api.Requirement) bool { return r.Key == key })
	})
}

func (a *auditor) requiresNarrow(r corev1.NodeSelectorRequirement) bool {
	return (r.Operator == corev1.NodeSelectorOpIn || r.Operator == corev1.NodeSelectorOpExists) && a.isNarrow(r.Key)
}

// narrowSelector returns the first narrow label that a pod requires, or "".
func (a *auditor) narrowSelector(spec *corev1.PodSpec) string {
	for _, key := range slices.Sorted(maps.Keys(spec.NodeSelector)) {
		if a.isNarrow(key) {
			return key
		}
	}
	for _, term := range requiredTerms(spec) {
		if i := slices.IndexFunc(term.MatchExpressions, a.requiresNarrow); i >= 0 {
			return term.MatchExpressions[i].Key
		}
	}
	return ""
}

func requiredTerms(spec *corev1.PodSpec) []corev1.NodeSelectorTerm {
	if a := spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		return a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	}
	return nil
}

// release returns a machine without the holds on it and on its pods, but for their PodDisruptionBudgets.
func (a *auditor) release(m *machine) *machine {
	m = editPods(func(p *scheduling.Pod, edited *corev1.Pod) {
		edited.Annotations = unprotected(p.Annotations)
		if !p.Reschedulable() || a.narrowSelector(&p.Spec) == "" {
			return
		}
		spec := &edited.Spec
		spec.NodeSelector, spec.Affinity = maps.Clone(spec.NodeSelector), spec.Affinity.DeepCopy()
		maps.DeleteFunc(spec.NodeSelector, func(key, _ string) bool { return a.isNarrow(key) })
		for _, term := range requiredTerms(spec) {
			for i, r := range term.MatchExpressions {
				if a.requiresNarrow(r) { // a term with no expression would select nothing
					term.MatchExpressions[i] = corev1.NodeSelectorRequirement{Key: requirement.OS, Operator: corev1.NodeSelectorOpExists}
				}
			}
		}
	})(m)
	m.claim, m.node = new(*m.claim), new(*m.node)
	m.claim.Annotations, m.node.Annotations = unprotected(m.claim.Annotations), unprotected(m.node.Annotations)
	return m
}

func (a *auditor) releasePool(p *api.NodePool) {
	a.allowConsolidation(p)
	p.Spec.Template.Metadata.Annotations = unprotected(p.Spec.Template.Metadata.Annotations)
}

func unprotected(annotations map[string]string) map[string]string {
	annotations = maps.Clone(annotations)
	delete(annotations, scheduling.DoNotDisrupt)
	return annotations
}
