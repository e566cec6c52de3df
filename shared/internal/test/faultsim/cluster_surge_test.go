package faultsim

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	quantity "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubelet"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
)

// This file judges promise 9, and has users get in the way of a release.

const (
	keptReady invariant = "9: a move leaves a Deployment as many ready pods as its rolling update would"
	owned     invariant = "9: no pod is left without an owner"

	// progressDeadline is a Deployment's default.
	progressDeadline = 10 * time.Minute
)

var (
	podsReleased      = countedInCluster("pods released from their ReplicaSets")
	podsRestored      = rareInCluster("released pods given back")
	evictionsJudged   = countedInCluster("evictions of ready pods that promise 9 covers")
	changesInRelease  = countedInCluster("changes aimed at a release")
	scalesInRelease   = rareInCluster("of them, changes of replicas")
	rolloutsInRelease = rareInCluster("of them, rollouts")
	crashesAtRelease  = rareInCluster("of them, crashes")
	successorsStalled = rareInCluster("of them, spells in which no pod becomes ready")
	podQuotasFilled   = rareInCluster("of them, full ResourceQuotas")
)

// spares is how many ready pods each app has above the floor of its rolling update, by its index, from a time on.
type spares struct {
	since time.Time
	pods  [mostApps]int
}

func isReleased(p *corev1.Pod) bool { return p.Labels[appsv1.DefaultDeploymentUniqueLabelKey] == "" }

func (w *world) observeSpares() {
	c, now := w.cluster, spares{since: time.Now()}
	for _, a := range c.apps {
		ready := those(c.pods, func(p *pod) bool { return p.app == a && p.gone.IsZero() && kubesim.IsReady(p.Pod) })
		now.pods[a.index] = len(ready) - (a.replicas - a.replicas/4)
		if a.budgeted && a.mayBeUnavailable == 0 {
			now.pods[a.index] = len(ready) // it cannot surge, so its budget alone holds it, and that may be loosened at any moment
		}
	}
	if len(c.spares) == 0 || c.spares[len(c.spares)-1].pods != now.pods {
		c.spares = append(c.spares, now)
	}
}

// checkPodPatch follows a pod out of its ReplicaSet and back. It is the release that makes a successor, so that is when the pod needs room.
func (w *world) checkPodPatch(c *call, p *pod) {
	switch body := string(c.Body); {
	case strings.Contains(body, `"pod-template-hash":null`):
		w.tally[podsReleased]++
		p.released = time.Now()
		w.checkRoom(c.invocation, p)
		w.disturbRelease(p.app)
	case strings.Contains(body, `"pod-template-hash":"`):
		w.tally[podsRestored]++
		p.released = time.Time{}
	}
}

// checkKeptReady requires that, at some time in the cycle, the app could spare all the ready pods that the cycle has evicted.
func (w *world) checkKeptReady(in *invocation, p *pod) {
	c, m := w.cluster, p.machine
	if !kubesim.IsReady(p.Pod) || m != p.boundTo || w.mayDrainWithoutRoom(m) {
		return
	}
	deleted, _ := m.deletedAt()
	mustGo := !earliest(deleted, m.mustEndFrom(time.Now())).IsZero()
	// A Deployment that is short for a reason of its own swaps one pod for another, in the end.
	swapped := by(p.released, time.Now().Add(time.Second-progressDeadline)) && slices.ContainsFunc(c.pods, func(o *pod) bool {
		return o.app == p.app && o.gone.IsZero() && by(p.released.Add(-time.Minute), o.created) && kubesim.IsReady(o.Pod)
	})
	if mustGo || swapped || c.wasStale(interval{in.began.Add(-2 * time.Minute), time.Now()}) {
		return
	}
	w.tally[evictionsJudged]++
	in.spent[p.app.index]++
	in.wentFirst[p.app.index] = in.wentFirst[p.app.index] || p.app.spread && p.released.IsZero()
	needed := in.spent[p.app.index]
	if in.wentFirst[p.app.index] {
		needed-- // the successor of a pod that spreads may not fit beside it, and one such pod then goes first
	}
	later, _ := slices.BinarySearchFunc(c.spares, in.began, func(s spares, t time.Time) int { return s.since.Compare(t) })
	if !slices.ContainsFunc(c.spares[max(later-1, 0):], func(s spares) bool { return s.pods[p.app.index] >= needed }) {
		w.fail(keptReady, "pod %s was evicted from %s, and at no time in the cycle could %s spare %d", p.Name, m.ID, p.app.name, needed)
	}
}

// isCollected reports whether a call deletes a released pod in the place of the garbage collector, as its Deployment has been deleted since.
func (p *pod) isCollected(c *call) bool {
	return strings.HasPrefix(c.Action, http.MethodDelete) && by(p.released, p.app.deleted)
}

func (w *world) ownerlessLeft(*stack) *violation {
	if w.cluster == nil {
		return nil
	}
	if p := find(w.cluster.pods, func(p *pod) bool { return p.gone.IsZero() && (isReleased(p.Pod) || len(p.OwnerReferences) == 0) }); p != nil {
		return undone(owned, "pod %s has no owner", p.Name)
	}
	return nil
}

// rollUnderFaults drifts the pool, since few other moves get as far as a release before the faults stop. It returns how long they should go on.
func (w *world) rollUnderFaults(s *stack, after time.Duration) time.Duration {
	w.after(after, func() { w.applyPool(s, w.cluster.pool, func(s *poolSpec) { s.label ^= 1 }) })
	return 4 * time.Minute
}

