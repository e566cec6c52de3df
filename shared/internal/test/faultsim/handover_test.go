package faultsim

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubelet"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/controlplane"
	"github.com/fleetwright/fleetwright/shared/internal/test/incumbent"
)

// This file has users take a cluster from Karpenter and hand it back, under faults, while its app grows.
// Its pool never consolidates, so no pod has a reason to move.

const (
	handoverMovesNoPod invariant = "a takeover or a handback moves no pod"
	oneLeader          invariant = "nothing is launched beside a Karpenter that leads"
	karpenterKeepsAll  invariant = "a Karpenter that leads would neither end nor launch a machine"

	takeovers       counter = "takeovers under faults"
	handbacks       counter = "handbacks under faults"
	lapsedLeases    counter = "Leases that Karpenter took back"
	launchesServing counter = "machines launched for the cluster's pool"
)

var handoverCounters = []counter{takeovers, handbacks, launchesServing, lapsedLeases}

func withHandovers() scenario {
	return scenario{(*world).playHandovers, 12, handoverCounters, []counter{lapsedLeases}}
}

func TestPromisesHoldForHandovers(t *testing.T) { withHandovers().run(t) }

const karpentersObjects = `
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec: {role: demo-node, amiSelectorTerms: [{alias: al2023@latest}],
  subnetSelectorTerms: [{tags: {karpenter.sh/discovery: demo}}], securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: demo}}]}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
spec:
  disruption: {consolidateAfter: Never}
  template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}}}`

// handover is a world in which a Karpenter stands by.
type handover struct {
	*world
	stack     *stack
	karpenter incumbent.Karpenter
	// leading is since when Karpenter leads, and zero if it does not. holder is whom the Lease last named.
	leading time.Time
	holder  string
	// judged counts the machines whose launch has been checked.
	judged int
}

func (w *world) playHandovers() {
	w.cluster = &cluster{
		EKS: kubesim.Attach(w.cloud), byUID: map[types.UID]*pod{}, daemonMillicores: map[string]int64{},
		firstMachine: map[string]*machine{}, members: map[string]*member{}, moves: map[string]counter{},
	}
	h := &handover{world: w, stack: w.deploy("demo"), karpenter: incumbent.Karpenter{EC2: w.cloud.EC2, Client: w.cluster.Client(), InstanceType: "m6a.large"}}
	w.cluster.watcher = w.newFunction(h.stack, "watcher")
	h.startUnderKarpenter()
	h.standBy()
	w.sweep()
	w.runWithFaults(h.drawWorkload())
	w.stopClusterFaults()

	h.reach(karpenter.AnnotationTakeover, state.Serving)
	h.await("every pod to run on a machine that has its NodeClaim", func() bool {
		return !slices.ContainsFunc(w.cluster.pods, func(p *pod) bool { return !kubesim.IsReady(p.Pod) }) && h.karpenter.WouldKeepAll(w.ctx) == nil
	})
	h.reach(karpenter.AnnotationHandback, state.NotTakenOver)
	w.run(20 * time.Second)
	if err := h.karpenter.WouldKeepAll(w.ctx); err != nil || h.leading.IsZero() {
		w.fail(karpenterKeepsAll, "after the last handback the Lease names %q, and: %v", h.holder, err)
	}
	if m := find(w.machines, func(m *machine) bool { return m.Live() && m.Tags[tags.Deployment] != "" }); m != nil {
		w.fail(noLeak, "%s still has the deployment's tags", m.ID)
	}
}

func noError(err error) {
	if err != nil {
		panic(err)
	}
}

// startUnderKarpenter gives each pod of an app a machine of Karpenter's.
func (h *handover) startUnderKarpenter() {
	c := h.cluster
	c.Kubelets.Configure(func(s *kubelet.Settings) { s.Boot = h.span(time.Second, 30*time.Second) })
	for _, crd := range karpenter.CRDs() {
		noError(controlplane.Create(h.ctx, c.Client(), string(must(json.Marshal(crd)))))
	}
	noError(controlplane.Create(h.ctx, c.Client(), karpentersObjects))
	made := &message{sent: time.Now(), acknowledged: time.Now()}
	c.pool = &pool{name: "default", forPods: true, class: &class{name: "default", history: history[classSpec]{{message: made}}}, history: history[poolSpec]{{message: made}}}
	h.stack.pools = append(h.stack.pools, c.pool)

	a := &app{name: "web", millicores: 1500, mebibytes: 256, replicas: h.between(1, 3), grace: 30 * time.Second}
	for range a.replicas {
		_, _, err := h.karpenter.Launch(h.ctx, c.pool.name)
		noError(err)
	}
	h.run(time.Minute)
	noError(h.karpenter.Register(h.ctx))
	for _, m := range h.machines { // from here on they are held to the same checks as our own
		m.stack, m.pool = h.stack, c.pool
	}
	h.judged, c.apps = len(h.machines), []*app{a}
	h.applyApp(a)
	h.run(10 * time.Second)
}

