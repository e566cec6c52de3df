package surge

import (
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/decide/steering"
)

const (
	hashLabel = appsv1.DefaultDeploymentUniqueLabelKey

	releasedAtKey = "fleetwright/released-at"
	// failedKey holds when a pod was given back because its successor did not become ready.
	failedKey = "fleetwright/surge-failed"
	// retryAfter is how long such a pod is left alone. Each attempt may keep a machine idle for the Deployment's progress deadline.
	retryAfter = time.Hour
)

// MarkReleased returns the edit that takes a pod from its ReplicaSet. The write that removes the label also stores
// on the pod all that is needed to put it back, so no crash can part the two, and any worker can finish or undo the release.
func MarkReleased(now time.Time) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		replicaSet, _ := scheduling.ReplicaSetOf(p)
		metav1.SetMetaDataAnnotation(&p.ObjectMeta, api.AnnotationReleasedFrom, replicaSet)
		metav1.SetMetaDataAnnotation(&p.ObjectMeta, releasedAtKey, now.UTC().Format(time.RFC3339))
		delete(p.Annotations, failedKey)
		delete(p.Labels, hashLabel)
		steering.Unmark(p) // if it is given back, it is its successor that should go
	}
}

// MarkRestored undoes MarkReleased. The ReplicaSet adopts the pod again, and deletes the one that it then has too many.
func MarkRestored(p *corev1.Pod) {
	if scheduling.IsReleased(p) {
		_, hash := scheduling.ReplicaSetOf(p)
		metav1.SetMetaDataLabel(&p.ObjectMeta, hashLabel, hash)
	}
	delete(p.Annotations, api.AnnotationReleasedFrom)
	delete(p.Annotations, releasedAtKey)
	delete(p.Annotations, failedKey)
}

// IsLeftOver reports whether a pod was released before its Node's machine was launched. A machine that gets the address of one
// that has just gone takes over its Node's name, and so the pods that are still bound to that. No drain would finish their release.
func IsLeftOver(p *corev1.Pod, launched time.Time) bool {
	return scheduling.IsReleased(p) && p.DeletionTimestamp == nil && timeIn(p, releasedAtKey).Add(time.Second).Before(launched)
}

// MarkFailed returns MarkRestored for a pod whose successor did not become ready.
func MarkFailed(now time.Time) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		MarkRestored(p)
		metav1.SetMetaDataAnnotation(&p.ObjectMeta, failedKey, now.UTC().Format(time.RFC3339))
	}
}

// WhyFailed says why a pod is left alone after MarkFailed, or returns "".
func WhyFailed(p *corev1.Pod, now time.Time) string {
	if !hasFailed(p, now) {
		return ""
	}
	return fmt.Sprintf("pod %s/%s stays, as its successor did not become ready or its eviction was refused, and is tried again within an hour: "+
		"check its Deployment and its namespace's ResourceQuota, or annotate the pod with %s=false to have it evicted first", p.Namespace, p.Name, api.AnnotationSurge)
}

func hasFailed(p *corev1.Pod, now time.Time) bool {
	return now.Before(timeIn(p, failedKey).Add(retryAfter))
}

// timeIn returns the zero time for an annotation that is missing or malformed.
func timeIn(p *corev1.Pod, key string) time.Time {
	at, _ := time.Parse(time.RFC3339, p.Annotations[key])
	return at
}
