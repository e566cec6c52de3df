package provisioning

import (
	"cmp"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

var remedies = map[compute.Cause]string{
	compute.InsufficientCapacity: "it is tried again within minutes; allowing more types, zones or capacity types helps",
	compute.Quota:                "raise the quota in Service Quotas, or end other instances",
	compute.SubnetFull:           "free addresses, or select more subnets in the class",
	compute.SpotNotEnabled:       "run `aws iam create-service-linked-role --aws-service-name spot.amazonaws.com`, or allow on-demand",
	compute.Throttled:            "it is tried again shortly",
	compute.TemplateMissing:      "it is tried again shortly; if the class names the template, check that it exists",
	compute.ProfileNotVisible:    "a new profile takes IAM some seconds, and it is tried again; otherwise check that the profile exists",
	compute.ImageMissing:         "check that the class's image still exists and is shared with the account",
	compute.Unauthorized:         "check that the deployment may pass the node role (nodeRoles), and the account's service control policies",
	compute.Other:                "fix what EC2 names; it is tried again until the deadline",
}

// Refused turns EC2's failure into a reason to wait.
func Refused(f compute.Failure) state.Reason {
	return state.Reasonf(string(f.Cause), "EC2 answered %s (%.300s): %s", f.Code, f.Message, cmp.Or(f.Hint(), remedies[f.Cause]))
}
