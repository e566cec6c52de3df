package manifest

import (
	"cmp"
	"fmt"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/strict"
)

func checkRequest(root strict.Field, r *api.CapacityRequest) {
	checkMetadata(root.Key("metadata"), api.KindRequest, &r.Metadata)
	at, spec := root.Key("spec"), &r.Spec
	if spec.NodePool != "" {
		checkName(at.Key("nodePool"), api.KindNodePool, spec.NodePool)
	}
	if len(spec.Workloads) > 0 {
		checkWorkloads(at, spec)
	} else {
		checkMachines(at, spec)
	}
	checkRequirements(at.Key("requirements"), spec.Requirements)
	checkTags(at.Key("tags"), spec.Tags)
	if price := at.Key("maxHourlyPrice"); price.Set() && spec.MaxHourlyPrice == 0 {
		price.Refuse("must be more than zero", "write "+dollars+", or leave it out for no cap")
	}
	checkOwnSpan(at.Key("deadline"), &spec.Deadline, 0)
	checkOwnSpan(at.Key("lease"), &spec.Lease, orNever)
}

func checkMachines(at strict.Field, spec *api.RequestSpec) {
	// A script that found no work must not get the one machine that an empty spec means.
	if workloads := at.Key("workloads"); workloads.Kind() == strict.List && !at.Key("count").Set() && !at.Key("resources").Set() {
		workloads.Refuse("is empty", "list the work, or set count to ask for machines")
	}
	spec.Count = cmp.Or(spec.Count, 1)
	checkExtendedDemand(at.Key("resources"), spec.Resources, 1)
	if spec.AllOrNothing && spec.Count > maxAllOrNothing {
		at.Key("count").Refuse(fmt.Sprintf("%d is over the limit of %d for allOrNothing", spec.Count, maxAllOrNothing),
			"lower the count, or remove allOrNothing")
	}
}

func checkWorkloads(at strict.Field, spec *api.RequestSpec) {
	for _, key := range []string{"count", "resources"} {
		if at.Key(key).Set() {
			at.Key(key).Refuse("cannot be set beside workloads", "ask for machines with count and resources, or for work with workloads")
		}
	}
	if spec.AllOrNothing {
		at.Key("allOrNothing").Refuse("cannot be set beside workloads, which may be packed on several types", "use count and resources")
	}
	replicas, seen := 0, map[string]bool{}
	for i := range spec.Workloads {
		at, w := at.Key("workloads").Index(i), &spec.Workloads[i]
		w.Count = cmp.Or(w.Count, 1)
		replicas += w.Count
		if seen[w.Name] {
			at.Key("name").Refuse(fmt.Sprintf("%q names an earlier workload too", w.Name), "give each workload its own name")
		}
		seen[w.Name] = true
		checkExtendedDemand(at.Key("resources"), w.Resources, w.Count)
	}
	if replicas > MaxReplicas {
		at.Key("workloads").Refuse(fmt.Sprintf("has %d replicas, over the limit of %d", replicas, MaxReplicas), "split the request")
	}
}

func checkDelete(root strict.Field, d *api.Delete) {
	if d.Target.Kind != "" {
		checkName(root.Key("target", "name"), d.Target.Kind, d.Target.Name)
	}
	if d.Now && d.Target.Kind != api.KindNodePool {
		root.Key("now").Refuse("is only for a NodePool", "remove it")
	}
}
