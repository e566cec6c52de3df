package podsim

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// App is a Deployment, a Job or a DaemonSet. Its pods have the label app=Name.
type App struct {
	Name     string
	Replicas int
	Template corev1.PodTemplateSpec
	// MaxUnavailable, if set, gives it a PodDisruptionBudget.
	MaxUnavailable *int
	// RunTime, if set, makes it a Job: a pod that has run for that long is done, and is not replaced.
	RunTime time.Duration
	// Pods is ordered by age.
	Pods []*Pod
	// Evictions counts those that moves have made.
	Evictions int

	kind string
	size size
	// allowed is the disruptionsAllowed that its budget last showed.
	allowed *int32
}

// Pod is a pod, and the machine that it is on.
type Pod struct {
	*corev1.Pod
	On *Machine

	app   *App
	bound time.Time
}

// Spec returns a pod spec from the insides of two YAML flow maps: its one container's requests, and its other fields.
func Spec(requests, fields string) (spec corev1.PodSpec) {
	if err := yaml.UnmarshalStrict(fmt.Appendf(nil, "{containers: [{name: app, resources: {requests: {%s}}}], %s}", requests, fields), &spec); err != nil {
		panic(err)
	}
	return spec
}

func newApp(kind, name string, spec corev1.PodSpec) *App {
	a := &App{Name: name, kind: kind, size: requestsOf(&spec)}
	a.Template.Labels, a.Template.Spec = map[string]string{"app": name}, spec
	return a
}

// Deploy adds an app, whose pods come with the next step.
func (w *World) Deploy(name string, replicas int, spec corev1.PodSpec) *App {
	a := newApp("ReplicaSet", name, spec)
	a.Replicas = replicas
	w.Apps = append(w.Apps, a)
	return a
}

// AddDaemonSet adds a DaemonSet, and its pods on the Nodes that there are.
func (w *World) AddDaemonSet(name string, spec corev1.PodSpec) {
	a := newApp("DaemonSet", name, spec)
	w.daemons = append(w.daemons, a)
	w.Cluster.Set(&appsv1.DaemonSet{ObjectMeta: meta(name), Spec: appsv1.DaemonSetSpec{Template: a.Template}})
	for _, m := range w.nodes() {
		w.startDaemon(a, m)
	}
}

func meta(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "default", Name: name} }

// startDaemon gives a Node its pod of a DaemonSet, which stays pending if there is no room.
func (w *World) startDaemon(a *App, m *Machine) {
	if !selects(&a.Template.Spec, m.node) || !tolerates(&a.Template.Spec, m.ownTaints()) {
		return
	}
	p := w.createPod(a)
	if m.free.holds(a.size) {
		w.bind(p, m)
		return
	}
	w.edit(p, func(p *corev1.Pod) {
		own := corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: corev1.NodeSelectorOpIn, Values: []string{m.ID}}}}
		p.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{own}}}}
	})
	w.markUnschedulable(p)
	m.stranded = append(m.stranded, p)
}

func (w *World) createPod(a *App) *Pod {
	p := &Pod{Pod: &corev1.Pod{ObjectMeta: meta(w.newName(a.Name)), Spec: a.Template.Spec}, app: a}
	p.Labels, p.Annotations, p.CreationTimestamp = a.Template.Labels, a.Template.Annotations, metav1.NewTime(w.Now)
	p.OwnerReferences = []metav1.OwnerReference{{Kind: a.kind, Name: a.Name, Controller: new(true)}}
	a.Pods = append(a.Pods, p)
	w.Cluster.Set(p.Pod)
	return p
}

// edit changes a shallow copy of a pod.
func (w *World) edit(p *Pod, change func(*corev1.Pod)) {
	p.Pod = new(*p.Pod)
	change(p.Pod)
	w.Cluster.Set(p.Pod)
}

func (w *World) markUnschedulable(p *Pod) {
	if len(p.Status.Conditions) == 0 {
		w.edit(p, func(p *corev1.Pod) {
			p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}
		})
	}
}

