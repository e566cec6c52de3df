package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/command/takeover"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubelet"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// acceptWithoutEffect answers a call that edits tags, and leaves them as they were. So it seems for a while in EC2, whose reads lag.
func acceptWithoutEffect(call awssim.Call, _ func() *http.Response) (*http.Response, error) {
	body := "<" + call.Action + "Response><return>true</return></" + call.Action + "Response>"
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, ContentLength: int64(len(body)), Body: io.NopCloser(strings.NewReader(body))}, nil
}

func TestDestroySparesMachinesThatWereHandedBackAndStillShowOurTags(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		w.underKarpenter(2)
		w.takeOver()
		before := w.population()
		w.on("DeleteTags", acceptWithoutEffect)
		w.check(w.destroy("true", nil))
		want(t, "the machines and pods", w.population(), before)
	})
}

func TestHandbackKeepsAMachineUntilItShowsKarpentersTags(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		w.kubectl(clusterPool(), app("web", 1, "1"))
		w.on("CreateTags", acceptWithoutEffect)
		w.takeOver()
		w.Advance(boot)
		w.Intercept = nil
		before := w.population()
		w.handBack()
		w.wantHandedBack()
		want(t, "the machines and pods", w.population(), before)
	})
}

func TestHandbackLeavesKarpenterAPoolThatIsDeletedMeanwhile(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		names := w.underKarpenter(2)
		w.kubectl(webBudget(0))
		w.takeOver()
		w.kubectlDelete(karpenter.NodeClaims.PathOf(names[0])) // its drain holds up the handback
		w.Advance(time.Minute)
		w.patch("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/"+karpenter.LeaseName,
			"metadata: {annotations: {"+karpenter.AnnotationHandback+": "+karpenter.Holder(w.Deployment)+"}}")
		w.RunUntil(time.Now().Add(2 * time.Minute))
		want(t, "the phase", w.config().Takeover().Phase, state.HandingBack)
		w.kubectlDelete(karpenter.NodePools.PathOf("default"), karpenter.NodeClaims.PathOf(names[1])) // Kubernetes deletes a pool's claims
		w.Advance(6 * time.Minute)
		want(t, "whether Karpenter leads", w.karpenterLeads(), true)
		want(t, "the claims that it has to drain", len(w.nodeClaims()), 2)
	})
}

func TestTakeoverKeepsTheProgressOfARunThatTimesOut(t *testing.T) {
	clusterScenario(t, func(_ *testing.T, w world) {
		const machines = 36
		w.kubectl(clusterPool("replicas: 36", ".requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [m5.large]}]"))
		w.Intercept = func(ctx context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
			if call.Action == "CreateTags" { // as when EC2 throttles it
				select {
				case <-time.After(14 * time.Second):
				case <-ctx.Done():
					return nil, ctx.Err()
				}
			}
			return serve(), nil
		}
		w.takeOver()
		w.Advance(2 * boot)
		w.wantServing(machines)
	})
}

func TestHandbackReturnsAReleasedPodToItsReplicaSet(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		w.underKarpenter(1)
		w.takeOver()
		w.startPodsIn(24 * time.Hour) // the drain then outlasts the handback's patience
		w.patch(karpenter.NodePools.PathOf("default"), "spec: {template: {metadata: {labels: {team: new}}}}")
		old := w.untilReleased()
		w.handBack()
		want(t, "the pods with no owner", len(w.ownerless()), 0)
		w.keepsReady(1, time.Minute)
		want(t, "the number of pods", len(w.podsOf("web")), 1)
		want(t, "the pod", w.podsOf("web")[0].Name, old.Name)
		want(t, "whether Karpenter leads", w.karpenterLeads(), true)
	})
}

