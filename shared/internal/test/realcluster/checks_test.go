package realcluster_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
	"github.com/fleetwright/fleetwright/shared/internal/test/realcluster"
)

// sound returns three pods that spread and keep apart, each in a zone of its own.
func sound(t *testing.T) *state {
	const own = "labelSelector: {matchLabels: {app: web}}"
	objects, err := kubesim.Decode(realcluster.Workload("Deployment", "web", "", "replicas: 3",
		"topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, "+own+"}], "+
			"affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, "+own+"}]}}"))
	if err != nil {
		t.Fatal(err)
	}
	s := &state{Deployments: []*appsv1.Deployment{objects[0].(*appsv1.Deployment)}, Launched: make([]ec2sim.Instance, 3), Machines: make([]ec2sim.Instance, 3)}
	for _, name := range []string{"a", "b", "c"} {
		s.Nodes = append(s.Nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name, corev1.LabelTopologyZone: name}}})
		s.Pods = append(s.Pods, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "web"}}, Spec: corev1.PodSpec{NodeName: name}, Status: corev1.PodStatus{Phase: corev1.PodRunning},
		})
	}
	return s
}

func TestEachCheckCanFail(t *testing.T) {
	for want, spoil := range map[string]func(*state){
		"<nil>":               func(*state) {},
		"is Pending":          func(s *state) { s.Pods[0].Status.Phase = corev1.PodPending },
		"has 2 pods":          func(s *state) { s.Pods = s.Pods[1:] },
		"has the taints":      func(s *state) { s.Nodes[0].Spec.Taints = []corev1.Taint{{Key: "k"}} },
		"0 pods for 3 Nodes":  func(s *state) { s.DaemonSets = []*appsv1.DaemonSet{{}} },
		"1 machines have end": func(s *state) { s.Launched = append(s.Launched, ec2sim.Instance{}) },
		"c is empty":          func(s *state) { s.Pods[2].Spec.NodeName = "a" },
		"share a":             func(s *state) { s.Pods[2].Spec.NodeName = "a" },
		"spread [1 2 0]":      func(s *state) { s.Nodes[2].Labels[corev1.LabelTopologyZone] = "a" },
	} {
		s := sound(t)
		spoil(s)
		if got := fmt.Sprint(errors.Join(s.AllRunning(), s.NoneInVain(), s.RulesHold())); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
