package doctor

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/smithy-go"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
)

// Status is a check's outcome.
type Status string

// The outcomes. A warning is something that works within bounds, or that the caller may not check.
const (
	OK   Status = "ok"
	Warn Status = "warn"
	Fail Status = "fail"
	Skip Status = "skip"
)

// Result is one check's line. Its JSON is the output of `fleetwright doctor`, and a contract.
type Result struct {
	Name    string `json:"name"`
	Status  Status `json:"status"`
	Message string `json:"message"`
	// Fix is set on every warning and failure.
	Fix string `json:"fix,omitempty"`
}

func outcome(status Status, format string, args ...any) Result {
	return Result{Status: status, Message: fmt.Sprintf(format, args...)}
}

func (r Result) fix(format string, args ...any) Result {
	r.Fix = fmt.Sprintf(format, args...)
	return r
}

// unchecked is the outcome of a check whose own call failed. A denial says nothing against the deployment, which has its own roles.
func unchecked(action string, err error) Result {
	if denied(err) {
		return outcome(Warn, "not checked: these credentials may not call %s", action).fix("allow them %s", action)
	}
	return outcome(Fail, "%s failed: %s", action, brief(err)).fix("check the network and the AWS Health Dashboard, then try again")
}

func denied(err error) bool {
	return causeOf(err) == compute.Unauthorized || strings.HasPrefix(codeOf(err), "AccessDenied")
}

func causeOf(err error) compute.Cause {
	if failure, ok := errors.AsType[*compute.Failure](err); ok {
		return failure.Cause
	}
	return ""
}

func codeOf(err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal.ErrorCode()
	}
	return ""
}

// brief leaves out the request id and the retries that the SDK puts before AWS's answer.
func brief(err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal.ErrorCode() + ": " + refusal.ErrorMessage()
	}
	return err.Error()
}

// worst merges the findings of one check into those of the gravest status. With none, it returns otherwise.
func worst(findings []Result, otherwise Result) Result {
	for _, status := range []Status{Fail, Warn} {
		var messages, fixes []string
		for _, f := range findings {
			if f.Status == status {
				messages, fixes = appendNew(messages, f.Message), appendNew(fixes, f.Fix)
			}
		}
		if len(messages) > 0 {
			return Result{Status: status, Message: strings.Join(messages, "; "), Fix: strings.Join(fixes, "; ")}
		}
	}
	return otherwise
}

func appendNew(list []string, s string) []string {
	if slices.Contains(list, s) {
		return list
	}
	return append(list, s)
}

// some names the first few of a list.
func some(names []string) string {
	const most = 3
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
