package command

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
	"github.com/fleetwright/fleetwright/shared/internal/model/condition"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// object is one thing of any kind, ready to print.
type object struct {
	// value is what JSON and YAML show.
	value any
	meta  api.ObjectMeta
	// row goes under its kind's heading.
	row []string
}

// trouble returns the condition that best says what holds an object back. It has no reason if nothing does.
func trouble(meta api.ObjectMeta, cs api.Conditions) api.Condition {
	switch {
	case cs.IsTrue(api.Terminating):
		return cs.Get(api.Terminating)
	case cs.IsTrue(api.Draining):
		return cs.Get(api.Draining)
	case !meta.DeletionTimestamp.IsZero():
		return api.Condition{Reason: api.Terminating, Message: "it is being deleted"}
	case !cs.IsTrue(api.Ready):
		return condition.Cause(cs)
	case cs.Get(api.NodeRegistrationHealthy).Status == api.False:
		return cs.Get(api.NodeRegistrationHealthy)
	case cs.Get(api.Progressing).Status == api.False:
		return cs.Get(api.Progressing)
	case cs.Get(api.WithinBudget).Status == api.False:
		return cs.Get(api.WithinBudget)
	case cs.Get(api.StandbyFilled).Status == api.False:
		return cs.Get(api.StandbyFilled)
	case cs.IsTrue(api.MaintenanceScheduled):
		return cs.Get(api.MaintenanceScheduled)
	case cs.IsTrue(api.Drifted):
		return cs.Get(api.Drifted)
	}
	return api.Condition{}
}

func classObject(c *api.EC2NodeClass) object {
	cs := c.Status.Conditions
	return object{c, c.Metadata, []string{
		c.Metadata.Name, string(cs.Get(api.Ready).Status), trouble(c.Metadata, cs).Reason, string(amifamily.Of(&c.Spec)),
		strconv.Itoa(len(c.Status.Subnets)), strconv.Itoa(len(c.Status.AMIs)), age(c.Metadata.CreationTimestamp),
	}}
}

func poolObject(p *api.NodePool) object {
	cs, used, nodes := p.Status.Conditions, resources.Of(p.Status.Resources), readyOf(p.Status.ReadyNodes, p.Status.Nodes, p.Spec.Replicas)
	return object{p, p.Metadata, []string{
		p.Metadata.Name, string(cs.Get(api.Ready).Status), trouble(p.Metadata, cs).Reason, p.Spec.Template.Spec.NodeClassRef.Name, nodes,
		cores(used), gibibytes(used), dollars(api.Price(used[resources.HourlyPrice])), age(p.Metadata.CreationTimestamp),
	}}
}

func requestObject(r *api.CapacityRequest) object {
	var wanted *int
	if r.Spec.Count > 0 {
		wanted = &r.Spec.Count
	}
	nodes := readyOf(r.Status.ReadyNodes, len(r.Status.Nodes), wanted)
	pools := cmp.Or(r.Spec.NodePool, strings.Join(r.Status.NodePools, ","))
	return object{r, r.Metadata, []string{
		r.Metadata.Name, string(r.Status.Phase), r.Status.Reason, pools, nodes, dollars(r.Status.HourlyPrice), age(r.Metadata.CreationTimestamp),
	}}
}

func claimObject(c *api.NodeClaim) object {
	cs, labels := c.Status.Conditions, c.Metadata.Labels
	status := cmp.Or(cs.Get(api.Ready).Reason, api.Ready)
	if cs.IsTrue(api.Draining) {
		status = api.Draining
	}
	if labels[api.LabelStandby] != "" {
		status += ",Standby"
	}
	if cs.IsTrue(api.Drifted) {
		status += "," + api.Drifted
	}
	return object{c, c.Metadata, []string{
		c.Metadata.Name, status, labels[requirement.InstanceType], labels[requirement.CapacityType], labels[requirement.Zone],
		labels[api.LabelNodePool], labels[api.LabelRequest], dollars(c.Status.HourlyPrice), age(c.Metadata.CreationTimestamp),
	}}
}

// readyOf shows ready machines over those wanted, as kubectl does. With no set number, it is over those that exist.
func readyOf(ready, existing int, wanted *int) string {
	switch {
	case wanted != nil:
		return fmt.Sprintf("%d/%d", ready, *wanted)
	case ready < existing:
		return fmt.Sprintf("%d/%d", ready, existing)
	}
	return strconv.Itoa(ready)
}

func cores(v resources.Vector) string {
	return strconv.FormatFloat(float64(v[resources.CPU])/1000, 'f', -1, 64)
}

func gibibytes(v resources.Vector) string {
	return strconv.FormatFloat(float64(v[resources.Memory]*10>>30)/10, 'f', -1, 64) + "Gi"
}
