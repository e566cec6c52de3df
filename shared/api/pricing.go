package api

import (
	"strconv"
	"strings"
)

// PricingName is the name of the one Pricing that a deployment may have.
const PricingName = "default"

// Pricing says what machines cost you beyond what AWS publishes. An edit changes choices, and drifts nothing.
type Pricing struct {
	TypeMeta
	Metadata ObjectMeta    `json:"metadata"`
	Spec     PricingSpec   `json:"spec"`
	Status   PricingStatus `json:"status,omitzero"`
}

// Ref implements Manifest.
func (p *Pricing) Ref() Ref { return Ref{KindPricing, p.Metadata.Name} }

// PricingSpec holds the parts of a machine's effective price that only you know.
type PricingSpec struct {
	// PerNode is in dollars an hour for each machine, such as a monitoring agent's fee.
	PerNode Price `json:"perNode,omitempty"`
	// BurstableUtilization is the mean use of its vCPUs at which a T type's surplus credits are priced. The default is 50%.
	BurstableUtilization Percent `json:"burstableUtilization,omitempty"`
	// GenerationPremium is how much more each newer generation is worth. It steers choices, and is on no bill.
	GenerationPremium Percent `json:"generationPremium,omitempty"`
	// Commitments is what this deployment may use of the Savings Plans and Reserved Instances that are paid for already.
	Commitments []Commitment `json:"commitments,omitempty"`
}

// Commitment is an amount of on-demand use that is paid for whether or not it is used.
type Commitment struct {
	Name string `json:"name"`
	// HourlyCommitment is in dollars an hour at the discounted rates, as a Savings Plan states it.
	HourlyCommitment Price `json:"hourlyCommitment"`
	// Discount is how far those rates are below the on-demand prices.
	Discount Percent `json:"discount"`
	// Requirements select the machines that it covers. With none, it covers all that are on-demand.
	Requirements []Requirement `json:"requirements,omitempty"`
}

// PricingStatus reports whether a Pricing is in force.
type PricingStatus struct {
	Conditions Conditions `json:"conditions,omitempty"`
}

// Percent is a percentage such as "28%" or "27.5%".
type Percent string

// Fraction returns 0.28 for 28%, and zero when it is unset or malformed.
func (p Percent) Fraction() float64 {
	percent, _ := strconv.ParseFloat(strings.TrimSuffix(string(p), "%"), 64)
	return percent / 100
}

// A Pricing's events.
const (
	PricingApplied EventType = "Pricing Applied"
	PricingDeleted EventType = "Pricing Deleted"
)
