package realcluster_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/test/controlplane"
	"github.com/fleetwright/fleetwright/shared/internal/test/realcluster"
)

// ownPool returns a pool of m5 types that consolidates at once, and the field of a pod spec that selects it and some more labels.
func ownPool(name, labels string) (pool, selector string) {
	return fmt.Sprintf(`{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: %s}, spec: {disruption: {consolidateAfter: 0s}, template: {spec: {nodeClassRef: {name: default},
  requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}, {key: karpenter.k8s.aws/instance-family, operator: In, values: [m5]}]}}}}
---
`, name), fmt.Sprintf("nodeSelector: {karpenter.sh/nodepool: %s, %s}, ", name, labels)
}

const slowVolume = `
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: slow}, provisioner: ebs.csi.aws.com, volumeBindingMode: WaitForFirstConsumer}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: slow}, spec: {storageClassName: slow, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
`

// onlyTheSchedulerBindsPicky is a policy that lets the administrator bind a pod, as kube-scheduler does here, but not us.
const onlyTheSchedulerBindsPicky = `
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: picky}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/binding]}]},
  validations: [{expression: "!request.name.startsWith('picky') || !('fleetwright' in request.userInfo.groups)", message: only the scheduler may, reason: Forbidden}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: picky}, spec: {policyName: picky, validationActions: [Deny]}}
---
`

// Each situation has a pool of its own, so that one control plane serves them all at once.
func TestKubeEachSituationTakesOneMachine(t *testing.T) {
	t.Parallel()
	w := start(t, nil)
	var pools, workloads []string
	add := func(name, daemonLabels string, manifests func(selector, daemonSelector string) string) {
		pool, selector := ownPool(name, "")
		_, daemonSelector := ownPool(name, daemonLabels)
		pools, workloads = append(pools, pool), append(workloads, manifests(selector, daemonSelector))
	}
	add("ranged", "", func(selector, _ string) string {
		agent := strings.Replace(realcluster.Workload("DaemonSet", "ranged-agent", "", "", selector), "metadata: {name", "metadata: {namespace: ranged, name", 1)
		return `{apiVersion: v1, kind: Namespace, metadata: {name: ranged}}
---
{apiVersion: v1, kind: LimitRange, metadata: {name: defaults, namespace: ranged}, spec: {limits: [{type: Container, defaultRequest: {cpu: 1}}]}}
---
` + agent + realcluster.Workload("Deployment", "ranged", "cpu: 1500m", "", selector)
	})
	add("late", "karpenter.sh/initialized: 'true'", func(selector, daemonSelector string) string {
		return realcluster.Workload("DaemonSet", "late-agent", "cpu: 1", "", daemonSelector) + realcluster.Workload("Deployment", "late", "cpu: 1500m", "", selector)
	})
	add("slow", "", func(selector, _ string) string {
		return slowVolume + realcluster.Workload("StatefulSet", "slow", "cpu: 1", "", selector+"volumes: [{name: data, persistentVolumeClaim: {claimName: slow}}]")
	})
	add("shrunk", "", func(selector, _ string) string {
		return strings.Replace(realcluster.Workload("Deployment", "shrunk", "cpu: 6", "", selector), "limits:", "requests:", 1)
	})
	add("picky", "", func(selector, _ string) string {
		return onlyTheSchedulerBindsPicky + realcluster.Workload("Deployment", "picky", "cpu: 1", "", selector)
	})
	w.create(strings.Join(workloads, ""))
	w.send(realcluster.Class + strings.Join(pools, ""))

	s := w.until(func(s *state) error {
		if p := podOf(s, "shrunk"); p == nil || p.Status.Phase != corev1.PodRunning || len(s.Nodes) < len(pools) {
			return errors.New("the machines have not joined")
		}
		return nil
	})
	const resize = `[{"op": "replace", "path": "/spec/containers/0/resources/requests/cpu", "value": "500m"}]`
	w.check(w.Plane.Send(t.Context(), "PATCH", kube.PodPath(podOf(s, "shrunk"))+"/resize", string(types.JSONPatchType), json.RawMessage(resize)).Error())

	time.Sleep(45 * time.Second) // a Node that looked empty or too large would go within this
	if nominated := podOf(w.until(func(*state) error { return nil }), "slow").Status.NominatedNodeName; nominated != "" {
		t.Logf("kube-scheduler has nominated the pod that waits for its volume to %s", nominated)
	}
	w.create(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: slow}, spec: {storageClassName: slow, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce],
  csi: {driver: ebs.csi.aws.com, volumeHandle: vol-1}, claimRef: {namespace: default, name: slow}}}`)
	if s = w.until((*state).AllRunning); len(s.Launched) != len(pools) {
		t.Errorf("%d machines were launched for %d situations", len(s.Launched), len(pools))
	}
	events, err := controlplane.List[*corev1.Event](t.Context(), w.Plane.Client, "/api/v1/events")
	w.check(err)
	if !slices.ContainsFunc(events, func(e *corev1.Event) bool {
		return e.Source.Component == "fleetwright" && strings.Contains(e.Message, "only the scheduler may")
	}) {
		t.Error("no event has the message of the policy that refused a binding")
	}
}
