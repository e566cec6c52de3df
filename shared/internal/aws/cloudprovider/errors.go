package cloudprovider

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
)

// Codes that mean something to one call or another, beside their cause.
const (
	codeDryRunPassed      = "DryRunOperation"
	codeTemplateExists    = "InvalidLaunchTemplateName.AlreadyExistsException"
	codeInstanceUnknown   = "InvalidInstanceID.NotFound"
	codeInstanceProtected = "OperationNotPermitted"
	codeGroupUnknown      = "InvalidPlacementGroup.Unknown"
	codeGroupMalformed    = "InvalidPlacementGroupId.Malformed"
	codeClusterUnknown    = "ResourceNotFoundException"
	codeEntityUnknown     = "NoSuchEntity"
	codeEntityExists      = "EntityAlreadyExists"
	codeEntityLimit       = "LimitExceeded"
)

// causeOf sorts a code, whether it refused a whole call or one override of a fleet.
func causeOf(code, message string) compute.Cause {
	switch code {
	case "InsufficientInstanceCapacity", "InsufficientCapacity", "InsufficientCapacityOnHost", "InsufficientHostCapacity",
		"InsufficientReservedInstanceCapacity", "UnfulfillableCapacity", "Unsupported", "ReservationCapacityExceeded",
		"SpotMaxPriceTooLow":
		return compute.InsufficientCapacity
	case "VcpuLimitExceeded", "InstanceLimitExceeded", "MaxSpotInstanceCountExceeded", "MaxFleetCountExceeded",
		"MaxSpotFleetRequestCountExceeded", "TargetCapacityLimitExceededException", "ResourceLimitExceeded",
		"VolumeLimitExceeded", "NetworkInterfaceLimitExceeded", "LaunchTemplateLimitExceeded", codeEntityLimit:
		return compute.Quota
	case "InsufficientFreeAddressesInSubnet":
		return compute.SubnetFull
	case "AuthFailure.ServiceLinkedRoleCreationNotPermitted":
		return compute.SpotNotEnabled
	case "RequestLimitExceeded", "Throttling", "ThrottlingException", "RequestThrottled", "EC2ThrottledException",
		"TooManyRequestsException":
		return compute.Throttled
	case "InvalidLaunchTemplateName.NotFoundException", "InvalidLaunchTemplateId.NotFound", "InvalidLaunchTemplateId.VersionNotFound":
		return compute.TemplateMissing
	case "UnauthorizedOperation", "AccessDenied", "AccessDeniedException":
		return compute.Unauthorized
	}
	switch {
	case strings.HasPrefix(code, "InvalidAMIID."):
		return compute.ImageMissing
	case code == "InvalidParameterValue" && namesProfile(message):
		return compute.ProfileNotVisible
	}
	return compute.Other
}

// namesProfile matches both "iamInstanceProfile.name" and "Instance Profile".
func namesProfile(message string) bool {
	return strings.Contains(strings.ReplaceAll(strings.ToLower(message), " ", ""), "instanceprofile")
}

func newFailure(code, message string) compute.Failure {
	// The encoded part is long, unreadable, and different each time.
	message, _, _ = strings.Cut(message, "Encoded authorization failure message")
	return compute.Failure{Cause: causeOf(code, message), Code: code, Message: strings.TrimSpace(message)}
}

// callError words an SDK error without its request id or addresses. The text goes
// into statuses, which must not change while the fault stays the same.
type callError struct {
	text  string
	cause error
}

func (e *callError) Error() string { return e.text }
func (e *callError) Unwrap() error { return e.cause }

// translate names the IAM action that failed, and makes a definite refusal a *compute.Failure.
func translate(err error) error {
	call, ok := errors.AsType[*smithy.OperationError](err)
	if !ok {
		return err
	}
	action := strings.ToLower(call.ServiceID) + ":" + call.OperationName
	answer, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		if status := statusOf(err); status >= http.StatusBadRequest {
			return &callError{fmt.Sprintf("%s: HTTP %d %s", action, status, http.StatusText(status)), err}
		}
		root := err
		for errors.Unwrap(root) != nil {
			root = errors.Unwrap(root)
		}
		return &callError{action + ": " + root.Error(), err}
	}
	failure := newFailure(answer.ErrorCode(), answer.ErrorMessage())
	if !definite(failure, err) {
		return &callError{action + ": " + failure.Error(), err}
	}
	if failure.Cause == compute.Unauthorized {
		advice := ""
		switch {
		case failure.Hint() != "":
		case call.OperationName == "AddRoleToInstanceProfile": // our policy has this action, but only with listed roles
			advice = "; it needs iam:PassRole"
		default:
			advice = "; check the deployment's context keys, and the account's policies"
		}
		failure.Message = action + " was denied" + advice + ". AWS says: " + failure.Message
		return &failure
	}
	return &callError{action + ": " + failure.Error(), &failure}
}

// definite reports whether an answer proves that the call did nothing.
func definite(f compute.Failure, err error) bool {
	if f.Cause == compute.Throttled {
		return true // EC2 throttles with a 503
	}
	// Idempotent codes say that an earlier call with the token may have launched.
	// UnknownError is the SDK's word for a body that did not come from AWS.
	if strings.HasPrefix(f.Code, "Idempotent") ||
		slices.Contains([]string{"", "UnknownError", "InternalError", "InternalFailure", "RequestTimeout", "RequestTimeoutException"}, f.Code) {
		return false
	}
	status := statusOf(err)
	return status/100 == 4 && status != http.StatusRequestTimeout
}

// statusOf returns the HTTP status behind an SDK error, or 0 if there was no response.
func statusOf(err error) int {
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		return response.HTTPStatusCode()
	}
	return 0
}

// refusal returns the definite refusal in a translated error, or the zero value.
func refusal(err error) compute.Failure {
	failure, _ := errors.AsType[*compute.Failure](err)
	return value(failure)
}

// dryRunResult translates the answer to a dry run. What only some launches would meet is no objection.
func dryRunResult(err error) error {
	err = translate(err)
	passing := []compute.Cause{compute.InsufficientCapacity, compute.Quota, compute.SubnetFull, compute.SpotNotEnabled}
	if f := refusal(err); f.Code == codeDryRunPassed || slices.Contains(passing, f.Cause) {
		return nil
	}
	return err
}
