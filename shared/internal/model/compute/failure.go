package compute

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

func (f *Failure) Error() string { return f.Code + ": " + f.Message }
