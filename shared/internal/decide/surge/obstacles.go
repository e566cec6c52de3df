package surge

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Obstacle is why a pod's successor cannot start before the pod has been evicted. The zero Obstacle is none.
type Obstacle string

// The obstacles.
const (
	NoRight         Obstacle = "NoRight"
	NotADeployment  Obstacle = "NotADeployment"
	OptedOut        Obstacle = "OptedOut"
	Protected       Obstacle = "DoNotDisrupt"
	Recreate        Obstacle = "Recreate"
	ExclusiveVolume Obstacle = "ExclusiveVolume"
	PodAffinity     Obstacle = "PodAffinity"
	Budget          Obstacle = "PodDisruptionBudget"
	// The pods that have one of these are still evicted no faster than their Deployment would roll them.
	NoMaxSurge Obstacle = "NoMaxSurge"
	Topology   Obstacle = "Topology"
)

var explanations = map[Obstacle]string{
	NoRight:         "the ClusterRole does not allow patching pods",
	NotADeployment:  "only a Deployment can run a pod beside its successor",
	OptedOut:        "the pod or its pool has the annotation " + api.AnnotationSurge + "=false",
	Protected:       "the pod has the annotation " + scheduling.DoNotDisrupt,
	Recreate:        "its Deployment's strategy is Recreate",
	ExclusiveVolume: "only one Node at a time can mount its volume",
	PodAffinity:     "it must run beside other pods, which may move with it",
	Budget:          "its PodDisruptionBudget means never, or selects on pod-template-hash, or is one of two",
	NoMaxSurge:      "its Deployment's maxSurge is 0",
	Topology:        "its anti-affinity or spread counts the pod against its successor, which starts first only where they allow both",
}

// Explain returns the obstacle in words.
func (o Obstacle) Explain() string { return explanations[o] }

// AllowsSurge is true for no obstacle, and for one that depends on where the successor goes.
func (o Obstacle) AllowsSurge() bool { return o == "" || o == Topology }

// ObstacleOf judges a pod of a machine. It may be one that the API server has returned, and that the cluster lacks.
func ObstacleOf(cluster *scheduling.Cluster, tx *state.Txn, c *state.NodeClaim, p *corev1.Pod, now time.Time) Obstacle {
	d := cluster.DeploymentOf(p)
	protected, _ := scheduling.Protection(p, now)
	affinity := cmp.Or(cmp.Or(p.Spec.Affinity, &corev1.Affinity{}).PodAffinity, &corev1.PodAffinity{})
	switch known := cluster.Pod(p.Namespace, p.Name); {
	case protected: // these two forbid an eviction, so no other may hide them from a pod that is released
		return Protected
	case wouldEscape(cluster.Budgets(&scheduling.Pod{Pod: p})):
		return Budget
	case d == nil:
		return NotADeployment
	case tx.Cluster().PatchDenied:
		return NoRight
	case optsOut(p.Annotations), optsOut(c.Annotations), optsOut(tx.PoolRecord(c.Pool).Annotations):
		return OptedOut
	case d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType:
		return Recreate
	case cluster.HasExclusiveVolume(p):
		return ExclusiveVolume
	case len(affinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0:
		return PodAffinity
	case limitsOf(d).surge == 0:
		return NoMaxSurge
	case known != nil && cluster.MayExcludeSuccessor(known):
		return Topology
	}
	return ""
}

func optsOut(annotations map[string]string) bool { return annotations[api.AnnotationSurge] == "false" }

// wouldEscape reports whether a release would get a pod past its budgets, or could never satisfy them.
// A released pod counts as healthy but not as expected, so the API server would allow an eviction that maxUnavailable: 0 forbids.
func wouldEscape(budgets []*policyv1.PodDisruptionBudget) bool {
	if len(budgets) != 1 {
		return len(budgets) > 1
	}
	b := budgets[0]
	selectsHash := b.Spec.Selector.MatchLabels[hashLabel] != "" ||
		slices.ContainsFunc(b.Spec.Selector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool { return r.Key == hashLabel })
	if most := b.Spec.MaxUnavailable; most != nil {
		return selectsHash || scaled(most, 100, true) == 0
	}
	least := b.Spec.MinAvailable // a budget with neither field allows no eviction
	return selectsHash || least == nil || least.Type == intstr.String && scaled(least, 100, true) >= 100 || b.Status.DesiredHealthy > b.Status.ExpectedPods
}

// limits are those of a Deployment's rolling update.
type limits struct {
	replicas int
	// floor is the fewest pods that it keeps available, and surge the most that it adds.
	floor, surge int
}

func limitsOf(d *appsv1.Deployment) limits {
	replicas, quarter := int(*cmp.Or(d.Spec.Replicas, new(int32(1)))), new(intstr.FromString("25%"))
	update := cmp.Or(d.Spec.Strategy.RollingUpdate, &appsv1.RollingUpdateDeployment{})
	surge, unavailable := scaled(cmp.Or(update.MaxSurge, quarter), replicas, true), scaled(cmp.Or(update.MaxUnavailable, quarter), replicas, false)
	if surge == 0 {
		unavailable = max(unavailable, 1) // as in Kubernetes, or nothing could roll
	}
	return limits{replicas, max(replicas-unavailable, 0), surge}
}

// NeedsAll reports whether a Deployment asks to have all its pods available, or has only one.
func NeedsAll(d *appsv1.Deployment) bool {
	l := limitsOf(d)
	return l.floor == l.replicas || l.replicas == 1
}

func scaled(amount *intstr.IntOrString, total int, roundUp bool) int {
	n, _ := intstr.GetScaledValueFromIntOrPercent(amount, total, roundUp) // the API server has checked it
	return n
}
