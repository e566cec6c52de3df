package faultsim

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	quantity "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubelet"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
)

const (
	appLabel     = "app"
	doNotDisrupt = "karpenter.sh/do-not-disrupt"
	// foreignNode is in the cluster, and is not the deployment's.
	foreignNode = "foreign"
	// tooLarge is more millicores than any machine has.
	tooLarge = 64_000
	mostApps = 3
)

// app is a Deployment.
type app struct {
	name                  string
	index                 int
	millicores, mebibytes int64
	// apart keeps its pods on different Nodes, and spread in different zones.
	apart, spread bool
	// mostReplicas is the most that it has ever had.
	replicas, mostReplicas int
	release                int
	// deleted is when it last was.
	deleted time.Time
	// grace is its pods' grace period. If that is long, they use most of it.
	grace            time.Duration
	budgeted         bool
	mayBeUnavailable int
}

func metaOf(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name}
}

func (a *app) selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{appLabel: a.name}}
}

func podTemplate(name string, release int, millicores, mebibytes int64) corev1.PodTemplateSpec {
	requests := corev1.ResourceList{
		corev1.ResourceCPU: *quantity.NewMilliQuantity(millicores, quantity.DecimalSI), corev1.ResourceMemory: *quantity.NewQuantity(mebibytes<<20, quantity.BinarySI),
	}
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{appLabel: name}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{
			{Name: "main", Image: fmt.Sprint(name, ":", release), Resources: corev1.ResourceRequirements{Requests: requests}},
		}},
	}
}

func (w *world) put(o kubesim.Object) {
	if err := w.cluster.Put(o); err != nil {
		panic(err)
	}
}

func (w *world) applyApp(a *app) {
	w.log("user applies %+v", *a)
	a.mostReplicas = max(a.mostReplicas, a.replicas)
	template := podTemplate(a.name, a.release, a.millicores, a.mebibytes)
	template.Spec.TerminationGracePeriodSeconds = new(int64(a.grace.Seconds()))
	if a.grace > time.Minute {
		template.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: int64(a.grace.Seconds()) - 30}}}
	}
	if a.apart {
		term := corev1.PodAffinityTerm{LabelSelector: a.selector(), TopologyKey: corev1.LabelHostname}
		template.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{term}}}
	}
	if a.spread {
		template.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			{MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: a.selector()},
		}
	}
	w.put(&appsv1.Deployment{ObjectMeta: metaOf(a.name), Spec: appsv1.DeploymentSpec{Replicas: new(int32(a.replicas)), Selector: a.selector(), Template: template}})
}

func (w *world) deleteApp(a *app) {
	w.log("user deletes app %s", a.name)
	a.replicas, a.deleted = 0, time.Now()
	w.cluster.Delete(&appsv1.Deployment{ObjectMeta: metaOf(a.name)})
}

func (w *world) addApp() {
	d := w.dice
	a := &app{name: fmt.Sprint("app", len(w.cluster.apps)), millicores: oneOf[int64](d, 400, 800, 800, 1500, 1500, 3000), replicas: d.between(1, 3)}
	a.index, a.mebibytes, a.apart, a.spread = len(w.cluster.apps), oneOf[int64](d, 256, 256, 1800, 4000), d.chance(0.15), d.chance(0.15)
	a.grace = cmp.Or(maybe(d, 0.2, 150*time.Second), corev1.DefaultTerminationGracePeriodSeconds*time.Second)
	if d.chance(0.03) {
		a.millicores = tooLarge
	}
	w.cluster.apps = append(w.cluster.apps, a)
	w.applyApp(a)
	if d.chance(0.5) {
		w.setBudget(a, oneOf(d, 0, 1, 1, 1))
	}
}

func (w *world) scaleApp(a *app, replicas int) {
	a.replicas = replicas
	w.applyApp(a)
}

func (w *world) setBudget(a *app, unavailable int) {
	w.log("user lets %d pods of %s be unavailable", unavailable, a.name)
	a.budgeted, a.mayBeUnavailable = true, unavailable
	w.put(&policyv1.PodDisruptionBudget{
		ObjectMeta: metaOf(a.name), Spec: policyv1.PodDisruptionBudgetSpec{Selector: a.selector(), MaxUnavailable: new(intstr.FromInt(unavailable))},
	})
}

func (w *world) annotate(p *pod, annotations map[string]string) {
	w.log("user annotates pod %s with %v", p.Name, annotations)
	if err := kubesim.Edit(w.cluster.Cluster, p.Pod, func(p *corev1.Pod) {
		delete(p.Annotations, doNotDisrupt)
		p.Annotations = labels.Merge(p.Annotations, annotations)
	}); err != nil {
		panic(err)
	}
}

