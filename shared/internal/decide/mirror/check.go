package mirror

import (
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Check lists what keeps a deployment from serving a cluster's objects as they are.
func Check(s *state.Snapshot, cluster *karpenter.Cluster) (refusals []string) {
	for _, r := range []karpenter.Resource{karpenter.NodeClasses, karpenter.NodePools, karpenter.NodeClaims} {
		if !cluster.Defines(r.Kind) {
			refusals = append(refusals, fmt.Sprintf("the cluster lacks the CRD %s: run `fleetwright crds | kubectl create -f -`", r.CRD()))
		}
	}
	for _, o := range cluster.Objects {
		if _, why := (Importer{Move: true}).admit(s, o); why.Code != "" && o.DeletionTimestamp == nil {
			refusals = append(refusals, fmt.Sprintf("%s: %s", o.Ref(), why.Message))
		}
	}
	for _, o := range cluster.Claims {
		switch pool, class := o.Labels[requirement.NodePool], o.Spec.NodeClassRef.Name; {
		case o.InstanceID() == "" || s.Takeover().Phase == state.Serving:
		case pool != "" && cluster.Live(api.KindNodePool, pool) == nil:
			refusals = append(refusals, fmt.Sprintf("NodeClaim/%s: its NodePool %q has been deleted: wait until the claim has gone", o.Name, pool))
		case cluster.Live(api.KindNodeClass, class) == nil && !IsApplied(s, api.Ref{Kind: api.KindNodeClass, Name: class}):
			refusals = append(refusals, fmt.Sprintf("NodeClaim/%s: its EC2NodeClass %q has been deleted: wait until the claim has gone", o.Name, class))
		}
	}
	return refusals
}

// CheckLease refuses to take the Lease from another deployment that is at work. The Lease may be nil.
func CheckLease(l *coordinationv1.Lease, ours string, now time.Time) (refusals []string) {
	if holder := karpenter.HolderOf(l); holder != ours && karpenter.IsDeployment(holder) && karpenter.IsLed(l, now) {
		return []string{holder + " serves the cluster: run `fleetwright handback` there first"}
	}
	return nil
}

// LeaseNamespace returns where the first of the running Karpenters elects its leader, or "" if none runs.
func LeaseNamespace(karpenters []corev1.Pod) string {
	if len(karpenters) == 0 {
		return ""
	}
	return electionNamespace(&karpenters[0])
}

func electionNamespace(pod *corev1.Pod) string {
	return setting(pod, "leader-election-namespace", pod.Namespace)
}

// Rivals describes the running Karpenters that would not heed the Lease in a namespace.
func Rivals(karpenters []corev1.Pod, namespace string) (rivals []string) {
	for _, pod := range karpenters {
		var why string
		switch {
		case slices.Contains([]string{"true", "t", "1"}, strings.ToLower(setting(&pod, "disable-leader-election", "false"))):
			why = "has leader election turned off"
		case setting(&pod, "leader-election-name", karpenter.LeaseName) != karpenter.LeaseName:
			why = "uses a Lease of another name"
		case electionNamespace(&pod) != namespace:
			why = "uses a Lease in another namespace than " + namespace
		default:
			continue
		}
		rivals = append(rivals, fmt.Sprintf("Karpenter's pod %s/%s %s: change that, or scale it to zero", pod.Namespace, pod.Name, why))
	}
	return rivals
}

// setting returns one of Karpenter's options, from its flag or else from the variable of the same name.
func setting(pod *corev1.Pod, flag, unset string) string {
	variable := strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
	for _, c := range pod.Spec.Containers {
		args := slices.Concat(c.Command, c.Args)
		for i, arg := range args {
			switch name, value, joined := strings.Cut(strings.TrimLeft(arg, "-"), "="); {
			case name != flag:
			case joined:
				return value
			case i+1 < len(args) && !strings.HasPrefix(args[i+1], "-"):
				return args[i+1]
			default:
				return "true"
			}
		}
		if i := slices.IndexFunc(c.Env, func(e corev1.EnvVar) bool { return e.Name == variable && e.Value != "" }); i >= 0 {
			return c.Env[i].Value
		}
	}
	return unset
}
