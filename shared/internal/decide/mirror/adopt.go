package mirror

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/drift"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/decide/registration"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/model/specdiff"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Machine is all that the cluster and EC2 say of a machine that has a NodeClaim, and no claim in the table.
type Machine struct {
	Object *karpenter.NodeClaim
	// Instance is zero if EC2 does not show it, and Node nil if it has none.
	Instance compute.Ownership
	Node     *corev1.Node
}

// hiddenFor is how long EC2 can hide a new instance.
const hiddenFor = 10 * time.Minute

// IsGone reports whether the machine has ended. One whose Node has come and gone is not too new for EC2 to show.
func (m Machine) IsGone(now time.Time) bool {
	lostNode := m.Node == nil && m.Object.Status.Conditions.IsTrue(karpenter.Registered)
	return m.Instance.State.IsLeaving() || m.IsHidden() && (lostNode || now.Sub(m.Object.CreationTimestamp.Time) > hiddenFor)
}

// IsHidden reports whether EC2 does not show the machine.
func (m Machine) IsHidden() bool { return m.Instance.ID == "" }

// Pool names the machine's pool.
func (m Machine) Pool() string { return PoolOf(m.Object) }

// WhyNotAdoptable says why a machine that EC2 shows is not ours to take, or returns "".
func (m Machine) WhyNotAdoptable(s *state.Snapshot, deployment string) string {
	switch class := m.Object.Spec.NodeClassRef.Name; {
	case !m.Instance.Karpenter:
		return fmt.Sprintf("instance %s lacks the tags that Karpenter gives this cluster's machines", m.Instance.ID)
	case cmp.Or(m.Instance.Deployment, deployment) != deployment:
		return fmt.Sprintf("instance %s belongs to deployment %q", m.Instance.ID, m.Instance.Deployment)
	case !s.PoolRecord(m.Pool()).FromCluster() && !m.movesIn(s):
		return fmt.Sprintf("its NodePool %q is missing or refused", m.Pool())
	case s.Class(class) == nil:
		return fmt.Sprintf("its EC2NodeClass %q is missing or refused", class)
	}
	return ""
}

// movesIn reports whether the machine's pool is an applied one, which the cluster's takes the place of once the other pools are served.
func (m Machine) movesIn(s *state.Snapshot) bool {
	return s.Takeover().Phase == state.Checking && s.Pool(m.Pool()) != nil
}

// Adopter makes claims for Karpenter's machines. It is for one transaction.
type Adopter struct {
	Txn       *state.Txn
	Cluster   *karpenter.Cluster
	Appraiser *provisioning.Appraiser
	Hasher    specdiff.Hasher
	// ClusterName is the deployment's.
	ClusterName string
}

// ClaimOf returns the claim of an adoptable machine, as if its pool and class had launched it as they are now. Karpenter's verdict on its drift is kept.
func (a Adopter) ClaimOf(m Machine) *state.NodeClaim {
	o, tx := m.Object, a.Txn
	pool, class := tx.Pool(m.Pool()), tx.Class(o.Spec.NodeClassRef.Name)
	c := &state.NodeClaim{
		ID: m.Instance.ID, Phase: api.ClaimBooting, Subnet: m.Instance.Subnet, PrivateIP: m.Instance.PrivateIP,
		Size: state.Size(resources.Of(o.Status.Capacity), 0), Allocatable: resources.Of(o.Status.Allocatable), Extended: resources.ExtendedOf(o.Status.Allocatable),
		Launched: o.CreationTimestamp.UTC(), NextDescribeAt: tx.Now, Mirror: state.Mirror{UID: string(o.UID)},
		ClaimTemplate: state.ClaimTemplate{
			Owner: state.OwnedByPods, Launch: string(o.UID), Pool: pool.Name, Config: tx.ConfigVersionOf(pool),
			ClassRevision: class.Revision(), ClassHash: class.Hash, PoolHash: pool.Hash, Tagged: class.Generation,
			Labels: labelsOf(m), Annotations: pool.Spec.Template.Metadata.Annotations,
			SecurityGroups: class.SecurityGroupIDs(), Profile: o.Annotations[karpenter.AnnotationProfile],
			Spec: api.NodeClaimSpec{
				NodeClassRef: o.Spec.NodeClassRef, Taints: o.Spec.Taints, StartupTaints: o.Spec.StartupTaints,
				ExpireAfter: o.Spec.ExpireAfter, TerminationGracePeriod: o.Spec.TerminationGracePeriod, ReadyTimeout: joinTimeout,
			},
		},
	}
	if pool.Static() {
		c.Owner = state.OwnedByStaticPool
	}
	if m.Instance.State == compute.Running {
		c.Running, c.NextDescribeAt = c.Launched, time.Time{}
	}
	if n := m.Node; n != nil && !registration.AwaitsRegistration(n) {
		// Pods may be at work there, and Karpenter gives a Node that has registered all the time it needs.
		c.Phase, c.Ready, c.Annotations = api.ClaimReady, c.Launched, nil
		c.Node = state.NodeStatus{Cluster: a.ClusterName, Name: n.Name, UID: string(n.UID), Opened: c.Launched}
		if registration.IsInitialized(n) {
			c.Node.Initialized = cmp.Or(o.Status.Conditions.Get(karpenter.Initialized).LastTransitionTime, c.Launched)
		}
	}
	a.Appraiser.Complete(c)
	c.PriorDrift = a.priorDrift(o, pool, class)
	if c.Drift = drift.NewDetector(tx.Snapshot, pool, a.Hasher).Drift(c); c.Drift.Reason != "" {
		c.Drift.Since = tx.Now
	}
	return c
}

func labelsOf(m Machine) requirement.Labels {
	labels := requirement.Labels{requirement.CapacityType: string(compute.OnDemand)}
	if m.Instance.Spot {
		labels[requirement.CapacityType] = string(compute.Spot)
	}
	maps.Copy(labels, m.Object.Labels)
	labels[api.LabelNodePool], labels[api.LabelImageID] = m.Pool(), cmp.Or(m.Object.Status.ImageID, m.Instance.Image)
	labels[requirement.InstanceType], labels[requirement.Zone] = m.Instance.InstanceType, m.Instance.Zone
	return labels
}

// recomputed are the reasons for drift that follow from what a machine shows of itself.
var recomputed = []string{"RequirementsDrifted", "AMIDrift", "SubnetDrift", "CapacityReservationDrift"}

// priorDrift returns the reason for a drift that only Karpenter could see, since it alone knew the specs that the machine was launched from.
func (a Adopter) priorDrift(o *karpenter.NodeClaim, pool *state.Pool, class *state.Class) string {
	switch shown := o.Status.Conditions.Get(api.Drifted); {
	case poolHash.differs(o, a.Cluster.Find(api.KindNodePool, pool.Name), pool.Hash):
		return "NodePoolDrifted"
	case classHash.differs(o, a.Cluster.Find(api.KindNodeClass, class.Name), class.Hash):
		return "NodeClassDrift"
	case shown.Status == api.True && !slices.Contains(recomputed, shown.Reason):
		return cmp.Or(shown.Reason, api.Drifted)
	}
	return ""
}

// differs compares a claim's hash with the current one of the same version, be that ours or Karpenter's.
func (k hashKeys) differs(o *karpenter.NodeClaim, source *karpenter.Object, ours state.Hash) bool {
	version, value := o.Annotations[k.version], o.Annotations[k.value]
	if version == hashVersion(ours) {
		return value != ours.Value
	}
	return source != nil && version != "" && version == source.Annotations[k.version] && value != source.Annotations[k.value]
}
