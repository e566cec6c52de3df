package controlplane_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/test/controlplane"
)

const podsPerSeed = 200

// filters holds words from each of kube-scheduler's refusals that the seeds must provoke.
var filters = []string{
	"Insufficient cpu", "Insufficient memory", "Insufficient nvidia.com/gpu", "Insufficient example.com/dongle", "Insufficient hugepages",
	"untolerated taint", "were unschedulable", "node affinity/selector", "free ports", "match pod affinity", "match pod anti-affinity",
	"existing pods anti-affinity", "topology spread", "PersistentVolume's node affinity", "max volume count",
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// judge puts one pod at a time to our filters and to kube-scheduler. A pod that is placed stays.
type judge struct {
	*testing.T
	plane   *controlplane.Plane
	cluster *scheduling.Cluster
	pods    watch.Interface
}

func TestKubeSchedulerAgreesWithOurFilters(t *testing.T) {
	plane := controlplane.Test(t, controlplane.ServerOnly)
	must(t, controlplane.Create(t.Context(), plane.Client, `
{apiVersion: v1, kind: Namespace, metadata: {name: blue, labels: {colour: blue}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: green}}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: heavy}, handler: heavy, overhead: {podFixed: {cpu: 700m, memory: 1Gi}}}`))
	seeds, _ := strconv.Atoi(os.Getenv("FLEETWRIGHT_SEEDS"))
	var verdicts []string
	for seed := range uint64(cmp.Or(seeds, 6)) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			d := dice{rand.New(rand.NewPCG(seed, 0))}
			j := newJudge(t, plane, d)
			for i := range podsPerSeed {
				if verdict, valid := j.try(d, fmt.Sprint("pod-", i)); valid {
					verdicts = append(verdicts, verdict)
				}
			}
		})
	}
	refusals := slices.DeleteFunc(slices.Clone(verdicts), func(v string) bool { return v == "" })
	t.Logf("kube-scheduler judged %d pods, and refused %d", len(verdicts), len(refusals))
	for _, filter := range filters {
		if !slices.ContainsFunc(refusals, func(v string) bool { return strings.Contains(v, filter) }) {
			t.Errorf("no pod was refused for %q", filter)
		}
	}
	if placed := len(verdicts) - len(refusals); placed < len(verdicts)/10 {
		t.Errorf("only %d pods were placed", placed)
	}
}

// newJudge starts the scheduler last, since its several watches could otherwise be behind.
func newJudge(t *testing.T, plane *controlplane.Plane, d dice) *judge {
	j := &judge{T: t, plane: plane, cluster: scheduling.NewCluster()}
	collections := []kube.Resource{kube.Nodes, kube.CSINodes, kube.Volumes, "/api/v1/namespaces/default/persistentvolumeclaims"}
	for _, namespace := range namespaces {
		collections = append(collections, kube.Resource("/api/v1/namespaces/"+namespace+"/pods"))
	}
	for _, c := range collections {
		now := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}
		must(t, plane.Send(t.Context(), http.MethodDelete, string(c), runtime.ContentTypeJSON, now).Error())
	}
	for document := range strings.SplitSeq(d.cluster(), "\n---\n") {
		j.create(document)
	}
	residents, err := controlplane.List[*corev1.Pod](t.Context(), plane.Client, kube.Pods)
	must(t, err)
	for _, pod := range residents[:2] {
		must(t, plane.DeletePod(t.Context(), pod, 3600))
	}
	must(t, controlplane.Patch(t.Context(), plane.Client, kube.PodPath(residents[2])+"/status", "{status: {phase: Succeeded}}"))

	var version string
	for _, r := range kube.Resources() {
		version, err = plane.List(t.Context(), r, "", j.cluster.Set)
		must(t, err)
	}
	j.pods, err = plane.Watch(t.Context(), kube.Pods, "", version)
	must(t, err)
	t.Cleanup(j.pods.Stop)
	stop, err := plane.StartScheduler()
	must(t, err)
	t.Cleanup(stop)
	return j
}

// create reports false for a pod whose containers' random ports or requests contradict one another.
func (j *judge) create(manifest string) bool {
	err := controlplane.Create(j.Context(), j.plane.Client, manifest)
	if apierrors.IsInvalid(err) && (strings.Contains(err.Error(), "hostPort: Duplicate") || strings.Contains(err.Error(), "spec.resources")) {
		return false
	}
	must(j.T, err)
	return true
}

// try returns why kube-scheduler refused a random pod on a random Node, or "" if it placed it.
func (j *judge) try(d dice, name string) (refusal string, valid bool) {
	target := d.IntN(nodeCount)
	manifest := d.pod(name, d.pick("default", d.pick(namespaces...)), ticket(target)+": 1, ", "")
	if !j.create(manifest) {
		return "", false
	}
	created := j.next(name)
	j.cluster.Set(created)
	pod, node := j.cluster.Pod(created.Namespace, name), j.cluster.Node(nodeName(target))
	ours := scheduling.Fits(j.cluster, pod, node)
	binds := len(scheduling.Bindable(j.cluster, node, map[string]int{pod.Shape: 1}, nil)) > 0

	judged := j.next(name)
	if judged.Spec.NodeName != "" {
		j.cluster.Set(judged)
		if ours.Code != "" {
			j.Errorf("kube-scheduler placed a pod that we refuse (%s):\n%s", ours.Message, manifest)
		}
		return "", true
	}
	refusal = judged.Status.Conditions[0].Message
	// We leave a volume that only one pod may use to the scheduler, so we neither bind it nor judge it.
	if binds || ours.Code == "" && !strings.Contains(refusal, "ReadWriteOncePod") {
		j.Errorf("we accept a pod on %s (binding it: %t) that kube-scheduler refused (%s):\n%s", node.Name, binds, refusal, manifest)
	}
	must(j.T, j.plane.DeletePod(j.Context(), judged, 0))
	j.cluster.Delete(judged)
	return refusal, true
}

// next returns a pod after its next change.
func (j *judge) next(name string) *corev1.Pod {
	for timeout := time.After(3 * time.Minute); ; {
		select {
		case event := <-j.pods.ResultChan():
			pod, ok := event.Object.(*corev1.Pod)
			if !ok {
				j.Fatalf("the watch ended with %v", event.Object)
			}
			if pod.Name == name {
				return pod
			}
		case <-timeout:
			j.Fatalf("%s was not judged", name)
		}
	}
}
