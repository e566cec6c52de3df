package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
)

// These tests are about clusters that do not behave as their pools and classes promise.

// taintNewNodes lets time pass, and gives each Node that joins a taint that no pool names, as user data could.
func (w world) taintNewNodes(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); w.Advance(5 * time.Second) {
		for _, n := range w.Cluster.Nodes() {
			if n.Labels["karpenter.sh/initialized"] == "" {
				w.taint(n, "surprise")
			}
		}
	}
}

func (w world) taint(node *corev1.Node, key string) {
	taint := corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule}
	if !slices.Contains(node.Spec.Taints, taint) {
		err := kubesim.Edit(w.Cluster.Cluster, node, func(n *corev1.Node) { n.Spec.Taints = append(n.Spec.Taints, taint) })
		want(w.T, "the error", err, nil)
	}
}

// refuse answers each call of an action with a 403.
func (w world) refuse(action, message string, cause metav1.CauseType) {
	body := must(json.Marshal(metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: http.StatusForbidden,
		Reason: metav1.StatusReasonForbidden, Message: message, Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: cause}}},
	}))
	w.on(action, func(awssim.Call, func() *http.Response) (*http.Response, error) {
		header := http.Header{"Content-Type": {"application/json"}}
		return &http.Response{StatusCode: http.StatusForbidden, Header: header, Body: io.NopCloser(strings.NewReader(string(body)))}, nil
	})
}

func TestAMachineThatCannotTakeItsPodIsNotBoughtAgainUntilAnEdit(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool(neverMoved))
		w.kubectl(app("web", 1, "1"))
		w.taintNewNodes(time.Hour)
		w.wantMachines(1, 1)
		w.wantPending("NodeUnsuitable", "taint")

		w.apply(class("userData: echo mended"))
		w.Advance(boot)
		want(t, "the number of ready pods", w.readyPods("web"), 1)
	})
}

func TestAReplacementThatCannotTakeThePodsCostsNoEvictionAndIsTriedEverMoreRarely(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool())
		w.deploy(app("web", 2, "500m"))
		w.apply(class("userData: echo edited"))
		w.taintNewNodes(time.Hour)
		want(t, "the number of evictions", w.Count("pods", "create pods/eviction"), 0)
		want(t, "the number of undone moves", len(w.Events(api.MoveUndone)), 4)
		w.Advance(30 * time.Minute)
		w.wantAtRest()
		want(t, "the number of finished moves", len(w.Events(api.MoveDraining)), 1)
	})
}

func TestADrainStopsWhenItsReplacementIsLost(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool())
		w.deploy(app("web", 6, "200m"), webBudget(1))
		old := w.Cluster.Nodes()[0].Name
		w.apply(class("userData: echo edited"))
		w.on("create pods/binding", func(call awssim.Call, serve func() *http.Response) (*http.Response, error) {
			w.Intercept = nil
			var binding corev1.Binding
			want(t, "the error", json.Unmarshal(call.Body, &binding), nil)
			w.taint(kubesim.Get[*corev1.Node](w.Cluster.Cluster, "", binding.Target.Name), "broken")
			return serve(), nil
		})
		w.Advance(2 * boot)
		left := slices.DeleteFunc(w.podsOf("web"), func(p *corev1.Pod) bool { return p.Spec.NodeName != old })
		want(t, "the number of pods that stay, besides one that was evicted and two that were released", len(left), 3)
		w.Advance(2 * boot)
		want(t, "whether the old machine still runs", w.launched()[0].Live(), false)
		want(t, "the number of ready pods", w.readyPods("web"), 6)
	})
}

func TestADrainStopsWhenANewDaemonSetTakesItsReplacementsRoom(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool(twoCPUs))
		w.deploy(app("web", 2, "800m"), webBudget(1))
		old := w.Cluster.Nodes()[0].Name
		w.apply(class("userData: echo edited"))
		w.on("create pods/binding", func(_ awssim.Call, serve func() *http.Response) (*http.Response, error) {
			w.Intercept = nil
			response := serve()
			w.kubectl(daemon("logs", "500m", "tolerations: [{operator: Exists}]"))
			return response, nil
		})
		w.during(5*boot, func() {
			left := slices.ContainsFunc(w.podsOf("web"), func(p *corev1.Pod) bool { return p.Spec.NodeName == old })
			if !left && len(w.Events(api.NodeClaimReady)) < 3 {
				t.Fatal("the second pod was evicted before a third machine was ready")
			}
		})
		w.wantAtRest()
	})
}

func TestNoPodIsBoundToRoomThatOnlyAStaleWatchShows(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool(twoCPUs, neverMoved))
		w.kubectl(app("web", 2, "800m"))
		w.on("patch nodes", func(_ awssim.Call, serve func() *http.Response) (*http.Response, error) {
			if len(w.Events(api.NodeClaimReady)) > 0 {
				w.Intercept = nil
				w.Cluster.StallWatches(true)
				w.kubectl(daemon("logs", "500m", "tolerations: [{operator: Exists}]"))
				w.Cluster.Step()
			}
			return serve(), nil
		})
		w.Advance(boot)
		want(t, "whether the DaemonSet is still to come", w.Intercept != nil, false)
		w.Cluster.StallWatches(false)
		w.Advance(2 * boot)
		want(t, "the number of pods that kubelet refused", len(w.Cluster.Kubelets.Refusals()), 0)
		want(t, "the number of ready pods", w.readyPods("web"), 2)
	})
}

func TestAStalledWatchEndsNoMachineThatHasJoined(t *testing.T) {
	// The first is too short for the routine list of Nodes to come in time.
	for _, timeout := range []string{"90s", "10m"} {
		t.Run(timeout, func(t *testing.T) {
			podScenario(t, func(_ *testing.T, w world) {
				w.apply(pool("replicas: 1", ".readyTimeout: "+timeout, fewTypes))
				w.Advance(5 * time.Second)
				w.Cluster.StallWatches(true)
				w.Advance(15 * time.Minute)
				w.wantMachines(1, 1)
			})
		})
	}
}

func TestANamespaceThatIsBeingDeletedIsNotTakenForAMissingRight(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool())
		w.refuse("create pods/binding", "the namespace is being terminated", corev1.NamespaceTerminatingCause)
		w.deploy(app("web", 1, "1"))
		want(t, "whether the status says that binding is denied", w.config().Cluster().BindDenied, false)
	})
}

func TestAWebhookThatRefusesAnEvictionIsNamedOnTheClaim(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool(neverMoved))
		w.deploy(app("kafka", 1, "1"))
		w.refuse("create pods/eviction", "admission webhook denied the request: the operator will roll it", "")
		id := w.live()[0].ID
		w.apply(deletion(api.KindNodeClaim, id))
		w.Advance(time.Minute)
		wantText(t, string(must(json.Marshal(w.claim(id).Status.Conditions))), "kafka", "the operator will roll it")
	})
}
