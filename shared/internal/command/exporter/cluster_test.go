package exporter

import (
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/api"
)

var began = time.Date(2027, time.January, 1, 12, 0, 0, 0, time.UTC)

// podAt returns a pod that was created and turned ready some minutes after the exporter began.
func podAt(phase corev1.PodPhase, created int, ready ...int) *corev1.Pod {
	at := func(minutes int) metav1.Time { return metav1.NewTime(began.Add(time.Duration(minutes) * time.Minute)) }
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "a", CreationTimestamp: at(created)}, Status: corev1.PodStatus{Phase: phase}}
	for _, minutes := range ready {
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: at(minutes)}}
	}
	return p
}

func TestAPodIsTimedOnce(t *testing.T) {
	const pending, running = corev1.PodPending, corev1.PodRunning
	for _, c := range []struct {
		name             string
		seen             []*corev1.Pod
		counted, windows int
	}{
		{"it is listed again", []*corev1.Pod{podAt(running, 1, 2), podAt(running, 1, 2)}, 1, 1},
		{"it fails its probe and recovers", []*corev1.Pod{podAt(running, 1, 2), podAt(running, 1), podAt(running, 1, 5)}, 1, 1},
		{"an old pod recovers", []*corev1.Pod{podAt(running, -600), podAt(running, -600, 1)}, 0, 0},
		{"an old pod gets its Node at last", []*corev1.Pod{podAt(pending, -600), podAt(running, -600), podAt(running, -600, 1)}, 1, 1},
		{"the exporter before this one has counted it", []*corev1.Pod{podAt(running, -3, -2)}, 0, 1},
	} {
		s := startups{since: began, timed: map[types.UID]bool{}}
		for _, p := range c.seen {
			s.note(p)
		}
		if int(s.count) != c.counted || len(s.window) != c.windows {
			t.Errorf("%s: it is counted %d times, and is in the window %d times", c.name, s.count, len(s.window))
		}
	}
}

func TestQuantilesAreOfRecentDurations(t *testing.T) {
	w := window{{began.Add(-time.Hour), time.Hour}}
	for i := 100; i > 0; i-- {
		w = append(w, observation{began, time.Duration(i) * time.Second})
	}
	if got := fmt.Sprint(w.recent(began).quantiles()); got != "map[0:1 0.5:50 0.9:90 0.99:99 1:100]" {
		t.Error(got)
	}
}

// BenchmarkScrape is the part of a scrape that grows with the cluster, from the view to the text.
func BenchmarkScrape(b *testing.B) {
	size := corev1.ResourceList{"cpu": resource.MustParse("250m"), "memory": resource.MustParse("512Mi"), "ephemeral-storage": resource.MustParse("1Gi")}
	for _, nodes := range []int{10, 1000} {
		b.Run(fmt.Sprintf("%d Nodes of 30 pods", nodes), func(b *testing.B) {
			c := newCluster(&startups{since: began, timed: map[types.UID]bool{}})
			for i := range nodes * 30 {
				p, name := podAt(corev1.PodRunning, 1, 2), fmt.Sprintf("ip-10-0-%d.ec2.internal", i/30)
				p.Name, p.UID, p.Spec.NodeName = fmt.Sprint("web-7c9d8f6b5-", i), types.UID(fmt.Sprint(i)), name
				p.Spec.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: size, Limits: size}}}
				c.Set(p)
				c.Set(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{api.LabelNodePool: "default"}}, Status: corev1.NodeStatus{Allocatable: size}})
			}
			for b.Loop() {
				var s samples
				s.addCluster(c, began)
				families, err := s.families()
				if err != nil {
					b.Fatal(err)
				}
				for _, family := range families {
					if _, err := expfmt.MetricFamilyToText(io.Discard, family); err != nil {
						b.Fatal(err)
					}
				}
			}
		})
	}
}
