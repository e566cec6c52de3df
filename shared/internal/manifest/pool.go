package manifest

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/strict"
	"github.com/fleetwright/fleetwright/shared/internal/model/budget"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

func checkPool(root strict.Field, p *api.NodePool) {
	checkMetadata(root.Key("metadata"), api.KindNodePool, &p.Metadata)
	at, spec := root.Key("spec"), &p.Spec
	checkTemplateMetadata(at.Key("template", "metadata"), spec.Template.Metadata)
	checkTemplateSpec(at.Key("template", "spec"), &spec.Template.Spec)
	checkClaimSize(at.Key("template"), &spec.Template)
	checkLimits(at.Key("limits"), spec.Limits)
	checkDisruption(at, spec)
	checkStandby(at, spec)
	if spec.Replicas != nil {
		checkStatic(at, spec)
	} else if len(spec.Limits) == 0 {
		at.Key("limits").Warn("the pool has no limits, so nothing caps what requests can spend", "set cpu, nodes or hourlyPrice")
	}
}

// checkClaimSize bounds what is copied to each of a pool's claims, and to every event about one.
func checkClaimSize(at strict.Field, template *api.ClaimTemplate) {
	copied := api.ClaimTemplate{Metadata: template.Metadata}
	copied.Spec.Taints, copied.Spec.StartupTaints = template.Spec.Taints, template.Spec.StartupTaints
	for _, r := range template.Spec.Requirements {
		if !requirement.WellKnown(requirement.Canonical(r.Key)) { // it becomes a label, with one of its values
			copied.Spec.Requirements = append(copied.Spec.Requirements, api.Requirement{Key: r.Key, Values: r.Values[:min(len(r.Values), 1)]})
		}
	}
	if text, _ := json.Marshal(copied); len(text) > maxClaimBytes { // it holds only text
		at.Refuse(fmt.Sprintf("gives each machine %d bytes of labels, annotations and taints as JSON, over the limit of %d KiB",
			len(text), maxClaimBytes>>10), "remove some, or keep large values elsewhere and refer to them")
	}
}

func checkTemplateMetadata(at strict.Field, meta api.TemplateMeta) {
	checkLabelsAndAnnotations(at, meta.Labels, meta.Annotations)
	for key, value := range sorted(meta.Labels) {
		if at := at.Key("labels", key); checkMachineKey(at, key) {
			checkMachineValue(at, requirement.Canonical(key), value)
			warnOfKubeletLabel(at, key)
		}
	}
}

func warnOfKubeletLabel(at strict.Field, key string) {
	if !kubeletMaySet(key) {
		at.Warn("kubelet may not set this label, so the claim gets it but the Kubernetes node does not, "+unlessPods,
			"use node.kubernetes.io or a domain of your own")
	}
}

func checkTemplateSpec(at strict.Field, spec *api.ClaimTemplateSpec) {
	spec.NodeClassRef.Group, spec.NodeClassRef.Kind = classGroup, api.KindNodeClass
	checkName(at.Key("nodeClassRef", "name"), api.KindNodeClass, spec.NodeClassRef.Name)
	checkRequirements(at.Key("requirements"), spec.Requirements)
	for i, r := range spec.Requirements {
		if r.Operator != api.NotIn && r.Operator != api.DoesNotExist {
			warnOfKubeletLabel(at.Key("requirements").Index(i).Key("key"), r.Key)
		}
	}
	seen := map[api.Taint]bool{}
	checkTaints(at.Key("taints"), spec.Taints, seen)
	checkTaints(at.Key("startupTaints"), spec.StartupTaints, seen)
	checkSpan(at.Key("expireAfter"), spec.ExpireAfter, orNever)
	checkSpan(at.Key("terminationGracePeriod"), spec.TerminationGracePeriod, orZero)
	checkOwnSpan(at.Key("readyTimeout"), &spec.ReadyTimeout, 0)
}

func checkTaints(list strict.Field, taints []api.Taint, seen map[api.Taint]bool) {
	for i, taint := range taints {
		at := list.Index(i)
		checkLabelKey(at.Key("key"), taint.Key)
		checkLabelValue(at.Key("value"), taint.Value)
		if taint.Key == "karpenter.sh/unregistered" {
			at.Key("key").Refuse("only Karpenter removes this taint, so the node would never take work", "remove it")
		}
		taint.Value = ""
		if seen[taint] {
			at.Key("key").Refuse("repeats the key and effect of an earlier taint or startup taint", "keep one of them")
		}
		seen[taint] = true
	}
}

