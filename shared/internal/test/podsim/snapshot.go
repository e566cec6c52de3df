package podsim

import (
	"fmt"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/binpack"
	"github.com/fleetwright/fleetwright/shared/internal/decide/binpack/binpacktest"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
)

// World is a snapshot of a table and a cluster. It changes only as a test says.
type World struct {
	*fixture.World
	Cluster *scheduling.Cluster
	// Machines is ordered by launch.
	Machines []*Machine
	Moves    []*state.Move
	// Apps holds the Deployments.
	Apps []*App

	t       testing.TB
	daemons []*App
	serial  int
}

// Pod is a pod, and the machine that it is on.
type Pod struct {
	*corev1.Pod
	On *Machine

	app *App
}

// New returns a world with no pool, whose class has a subnet in each zone of a catalog's first type.
func New(t testing.TB, catalog *instancetype.Catalog) *World {
	w := &World{World: fixture.New(t), Cluster: scheduling.NewCluster(), t: t}
	w.Planner = provisioning.New(fixture.Deployment, catalog)
	status := &w.Class("default").Status
	status.Subnets = nil
	for _, zone := range catalog.Types[0].Zones {
		status.Subnets = append(status.Subnets, api.Subnet{ID: "subnet-" + zone, Zone: zone, ZoneID: zone + "1"})
	}
	return w
}

func meta(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "default", Name: name} }

func (w *World) newName(prefix string) string {
	w.serial++
	return fmt.Sprintf("%s-%06d", prefix, w.serial)
}

// Add adds apps. A DaemonSet gets its pods on the Nodes that there are, and a Deployment gets them from Place or Schedule.
func (w *World) Add(apps ...*App) {
	for _, a := range apps {
		if !a.Daemon {
			w.Apps = append(w.Apps, a)
			continue
		}
		w.daemons = append(w.daemons, a)
		w.Cluster.Set(&appsv1.DaemonSet{ObjectMeta: meta(a.Name), Spec: appsv1.DaemonSetSpec{Template: a.Template}})
		for _, m := range w.Machines {
			w.addDaemon(a, m)
		}
	}
}

// Deploy adds a Deployment.
func (w *World) Deploy(name string, replicas int, spec corev1.PodSpec) *App {
	w.Add(NewApp(name, replicas, spec))
	return w.Apps[len(w.Apps)-1]
}

// AddDaemonSet adds a DaemonSet.
func (w *World) AddDaemonSet(name string, spec corev1.PodSpec) { w.Add(NewDaemonSet(name, spec)) }

// SetBudget gives an app a PodDisruptionBudget that allows some disruptions.
func (w *World) SetBudget(a *App, allowed int) {
	b := &policyv1.PodDisruptionBudget{ObjectMeta: meta(a.Name)}
	b.Spec.Selector, b.Status.DisruptionsAllowed = &metav1.LabelSelector{MatchLabels: a.Template.Labels}, int32(allowed)
	b.Status.ExpectedPods, b.Status.DesiredHealthy = int32(a.Replicas), int32(a.Replicas-allowed)
	w.Cluster.Set(b)
}

// addDaemon gives a Node its pod of a DaemonSet, which is pending if there is no room.
func (w *World) addDaemon(a *App, m *Machine) {
	if m.node == nil || !selects(&a.Template.Spec, m.node) || !tolerates(&a.Template.Spec, m.ownTaints()) {
		return
	}
	p := w.createPod(a)
	if m.free.holds(requestsOf(&p.Spec)) {
		w.bind(p, m)
		return
	}
	w.edit(p, func(p *corev1.Pod) {
		own := corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: corev1.NodeSelectorOpIn, Values: []string{m.ID}}}}
		p.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{own}}}}
	})
}

// createPod adds a pod that kube-scheduler has found no Node for.
func (w *World) createPod(a *App) *Pod {
	p := &Pod{Pod: &corev1.Pod{ObjectMeta: meta(w.newName(a.Name)), Spec: a.Template.Spec}, app: a}
	p.Labels, p.Annotations, p.CreationTimestamp = a.Template.Labels, a.Template.Annotations, metav1.NewTime(w.Now)
	p.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: a.Name, Controller: new(true)}}
	if a.Daemon {
		p.OwnerReferences[0].Kind = "DaemonSet"
	}
	p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}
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

func (w *World) bind(p *Pod, m *Machine) {
	p.On, m.free = m, m.free.plus(requestsOf(&p.Spec), -1)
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
}

// DeletePod removes a pod. If its app still wants it, Schedule adds a pending one.
func (w *World) DeletePod(p *Pod) {
	p.app.Pods = slices.DeleteFunc(slices.Clone(p.app.Pods), func(other *Pod) bool { return other == p })
	if m := p.On; m != nil {
		m.free = m.free.plus(requestsOf(&p.Spec), 1)
	}
	last := *p.Pod
	last.DeletionTimestamp = new(metav1.NewTime(w.Now))
	w.Cluster.Delete(&last)
}

// Shrink lowers an app's replicas, and removes its newest pods.
func (w *World) Shrink(a *App, replicas int) {
	a.Replicas = replicas
	for len(a.Pods) > replicas {
		w.DeletePod(a.Pods[len(a.Pods)-1])
	}
}

// Schedule adds the pods that the apps lack, as pending, and returns the product's plan for them.
func (w *World) Schedule() scheduling.Plan {
	for _, a := range w.Apps {
		for len(a.Pods) < a.Replicas {
			w.createPod(a)
		}
	}
	return scheduling.Schedule(w.Planner, w.Txn, w.SchedulingInput())
}

// Bound returns the dollars an hour that no machines of a pool can hold some requests for, with every DaemonSet on each.
// It ignores spread, selectors, and that pods and machines come whole.
func (w *World) Bound(pool string, requests resources.Vector) float64 {
	return w.bound(pool, requests, func(o provisioning.Offering) int64 { return int64(o.Price) })
}

// ListBound is Bound at list prices, which are what the simulated EC2 charges.
func (w *World) ListBound(pool string, requests resources.Vector) float64 {
	return w.bound(pool, requests, func(o provisioning.Offering) int64 { return int64(o.List) })
}

func (w *World) bound(pool string, requests resources.Vector, price func(provisioning.Offering) int64) float64 {
	var daemons size
	for _, a := range w.daemons {
		daemons = daemons.plus(requestsOf(&a.Template.Spec), 1)
	}
	offerings, _ := w.Planner.Offerings(w.Txn, provisioning.Demand{Pool: pool, Owner: state.OwnedByPods})
	var bins []binpack.Bin
	for _, o := range offerings {
		bins = append(bins, binpack.Bin{Holds: o.Allocatable.Minus(daemons.vector()).Max(resources.Vector{}), Price: price(o)})
	}
	return binpacktest.FractionalBound(requests, bins) / 1e6
}
