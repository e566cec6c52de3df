package karpenter

import (
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

// LeaseDuration is how long we may be silent before Karpenter takes the cluster back.
const LeaseDuration = 15 * time.Minute

// Annotations whose value is a Holder.
const (
	// AnnotationTakeover and AnnotationHandback, on the Lease, ask that deployment to act. It removes the first once it serves or has given up, and the second once it has begun.
	AnnotationTakeover = "fleetwright/takeover"
	AnnotationHandback = "fleetwright/handback"
	// AnnotationWatch, on the namespace kube-system, has that deployment's watcher follow Karpenter's objects.
	// It is there because the watcher can read neither the table nor, before a takeover, the Lease.
	AnnotationWatch = "fleetwright/watch-nodepools"
)

const holderPrefix = "fleetwright/"

// Holder is a deployment's identity in the Lease.
func Holder(d deployment.Deployment) string { return holderPrefix + d.Region + "/" + d.Name }

// IsDeployment reports whether a holder is a deployment, and not a Karpenter.
func IsDeployment(holder string) bool { return strings.HasPrefix(holder, holderPrefix) }

// HolderOf returns whom a Lease names, even if it has lapsed. The Lease may be nil.
func HolderOf(l *coordinationv1.Lease) string {
	if l == nil || l.Spec.HolderIdentity == nil {
		return ""
	}
	return *l.Spec.HolderIdentity
}

// clockSkew is how far a holder's clock may be behind ours.
const clockSkew = time.Minute

// IsLed reports whether the holder of a Lease may still be at work.
func IsLed(l *coordinationv1.Lease, now time.Time) bool {
	return HolderOf(l) != "" && l.Spec.RenewTime != nil && l.Spec.LeaseDurationSeconds != nil &&
		now.Before(l.Spec.RenewTime.Add(time.Duration(*l.Spec.LeaseDurationSeconds)*time.Second+clockSkew))
}

// Hold takes or renews a Lease.
func Hold(l *coordinationv1.Lease, holder string, now time.Time) {
	at := metav1.NewMicroTime(now)
	if HolderOf(l) != holder {
		transitions := int32(1)
		if l.Spec.LeaseTransitions != nil {
			transitions += *l.Spec.LeaseTransitions
		}
		l.Spec.HolderIdentity, l.Spec.AcquireTime, l.Spec.LeaseTransitions = &holder, &at, &transitions
	}
	l.Spec.RenewTime, l.Spec.LeaseDurationSeconds = &at, new(int32(LeaseDuration/time.Second))
}

// Release lets the next candidate lead at once, as Karpenter does when it stops.
func Release(l *coordinationv1.Lease) {
	l.Spec.HolderIdentity, l.Spec.LeaseDurationSeconds = new(""), new(int32(1))
}
