package realcluster_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/test/realcluster"
)

func TestKubePodsAdoptAStandbyAndTakeItsRoomUnderAQuota(t *testing.T) {
	t.Parallel()
	w := start(t, nil)
	settledAt := func(pods, machines, launched int) *state {
		return w.until(func(s *state) error {
			if len(s.Nodes) != machines || len(s.Machines) != machines || len(s.Launched) < launched {
				return fmt.Errorf("there are %d Nodes and %d machines, of %d launched", len(s.Nodes), len(s.Machines), len(s.Launched))
			}
			if len(s.Launched) > launched {
				t.Fatalf("%d machines were launched, want %d", len(s.Launched), launched)
			}
			waiting := slices.ContainsFunc(s.Pods, func(pod *corev1.Pod) bool { return pod.Status.Phase != corev1.PodRunning })
			joining := slices.ContainsFunc(s.Nodes, func(n *corev1.Node) bool { return n.Labels["karpenter.sh/initialized"] != "true" })
			if len(s.Pods) != pods || waiting || joining {
				return errors.New("a pod does not run yet, or a Node is not initialized")
			}
			return nil
		})
	}
	w.send("{apiVersion: fleetwright/v1, kind: Quota, metadata: {name: all}, spec: {limits: {nodes: 2}}}\n---\n" +
		realcluster.Class + realcluster.Pool(keepMachines) + "  standby: {count: 1, resources: {cpu: 2, memory: 4Gi}}\n")
	standby := settledAt(0, 1, 1).Nodes[0]

	w.create(realcluster.Workload("Deployment", "small", "cpu: 500m", "", ""))
	s := settledAt(1, 2, 2)
	if got := nodeOf(s, podOf(s, "small")); got.UID != standby.UID {
		t.Errorf("the pod runs on %s, and not on the standby", got.Name)
	}

	w.create(realcluster.Workload("Deployment", "large", "cpu: 7", "", ""))
	settledAt(2, 2, 3) // the second standby gives way, and its room is not spent on a third

	w.send("{apiVersion: fleetwright/v1, kind: Quota, metadata: {name: all}, spec: {limits: {nodes: 3}}}")
	settledAt(2, 3, 4)
}