func TestATakeoverThatGivesUpLeavesAppliedPoolsAsTheyWere(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		w.underKarpenter(1)
		const taint = ".taints: [{key: batch, effect: NoSchedule}]"
		w.apply(class(), namedPool("batch", neverMoved, taint))
		w.deploy(app("job", 1, "1", "tolerations: [{key: batch, operator: Exists}]"), namedPool("batch", classRef, neverMoved, taint))
		w.wantMachines(1, 1)
		before := w.population()
		w.karpenterLeads()
		w.on("CreateTags", func(awssim.Call, func() *http.Response) (*http.Response, error) { return nil, errors.New("denied") })
		wantText(t, fmt.Sprint(w.tryTakeover()), "tagging the machines")
		w.Advance(time.Minute)
		want(t, "the pools", fmt.Sprint(w.config().PoolNames()), "[batch]")
		want(t, "whether the pool is the cluster's", w.config().Pool("batch").FromCluster(), false)
		w.wantMachines(1, 1)
		want(t, "the machines and pods", w.population(), before)
	})
}

func TestAKarpenterThatIgnoresTheLeaseGetsTheClusterBack(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		w.underKarpenter(2)
		w.takeOver()
		rehash := func() {
			w.patch(karpenter.NodePools.PathOf("default"), "metadata: {annotations: {karpenter.sh/nodepool-hash-version: v3}}")
			w.Advance(2 * time.Minute)
		}
		rehash() // as when the pool is restored from a backup
		w.wantServing(2)
		w.kubectl(karpenterWithoutElection)
		w.Advance(2 * time.Minute)
		w.wantServing(2) // anybody may have made that pod

		before := w.population()
		rehash()
		want(t, "the phase", w.config().Takeover().Phase, state.NotTakenOver)
		wantText(t, w.config().Takeover().Cause, "kube-system/karpenter-0", "leader election turned off")
		want(t, "the number of our machines", len(w.live()), 0)
		want(t, "the machines and pods", w.population(), before)
	})
}

// loseLeaseBeforeANodeClaim has a new machine go without its NodeClaim until Karpenter leads again.
func (w world) loseLeaseBeforeANodeClaim(runFor time.Duration) {
	w.underKarpenter(1)
	w.takeOver()
	w.on("create nodeclaims", func(awssim.Call, func() *http.Response) (*http.Response, error) {
		return nil, errors.New("the connection broke")
	})
	w.scale("web", 2)
	w.RunUntil(time.Now().Add(runFor))
	w.wantMachines(2, 2)
	time.Sleep(karpenter.LeaseDuration + time.Minute) // no worker runs
	want(w.T, "whether Karpenter leads", w.karpenterLeads(), true)
	w.Intercept = nil
	w.Cloud.Tick()
}

func TestATakeoverKeepsTheMachineThatKarpenterCouldNotHave(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		w.loseLeaseBeforeANodeClaim(2 * boot)
		before := w.population()
		w.Advance(2 * time.Minute)
		w.wantMachines(1, 1)
		wantText(t, w.config().Takeover().Waiting, "fleetwright takeover", w.live()[0].ID)
		w.takeOver()
		w.Advance(time.Minute)
		w.wantServing(2)
		w.handBack()
		w.wantHandedBack()
		want(t, "the machines and pods", w.population(), before)
	})
}

func TestNoPodIsBoundToAMachineThatKarpenterCouldNotHave(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		w.Cluster.Kubelets.Configure(func(s *kubelet.Settings) { s.Boot = 20 * time.Second })
		w.loseLeaseBeforeANodeClaim(5 * time.Second)
		w.Advance(5 * time.Minute)
		want(t, "the phase", w.config().Takeover().Phase, state.NotTakenOver)
		w.wantMachines(0, 1)
		want(t, "whether a pod was evicted", w.hasEvent("Pod", "Evicted"), false)
	})
}

func TestATakeoverThatIsRefusedSaysWhyThoughAMachineIsLeft(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		w.loseLeaseBeforeANodeClaim(2 * boot)
		w.Advance(2 * time.Minute)
		w.patch(karpenter.NodeClasses.PathOf("default"), "spec: {subnetSelectorTerms: [{id: subnet-0}]}")
		err := w.tryTakeover()
		want(t, "whether the takeover gave up", errors.Is(err, takeover.ErrHandedBack), true)
		wantText(t, err.Error(), "EC2NodeClass/default is not ready")
	})
}