// addDaemonSet adds one that either tolerates our taint, as the network plugin does, or does not.
func (w *world) addDaemonSet(name string) {
	w.log("user adds DaemonSet %s", name)
	w.cluster.daemonSetAdded = time.Now()
	w.cluster.daemonMillicores[name] = oneOf[int64](w.dice, 50, 450)
	template := podTemplate(name, 0, w.cluster.daemonMillicores[name], 0)
	template.Spec.Tolerations = maybe(w.dice, 0.5, []corev1.Toleration{{Operator: corev1.TolerationOpExists}})
	w.put(&appsv1.DaemonSet{ObjectMeta: metaOf(name), Spec: appsv1.DaemonSetSpec{Selector: (&app{name: name}).selector(), Template: template}})
}

// addForeignNode adds a Node that has no kubelet and no room, and that looks as if it could be ours.
func (w *world) addForeignNode() {
	id := must(w.cloud.EC2.LaunchForeign(ec2sim.Foreign{}))
	w.put(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: foreignNode, Labels: map[string]string{"karpenter.sh/nodepool": w.cluster.pool.name}},
		Spec: corev1.NodeSpec{
			ProviderID: "aws:///" + w.cloud.Zones[0] + "/" + id, Taints: []corev1.Taint{{Key: disruptedTaint, Effect: corev1.TaintEffectNoSchedule}},
		},
	})
}

// drawClusterWorkload schedules what users and EC2 do, and returns how long that takes.
func (w *world) drawClusterWorkload(s *stack) (length time.Duration) {
	d, c := w.dice, w.cluster
	c.Kubelets.Configure(func(s *kubelet.Settings) {
		s.Boot, s.Network = d.span(time.Second, 30*time.Second), d.span(time.Second, time.Minute)
		s.PodStart, s.PodStop = d.span(time.Second, 10*time.Second), d.span(time.Second, 20*time.Second)
	})
	w.startPodsPool(s)
	if d.chance(0.25) {
		w.startStaticPool(s)
	}
	if d.chance(0.3) {
		w.addDaemonSet("first")
	}
	if d.chance(0.2) {
		w.addForeignNode()
	}
	length = d.span(time.Second, 30*time.Second)
	for range d.between(1, 2) {
		w.after(length, w.addApp)
	}
	length += maybe(d, 0.7, 90*time.Second) // for the first machines to open, so that there is something to move
	for range d.between(3, 6) {
		length += oneOf(d, d.span(100*time.Millisecond, 20*time.Second), d.span(20*time.Second, 90*time.Second))
		w.after(length, func() { w.doOneOf(w.clusterActs(s)) })
	}
	if d.chance(0.2) {
		length += w.rollUnderFaults(s, length+time.Minute)
	}
	return length + time.Minute
}

func (w *world) startPodsPool(s *stack) {
	d, c := w.dice, &class{name: "default"}
	p := &pool{name: "pods", class: c, forPods: true, capacityTypes: oneOf(d, []string{"on-demand"}, []string{"on-demand"}, []string{"spot", "on-demand"})}
	p.readyTimeout, p.grace, p.expireAfter = maybe(d, 0.5, 3*time.Minute), maybe(d, 0.2, time.Minute), maybe(d, 0.1, 6*time.Minute)
	p.consolidateAfter = maybe(d, 0.3, 30*time.Second)
	s.classes, s.pools, w.cluster.pool = append(s.classes, c), append(s.pools, p), p
	w.applyClass(s, c, func(*classSpec) {})
	w.applyPool(s, p, func(s *poolSpec) {
		s.budget, s.standby, s.quota = oneOf(d, 1, 1, 2, 5), maybe(d, 0.15, 1), sharedQuota
		if d.chance(0.2) {
			w.drawLimit(p, s)
		}
	})
	if d.chance(0.1) {
		w.addQuota(s, sharedQuota, w.drawQuota())
	}
}

// startStaticPool adds a pool whose Nodes take pods too.
func (w *world) startStaticPool(s *stack) {
	d := w.dice
	p := &pool{name: "static", class: s.classes[0], static: true, capacityTypes: []string{"on-demand"}}
	p.readyTimeout, p.grace, p.expireAfter = 5*time.Minute, oneOf(d, 30*time.Second, 3*time.Minute), maybe(d, 0.1, 8*time.Minute)
	s.pools = append(s.pools, p)
	w.tally[staticInCluster]++
	w.applyPool(s, p, func(s *poolSpec) { s.replicas, s.replace, s.budget = d.between(1, 3), true, d.between(1, 2) })
}