func checkDisruption(pool strict.Field, spec *api.NodePoolSpec) {
	at, d := pool.Key("disruption"), spec.Disruption
	checkSpan(at.Key("consolidateAfter"), d.ConsolidateAfter, orZero|orNever)
	for _, key := range []string{"consolidationPolicy", "consolidateAfter"} {
		if at.Key(key).Set() && pool.Key("replicas").Set() {
			at.Key(key).Warn("has no effect: a static pool is not consolidated", "remove it")
		} else if at.Key(key).Set() {
			at.Key(key).Warn(noEffectWithoutPods+": only machines for pods are consolidated",
				"deploy with pods=true, or end machines with a lease, expireAfter or a done signal")
		}
	}
	for i, b := range d.Budgets {
		at := at.Key("budgets").Index(i)
		if err := budget.Check(b); err != nil {
			at.Refuse(err.Error(), `a budget looks like {nodes: 10%, schedule: "0 9 * * mon-fri", duration: 8h}`)
		} else if d.OnDrift == api.Replace && !budget.CoversDrift(b) {
			at.Key("reasons").Warn("has no effect: machines are only disrupted for the reason Drifted", "add Drifted, or remove the budget")
		}
	}
	warnOfWindows(at.Key("budgets"), d.Budgets)
	if d.OnDrift != api.Replace {
		if len(d.Budgets) > 0 && !pool.Key("replicas").Set() {
			at.Key("budgets").Warn(noEffectWithoutPods+": a request's machines are never replaced", "deploy with pods=true, or remove them")
		} else if len(d.Budgets) > 0 && !pool.Key("template", "spec", "expireAfter").Set() {
			at.Key("budgets").Warn(noEffectWithoutPods+": this pool's machines neither roll nor expire", "set onDrift: Replace, or remove them")
		}
		return
	}
	if !pool.Key("replicas").Set() {
		at.Key("onDrift").Refuse("Replace is for static pools: a request's machines are never replaced, and those for pods are by default", "set spec.replicas, or remove onDrift")
	}
	for _, key := range []string{"readyTimeout", "terminationGracePeriod"} {
		if !pool.Key("template", "spec", key).Set() {
			at.Key("onDrift").Refuse("Replace needs "+key+", so that an old machine goes only when it is safe to", "set spec.template.spec."+key)
		}
	}
}

// warnOfWindows catches a budget that was meant as a maintenance window: any budget replaces the default of 10%.
func warnOfWindows(at strict.Field, budgets []api.Budget) {
	if len(budgets) > 0 && !slices.ContainsFunc(budgets, func(b api.Budget) bool { return b.Schedule == "" }) {
		at.Warn("every budget has a schedule, so outside those hours all machines may be disrupted at once",
			`add a budget with no schedule, such as {nodes: 10%}; to keep to a window, schedule {nodes: "0"} for all other hours`)
	}
}

var sizeKeys = []string{requirement.InstanceType, requirement.CPU, requirement.Memory, requirement.Size}

func checkStatic(at strict.Field, spec *api.NodePoolSpec) {
	if spec.Weight != nil {
		at.Key("weight").Refuse("cannot be set beside replicas: a static pool takes no requests", "remove it")
	}
	for key := range sorted(spec.Limits) {
		if name, ok := resources.Named(key); ok && name != resources.Nodes && name != resources.HourlyPrice {
			at.Key("limits", key).Refuse("cannot be set beside replicas", "limit a static pool by nodes or hourlyPrice")
		}
	}
	switch limit, replicas := resources.Limits(spec.Limits)[resources.Nodes], int64(*spec.Replicas); {
	case limit < replicas:
		at.Key("limits", "nodes").Warn(fmt.Sprintf("keeps the pool below its %d replicas", replicas), "raise it, or lower replicas")
	case limit == replicas && replicas > 0 && spec.Disruption.OnDrift == api.Replace:
		at.Key("limits", "nodes").Warn("leaves no room to roll: a replacement launches before the old machine goes", fmt.Sprintf("raise it to %d or more", replicas+1))
	}
	labelled := func(key string) bool { return slices.Contains(sizeKeys, requirement.Canonical(key)) }
	if !slices.ContainsFunc(slices.Collect(maps.Keys(spec.Template.Metadata.Labels)), labelled) && !slices.ContainsFunc(spec.Template.Spec.Requirements, setsFloor) {
		at.Key("template", "spec", "requirements").Warn("the static pool sets no size, so it gets the cheapest type, which may be tiny",
			"list instance-type or instance-size with In, or require instance-cpu above 2 or instance-memory above 512")
	}
}

// nano is the size of the cheapest types.
var nano = map[string]int{requirement.CPU: 2, requirement.Memory: 512}

// setsFloor reports whether a requirement names the sizes that it wants, or rules out the smallest.
func setsFloor(r api.Requirement) bool {
	key := requirement.Canonical(r.Key)
	switch smallest, numeric := nano[key]; {
	case r.Operator == api.In:
		return slices.Contains(sizeKeys, key)
	case r.Operator == api.NotIn:
		return key == requirement.Size && slices.Contains(r.Values, "nano")
	case numeric && len(r.Values) == 1:
		bound, _ := strconv.Atoi(r.Values[0]) // anything else has been refused
		return r.Operator == api.Gt && bound >= smallest || r.Operator == api.Gte && bound > smallest
	}
	return false
}
