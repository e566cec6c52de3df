package specdiff

import (
	"fmt"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
)

// Pricing is Profile for the Pricing. A commitment is known by its name.
func Pricing(before, after *api.PricingSpec) []Change {
	return compare(pricingForm(*before), pricingForm(*after))
}

func pricingForm(spec api.PricingSpec) form {
	commitments := spec.Commitments
	spec.Commitments = nil
	f := plainForm(&spec)
	for _, c := range commitments {
		field := "spec.commitments[" + c.Name + "]."
		f[field+"hourlyCommitment"], f[field+"discount"] = leaf{value: c.HourlyCommitment.String()}, leaf{value: string(c.Discount)}
		f.addRequirements(field+"requirements", c.Requirements)
	}
	return f
}

// Overlay is Profile for overlays.
func Overlay(before, after *api.NodeOverlaySpec) []Change {
	return compare(overlayForm(*before), overlayForm(*after))
}

func overlayForm(spec api.NodeOverlaySpec) form {
	requirements := spec.Requirements
	spec.Requirements = nil
	f := plainForm(&spec)
	f.addRequirements("spec.requirements", requirements)
	return f
}

func (f form) addRequirements(field string, requirements []api.Requirement) {
	var described []string
	for _, r := range requirements {
		described = append(described, fmt.Sprint(r.Key, " ", r.Operator, " ", r.Values))
	}
	if len(described) > 0 {
		f[field] = leaf{value: strings.Join(described, "; ")}
	}
}
