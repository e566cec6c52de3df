package scheduling

import (
	"cmp"
	"maps"
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// budgetIndex holds the PodDisruptionBudgets, each under one label that its pods must have, so that a pod is not matched against them all.
type budgetIndex struct {
	byName  map[types.NamespacedName]budget
	byLabel map[budgetKey]map[string]budget
}

// budgetKey has no key or value for a budget without matchLabels.
type budgetKey struct{ namespace, key, value string }

// budget is a PodDisruptionBudget with its selector parsed.
type budget struct {
	*policyv1.PodDisruptionBudget
	selector labels.Selector
}

func newBudgetIndex() budgetIndex {
	return budgetIndex{byName: map[types.NamespacedName]budget{}, byLabel: map[budgetKey]map[string]budget{}}
}

func (b budget) key() budgetKey {
	if s := b.Spec.Selector; s != nil && len(s.MatchLabels) > 0 {
		key := slices.Max(slices.Collect(maps.Keys(s.MatchLabels)))
		return budgetKey{b.Namespace, key, s.MatchLabels[key]}
	}
	return budgetKey{namespace: b.Namespace}
}

func (x *budgetIndex) set(full *policyv1.PodDisruptionBudget) (changed bool) {
	b := budget{&policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: full.Namespace, Name: full.Name}, Spec: full.Spec}, selectorOf(full.Spec.Selector)}
	b.Status.DisruptionsAllowed, b.Status.DesiredHealthy, b.Status.ExpectedPods = full.Status.DisruptionsAllowed, full.Status.DesiredHealthy, full.Status.ExpectedPods
	x.unlink(nameOf(b))
	inner(x.byLabel, b.key())[b.Name] = b
	return put(x.byName, nameOf(b), b)
}

func (x *budgetIndex) delete(name types.NamespacedName) {
	x.unlink(name)
	delete(x.byName, name)
}

func (x *budgetIndex) unlink(name types.NamespacedName) {
	if old, exists := x.byName[name]; exists {
		deleteInner(x.byLabel, old.key(), old.Name)
	}
}

// Budgets returns the PodDisruptionBudgets that cover a pod, by name. Of their status they keep disruptionsAllowed, desiredHealthy and expectedPods.
func (c *Cluster) Budgets(p *Pod) (covering []*policyv1.PodDisruptionBudget) {
	match := func(key, value string) {
		for _, b := range c.budgets.byLabel[budgetKey{p.Namespace, key, value}] {
			if b.selector.Matches(labels.Set(p.Labels)) {
				covering = append(covering, b.PodDisruptionBudget)
			}
		}
	}
	match("", "")
	for key, value := range p.Labels {
		match(key, value)
	}
	slices.SortFunc(covering, func(x, y *policyv1.PodDisruptionBudget) int { return cmp.Compare(x.Name, y.Name) })
	return covering
}
