package scheduling

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
)

// DoNotDisrupt is Karpenter's annotation: "true", or on a pod also a duration from its start.
const DoNotDisrupt = "karpenter.sh/do-not-disrupt"

// TaintDisrupted is Karpenter's taint for a Node that is about to be drained.
const TaintDisrupted = "karpenter.sh/disrupted"

// Protection reports whether a pod may not be evicted now and, if it is known, until when.
func Protection(p *corev1.Pod, now time.Time) (protected bool, until time.Time) {
	value := p.Annotations[DoNotDisrupt]
	span := api.Duration(value).Value()
	if span <= 0 || p.Status.StartTime == nil {
		return value == "true" || span > 0, time.Time{}
	}
	until = p.Status.StartTime.Add(span)
	return now.Before(until), until
}