// drawWorkload schedules what users do, and returns how long that takes.
func (h *handover) drawWorkload() (length time.Duration) {
	a, request := h.cluster.apps[0], karpenter.AnnotationTakeover
	for range h.between(2, 4) {
		asked := request
		h.after(length, func() { h.ask(asked) })
		h.after(length+h.span(time.Second, 2*time.Minute), func() { h.scaleApp(a, a.replicas+1) })
		if h.chance(0.3) {
			h.after(length+h.span(time.Second, time.Minute), oneOf(h.dice, h.startClusterOutage, h.stallWatches, h.expireWatches))
		}
		length += oneOf(h.dice, h.span(time.Second, time.Minute), h.span(time.Minute, 4*time.Minute), 3*time.Minute)
		if request == karpenter.AnnotationHandback {
			request = karpenter.AnnotationTakeover
		} else if request = karpenter.AnnotationHandback; h.chance(0.15) {
			const silence = karpenter.LeaseDuration + 2*time.Minute
			h.after(length, func() { h.cluster.downUntil, h.cluster.downFault = time.Now().Add(silence), lostCalls })
			length += silence + h.span(time.Second, 3*time.Minute)
		}
	}
	return length
}

// ask does what the commands do before they wait.
func (h *handover) ask(request string) {
	h.log("user asks for %s", request)
	annotate := func(path, key string) {
		noError(controlplane.Patch(h.ctx, h.cluster.Client(), path, fmt.Sprintf("metadata: {annotations: {%s: %s}}", key, karpenter.Holder(h.stack.Deployment))))
	}
	annotate(string(kube.Namespaces)+"/kube-system", karpenter.AnnotationWatch)
	annotate(kube.LeasePath("kube-system"), request)
	h.sendAs("user", h.stack, deployment.NodeClassQueue, string(must(json.Marshal(reconcile.Requeue{Subject: reconcile.Takeover, Names: []string{"kube-system"}}))))
}

// standBy has Karpenter lead whenever it can, and judges what it would find.
func (h *handover) standBy() {
	h.after(10*time.Second, h.standBy)
	if p := find(h.cluster.pods, func(p *pod) bool { return !p.leaving.IsZero() }); p != nil {
		h.fail(handoverMovesNoPod, "pod %s was evicted or deleted", p.Name)
	}
	for _, m := range h.machines[h.judged:] {
		h.tally[launchesServing]++
		if by(h.leading, m.decided) {
			h.fail(oneLeader, "the launch of %s was decided while Karpenter led", m.ID)
		}
	}
	h.judged = len(h.machines)

	was := karpenter.HolderOf(must(kube.Get[coordinationv1.Lease](h.ctx, h.cluster.Client(), kube.LeasePath("kube-system"))))
	leads := must(h.karpenter.Lead(h.ctx))
	h.tally.countIf(takeovers, !h.calm && karpenter.IsDeployment(was) && !karpenter.IsDeployment(h.holder))
	h.tally.countIf(handbacks, !h.calm && was == "" && karpenter.IsDeployment(h.holder))
	h.tally.countIf(lapsedLeases, leads && karpenter.IsDeployment(was))
	if h.holder = was; !leads {
		h.leading = time.Time{}
		return
	}
	if h.leading.IsZero() {
		h.log("Karpenter leads")
		h.leading, h.holder = time.Now(), incumbent.Identity
	}
	h.checkWhatKarpenterFinds()
}

// checkWhatKarpenterFinds looks for what it terminates with no drain: a machine with its tags and no NodeClaim.
func (h *handover) checkWhatKarpenterFinds() {
	claimed := map[string]bool{}
	for _, c := range must(h.cluster.Client().NodeClaims(h.ctx)) {
		claimed[path.Base(c.Status.ProviderID)] = true
		if c.Status.ProviderID == "" && by(h.leading, c.CreationTimestamp.Time) {
			h.fail(karpenterKeepsAll, "NodeClaim %s was made while Karpenter led, which would launch a machine for it", c.Name)
		}
	}
	if m := find(h.machines, func(m *machine) bool { return m.Live() && m.Tags["karpenter.sh/nodepool"] != "" && !claimed[m.ID] }); m != nil {
		h.fail(karpenterKeepsAll, "%s has Karpenter's tags and no NodeClaim", m.ID)
	}
}

func (h *handover) record() *state.Takeover { return must(h.stack.table.Snapshot(h.ctx)).Takeover() }

// reach asks for a phase, as a user would: again, if the workers were still busy with an earlier request.
func (h *handover) reach(request string, phase state.TakeoverPhase) {
	h.await(strings.TrimPrefix(request, "fleetwright/"), func() bool {
		t := h.record()
		pending := must(kube.Get[coordinationv1.Lease](h.ctx, h.cluster.Client(), kube.LeasePath("kube-system"))).Annotations
		if t.Phase != phase && !t.RefusesTakeover() {
			h.ask(request)
		}
		lapsed := phase == state.Serving && time.Now().After(t.HeldUntil) // the workers may not know yet that Karpenter leads again
		return t.Phase == phase && !lapsed && pending[karpenter.AnnotationHandback] == ""
	})
}

// await sweeps each minute until something holds.
func (h *handover) await(what string, holds func() bool) {
	for end := time.Now().Add(time.Hour); h.violation == nil && !holds(); h.run(time.Minute) {
		if h.sweep(); time.Now().After(end) {
			h.fail(settles, "waited an hour for %s: %+v; %v", what, *h.record(), h.karpenter.WouldKeepAll(h.ctx))
		}
	}
}