// renamePool applies the pool under another name, and deletes it under the old one.
func (w *world) renamePool(s *stack) {
	old, spec := w.cluster.pool, w.cluster.pool.last().spec
	renamed := *old
	renamed.name, renamed.history, renamed.pauses = "renamed", nil, 0
	s.pools, w.cluster.pool = append(s.pools, &renamed), &renamed
	w.tally[renames]++
	w.applyPool(s, &renamed, func(s *poolSpec) { *s = spec })
	w.after(oneOf(w.dice, 0, 80*time.Second, 80*time.Second), func() { w.deletePool(s, old) })
}

func (w *world) deletePool(s *stack, p *pool) {
	revise(w, s, &p.history, func() (revision[poolSpec], api.Manifest) {
		r, m := revision[poolSpec]{spec: p.last().spec, deleted: true}, deletion(api.KindNodePool, p.name)
		m.Now = w.chance(0.25)
		r.spec.deletedNow = m.Now
		return r, m
	})
}

// protectNode gives a Node do-not-disrupt, or takes it away.
func (w *world) protectNode(m *machine, on bool) {
	w.log("user sets %s on the Node of %s to %t", doNotDisrupt, m.ID, on)
	member := w.cluster.member(m)
	if on {
		w.tally[nodesProtected]++
		note(&member.protected)
	} else {
		note(&member.unprotected)
	}
	err := kubesim.Edit(w.cluster.Cluster, w.cluster.nodeOf(m), func(n *corev1.Node) {
		metav1.SetMetaDataAnnotation(&n.ObjectMeta, doNotDisrupt, strconv.FormatBool(on))
	})
	if err != nil {
		panic(err)
	}
}

// blockDrain protects a pod, and deletes its Node.
func (w *world) blockDrain(p *pod) {
	w.annotate(p, map[string]string{doNotDisrupt: "true"})
	w.deleteNode(p.machine)
}

func (w *world) clusterActs(s *stack) []act {
	d, c, p := w.dice, w.cluster, w.cluster.pool
	a := oneOf(d, c.apps...)
	joined := those(w.machines, func(m *machine) bool { return m.stack == s && m.Live() && c.nodeOf(m) != nil })
	recorded := those(joined, func(m *machine) bool { return m.announced })
	running := those(c.pods, func(p *pod) bool { return p.leaving.IsZero() && slices.Contains(joined, p.machine) })
	sound, static := w.mayFail(s), s.pool("static")
	standbys := those(sound, (*machine).onStandby)
	// A deleted pool retires within its budget, so one that is closed could keep it for ever.
	mayRename := len(w.podPools()) == 1 && !slices.ContainsFunc(p.history, func(r revision[poolSpec]) bool { return r.deleted || r.spec.budget == 0 })
	return append(w.interferences(s), []act{
		{4, len(c.apps) < mostApps, w.addApp},
		{24, a.replicas > 1, func() { w.scaleApp(a, d.between(1, a.replicas-1)) }},
		{3, a.replicas > 0, func() { w.deleteApp(a) }},
		{2, a.replicas > 0, func() {
			a.release++
			w.applyApp(a)
		}},
		{3, true, func() { w.addDaemonSet("second") }},

		{14, true, func() { w.applyPool(s, p, func(s *poolSpec) { s.label ^= 1 }) }},
		{2, true, func() { w.applyClass(s, p.class, func(c *classSpec) { c.disk ^= 1 }) }},
		{1, true, func() { w.applyPool(s, p, func(s *poolSpec) { w.drawLimit(p, s) }) }},
		{1, true, func() { w.deletePool(s, p) }},
		{5, mayRename, func() { w.renamePool(s) }},
		{12, static != nil, func() { w.startRoll(s, static) }},
		{12, static != nil, func() { w.applyPool(s, static, func(s *poolSpec) { s.replicas = d.between(0, 3) }) }},

		{1, len(recorded) > 0, func() { w.deleteClaim(oneOf(d, recorded...)) }},
		{2, len(joined) > 0, func() { w.deleteNode(oneOf(d, joined...)) }},
		{5, len(joined) > 0, func() { w.protectNode(oneOf(d, joined...), true) }},
		{1, len(running) > 0, func() { w.blockDrain(oneOf(d, running...)) }},
		{2, len(sound) > 0, func() { w.crashKubelet(oneOf(d, sound...)) }},
		{1, len(sound) > 0, func() { w.impair(oneOf(d, sound...)) }},
		{8, len(standbys) > 0, func() { w.impair(oneOf(d, standbys...)) }},
		{2, true, func() { w.cloud.EC2.FailBoots(oneOf(d, 1, 2, 3, 5), ec2sim.InternalFailure) }},
		{1, true, w.refuseJoins},
	}...)
}

