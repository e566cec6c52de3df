package state

import (
	"cmp"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/model/runnerlabel"
)

// NodeClaim is one machine, from its launch until EC2 has terminated it.
type NodeClaim struct {
	Versioned
	ID string `json:"id"`
	// Request is set while a request owns the machine. LaunchedFor is what it was at first, if the owner has changed.
	Request     string         `json:"request,omitempty"`
	LaunchedFor *string        `json:"launchedFor,omitempty"`
	Phase       api.ClaimPhase `json:"phase"`
	ClaimTemplate
	Template string           `json:"template,omitempty"`
	Subnet   string           `json:"subnet"`
	Size     resources.Vector `json:"size"`
	// Allocatable is what Size leaves for work, and Extended what the machine has besides.
	Allocatable resources.Vector   `json:"allocatable"`
	Extended    resources.Extended `json:"extended,omitempty"`
	PrivateIP   string             `json:"privateIP,omitempty"`

	Launched time.Time `json:"launched"`
	Running  time.Time `json:"running,omitzero"`
	Ready    time.Time `json:"ready,omitzero"`
	// Busy is set once a runner's machine has signalled that it has its job.
	Busy bool `json:"busy,omitempty"`
	// Adopted is when a standby machine got its owner.
	Adopted time.Time `json:"adopted,omitzero"`
	// TakenOver is when a machine that Karpenter launched became ours.
	TakenOver time.Time `json:"takenOver,omitzero"`
	// ProbationEnd, if set, is when the machine has run for long enough to count as a good boot.
	ProbationEnd time.Time `json:"probationEnd,omitzero"`
	// NextDescribeAt is when to ask EC2, in case its event is lost. Missed counts answers without the machine.
	NextDescribeAt time.Time `json:"lookAt,omitzero"`
	NotFoundCount  int       `json:"missed,omitempty"`

	// Node is set once the machine has joined the cluster of a deployment with pods on.
	Node NodeStatus `json:"node,omitzero"`
	// Mirror is set for a machine of a pool that comes from the cluster.
	Mirror Mirror `json:"mirror,omitzero"`
	// Impaired is since when the machine has failed EC2's status checks.
	Impaired    time.Time   `json:"impaired,omitzero"`
	Maintenance Maintenance `json:"maintenance,omitzero"`

	Billing Billing `json:"billing,omitzero"`
	// Extras is what the machine cost besides its list price, at launch.
	Extras price.Extras[int64] `json:"extras,omitzero"`

	Drift Drift `json:"drift,omitzero"`
	// PriorDrift is the reason for which Karpenter found the machine drifted, if we could not. It is never cleared.
	PriorDrift string `json:"priorDrift,omitempty"`
	// Expired marks a pool's machine that has outlived expireAfter.
	Expired    bool `json:"expired,omitempty"`
	Rebalanced bool `json:"rebalanced,omitempty"`
	// Termination is set from the phase Draining on.
	Termination *Termination `json:"ending,omitempty"`
}

// ClaimTemplate is what the machines of one launch have in common.
type ClaimTemplate struct {
	Owner         OwnerKind     `json:"owner,omitempty"`
	Launch        string        `json:"launch"`
	Pool          string        `json:"pool"`
	Config        ConfigVersion `json:"basis"`
	ClassRevision RevisionID    `json:"classRevision"`
	ClassHash     Hash          `json:"classHash"`
	PoolHash      Hash          `json:"poolHash"`

	Spec        api.NodeClaimSpec  `json:"spec"`
	Labels      requirement.Labels `json:"labels"`
	Annotations map[string]string  `json:"annotations,omitempty"`
	// Workloads counts what each machine was launched for: replicas by workload or, for pods, by shape.
	Workloads map[string]int `json:"workloads,omitempty"`
	// StandbyNeed is the spec.standby.resources that a standby machine was launched for.
	StandbyNeed resources.Vector `json:"standbyNeed,omitzero"`
	// StandbyFor is the runner's machine that a standby was launched as, in a pool that a profile names.
	StandbyFor runnerlabel.Machine `json:"standbyFor,omitzero"`
	// Order is the UID of the NodeClaim that the machine was launched for, if that was made by hand.
	Order string `json:"order,omitempty"`
	// Move names the move that the machine is a replacement in.
	Move string `json:"move,omitempty"`

	// What the class resolved to at launch. Drift compares these, and not what others did to the instance since.
	SecurityGroups []string            `json:"securityGroups,omitempty"`
	Profile        string              `json:"profile,omitempty"`
	OwnTemplate    *api.LaunchTemplate `json:"ownTemplate,omitempty"`

	// Tagged is the class generation whose tags the machine has. RequestTags are keys that win over them.
	Tagged      int64    `json:"tagged"`
	RequestTags []string `json:"requestTags,omitempty"`
}

// Class names the class that the machine was launched from.
func (o *ClaimTemplate) Class() string { return o.Spec.NodeClassRef.Name }

