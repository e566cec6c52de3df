package realcluster_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/test/controlplane"
	"github.com/fleetwright/fleetwright/shared/internal/test/realcluster"
)

func TestKubePodsGetMachinesFromZeroNodes(t *testing.T) {
	t.Parallel()
	w := start(t, nil)
	s := w.launch(realcluster.Services(1, 200))
	t.Logf("%d pods on %d machines, at $%.3f an hour", len(s.AppPods()), len(s.Machines), s.HourlyPrice())

	w.create(`{apiVersion: v1, kind: Node, metadata: {name: theirs}}`)
	w.check(w.Sandbox.Close())
	if nodes := w.until(func(*state) error { return nil }).Nodes; len(nodes) != 1 || nodes[0].Name != "theirs" {
		t.Errorf("the sandbox has stopped, and left %d Nodes", len(nodes))
	}
}

// anyPool allows spot and accelerators.
const anyPool = `{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: default}, spec: {disruption: {consolidateAfter: Never}, template: {spec: {
  nodeClassRef: {name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}]}}}}`

const zonalVolume = `
{apiVersion: v1, kind: PersistentVolume, metadata: {name: data}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], csi: {driver: ebs.csi.aws.com, volumeHandle: vol-1},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [us-east-1c]}]}]}}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, volumeName: data}}
---
`

func TestKubeEveryKindOfPodRunsAndOutlivesItsMachine(t *testing.T) {
	t.Parallel()
	w := start(t, nil)
	w.send(realcluster.Class + anyPool)
	const small, byDatabase = "cpu: 500m, memory: 512Mi", "[{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: database}}}]"
	w.create(zonalVolume +
		realcluster.Workload("DaemonSet", "intolerant", "cpu: 300m", "", "") +
		realcluster.Workload("StatefulSet", "database", small, "", "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]") +
		realcluster.Workload("Deployment", "cache", small, "", "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "+byDatabase+"}}") +
		realcluster.Workload("Deployment", "model", "nvidia.com/gpu: 1", "", "") +
		realcluster.Workload("Deployment", "ingress", small, "replicas: 3",
			"initContainers: [{name: proxy, image: none, restartPolicy: Always, ports: [{containerPort: 443, hostPort: 443}]}]") +
		`{apiVersion: batch/v1, kind: Job, metadata: {name: report}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: none, command: [sleep, "1"]}]}}}}`)
	s := w.until(func(s *state) error {
		if podOf(s, "database") == nil || podOf(s, "report") == nil || podOf(s, "report").Status.Phase != corev1.PodSucceeded {
			return errors.Join(errors.New("the database or the report is missing"), s.AllRunning())
		}
		return s.AllRunning()
	})

	deleted := nodeOf(s, podOf(s, "database"))
	w.check(w.Plane.DeleteNode(t.Context(), deleted))
	s = w.until(func(s *state) error {
		if podOf(s, "database") == nil {
			return errors.New("the database is missing")
		}
		return without(deleted)(s)
	})
	if zone := nodeOf(s, podOf(s, "database")).Labels[corev1.LabelTopologyZone]; zone != "us-east-1c" {
		t.Errorf("the database is in %s, away from its volume", zone)
	}

	interrupted := nodeOf(s, podOf(s, "model"))
	w.check(w.Sandbox.Interrupt(realcluster.InstanceOf(interrupted)))
	w.until(without(interrupted))

	w.create(realcluster.Workload("Deployment", "giant", "cpu: 5000", "", ""))
	w.until(func(*state) error {
		events, err := controlplane.List[*corev1.Event](t.Context(), w.Plane.Client, "/api/v1/events")
		if !slices.ContainsFunc(events, func(e *corev1.Event) bool {
			return e.Source.Component == "fleetwright" && strings.HasPrefix(e.InvolvedObject.Name, "giant") && strings.Contains(e.Message, "cpu")
		}) {
			return fmt.Errorf("none of %d events says why the giant has no machine: %w", len(events), err)
		}
		return nil
	})
}

func TestKubeSchedulerPlacesThePodsIfWeMayNotBind(t *testing.T) {
	t.Parallel()
	w := start(t, nil)
	const role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/" + kube.Group
	w.check(w.Plane.Send(t.Context(), http.MethodPut, role, runtime.ContentTypeJSON, kube.ClusterRole(kube.WithoutBinding)).Error())
	w.create(realcluster.Services(2, 30))
	w.send(realcluster.Class + realcluster.Pool(keepMachines))
	w.until((*state).AllRunning)
}
