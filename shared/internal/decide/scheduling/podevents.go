package scheduling

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// lastPodEventKey is the annotation in which a Node keeps its LastPodEvent for those who did not see it.
const lastPodEventKey = "fleetwright/last-pod-event"

// LastPodEvent returns when a pod other than a DaemonSet's was last bound to the Node or began to end.
// Of pods that had gone before the cluster was first read, it knows only what was recorded.
func (n *Node) LastPodEvent() time.Time { return later(n.residents.lastEvent, n.recordedPodEvent()) }

// UnrecordedPodEvents returns by how much LastPodEvent would go back if the cluster were read anew.
func (n *Node) UnrecordedPodEvents() time.Duration {
	known := n.recordedPodEvent()
	for _, p := range n.residents.pods {
		if !p.IsDaemon() && p.nomination() == "" {
			known = later(known, lastEvent(p.Pod))
		}
	}
	return n.LastPodEvent().Sub(known)
}

// RecordLastPodEvent returns an edit of the Node that records it.
func (n *Node) RecordLastPodEvent() func(*corev1.Node) {
	at := n.LastPodEvent().UTC().Format(time.RFC3339)
	return func(node *corev1.Node) { metav1.SetMetaDataAnnotation(&node.ObjectMeta, lastPodEventKey, at) }
}

func (n *Node) recordedPodEvent() time.Time {
	at, _ := time.Parse(time.RFC3339, n.Annotations[lastPodEventKey]) // zero if there is none
	return at
}

func later(x, y time.Time) time.Time {
	if x.After(y) {
		return x
	}
	return y
}