// Drift says how a machine differs from what its pool would launch now.
type Drift struct {
	Reason  string    `json:"reason"`
	Fields  []string  `json:"fields"`
	Message string    `json:"message"`
	Since   time.Time `json:"since"`
}

// Same reports whether two drifts have the same cause.
func (d Drift) Same(o Drift) bool { return d.Reason == o.Reason && d.Message == o.Message }

// Zone returns the machine's availability zone.
func (c *NodeClaim) Zone() string { return c.Labels[requirement.Zone] }

// Active reports whether the machine is not being ended.
func (c *NodeClaim) Active() bool {
	return c.Phase != api.ClaimDraining && c.Phase != api.ClaimTerminating
}

// IsReady reports whether the machine has booted.
func (c *NodeClaim) IsReady() bool { return !c.Ready.IsZero() }

// Drifted reports whether the machine has drifted or expired.
func (c *NodeClaim) Drifted() bool { return c.Drift.Reason != "" || c.Expired }

// Terminating reports whether the machine is to be terminated now.
func (c *NodeClaim) Terminating() bool { return c.Phase == api.ClaimTerminating }

// Expiring reports whether the machine must go soon, whatever runs there.
func (c *NodeClaim) Expiring() bool { return c.Expired || c.Maintenance.Imminent }

// NeedsDescribe reports whether it is time to ask EC2 about the machine.
func (c *NodeClaim) NeedsDescribe(now time.Time) bool {
	return reached(c.NextDescribeAt, now) || c.Terminating()
}

// IsDue reports whether one of the machine's times has come.
func (c *NodeClaim) IsDue(now time.Time) bool { return reached(c.Due(now), now) }

func (c *NodeClaim) readyBy() time.Time {
	if c.IsReady() {
		return never
	}
	return after(c.Launched, c.Spec.ReadyTimeout.Value())
}

// MissedReadyTimeout reports whether the machine should have been ready by a time, and is not.
func (c *NodeClaim) MissedReadyTimeout(now time.Time) bool { return reached(c.readyBy(), now) }

func (c *NodeClaim) expiry() time.Time {
	if c.Expired {
		return never
	}
	return c.ExpiresAt()
}

// ExpiresAt is zero without expireAfter. Time on standby does not count, or a machine could expire just after its owner got it.
func (c *NodeClaim) ExpiresAt() time.Time {
	return after(cmp.Or(c.Adopted, c.Launched), c.Spec.ExpireAfter.Value())
}

// Due implements Scheduled.
func (c *NodeClaim) Due(now time.Time) time.Time {
	switch {
	case c.Terminating():
		// The invocation that marked it calls TerminateInstances. Check again in case that crashed, or EC2's event is lost.
		return now.Add(90 * time.Second)
	case !c.Active():
		return earliest(c.Termination.terminateAt(), c.maintenanceCutsDrainAt(), c.NextDescribeAt)
	default:
		return earliest(c.NextDescribeAt, c.readyBy(), c.ProbationEnd, c.expiry(), c.Maintenance.next())
	}
}

func (c *NodeClaim) counts() ClaimCounts {
	t := ClaimCounts{Machines: 1, Used: c.Size}
	if c.Active() {
		t.Active = 1
		if c.IsReady() {
			t.Ready = 1
		}
		if c.Drifted() {
			t.Drifted = 1
		}
	}
	return t
}

// InstanceIndex finds a claim from its instance id. Before there is a claim it keeps
// early Signals, so a Signal and the claim's creation cannot pass each other.
type InstanceIndex struct {
	Versioned
	ID      string        `json:"id"`
	Pool    string        `json:"pool,omitempty"`
	Request string        `json:"request,omitempty"`
	Early   []EarlySignal `json:"early,omitempty"`
	Until   time.Time     `json:"until,omitzero"`
	// HandedBack is set for a machine that has lost its claim and goes on running, so that it is not taken for an orphan.
	HandedBack bool `json:"handedBack,omitempty"`
}

// EarlySignal is a Signal for a machine that has no claim yet.
type EarlySignal struct {
	State   api.SignalState `json:"state"`
	Message string          `json:"message,omitempty"`
	// RequestsOnly is set when the sender may not reach a static pool's machines.
	RequestsOnly bool `json:"requestsOnly,omitempty"`
}

// Expires implements Expiring.
func (l *InstanceIndex) Expires() time.Time { return l.Until }

// ClaimLookup is all that the table knows about an instance id.
type ClaimLookup struct {
	Index *InstanceIndex
	// Claim is nil for an instance that is not ours, not yet recorded, or gone.
	Claim *NodeClaim
}

// IsPartial reports whether the claim is being made or removed. It is written together with its index entry,
// but the items of a transaction can become visible one at a time.
func (m ClaimLookup) IsPartial() bool { return m.Claim == nil && m.Index.Pool != "" }

// DriftedSince returns when a drifted machine drifted or expired.
func (c *NodeClaim) DriftedSince() time.Time {
	if c.Expired {
		return earliest(c.Drift.Since, c.ExpiresAt())
	}
	return c.Drift.Since
}
