// Package buffer resolves CapacityBuffers into the pods that room is kept for, and says what their status is. It is pure.
package buffer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// MaxReplicas bounds all buffers together, since each plan places all their pods.
	MaxReplicas = 10_000
	// maxBytes bounds their record. Each buffer counts statusBytes more, for its part of the cluster's status.
	maxBytes, statusBytes = 200_000, 400
)

// Karpenter's reasons for which a buffer is not ReadyForProvisioning.
const (
	PodTemplateNotFound = "PodTemplateNotFound"
	ScalableRefNotFound = "ScalableRefNotFound"
	ResolutionFailed    = "ResolutionFailed"
)

// Resolved is what an object comes to. A Refusal leaves it without replicas.
type Resolved struct {
	state.Buffer
	Object  *karpenter.CapacityBuffer
	Refusal state.Reason

	generation int64
}

// Resolve resolves the buffers that are not being deleted, oldest first, so that a new one cannot push another past the bounds.
func Resolve(all karpenter.Buffers) (resolved []Resolved) {
	objects := slices.SortedFunc(slices.Values(all.Objects), func(x, y *karpenter.CapacityBuffer) int {
		return cmp.Or(x.CreationTimestamp.Compare(y.CreationTimestamp.Time), cmp.Compare(x.Path(), y.Path()))
	})
	replicas, size := 0, 0
	for _, o := range objects {
		if o.DeletionTimestamp != nil {
			continue
		}
		r := Resolved{Buffer: state.Buffer{Namespace: o.Namespace, Name: o.Name}, Object: o}
		r.Refusal = r.resolve(all.Sources[o.Source()])
		switch own := state.SizeOf(r.Buffer) + statusBytes; {
		case r.Refusal.Code != "":
		case r.Replicas > MaxReplicas-replicas:
			r.Refusal = state.Reasonf(ResolutionFailed, "it has %d replicas, and all buffers together may have %d: use fewer and larger pods", r.Replicas, MaxReplicas)
		case size+own > maxBytes:
			r.Refusal = state.Reasonf(ResolutionFailed, "the buffers' pod templates come to more than %d kB: use fewer buffers", maxBytes/1000)
		default:
			replicas, size = replicas+r.Replicas, size+own
		}
		resolved = append(resolved, r)
	}
	return resolved
}

func (r *Resolved) resolve(source *karpenter.SourceObject) state.Reason {
	spec, named := r.Object.Spec, r.Object.Source()
	switch {
	case cmp.Or(spec.ProvisioningStrategy, karpenter.ActiveCapacity) != karpenter.ActiveCapacity:
		return state.Reasonf(ResolutionFailed, "provisioningStrategy %q is not supported: use %s", spec.ProvisioningStrategy, karpenter.ActiveCapacity)
	case (spec.PodTemplateRef == nil) == (spec.ScalableRef == nil):
		return state.Reasonf(ResolutionFailed, "set one of podTemplateRef and scalableRef")
	case named == karpenter.Source{}:
		return state.Reasonf(ResolutionFailed, "name a PodTemplate, or a Deployment, StatefulSet or ReplicaSet of the group apps")
	case spec.Replicas != nil && *spec.Replicas < 0, spec.Percentage != nil && *spec.Percentage < 0:
		return state.Reasonf(ResolutionFailed, "replicas and percentage may not be negative")
	case source == nil && spec.PodTemplateRef != nil:
		return state.Reasonf(PodTemplateNotFound, "namespace %s has no PodTemplate %q", named.Namespace, named.Name)
	case source == nil:
		return state.Reasonf(ScalableRefNotFound, "namespace %s has no %s %q", named.Namespace, named.Resource.Kind, named.Name)
	}
	template := forScheduling(source.PodTemplate())
	most, err := fitting(spec.Limits, template)
	if err != nil {
		return state.Reasonf(ResolutionFailed, "%s", err)
	}
	r.Replicas, r.generation = count(spec, source, most), source.Generation
	r.Template, _ = json.Marshal(template) // API objects always encode
	return state.Reason{}
}

// count is the greater of replicas and the percentage, within the limits. With neither, the limits alone decide.
func count(spec karpenter.BufferSpec, source *karpenter.SourceObject, withinLimits int) int {
	percentage := spec.Percentage != nil && spec.ScalableRef != nil
	if spec.Replicas == nil && !percentage && withinLimits < unlimited {
		return withinLimits
	}
	n := *cmp.Or(spec.Replicas, new(0))
	if percentage {
		n = max(n, (source.Replicas()*min(*spec.Percentage, math.MaxInt32)+99)/100)
	}
	return min(n, withinLimits)
}

const unlimited = math.MaxInt

// fitting returns how many pods some limits have room for. A limit on what they do not request bounds nothing.
func fitting(limits map[string]karpenter.Amount, template *corev1.PodTemplateSpec) (int, error) {
	requests := resourcehelper.PodRequests(scheduling.NewCluster().PodOf("", template), resourcehelper.PodResourcesOptions{})
	most := unlimited
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		unit, request := resources.Memory, requests[corev1.ResourceName(name)]
		each := request.Value()
		if name == string(corev1.ResourceCPU) {
			unit, each = resources.CPU, request.MilliValue()
		}
		limit, err := unit.Parse(api.Quantity(limits[name]))
		if err != nil {
			return 0, fmt.Errorf("limits.%.100s: %w", name, err)
		}
		if each > 0 {
			most = min(most, int(limit/each))
		}
	}
	return most, nil
}

// forScheduling keeps what decides where a pod fits. As in Karpenter, volumes are dropped: a pod that does not exist has no claim.
func forScheduling(full *corev1.PodTemplateSpec) *corev1.PodTemplateSpec {
	trim := func(containers []corev1.Container) (trimmed []corev1.Container) {
		for i := range containers {
			c := &containers[i]
			trimmed = append(trimmed, corev1.Container{Name: c.Name, Resources: c.Resources, Ports: c.Ports, RestartPolicy: c.RestartPolicy})
		}
		return trimmed
	}
	s := &full.Spec
	return &corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: full.Labels},
		Spec: corev1.PodSpec{
			InitContainers: trim(s.InitContainers), Containers: trim(s.Containers), Resources: s.Resources, Overhead: s.Overhead,
			NodeSelector: s.NodeSelector, Affinity: s.Affinity, Tolerations: s.Tolerations, TopologySpreadConstraints: s.TopologySpreadConstraints,
			HostNetwork: s.HostNetwork, RuntimeClassName: s.RuntimeClassName, ResourceClaims: s.ResourceClaims,
		},
	}
}

// Record returns the record of the buffers that are resolved. It keeps those that went with a CRD, until a buffer exists under the new one.
func Record(stored state.Buffers, all karpenter.Buffers, resolved []Resolved) state.Buffers {
	if all.CRD == "" || all.CRD != stored.CRD && len(resolved) == 0 {
		return stored
	}
	next := state.Buffers{Versioned: stored.Versioned, CRD: all.CRD}
	for _, r := range resolved {
		if r.Refusal.Code == "" && r.Replicas > 0 {
			next.Items = append(next.Items, r.Buffer)
		}
	}
	return next
}

// Refusals lists the buffers that Karpenter serves and we would not.
func Refusals(resolved []Resolved) (refusals []string) {
	for _, r := range resolved {
		if r.Refusal.Code == ResolutionFailed && r.Object.Status.Conditions.IsTrue(karpenter.ReadyForProvisioning) {
			refusals = append(refusals, fmt.Sprintf("CapacityBuffer %s: %s", r.Key(), r.Refusal.Message))
		}
	}
	return refusals
}