// interferences are the changes that can spoil a launch or a move that is under way.
func (w *world) interferences(s *stack) []act {
	d, c := w.dice, w.cluster
	a := oneOf(d, c.apps...)
	pods := those(c.pods, func(p *pod) bool { return p.leaving.IsZero() })
	pending := those(pods, func(p *pod) bool { return p.bound.IsZero() })
	live := those(w.machines, func(m *machine) bool { return m.stack == s && m.Live() })
	return []act{
		{6, a.replicas < 5, func() { w.scaleApp(a, a.replicas+d.between(1, 2)) }},
		{2, len(pods) > 0, func() { w.deletePod(oneOf(d, pods...)) }},
		{5, len(pending) > 0, func() { w.deletePod(oneOf(d, pending...)) }},
		{3, len(pods) > 0, func() { w.annotate(oneOf(d, pods...), map[string]string{doNotDisrupt: "true"}) }},
		{3, true, func() { w.setBudget(a, oneOf(d, 0, 0, 1, 2)) }},
		{1, true, func() { w.applyPool(s, c.pool, func(s *poolSpec) { s.budget = d.between(0, 2) }) }},
		{3, len(live) > 0, func() { w.befall(oneOf(d, live...)) }},
		{2, true, w.startShortage},
		{3, true, w.startClusterOutage},
		{3, true, w.stallWatches},
		{2, true, w.expireWatches},
	}
}

func (w *world) interfere(s *stack) {
	if !w.calm {
		w.tally[changesDuringMoves]++
		w.doOneOf(w.interferences(s))
	}
}

func (w *world) deletePod(p *pod) {
	w.log("user deletes pod %s", p.Name)
	w.tally.countIf(podsDeletedInFlight, p.bound.IsZero())
	w.cluster.Delete(p.Pod)
}

func (w *world) deleteNode(m *machine) {
	w.log("user deletes the Node of %s", m.ID)
	w.tally[nodesDeleted]++
	note(&m.nodeDeleted)
	w.cluster.Delete(w.cluster.nodeOf(m))
}

func (w *world) crashKubelet(m *machine) {
	if w.cluster.Kubelets.Crash(m.ID) {
		w.log("the kubelet of %s crashes", m.ID)
		note(&m.unhealthy)
	}
}

// refuseJoins keeps the machines that boot in the next minute from ever registering.
func (w *world) refuseJoins() {
	w.log("kubelets cannot join")
	w.cluster.Kubelets.Configure(func(s *kubelet.Settings) { s.NoJoin = true })
	w.after(time.Minute, func() { w.cluster.Kubelets.Configure(func(s *kubelet.Settings) { s.NoJoin = false }) })
}

// removeObstacles takes away the budgets and annotations that may rightly keep a move waiting for ever.
// Limits and standbys stay, and so does the expiry of the machines that there are.
func (w *world) removeObstacles(s *stack) {
	c := w.cluster
	w.applyPool(s, c.pool, func(s *poolSpec) { s.budget, s.longLived = max(s.budget, 1), true })
	if p := s.pool("static"); p != nil {
		w.applyPool(s, p, func(s *poolSpec) { s.longLived = true })
	}
	s.unblocked = time.Now()
	w.tally.countIf(limitsKept, c.pool.last().spec.limited != nil)
	for _, m := range those(w.machines, func(m *machine) bool { return !c.member(m).protected.IsZero() && c.nodeOf(m) != nil }) {
		w.protectNode(m, false)
	}
	for _, q := range s.quotas {
		remove(w, s, &q.history, api.KindQuota, q.name)
	}
	for _, a := range those(c.apps, func(a *app) bool { return a.budgeted }) {
		if c.pool.last().spec.limited == nil {
			w.setBudget(a, 1)
		} else {
			w.setBudget(a, a.mostReplicas) // the pods that the limit keeps pending would use a smaller one up
		}
	}
	for _, p := range those(c.pods, func(p *pod) bool { return !p.protected.IsZero() && p.gone.IsZero() }) {
		w.annotate(p, nil)
	}
}
