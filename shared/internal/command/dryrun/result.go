package dryrun

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/model/commitment"
)

// Result is what applying would do. Its JSON is the output of `fleetwright plan`, and a contract.
type Result struct {
	// HourlyPrice totals the Launches. The other two are the whole deployment's.
	HourlyPrice       api.Price `json:"hourlyPrice"`
	HourlyPriceBefore api.Price `json:"hourlyPriceBefore"`
	HourlyPriceAfter  api.Price `json:"hourlyPriceAfter"`
	// EffectiveHourlyPrice is what the Launches add to the bill, and PriceParts divides it. The others are list prices.
	EffectiveHourlyPrice api.Price  `json:"effectiveHourlyPrice"`
	PriceParts           PriceParts `json:"priceParts"`
	// Commitments says how much of each would be used afterwards.
	Commitments []commitment.Status `json:"commitments,omitempty"`
	// Pods counts those of the workloads that would get a machine, and PodsHourlyPrice is their part of HourlyPrice.
	Pods            int       `json:"pods,omitempty"`
	PodsHourlyPrice api.Price `json:"podsHourlyPrice,omitempty"`

	Objects  []Object `json:"objects"`
	Launches []Launch `json:"launches"`
	Waiting  []Wait   `json:"waiting"`
	// Unready lists the manifests' classes and pools that would not be ready, and the other pools of those classes.
	Unready []Wait `json:"unready"`

	// Drifted lists machines that would drift or drift further, and Cleared those that no longer would have.
	Drifted  []Machine `json:"drifted"`
	Cleared  []Machine `json:"cleared"`
	Retagged []Machine `json:"retagged"`
	// Replaced lists the machines that would be rolled or consolidated, and Ended those that would go for any other cause.
	Replaced []Machine `json:"replaced"`
	Ended    []Machine `json:"ended"`

	// PodsUnknown says why their pods could not be listed.
	PodsUnknown string `json:"podsUnknown,omitempty"`

	// podLaunches counts the Launches that are for workloads.
	podLaunches int
	// Adopted lists the standby machines that requests would take. Standby has an entry for each applied pool that keeps some.
	Adopted []Machine  `json:"adopted,omitempty"`
	Standby []IdleCost `json:"standby,omitempty"`
}

// Action is what would happen to an object.
type Action string

// The actions.
const (
	Create    Action = "create"
	Update    Action = "update"
	Delete    Action = "delete"
	Unchanged Action = "unchanged"
)

// Object is the effect of one manifest on what it names.
type Object struct {
	api.Ref
	Action Action   `json:"action"`
	Fields []Change `json:"fields,omitempty"`
	Note   string   `json:"note,omitempty"`
	// Ready is set for a class or pool that is applied, and Resolved for a class.
	Ready    *api.Condition       `json:"ready,omitempty"`
	Resolved *api.NodeClassStatus `json:"resolved,omitempty"`
}

// Change is one field's edit. User data shows neither value.
type Change struct {
	Field string `json:"field"`
	Old   string `json:"old,omitempty"`
	New   string `json:"new,omitempty"`
}

// Launch is a number of machines, as the cheapest offering of their call. EC2 may pick one of the Alternatives.
type Launch struct {
	Request      string `json:"request,omitempty"`
	NodePool     string `json:"nodePool"`
	InstanceType string `json:"instanceType"`
	CapacityType string `json:"capacityType"`
	Zone         string `json:"zone"`
	Count        int    `json:"count"`
	// HourlyPrice and Workloads are for each machine.
	HourlyPrice  api.Price      `json:"hourlyPrice"`
	Workloads    map[string]int `json:"workloads,omitempty"`
	Alternatives int            `json:"alternatives"`
}

// Wait is a request, static pool or workload that would not get all of its machines, or an object that would not be ready.
type Wait struct {
	api.Ref
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// Machine is a machine that would be affected, and by what.
type Machine struct {
	Name     string   `json:"name"`
	NodePool string   `json:"nodePool"`
	Fields   []string `json:"fields,omitempty"`
	Message  string   `json:"message,omitempty"`
	// Node is set for one that would be replaced or ended, and Pods then names those that would be evicted, as "namespace/name".
	Node string   `json:"node,omitempty"`
	Pods []string `json:"pods,omitempty"`
}

// Changes reports whether applying would change anything. Workloads are only priced, and so are no change.
func (r *Result) Changes() bool {
	for _, o := range r.Objects {
		if o.Action != Unchanged {
			return true
		}
	}
	return len(r.Launches)-r.podLaunches+len(r.Drifted)+len(r.Cleared)+len(r.Retagged)+len(r.Replaced)+len(r.Ended)+len(r.Adopted) > 0
}

// Failing lists what would be unready, or short of machines. A roll that waits for its budget is as it was meant to be.
func (r *Result) Failing() (refs []api.Ref) {
	for _, w := range slices.Concat(r.Unready, r.Waiting) {
		if w.Reason != disruption.BudgetClosed && !slices.Contains(refs, w.Ref) {
			refs = append(refs, w.Ref)
		}
	}
	return refs
}