func (w *World) bind(p *Pod, m *Machine) {
	p.On, p.bound, m.Pods, m.free = m, w.Now, append(m.Pods, p), m.free.plus(p.app.size, -1)
	if p.app.kind != "DaemonSet" {
		w.Waits = append(w.Waits, w.Now.Sub(p.CreationTimestamp.Time))
	}
	w.edit(p, func(p *corev1.Pod) {
		p.Spec.NodeName, p.Status.StartTime = m.ID, new(metav1.NewTime(w.Now))
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(w.Now)}}
	})
}

// Place adds pods to an app, straight onto a machine.
func (w *World) Place(a *App, m *Machine, count int) {
	for range count {
		a.Replicas++
		w.bind(w.createPod(a), m)
	}
	w.publishBudget(a)
}

// DeletePod deletes a pod at once. Its app replaces it with the next step.
func (w *World) DeletePod(p *Pod) {
	p.app.Pods = without(p.app.Pods, p)
	if m := p.On; m != nil {
		m.Pods, m.free = without(m.Pods, p), m.free.plus(p.app.size, 1)
	}
	last := *p.Pod
	last.DeletionTimestamp = new(metav1.NewTime(w.Now))
	w.Cluster.Delete(&last)
}

func (w *World) scaleApps() {
	for _, a := range w.Apps {
		for _, p := range a.Pods {
			if a.RunTime > 0 && p.On != nil && w.Now.Sub(p.bound) >= a.RunTime {
				w.DeletePod(p)
				a.Replicas--
			}
		}
		w.scale(a)
		w.publishBudget(a)
	}
}

// Rollout gives an app a new revision, which replaces its pods as a Deployment's default strategy does.
func (w *World) Rollout(a *App) {
	a.Template.Labels = map[string]string{"app": a.Name, revision: w.newName("revision")}
}

const revision = appsv1.DefaultDeploymentUniqueLabelKey

func (w *World) scale(a *App) {
	isOld := func(p *Pod) bool { return p.Labels[revision] != a.Template.Labels[revision] }
	old := 0
	for _, p := range a.Pods {
		if isOld(p) && (!w.isReady(p) || w.Unavailable(a) < a.Replicas/4) {
			w.DeletePod(p)
		} else if isOld(p) {
			old++
		}
	}
	wanted := a.Replicas + min(old, (a.Replicas+3)/4)
	for len(a.Pods) < wanted {
		w.createPod(a)
	}
	if surplus := len(a.Pods) - wanted; surplus > 0 {
		for _, p := range w.deletionOrder(a)[:surplus] {
			w.DeletePod(p)
		}
	}
}

// deletionOrder is a ReplicaSet's: pods with no Node, those not ready, those on the Nodes with most of its pods, and then the newest.
func (w *World) deletionOrder(a *App) []*Pod {
	together := map[*Machine]int{}
	for _, p := range a.Pods {
		together[p.On]++
	}
	stage := func(p *Pod) int {
		switch {
		case p.On == nil:
			return 0
		case !w.isReady(p):
			return 1
		}
		return 2
	}
	return slices.SortedFunc(slices.Values(a.Pods), func(x, y *Pod) int {
		return cmp.Or(stage(x)-stage(y), together[y.On]-together[x.On], y.bound.Compare(x.bound), cmp.Compare(y.Name, x.Name))
	})
}

func (w *World) isReady(p *Pod) bool { return p.On != nil && w.Now.Sub(p.bound) >= startTime }

// Unavailable counts the replicas that an app lacks, or that are not ready.
func (w *World) Unavailable(a *App) int {
	n := a.Replicas
	for _, p := range a.Pods {
		if w.isReady(p) {
			n--
		}
	}
	return n
}

func (w *World) publishBudget(a *App) {
	if a.MaxUnavailable == nil {
		return
	}
	if allowed := int32(max(*a.MaxUnavailable-w.Unavailable(a), 0)); a.allowed == nil || allowed != *a.allowed {
		b := &policyv1.PodDisruptionBudget{ObjectMeta: meta(a.Name)}
		b.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": a.Name}}
		b.Status.DisruptionsAllowed, a.allowed = allowed, &allowed
		w.Cluster.Set(b)
	}
}
