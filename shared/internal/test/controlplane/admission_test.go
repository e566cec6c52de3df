package controlplane_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/yaml"

	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/test/controlplane"
)

// ranges holds the LimitRange of each namespace.
var ranges = map[string]string{
	"requests": "defaultRequest: {cpu: 150m}, default: {cpu: 400m, memory: 300Mi}",
	"maximum":  "max: {cpu: 2}",
	"minimum":  "min: {memory: 32Mi}",
}

func (d dice) template() string {
	container := func(name, more string) string {
		return fmt.Sprintf("{name: %s, image: none, resources: {requests: {%s}, limits: {%s}}, %s}", name,
			d.maybe(0.3, "cpu: 100m")+d.maybe(0.3, "memory: 64Mi"), d.maybe(0.3, "cpu: 500m")+d.maybe(0.3, "memory: 128Mi")+d.maybe(0.15, "nvidia.com/gpu: 1"), more)
	}
	whole := "limits: {" + d.maybe(0.7, "cpu: 9") + d.maybe(0.7, "memory: 9Gi") + "}, " + d.maybe(0.3, "requests: {cpu: 8}")
	return fmt.Sprintf("{containers: [%s, %s], initContainers: [%s], %s}", container("main", ""), d.maybe(0.4, "%s", container("second", "")),
		d.maybe(0.3, "%s", container("sidecar", "restartPolicy: Always"))+d.maybe(0.3, "%s", container("init", "")),
		d.maybe(0.3, "runtimeClassName: heavy")+d.maybe(0.3, "resources: {%s}", whole))
}

func TestKubeAPIServerMakesThePodsThatWePlanFor(t *testing.T) {
	plane, cluster := controlplane.Test(t, controlplane.ServerOnly), scheduling.NewCluster()
	must(t, controlplane.Create(t.Context(), plane.Client, `{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: heavy}, handler: heavy,
overhead: {podFixed: {cpu: 700m, memory: 1Gi}}, scheduling: {nodeSelector: {runtime: heavy}, tolerations: [{key: heavy, operator: Exists}]}}`))
	cluster.Set(first(t, plane, kube.RuntimeClasses))
	for namespace, limits := range ranges {
		must(t, controlplane.Create(t.Context(), plane.Client, "{apiVersion: v1, kind: Namespace, metadata: {name: "+namespace+"}}"))
		manifest := fmt.Sprintf("{apiVersion: v1, kind: LimitRange, metadata: {name: r, namespace: %s}, spec: {limits: [{type: Container, %s}]}}", namespace, limits)
		must(t, controlplane.Create(t.Context(), plane.Client, manifest))
		var asWritten corev1.LimitRange
		must(t, yaml.UnmarshalStrict([]byte(manifest), &asWritten))
		cluster.Set(&asWritten)
	}
	const pods = 300
	d, admitted := dice{rand.New(rand.NewPCG(1, 0))}, 0
	for i := range pods {
		var template corev1.PodTemplateSpec
		spec, namespace := d.template(), d.pick("default", "requests", "maximum", "minimum")
		must(t, yaml.UnmarshalStrict([]byte(spec), &template.Spec))
		sent, made := &corev1.Pod{Spec: template.Spec}, &corev1.Pod{}
		sent.APIVersion, sent.Kind, sent.Name = "v1", "Pod", fmt.Sprint("pod-", i)
		err := plane.Send(t.Context(), http.MethodPost, "/api/v1/namespaces/"+namespace+"/pods", runtime.ContentTypeJSON, sent).Into(made)
		if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) {
			continue // its random amounts contradict one another, or the LimitRange
		}
		must(t, err)
		admitted++
		if ours, theirs := summaryOf(cluster.PodOf(namespace, &template)), summaryOf(made); !equality.Semantic.DeepEqual(ours, theirs) {
			t.Errorf("in %s, %s\nis planned as %v, and made as %v", namespace, spec, ours, theirs)
		}
	}
	if admitted < pods/2 {
		t.Errorf("only %d pods were admitted", admitted)
	}
}

func first(t *testing.T, plane *controlplane.Plane, r kube.Resource) runtime.Object {
	objects, err := controlplane.List[runtime.Object](t.Context(), plane.Client, r)
	must(t, err)
	return objects[0]
}

// summary is what admission decides of a pod's place.
type summary struct {
	Requests  corev1.ResourceList
	Selector  map[string]string
	Tolerated []string
}

func summaryOf(p *corev1.Pod) summary {
	s := summary{Requests: resourcehelper.PodRequests(p, resourcehelper.PodResourcesOptions{}), Selector: p.Spec.NodeSelector}
	for _, toleration := range p.Spec.Tolerations {
		if toleration.TolerationSeconds == nil { // the others let it stay on a Node that has failed
			s.Tolerated = append(s.Tolerated, toleration.Key)
		}
	}
	s.Tolerated = slices.Compact(slices.Sorted(slices.Values(s.Tolerated)))
	return s
}
