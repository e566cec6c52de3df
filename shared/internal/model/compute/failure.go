package compute

import (
	"slices"
	"strings"
)

// Cause sorts EC2's error codes by what happens next. It is also the reason that a request shows.
type Cause string

// The causes.
const (
	InsufficientCapacity Cause = "InsufficientCapacity"
	Quota                Cause = "QuotaExceeded"
	SubnetFull           Cause = "SubnetFull"
	SpotNotEnabled       Cause = "SpotNotEnabled"
	Throttled            Cause = "Throttled"
	TemplateMissing      Cause = "LaunchTemplateNotFound"
	ProfileNotVisible    Cause = "InstanceProfileNotVisible"
	ImageMissing         Cause = "AMINotFound"
	Unauthorized         Cause = "Unauthorized"
	Other                Cause = "LaunchFailed"
)

// Failure is EC2's definite "no": to one override of a call, or, as an error, to
// a whole call, which then did nothing. Any other error leaves the outcome unknown.
type Failure struct {
	Cause   Cause  `json:"cause"`
	Code    string `json:"code"`
	Message string `json:"message"`
	// Override is zero when the failure is not about one.
	Override Override `json:"override,omitzero"`
}

func (f *Failure) Error() string {
	if hint := f.Hint(); hint != "" {
		return f.Code + ": " + f.Message + " (" + hint + ")"
	}
	return f.Code + ": " + f.Message
}

// ReservationFull is EC2's code for a capacity reservation that has no room.
const ReservationFull = "ReservationCapacityExceeded"

// Hint returns the way out where the failure's own words show more than its Cause does, or "".
func (f *Failure) Hint() string {
	says := func(text string) bool { return strings.Contains(f.Message, text) }
	switch {
	case says("service control policy") && says("CreateFleet"):
		return `a service control policy denies ec2:CreateFleet, as in some new "project" accounts; have it lifted, or use another account`
	case says("service control policy"):
		return "no grant overrides a service control policy; ask the organization's administrator, or stay within what it allows"
	case says("iam:PassRole"):
		return "the deployment may not pass the node role; add it to the context key nodeRoles, and deploy again"
	case says("instance type is not eligible for Free Tier"):
		return "the account is on AWS's free plan; require t3.micro, t3.small, t4g.micro, t4g.small, c7i-flex.large or m7i-flex.large, or upgrade it"
	case f.Code == ReservationFull:
		return "end a machine in the reservation, enlarge it, or allow other capacity types"
	}
	return ""
}

// AboutType reports whether the failure objects to an instance type, so that another might pass.
func (f *Failure) AboutType() bool {
	return f.Cause == Other && strings.Contains(strings.ReplaceAll(strings.ToLower(f.Message), " ", ""), "instancetype")
}

// Causes returns the result's failures that say something. Beside an error in the call itself, EC2 also
// reports UnfulfillableCapacity, which then means only that no valid override was left.
func (r *Result) Causes() []Failure {
	invalid := slices.ContainsFunc(r.Failures, func(f Failure) bool {
		return !slices.Contains([]Cause{InsufficientCapacity, Quota, SubnetFull}, f.Cause)
	})
	return slices.DeleteFunc(slices.Clone(r.Failures), func(f Failure) bool { return invalid && f.Code == "UnfulfillableCapacity" })
}

// PrimaryFailure picks, for a call that launched too few machines, the failure that says most about what to do next.
func (r *Result) PrimaryFailure() Failure {
	failures := r.Causes()
	for _, cause := range []Cause{Throttled, TemplateMissing, ProfileNotVisible, SpotNotEnabled, Quota, InsufficientCapacity, SubnetFull} {
		if i := slices.IndexFunc(failures, func(f Failure) bool { return f.Cause == cause }); i >= 0 {
			return failures[i]
		}
	}
	if len(failures) > 0 {
		return failures[0]
	}
	return Failure{Cause: Other, Code: "no error", Message: "the fleet launched too few machines"}
}
