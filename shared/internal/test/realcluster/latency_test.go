package realcluster_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/account"
	"github.com/fleetwright/fleetwright/shared/internal/test/realcluster"
)

// BenchmarkLonePod measures from kube-scheduler's refusal of one pod to CreateFleet, with warm workers and a quiet cluster.
// The control plane is real. SQS, Lambda, DynamoDB and EC2 are simulated, and answer at once.
func BenchmarkLonePod(b *testing.B) {
	catalog, err := account.FullCatalog()
	w := start(b, catalog)
	w.check(err)
	w.launch(realcluster.Services(1, 30))
	var refused sync.Map
	defer follow(w, kube.Pods, func(pod *corev1.Pod, _ bool) {
		if slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable }) {
			refused.LoadOrStore(pod.Name, time.Now())
		}
	})()
	var waits []time.Duration
	for i := 0; b.Loop(); i++ {
		time.Sleep(3 * time.Second) // for the passes that the last Node caused
		name, before := fmt.Sprint("lone-", i), len(w.Sandbox.Cloud.EC2.Instances())
		w.create(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {containers: [{name: app, image: none, resources: {requests: {cpu: 30}}}]}}", name))
		launched := w.until((*state).AllRunning).Launched[before].Launched
		at, _ := refused.Load(name)
		waits = append(waits, launched.Sub(at.(time.Time)))
	}
	slices.Sort(waits)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(waits[len(waits)/2].Seconds(), "median-s")
	b.ReportMetric(slices.Max(waits).Seconds(), "worst-s")
}
