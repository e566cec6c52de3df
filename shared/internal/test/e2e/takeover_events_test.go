package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
)

// described returns the events that `kubectl describe` would show for an object.
func (w world) described(kind, name string) string {
	var text strings.Builder
	for _, e := range w.Cluster.Events() {
		if e.InvolvedObject.Kind == kind && e.InvolvedObject.Name == name {
			text.WriteString(e.Reason + " " + e.Message + "\n")
		}
	}
	return text.String()
}

func TestEventsSayWhyAPodWaitsAndWhyANodeStaysOrGoes(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool("disruption: {consolidateAfter: 0s}", "limits: {cpu: 8}"))
		w.deploy(protected(app("web", 1, "1")), app("huge", 1, "64"))
		w.Advance(2 * time.Minute)
		node, pod := w.Cluster.Nodes()[0], w.podsOf("web")[0]
		wantText(t, w.described("Pod", w.podsOf("huge")[0].Name), "FailedScheduling")
		wantText(t, w.described("Node", node.Name), "DisruptionBlocked DoNotDisrupt:", pod.Name)

		w.patch("/api/v1/namespaces/default/pods/"+pod.Name, "metadata: {annotations: null}")
		w.Cluster.Delete(node)
		w.Advance(2 * boot)
		wantText(t, w.described("Node", node.Name), "DisruptionTerminating NodeDeleted:")
		wantText(t, w.described("Pod", pod.Name), "Evicted NodeDeleted:")
	})
}

func TestClusterObjectsShowWhatABudgetHoldsBack(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		name := w.underKarpenter(1, `disruption: {consolidationPolicy: WhenEmpty, consolidateAfter: 5m, budgets: [{nodes: "0"}]}`)[0]
		node := w.Cluster.Nodes()[0].Name
		consolidatable := func() bool {
			return w.object(karpenter.NodeClaims, name).Status.Conditions.IsTrue(karpenter.Consolidatable)
		}
		w.takeOver()
		w.Advance(2 * time.Minute)
		wantText(t, w.described("Node", node), "Unconsolidatable ConsolidationPolicy:")

		w.scale("web", 0)
		w.Advance(3 * time.Minute)
		want(t, "Consolidatable within consolidateAfter", consolidatable(), false)
		wantText(t, w.described("NodeClaim", name), "ConsolidationCandidate Empty:")
		w.Advance(4 * time.Minute)
		want(t, "Consolidatable after it", consolidatable(), true)
		for kind, name := range map[string]string{"Node": node, "NodeClaim": name, "NodePool": "default"} {
			wantText(t, w.described(kind, name), "DisruptionBlocked BudgetClosed:", "it is empty")
		}

		w.handBack()
		want(t, "Consolidatable for Karpenter", consolidatable(), false)
	})
}

func TestANodeClaimIsConsolidatableFromTheStartOfItsMove(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		name := w.underKarpenter(1, `disruption: {consolidateAfter: 10s}`)[0]
		w.takeOver()
		w.scale("web", 0)
		for end := time.Now().Add(5 * time.Minute); len(w.Events(api.MoveStarted)) == 0 && time.Now().Before(end); {
			w.RunUntil(time.Now().Add(time.Second))
		}
		w.RunUntil(time.Now().Add(2 * time.Second))
		want(t, "the number of drains", len(w.Events(api.NodeClaimDraining)), 0)
		want(t, "Consolidatable", w.object(karpenter.NodeClaims, name).Status.Conditions.IsTrue(karpenter.Consolidatable), true)
	})
}

func TestClusterPoolsAndClassesGetEvents(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		w.underKarpenter(1)
		w.takeOver()
		w.Advance(time.Minute)
		want(t, "the events of sound objects", w.described("NodePool", "default")+w.described("EC2NodeClass", "default"), "")

		w.patch(karpenter.NodePools.PathOf("default"), `metadata: {annotations: {`+api.AnnotationSpec+`: "standbye: {}"}}`)
		w.patch(karpenter.NodeClasses.PathOf("default"), "spec: {subnetSelectorTerms: [{id: subnet-0}]}")
		w.Advance(time.Minute)
		wantText(t, w.described("NodePool", "default"), "ValidationFailed", "standbye", "NodeClassNotReady")
		wantText(t, w.described("EC2NodeClass", "default"), "SubnetsNotFound")

		w.kubectlDelete(karpenter.NodeClasses.PathOf("default"))
		w.Advance(time.Minute)
		wantText(t, w.described("EC2NodeClass", "default"), "WaitingOnNodeClaimTermination")
	})
}
