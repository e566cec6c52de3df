package realcluster_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubelet"
	"github.com/fleetwright/fleetwright/shared/internal/test/realcluster"
)

func TestKubeAnImageRollLeavesNoDeploymentShort(t *testing.T) {
	t.Parallel()
	w := start(t, nil)
	floors, workloads := map[string]int{"one": 1, "guarded": 1, "two": 2, "eight": 6}, ""
	for name, replicas := range map[string]int{"one": 1, "guarded": 1, "two": 2, "eight": 8} {
		workloads += realcluster.Workload("Deployment", name, "cpu: 500m, memory: 512Mi", fmt.Sprint("replicas: ", replicas), "")
	}
	before := w.launch(workloads)
	w.create("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: guarded}, spec: {minAvailable: 1, selector: {matchLabels: {app: guarded}}}}")
	w.wantPatchesConfined(before)

	w.Sandbox.Kubelets.Configure(func(s *kubelet.Settings) { s.PodStart = 20 * time.Second })
	stop := w.monitor(floors)
	w.send(strings.Replace(realcluster.Class, "al2023", "bottlerocket", 1))
	after := before
	for _, node := range before.Nodes {
		after = w.until(without(node))
	}
	if evicted := stop(); evicted != len(before.AppPods()) || len(after.AppPods()) != len(before.AppPods()) {
		t.Errorf("%d pods became %d, with %d evictions", len(before.AppPods()), len(after.AppPods()), evicted)
	}
	for _, pod := range after.Pods {
		if len(pod.OwnerReferences) == 0 {
			t.Errorf("%s has no owner", pod.Name)
		}
	}
}

// wantPatchesConfined has the API server judge the shipped policy, by dry runs in the workers' name.
func (w *world) wantPatchesConfined(s *state) {
	config, err := sandbox.LoadKubeconfig(w.Plane.Kubeconfig)
	w.check(err)
	config.Impersonate = rest.ImpersonationConfig{UserName: "worker", Groups: []string{kube.Group}}
	client, err := rest.HTTPClientFor(config)
	w.check(err)
	patch := func(body string) (status int) {
		request, err := http.NewRequestWithContext(w.Context(), http.MethodPatch, config.Host+kube.PodPath(s.AppPods()[0])+"?dryRun=All", strings.NewReader(body))
		w.check(err)
		request.Header.Set("Content-Type", string(types.MergePatchType))
		response, err := client.Do(request)
		w.check(err)
		w.check(response.Body.Close())
		return response.StatusCode
	}
	for _, body := range []string{
		`{"spec": {"activeDeadlineSeconds": 100}}`,
		`{"metadata": {"labels": {"app": null}}}`,
		`{"metadata": {"labels": {"team": "a"}}}`,
		`{"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}}`,
		`{"metadata": {"ownerReferences": null}}`,
		`{"metadata": {"finalizers": ["example.com/hold"]}}`,
	} {
		w.until(func(*state) error { // a new policy takes a moment to come into force
			if status := patch(body); status != http.StatusUnprocessableEntity {
				return fmt.Errorf("the answer to %s is %d", body, status)
			}
			return nil
		})
	}
	const ours = `{"metadata": {"labels": {"pod-template-hash": null}, "annotations": {"fleetwright/a": "b", "controller.kubernetes.io/pod-deletion-cost": "-1"}}}`
	if status := patch(ours); status != http.StatusOK {
		w.Errorf("the answer to our own patch is %d", status)
	}
}
