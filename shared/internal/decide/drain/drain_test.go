package drain_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	storagev1 "k8s.io/api/storage/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/drain"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

var now = time.Date(2026, time.December, 1, 12, 0, 0, 0, time.UTC)

type trait func(*corev1.Pod)

func pod(name string, traits ...trait) *corev1.Pod {
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}}
	p.Status.StartTime = &metav1.Time{Time: now.Add(-time.Hour)}
	for _, apply := range traits {
		apply(p)
	}
	return p
}

func daemon(p *corev1.Pod)   { p.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet"}} }
func critical(p *corev1.Pod) { p.Spec.PriorityClassName = "system-node-critical" }
func mirror(p *corev1.Pod)   { p.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: ""} }
func finished(p *corev1.Pod) { p.Status.Phase = corev1.PodSucceeded }
func tolerant(p *corev1.Pod) {
	p.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
}

func withVolume(claim string) trait {
	return func(p *corev1.Pod) {
		p.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}}}
	}
}

func protected(value string) trait {
	return func(p *corev1.Pod) { p.Annotations = map[string]string{"karpenter.sh/do-not-disrupt": value} }
}

func goneIn(d time.Duration) trait {
	return func(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{Time: now.Add(d)} }
}

func grace(seconds int64) trait {
	return func(p *corev1.Pod) { p.Spec.TerminationGracePeriodSeconds = &seconds }
}

