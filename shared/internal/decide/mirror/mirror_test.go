package mirror

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/condition"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func TestTheAnnotationIsMergedOverTheSpec(t *testing.T) {
	const spec = `{"template": {"spec": {"nodeClassRef": {"name": "default"}}}, "limits": {"cpu": 8, "nodes": "3"}}`
	for override, want := range map[string]string{
		"":                                "map[cpu:8 nodes:3]",
		"# nothing yet\n":                 "map[cpu:8 nodes:3]",
		"limits: {hourlyPrice: 5.5}":      "map[cpu:8 hourlyPrice:5.5 nodes:3]",
		"\ufefflimits:\r\n  cpu: 4\r\n":   "map[cpu:4 nodes:3]",
		`{"limits": {"nodes": null}}`:     "map[cpu:8]",
		"limits: {cpu: 1}\n---\nlimits:":  "map[]",
		"spec: {limits: {cpu: 4}}":        "spec.spec",
		"- limits":                        "fleetwright/spec: must hold fields of spec",
		"limits: {cpu: 4":                 "fleetwright/spec",
		"limits: {hourlyPrice: fivefold}": "spec.limits",
	} {
		o := poolObject("default", api.NodePoolSpec{})
		o.Spec, o.Annotations = json.RawMessage(spec), map[string]string{api.AnnotationSpec: override, "argocd.argoproj.io/note": strings.Repeat("x", 100_000)}
		doc, err := Read(o)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(doc.Manifest.(*api.NodePool).Spec.Limits)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gives %s, want %s", override, got, want)
		}
	}
}

func TestOnlyKarpentersThatHeedOneLeaseAreAccepted(t *testing.T) {
	pod := func(namespace string, args []string, env ...corev1.EnvVar) corev1.Pod {
		return corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Args: args, Env: env}}}}
	}
	off := corev1.EnvVar{Name: "DISABLE_LEADER_ELECTION", Value: "True"}
	for name, c := range map[string]struct {
		pods               []corev1.Pod
		namespace, refusal string
	}{
		"none":                      {},
		"two replicas":              {[]corev1.Pod{pod("karpenter", nil), pod("karpenter", nil)}, "karpenter", ""},
		"a namespace of its choice": {[]corev1.Pod{pod("a", []string{"--leader-election-namespace", "b"})}, "b", ""},
		"off by a variable":         {[]corev1.Pod{pod("a", nil, off)}, "a", "turned off"},
		"off by a bare flag":        {[]corev1.Pod{pod("a", []string{"--disable-leader-election"})}, "a", "turned off"},
		"a flag beats a variable":   {[]corev1.Pod{pod("a", []string{"-disable-leader-election=false"}, off)}, "a", ""},
		"another name":              {[]corev1.Pod{pod("a", []string{"--leader-election-name=x"})}, "a", "another name"},
		"two installations":         {[]corev1.Pod{pod("a", nil), pod("b", nil)}, "a", "another namespace"},
	} {
		namespace := LeaseNamespace(c.pods)
		refusals := Rivals(c.pods, namespace)
		if got := strings.Join(refusals, ""); namespace != c.namespace || !strings.Contains(got, c.refusal) || (got == "") != (c.refusal == "") {
			t.Errorf("%s: got %q and %q", name, namespace, refusals)
		}
	}
}

func TestAHandbackEndsOnlyMachinesThatHoldNoWork(t *testing.T) {
	now := metav1.Now()
	shown, deleted := &karpenter.NodeClaim{ObjectMeta: metav1.ObjectMeta{UID: "u"}}, &karpenter.NodeClaim{ObjectMeta: metav1.ObjectMeta{UID: "u", DeletionTimestamp: &now}}
	open, tainted := state.NodeStatus{Name: "n", Opened: now.Time}, state.NodeStatus{Name: "n"}
	early, overdue, lost := Handback{}, Handback{Overdue: true}, Handback{LeaseLost: true}
	occupied := Handback{LeaseLost: true, Occupied: map[string]bool{"i-1": true}}
	for name, c := range map[string]struct {
		phase  api.ClaimPhase
		node   state.NodeStatus
		object *karpenter.NodeClaim
		when   Handback
		want   Handover
	}{
		"at work":                        {api.ClaimReady, open, shown, early, Ready},
		"at work, its claim to come":     {api.ClaimReady, open, nil, early, Wait},
		"at work, too late for a claim":  {api.ClaimReady, open, nil, lost, Stranded},
		"booting":                        {api.ClaimBooting, state.NodeStatus{}, shown, early, Wait},
		"booting for too long":           {api.ClaimBooting, state.NodeStatus{}, shown, overdue, End},
		"booting, too late for a claim":  {api.ClaimBooting, state.NodeStatus{}, nil, lost, End},
		"joining, too late for a claim":  {api.ClaimReady, tainted, nil, lost, End},
		"joining, with its first pods":   {api.ClaimReady, tainted, nil, occupied, Stranded},
		"joining for too long":           {api.ClaimBooting, tainted, shown, overdue, Ready},
		"draining":                       {api.ClaimDraining, open, deleted, early, Wait},
		"draining for too long":          {api.ClaimDraining, open, deleted, overdue, Ready},
		"draining, unknown to Karpenter": {api.ClaimDraining, open, shown, overdue, Wait},
		"EC2 will not terminate it":      {api.ClaimTerminating, open, deleted, overdue, Ready},
	} {
		claim := &state.NodeClaim{ID: "i-1", Phase: c.phase, Node: c.node, Mirror: state.Mirror{UID: "u"}, ClaimTemplate: state.ClaimTemplate{Owner: state.OwnedByPods}}
		if got := HandoverOf(claim, c.object, nil, c.when); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestConditionsAreAsTheCRDsTakeThem(t *testing.T) {
	then := time.Date(2026, time.December, 1, 12, 0, 0, 0, time.UTC)
	first := forCluster(api.Conditions{condition.False(api.AMIsReady, "InvalidAMIID.NotFound", "")}, nil, 3, then)
	want := api.Condition{Type: api.AMIsReady, Status: api.False, Reason: "InvalidAMIIDNotFound", LastTransitionTime: then, ObservedGeneration: 3}
	if again := forCluster(api.Conditions{condition.False(api.AMIsReady, "InvalidAMIID.NotFound", "")}, first, 3, then.Add(time.Hour)); again[0] != want {
		t.Errorf("got %+v", again[0])
	}
}
