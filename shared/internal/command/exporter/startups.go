package exporter

import (
	"cmp"
	"maps"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// startups times pods until they are first ready. It outlasts the view, so a pod that is listed again is not counted again.
type startups struct {
	// since is when the exporter began. Pods that were ready before it are in the window, but not in the count and the sum.
	since   time.Time
	window  window
	count   uint64
	seconds float64
	// timed is false for a pod that has been seen starting, and true once it has been ready.
	timed map[types.UID]bool
}

func readySince(p *corev1.Pod) time.Time {
	for _, c := range p.Status.Conditions {
		if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue {
			return cmp.Or(c.LastTransitionTime.Time, p.CreationTimestamp.Time)
		}
	}
	return time.Time{}
}

func (s *startups) note(p *corev1.Pod) {
	timed, starting := s.timed[p.UID]
	// An older pod that turns ready may only have recovered, unless it was seen Pending.
	if timed || !starting && p.Status.Phase != corev1.PodPending && s.since.Sub(p.CreationTimestamp.Time) > windowSpan {
		return
	}
	ready := readySince(p)
	if s.timed[p.UID] = !ready.IsZero(); ready.IsZero() {
		return
	}
	took := max(ready.Sub(p.CreationTimestamp.Time), 0)
	s.window = append(s.window, observation{ready, took})
	if !ready.Before(s.since.Truncate(time.Second)) {
		s.count++
		s.seconds += took.Seconds()
	}
}

// summary also forgets the pods that have gone.
func (s *startups) summary(c *cluster, now time.Time) prometheus.Metric {
	present := make(map[types.UID]bool, len(c.pods))
	for _, p := range c.pods {
		present[p.uid] = true
	}
	maps.DeleteFunc(s.timed, func(uid types.UID, _ bool) bool { return !present[uid] })
	s.window = s.window.recent(now)
	return prometheus.MustNewConstSummary(podStartups, s.count, s.seconds, s.window.quantiles())
}
