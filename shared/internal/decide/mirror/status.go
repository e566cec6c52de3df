package mirror

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/condition"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/state/view"
)

// SetMetadata gives an object its hash, and a class its finalizer for as long as the table has it.
func SetMetadata(s *state.Snapshot, cluster *karpenter.Cluster, o *karpenter.Object) {
	stored, kind := s.ObjectRecord(o.Ref()), o.Ref().Kind
	switch {
	case kind == api.KindNodePool && stored.FromCluster():
		poolHash.set(&o.ObjectMeta, stored.Hash)
	case kind != api.KindNodeClass:
	case o.DeletionTimestamp == nil && stored.FromCluster():
		classHash.set(&o.ObjectMeta, stored.Hash)
		o.Finalizers = with(o.Finalizers, karpenter.ClassFinalizer)
	case o.DeletionTimestamp != nil && (!stored.FromCluster() || !cluster.Defines(kind)):
		o.Finalizers = without(o.Finalizers, karpenter.ClassFinalizer)
	}
}

// hashKeys are the annotations that hold a hash.
type hashKeys struct{ value, version string }

var (
	poolHash  = hashKeys{api.AnnotationNodePoolHash, api.AnnotationNodePoolHashVersion}
	classHash = hashKeys{api.AnnotationNodeClassHash, api.AnnotationNodeClassHashVersion}
)

// hashVersion is one that Karpenter never uses. It then computes its own hashes afresh, and finds no drift in ours.
func hashVersion(h state.Hash) string { return hashVersionPrefix + strconv.Itoa(h.Version) }

const hashVersionPrefix = "fleetwright-"

// IsHashedByKarpenter reports whether a pool or a class has a hash that we did not write.
func IsHashedByKarpenter(cluster *karpenter.Cluster) bool {
	return slices.ContainsFunc(cluster.Objects, func(o *karpenter.Object) bool {
		version := cmp.Or(o.Annotations[poolHash.version], o.Annotations[classHash.version])
		return version != "" && !strings.HasPrefix(version, hashVersionPrefix)
	})
}

func (k hashKeys) set(meta *metav1.ObjectMeta, h state.Hash) {
	metav1.SetMetaDataAnnotation(meta, k.value, h.Value)
	metav1.SetMetaDataAnnotation(meta, k.version, hashVersion(h))
}

// SetStatus shows on an object what the table has of it. A refusal, if there is one, makes it not Ready.
func SetStatus(tx *state.Txn, o *karpenter.Object, refusal state.Reason) {
	var conditions api.Conditions
	served := tx.ObjectRecord(o.Ref()).FromCluster()
	switch kind := o.Ref().Kind; {
	case !served:
	case kind == api.KindNodePool:
		status := view.Pool(tx.Snapshot, tx.Pool(o.Name)).Status
		conditions, o.Status.PoolStatus = status.Conditions, poolStatus(status)
	case kind == api.KindNodeClass:
		class := view.Class(tx.Class(o.Name))
		// Karpenter launches with the profile that it finds here, so one that we made and will delete is never shown.
		profile := cmp.Or(class.Spec.InstanceProfile, o.Status.InstanceProfile)
		conditions, o.Status.ClassStatus = class.Status.Conditions, classStatus(class.Status, profile)
	case kind == api.KindNodeOverlay:
		conditions = view.Overlay(tx.Snapshot, tx.OverlayRecord(o.Name)).Status.Conditions
	}
	if refusal.Code != "" {
		if served {
			refusal.Message += "\nthe last version that was accepted goes on serving"
		}
		for _, conditionType := range []string{api.ValidationSucceeded, api.Ready} {
			conditions = append(condition.Without(conditions, conditionType), condition.False(conditionType, refusal.Code, refusal.Message))
		}
	}
	o.Status.Conditions = forCluster(conditions, o.Status.Conditions, o.Generation, tx.Now)
}

func poolStatus(s api.NodePoolStatus) karpenter.PoolStatus {
	status := karpenter.PoolStatus{Resources: api.Resources{}, Nodes: &s.Nodes, NodeClassObservedGeneration: s.NodeClassObservedGeneration}
	for _, always := range []string{"cpu", "memory", "pods", "ephemeral-storage", "nodes"} {
		status.Resources[always] = "0"
	}
	for name, amount := range s.Resources {
		if name != "hourlyPrice" { // Karpenter would take it for a resource
			status.Resources[name] = amount
		}
	}
	return status
}

func classStatus(s api.NodeClassStatus, profile string) karpenter.ClassStatus {
	status := karpenter.ClassStatus{SecurityGroups: s.SecurityGroups, InstanceProfile: profile}
	for _, n := range s.Subnets {
		status.Subnets = append(status.Subnets, karpenter.Subnet{ID: n.ID, Zone: n.Zone, ZoneID: n.ZoneID})
	}
	for _, image := range s.AMIs {
		requirements := append([]api.Requirement{}, image.Requirements...) // the CRD refuses null
		status.AMIs = append(status.AMIs, karpenter.AMI{ID: image.ID, Name: image.Name, Deprecated: image.Deprecated, Requirements: requirements})
	}
	for _, r := range s.CapacityReservations {
		status.CapacityReservations = append(status.CapacityReservations, karpenter.Reservation{
			ID: r.ID, AvailabilityZone: r.AvailabilityZone, InstanceType: r.InstanceType, InstanceMatchCriteria: r.InstanceMatchCriteria, OwnerID: r.OwnerID,
			EndTime: metav1.NewTime(r.EndTime), ReservationType: r.ReservationType, Interruptible: r.Interruptible, State: r.State,
		})
	}
	return status
}

// notInReason matches what the CRDs refuse in a reason, such as the dot in EC2's codes.
var notInReason = regexp.MustCompile(`^[^A-Za-z]+|[^A-Za-z0-9_]+`)

// forCluster returns conditions as the CRDs take them. One whose status is as before keeps its transition time.
func forCluster(conditions, before api.Conditions, generation int64, now time.Time) (shown api.Conditions) {
	for _, c := range conditions {
		if old := before.Get(c.Type); old.Status == c.Status && !old.LastTransitionTime.IsZero() {
			c.LastTransitionTime = old.LastTransitionTime
		} else {
			c.LastTransitionTime = cmp.Or(c.LastTransitionTime, now).UTC().Truncate(time.Second)
		}
		c.Reason, c.Message = cmp.Or(notInReason.ReplaceAllString(c.Reason, ""), c.Type), fmt.Sprintf("%.4000s", c.Message)
		c.ObservedGeneration = generation
		shown = append(shown, c)
	}
	return shown
}

func with(finalizers []string, name string) []string {
	if slices.Contains(finalizers, name) {
		return finalizers
	}
	return append(finalizers, name)
}

func without(finalizers []string, name string) []string {
	return slices.DeleteFunc(finalizers, func(f string) bool { return f == name })
}