func TestTheNextStepOfADrain(t *testing.T) {
	type pods = []*corev1.Pod
	const evicting = "being evicted"
	for name, c := range map[string]struct {
		pods     pods
		attached int
		// began, emptied and deadline are counted from now. Without them, the drain began an hour ago and has no deadline.
		began, emptied, deadline time.Duration
		reason                   state.TerminationReason
		plannedPods              map[string]int
		evict, delete, waiting   string
	}{
		"ordinary pods go first":       {pods: pods{pod("a"), pod("b"), pod("ds", daemon), pod("dns", critical)}, evict: "a b", waiting: evicting},
		"then their DaemonSets":        {pods: pods{pod("ds", daemon), pod("dns", critical)}, evict: "ds", waiting: evicting},
		"then critical pods":           {pods: pods{pod("cni", daemon, critical), pod("dns", critical)}, evict: "dns", waiting: evicting},
		"a wave waits for the last":    {pods: pods{pod("a", goneIn(time.Second)), pod("ds", daemon)}, waiting: evicting},
		"but not for a pod that hangs": {pods: pods{pod("a", goneIn(-61*time.Second)), pod("ds", daemon)}, evict: "ds", waiting: evicting},
		"some pods stay to the end":    {pods: pods{pod("a", mirror), pod("b", tolerant), pod("c", finished)}},
		"a protected pod holds it up":  {pods: pods{pod("job", protected("true")), pod("a"), pod("ds", daemon)}, evict: "a", waiting: "default/job has the annotation"},
		"even if it tolerates all":     {pods: pods{pod("job", protected("true"), tolerant)}, waiting: "default/job has the annotation"},
		"unless it is a DaemonSet's":   {pods: pods{pod("ds", protected("true"), tolerant, daemon)}},
		"for as long as it says":       {pods: pods{pod("job", protected("2h"))}, waiting: "do-not-disrupt"},
		"and no longer":                {pods: pods{pod("job", protected("1h"))}, evict: "job", waiting: evicting},
		"or until its grace is due":    {pods: pods{pod("job", protected("true"), grace(600)), pod("b", protected("true"))}, deadline: 5 * time.Minute, delete: "job:300", waiting: "default/b"},
		"or nearly":                    {pods: pods{pod("job", protected("true"))}, deadline: 33 * time.Second, delete: "job:30", waiting: evicting},
		"but no sooner":                {pods: pods{pod("job", protected("true"))}, deadline: 39 * time.Second, waiting: "default/job"},
		"unless EC2 takes the machine": {pods: pods{pod("job", protected("true"))}, reason: state.SpotInterrupted, deadline: 39 * time.Second, delete: "job:30", waiting: evicting},
		"which is at least a second":   {pods: pods{pod("ds", daemon)}, deadline: time.Millisecond, delete: "ds:1", waiting: evicting},
		"a long goodbye is cut short":  {pods: pods{pod("a", grace(3600), goneIn(time.Hour))}, deadline: time.Minute, delete: "a:60", waiting: evicting},
		"once":                         {pods: pods{pod("a", goneIn(time.Minute))}, deadline: time.Minute, waiting: evicting},
		"a move needs room for a pod":  {pods: pods{pod("a"), pod("homeless")}, reason: state.Underutilized, evict: "a", waiting: "homeless stays until it has room"},
		"an interruption does not":     {pods: pods{pod("homeless")}, reason: state.SpotInterrupted, evict: "homeless", waiting: evicting},
		"volumes are waited for":       {attached: 2, waiting: "2 volumes"},
		"for five minutes":             {attached: 2, emptied: -5 * time.Minute},
		"unless their pod stays":       {pods: pods{pod("a", tolerant, withVolume("data"))}, attached: 1},
		"which hides no other volume":  {pods: pods{pod("a", tolerant, withVolume("efs"))}, attached: 1, waiting: "1 volume"},
		"expiry waits for room too":    {pods: pods{pod("homeless")}, reason: state.Expired, began: -time.Minute, waiting: "stays until it has room"},
		"but not for ever":             {pods: pods{pod("homeless")}, reason: state.Expired, evict: "homeless", waiting: evicting},
		"a roll's deadline does wait":  {pods: pods{pod("homeless")}, reason: state.Drifted, deadline: time.Second, waiting: "stays until it has room"},
		"a late binding is waited for": {began: -4 * time.Second, waiting: "being drained"},
		"unless its move has waited":   {reason: state.Empty, began: -time.Second},
		"longer if it may be ours":     {plannedPods: map[string]int{"web": 1}, emptied: -29 * time.Second, waiting: "being drained"},
		"for half a minute":            {plannedPods: map[string]int{"web": 1}, emptied: -30 * time.Second},
		"an empty Node is done with":   {},
		"a DaemonSet's pod needs none": {pods: pods{pod("homeless", daemon)}, reason: state.Drifted, evict: "homeless", waiting: evicting},
	} {
		t.Run(name, func(t *testing.T) {
			at := func(d time.Duration, otherwise time.Time) time.Time {
				if d == 0 {
					return otherwise
				}
				return now.Add(d)
			}
			claim := &state.NodeClaim{
				ClaimTemplate: state.ClaimTemplate{Owner: state.OwnedByPods, Workloads: c.plannedPods}, Node: state.NodeStatus{Emptied: at(c.emptied, time.Time{})},
				Phase: api.ClaimDraining, Termination: &state.Termination{Reason: c.reason, RoomFirst: c.reason != "" && c.reason != state.SpotInterrupted, At: at(c.began, now.Add(-time.Hour)), Deadline: at(c.deadline, time.Time{})},
			}
			room := func(p *corev1.Pod) drain.Room {
				return map[string]drain.Room{"homeless": {WhyNot: "no pool holds it", Unplaced: true}}[p.Name]
			}
			cluster := scheduling.NewCluster()
			cluster.Set(&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "data"}, Spec: corev1.PersistentVolumeClaimSpec{VolumeName: "pv-0"}})
			for i := range c.attached {
				name := fmt.Sprint("pv-", i)
				cluster.Set(&storagev1.VolumeAttachment{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: storagev1.VolumeAttachmentSpec{Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &name}}})
			}
			step := drain.Decide(drain.Input{Claim: claim, Pods: c.pods, Cluster: cluster, Room: room, Now: now})
			var evicted, deleted []string
			for _, p := range step.Evict {
				evicted = append(evicted, p.Name)
			}
			for _, d := range step.Delete {
				deleted = append(deleted, fmt.Sprintf("%s:%d", d.Pod.Name, d.GraceSeconds))
			}
			if strings.Join(evicted, " ") != c.evict || strings.Join(deleted, " ") != c.delete {
				t.Errorf("it evicts %v and deletes %v, want [%s] and [%s]", evicted, deleted, c.evict, c.delete)
			}
			if !strings.Contains(step.Waiting, c.waiting) || (step.Waiting == "") != (c.waiting == "") {
				t.Errorf("it waits for %q, want %q", step.Waiting, c.waiting)
			}
		})
	}
}
