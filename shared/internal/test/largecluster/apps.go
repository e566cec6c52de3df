package largecluster

import (
	"net/http"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
)

// Apps adds running pods to the lists of another server, each app with its Deployment, ReplicaSet and PodDisruptionBudget.
// They never change, and no other call finds them.
type Apps struct {
	Next http.RoundTripper
	// Nodes names those that the pods are spread over.
	Nodes []string
	Pods  int
}

// madeUp begins the continue token of each of our pages. The other server's pages follow them.
const madeUp = "made-up-"

// RoundTrip implements http.RoundTripper.
func (a Apps) RoundTrip(r *http.Request) (*http.Response, error) {
	query := r.URL.Query()
	limit, _ := strconv.Atoi(query.Get("limit"))
	first, isOurs := offsetOf(query.Get("continue"))
	if limit <= 1 || !isOurs || query.Has("fieldSelector") || query.Has("labelSelector") {
		return a.Next.RoundTrip(r)
	}
	page := a.page(kube.Resource(r.URL.Path), first, limit)
	if page == nil {
		query.Del("continue")
		r = r.Clone(r.Context())
		r.URL.RawQuery = query.Encode()
		return a.Next.RoundTrip(r)
	}
	return kubesim.Transport(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
		_ = encoder.Encode(page, w) // a recorder takes all
	})).RoundTrip(r)
}

func offsetOf(token string) (offset int, isOurs bool) {
	if token == "" {
		return 0, true
	}
	number, isOurs := strings.CutPrefix(token, madeUp)
	offset, _ = strconv.Atoi(number)
	return offset, isOurs
}

// page returns nil past the last object.
func (a Apps) page(resource kube.Resource, first, limit int) runtime.Object {
	total := a.Pods / replicas
	if resource == kube.Pods {
		total = a.Pods
	}
	count, next := min(limit, total-first), metav1.ListMeta{Continue: madeUp + strconv.Itoa(first+limit)}
	switch {
	case count <= 0:
	case resource == kube.Pods:
		return &corev1.PodList{TypeMeta: kind("PodList"), ListMeta: next, Items: times(count, func(i int) corev1.Pod { return a.pod(first + i) })}
	case resource == kube.Deployments:
		items := times(count, func(i int) appsv1.Deployment { return deployment(first + i) })
		return &appsv1.DeploymentList{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "DeploymentList"}, ListMeta: next, Items: items}
	case resource == kube.ReplicaSets:
		items := times(count, func(i int) appsv1.ReplicaSet { return replicaSet(first + i) })
		return &appsv1.ReplicaSetList{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "ReplicaSetList"}, ListMeta: next, Items: items}
	case resource == kube.DisruptionBudgets:
		items := times(count, func(i int) policyv1.PodDisruptionBudget { return budget(first + i) })
		return &policyv1.PodDisruptionBudgetList{TypeMeta: metav1.TypeMeta{APIVersion: "policy/v1", Kind: "PodDisruptionBudgetList"}, ListMeta: next, Items: items}
	}
	return nil
}

func (a Apps) pod(i int) corev1.Pod {
	p := pod(i, i%len(a.Nodes), listed)
	p.Spec.NodeName = a.Nodes[i%len(a.Nodes)]
	return p
}

func replicaSet(app int) appsv1.ReplicaSet {
	p := pod(app*replicas, 0, listed)
	p.Spec.NodeName = ""
	owner, name := p.OwnerReferences[0], p.Labels["app"]
	s := appsv1.ReplicaSet{ObjectMeta: meta(owner.Name, listed, 8), Spec: appsv1.ReplicaSetSpec{
		Replicas: new(int32(replicas)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: p.Labels}, Spec: p.Spec},
	}}
	s.Namespace, s.UID = p.Namespace, owner.UID
	s.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment", Name: name, UID: meta(name, listed, 0).UID, Controller: new(true)}}
	return s
}

func deployment(app int) appsv1.Deployment {
	s := replicaSet(app)
	d := appsv1.Deployment{
		ObjectMeta: meta(s.OwnerReferences[0].Name, listed, 8),
		Spec:       appsv1.DeploymentSpec{Replicas: s.Spec.Replicas, Selector: s.Spec.Selector, Template: s.Spec.Template},
	}
	d.Namespace = s.Namespace
	return d
}

func budget(app int) policyv1.PodDisruptionBudget {
	d := deployment(app)
	return policyv1.PodDisruptionBudget{
		ObjectMeta: d.ObjectMeta, Spec: policyv1.PodDisruptionBudgetSpec{Selector: d.Spec.Selector, MaxUnavailable: new(intstr.FromInt32(2))},
		Status: policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: 2, CurrentHealthy: replicas, DesiredHealthy: replicas - 2, ExpectedPods: replicas},
	}
}
