package scheduling

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// explain says why no pool takes a workload's next pod.
func (r *run) explain(w *workload) state.Reason {
	if r.NoLaunch {
		return state.Reasonf(DoesNotFit, "no other machine has room for it")
	}
	// A pool that the pod's own selectors or tolerations rule out is beside the point, unless all are.
	var reasons, ruledOut []state.Reason
	for _, name := range r.poolNames() {
		if p := r.poolOf(name, r.mentions); couldUse(p, w.required) {
			reasons = append(reasons, r.explainIn(p, w))
		} else if selectsPool(p, w.required) {
			ruledOut = slices.Insert(ruledOut, 0, explainRuledOut(p, w.required))
		} else {
			ruledOut = append(ruledOut, explainRuledOut(p, w.required))
		}
	}
	if len(reasons) == 0 {
		// A pool that the pod selects lacks only a toleration, so it comes first.
		reasons = ruledOut
	}
	if len(reasons) == 0 {
		return state.Reasonf(provisioning.PoolNotFound, `no pool serves pods: apply one without replicas, and without the annotation fleetwright/pods: "false"`)
	}
	// Combine leads with the reasons that it has no rank for, which are EC2's: the nearest to a launch.
	why := provisioning.Combine(reasons)
	if hidden := slices.DeleteFunc(reasons, func(other state.Reason) bool { return strings.Contains(why.Message, other.Message) }); len(hidden) > 0 {
		why.Message += "\nand " + plural.Count(len(hidden), "other pool") + " cannot take it either"
	}
	return why
}

// couldUse reports whether a pod tolerates a pool's taints and selects any of its machines.
func couldUse(p *pool, rules *rules) bool {
	return untolerated(rules.shape, taintsOf(p.Spec.Template.Spec.Taints), false) == nil && selectsPool(p, rules)
}

func selectsPool(p *pool, rules *rules) bool {
	if len(p.kinds) > 0 {
		return slices.ContainsFunc(p.kinds, func(k *kind) bool { return rules.selects(&k.host) })
	}
	// It lists no machines now, so only the labels that they would all have can rule it out.
	fixed := overlay(p.Spec.Template.Metadata.Labels, map[string]string{requirement.NodePool: p.Name, api.LabelNodePool: p.Name})
	for key, value := range rules.spec.NodeSelector {
		own, isFixed := fixed[key]
		if isFixed && own != value || !isFixed && !requirement.WellKnown(requirement.Canonical(key)) && !isOurLabel(key) && !declares(p.Pool, key) {
			return false
		}
	}
	return true
}

func explainRuledOut(p *pool, rules *rules) state.Reason {
	if taint := untolerated(rules.shape, taintsOf(p.Spec.Template.Spec.Taints), false); taint != nil {
		return state.Reasonf(provisioning.NothingFits, "pool %q: the pod does not tolerate its taint %s: add a toleration", p.Name, taint.ToString())
	}
	return state.Reasonf(provisioning.NothingFits, "pool %q: none of its machines would meet the pod's %s: change that, or the pool's requirements or labels",
		p.Name, describeUnmet(rules.shape, p))
}

// explainIn narrows a pool's kinds filter by filter, and names the one that leaves none.
func (r *run) explainIn(p *pool, w *workload) state.Reason {
	if len(p.kinds) == 0 {
		return p.blocked
	}
	rules, t, kinds := w.required, r.topologyOf(w.required), slices.Clone(p.kinds)
	noneLeft := func(passes func(*kind) bool) bool {
		kinds = slices.DeleteFunc(kinds, func(k *kind) bool { return !passes(k) })
		return len(kinds) == 0
	}
	no := func(format string, args ...any) state.Reason {
		return state.Reasonf(provisioning.NothingFits, "pool %q: "+format, append([]any{p.Name}, args...)...)
	}
	everything := func(*provisioning.Offering) bool { return true }
	var topologyRefusal refusal
	switch {
	case noneLeft(func(k *kind) bool { return rules.suitsOnPaper(&k.host) }):
		return no("it launches nowhere that the pod's volumes can be used: allow their zone in the pool, and give the class a subnet there")
	case noneLeft(func(k *kind) bool { return k.hasExtendedFor(w.shape) }):
		return no("no instance type that suits the pod is known to have %s, counting DaemonSets: %s", p.kinds[0].needExtended(w.shape.extended), provisioning.ExtendedAdvice)
	case noneLeft(func(k *kind) bool { return r.shares(&k.host, w.pods[0]) == "" }):
		return no("on a new machine, with its DaemonSets, %s: change the pod's ports or volumes", r.shares(&p.kinds[0].host, w.pods[0]))
	case rules.precedentAmong(kinds) != nil:
		return state.Reasonf(NodeUnsuitable, "pool %q: %s, so no other like it is launched: compare its Node with the pool and the class, and edit them",
			p.Name, rules.precedentAmong(kinds).Message)
	case noneLeft(func(k *kind) bool {
		return rules.refusalOf(&k.host) == nil && k.cheapest(w.shape.requests, everything) != nil
	}):
		return no("no instance type that suits the pod has %s, counting DaemonSets: ask for less, or allow other types", p.kinds[0].need(w.shape.requests))
	case noneLeft(func(k *kind) bool {
		why := t.refuses(&k.host)
		topologyRefusal = cmp.Or(topologyRefusal, why)
		return why == ""
	}):
		if topologyRefusal == refusedBySharedClaim {
			return no("%s, which has no room for it: end the other pod, or use a volume that many Nodes can share", topologyRefusal)
		}
		return no("wherever it could launch, %s: loosen that rule, or let the pool launch in more domains", topologyRefusal)
	}
	short, isShort := r.shortageOf(p, w, kinds)
	if why, known := r.shortages[short]; known {
		return why
	}
	why := r.explainLaunch(p, w, kinds)
	if isShort && why.Code == provisioning.LimitReached {
		r.shortages[short] = why
	}
	return why
}