// disturbRelease may have something happen while a released pod waits for its successor.
func (w *world) disturbRelease(a *app) {
	if !w.strikes(0.8) {
		return
	}
	w.after(w.span(time.Millisecond, 4*time.Second), func() {
		if w.calm {
			return
		}
		w.tally[changesInRelease]++
		w.doOneOf([]act{
			{3, a.replicas > 0, func() {
				w.tally[scalesInRelease]++
				w.scaleApp(a, w.between(1, 5))
			}},
			{2, a.replicas > 0, func() {
				w.tally[rolloutsInRelease]++
				a.release++
				w.applyApp(a)
			}},
			{1, a.replicas > 0, func() { w.deleteApp(a) }},
			{1, true, func() { w.setBudget(a, 0) }},
			{2, w.cluster.mend == nil, w.stallStarts},
			{2, w.cluster.mend == nil, w.fillResourceQuota},
			{3, true, func() {
				w.tally[crashesAtRelease]++
				w.cluster.crashAt = oneOf(w.dice, "/pods/", "/eviction", "TransactWriteItems")
			}},
		})
	})
}

// stallStarts keeps every pod that has not started from becoming ready.
func (w *world) stallStarts() {
	w.log("pods stop becoming ready")
	var usual time.Duration
	w.cluster.Kubelets.Configure(func(s *kubelet.Settings) { usual, s.PodStart = s.PodStart, 24*time.Hour })
	w.tally[successorsStalled]++
	w.cluster.mend = func() {
		w.cluster.Kubelets.Configure(func(s *kubelet.Settings) { s.PodStart = usual })
		for _, p := range w.cluster.Pods() { // a kubelet looks at a pod again only when that changes
			if err := kubesim.Edit(w.cluster.Cluster, p, func(p *corev1.Pod) { metav1.SetMetaDataAnnotation(&p.ObjectMeta, "mended", "true") }); err != nil {
				panic(err)
			}
		}
	}
}

func (w *world) fillResourceQuota() {
	w.log("a ResourceQuota allows no further pod")
	hard := corev1.ResourceList{corev1.ResourcePods: *quantity.NewQuantity(int64(len(w.cluster.Pods())-1), quantity.DecimalSI)}
	quota := &corev1.ResourceQuota{ObjectMeta: metaOf("pods"), Spec: corev1.ResourceQuotaSpec{Hard: hard}}
	w.put(quota)
	w.tally[podQuotasFilled]++
	w.cluster.mend = func() { w.cluster.Delete(quota) }
}

// mendSuccessors may first leave the cause in place for long enough that a release is given up.
func (w *world) mendSuccessors() {
	c := w.cluster
	if c.mend == nil {
		return
	}
	for range maybe(w.dice, 0.5, 3) {
		w.sweep()
		w.run(progressDeadline / 2)
	}
	w.log("pods start again")
	c.mend()
	w.calmSince = time.Now()
}

// liftLimitForDrain removes the pool's limit if other pods have started elsewhere while a drain was starting successors first, or was held up.
// They may have taken its room, and under a limit its remaining pods would then rightly stay for ever.
func (w *world) liftLimitForDrain(s *stack) {
	c := w.cluster
	lostRoom := func(m *machine) bool {
		began := earliest(c.member(m).chosen, m.draining)
		waiting := slices.ContainsFunc(c.pods, func(p *pod) bool { return p.machine == m && p.leaving.IsZero() })
		moved := those(c.pods, func(p *pod) bool { return p.machine == m && by(began, p.released) })
		arrived := those(c.pods, func(p *pod) bool { return p.machine != m && by(began, p.bound) })
		// A scale-down deletes pending pods first, and no room is kept for a successor that has gone.
		cancelled := those(c.pods, func(p *pod) bool {
			isSuccessor := slices.ContainsFunc(moved, func(old *pod) bool { return old.app == p.app && by(old.released, p.created) })
			return isSuccessor && p.bound.IsZero() && !p.leaving.IsZero()
		})
		successors := max(len(moved)-len(cancelled), 0)
		if w.tally[podsReleased] == 0 {
			successors = len(those(c.pods, func(p *pod) bool { return p.machine == m && by(began, p.leaving) }))
		}
		return !m.draining.IsZero() && waiting && len(arrived) > successors
	}
	// No machine may stand idle for a drain that is stuck, and the limit may not allow that room to be bought again.
	gaveUpRoom := func(m *machine) bool { return m.Live() && !c.member(m).stuck.IsZero() && !w.limitAllowsReplacing(m) }
	lacksRoom := slices.ContainsFunc(w.machines, lostRoom) || slices.ContainsFunc(w.machines, gaveUpRoom)
	if lacksRoom && c.pool.last().spec.limited != nil {
		w.applyPool(s, c.pool, func(s *poolSpec) { s.limited = nil })
	}
}

// evictAtOnce evicts each pod as soon as it has been released.
func evictAtOnce(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(r)
		if err == nil && strings.Contains(string(patchOf(r)), `"pod-template-hash":null`) {
			eviction := must(http.NewRequestWithContext(r.Context(), http.MethodPost, r.URL.Scheme+"://"+r.URL.Host+r.URL.Path+"/eviction", strings.NewReader("{}")))
			if answer, err := next.RoundTrip(eviction); err == nil {
				answer.Body.Close()
			}
		}
		return response, err
	})
}

// releaseUnrecorded has a worker's first patch of a deletion cost take the pod from its ReplicaSet instead, and leave no note of that.
func releaseUnrecorded(next http.RoundTripper) http.RoundTripper {
	var done atomic.Bool
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		if strings.Contains(string(patchOf(r)), corev1.PodDeletionCost) && !done.Swap(true) {
			r = r.Clone(r.Context())
			r.Body = io.NopCloser(strings.NewReader(`{"metadata":{"labels":{"pod-template-hash":""}}}`))
		}
		return next.RoundTrip(r)
	})
}