// shortage is what a limit lacks for a pod's cheapest machine. Pods with the same one get the same reason, which takes the planner milliseconds.
type shortage struct {
	pool, queue string
	scarce      resources.Name
	amount      int64
	// everFits is false if the limits would not hold the machine even if no other ran.
	everFits bool
}

func (r *run) shortageOf(p *pool, w *workload, kinds []*kind) (_ shortage, isShort bool) {
	var cheapest *provisioning.Offering
	for _, k := range kinds {
		if o := k.cheapest(w.shape.requests, r.mayLaunch); o != nil && (cheapest == nil || o.Rank < cheapest.Rank) {
			cheapest = o
		}
	}
	if cheapest == nil {
		return shortage{}, false
	}
	need := uses(cheapest)
	for _, l := range p.limits {
		if fit, scarce := l.Room.Minus(r.charged[l.Queue]).Holds(need); fit < 1 {
			return shortage{p.Name, l.Queue, scarce, need[scarce], covers(&p.ceiling, &need)}, true
		}
	}
	return shortage{}, false
}

// explainLaunch asks the planner why there can be no machine of kinds that suit a pod.
func (r *run) explainLaunch(p *pool, w *workload, kinds []*kind) state.Reason {
	k := kinds[0]
	h := &host{labelled: k.labelled, planned: &planned{}}
	h.planned.relyOn(w.required, w.topologyKeys)
	d := r.demand(p.Name, r.pinsOf(h))
	var types []string
	for _, k := range kinds {
		for _, o := range k.offerings {
			types = append(types, o.Name)
		}
	}
	d.Requirements = append(d.Requirements, api.Requirement{Key: requirement.InstanceType, Operator: api.In, Values: slices.Compact(slices.Sorted(slices.Values(types)))})
	d.Count, d.Need, d.Replicas = 1, k.need(w.shape.requests), map[string]int{w.shape.key: 1}
	d.Extended = k.needExtended(w.shape.extended)
	d.ReservedHeadroom = r.tx.Headroom(p.Pool).Minus(r.headroom(p))
	if _, why := r.planner.Next(r.tx, d); why.Code != "" {
		return why
	}
	if r.full[p.Name] {
		why := state.Reasonf(provisioning.LimitReached, "pool %q: older or higher-priority pods are waiting for room under its limits, and go first: end machines or raise the limits", p.Name)
		why.Limits = state.Queues{p.Name}
		return why
	}
	return state.Reasonf(provisioning.NothingFits, "pool %q: the types that suit the pod are unavailable, or too few for minValues: allow more types", p.Name)
}

// describeUnmet names the first of a shape's requirements that no kind of a pool meets, or else all of them.
func describeUnmet(s *shape, p *pool) string {
	for _, l := range s.nodeRequirements(false) {
		r := api.Requirement{Key: l.Key, Operator: api.Operator(l.Operator), Values: l.Values}
		met := slices.ContainsFunc(p.kinds, func(k *kind) bool { return requirement.Set{r}.Matches(k.labelled.Labels) })
		if !met || l.Key == corev1.LabelHostname {
			return "requirement " + requirement.Describe(r)
		}
	}
	return "nodeSelector and node affinity together"
}
