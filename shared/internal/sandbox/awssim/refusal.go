package awssim

import (
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/dynamosim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/sqssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

// Throttle returns the response with which the call's service refuses a caller that is too fast.
func Throttle(call Call) *http.Response {
	status, code := http.StatusBadRequest, "ThrottlingException"
	switch call.Service {
	case "ec2":
		status, code = http.StatusServiceUnavailable, "RequestLimitExceeded"
	case "iam":
		code = "Throttling"
	case "sqs":
		code = "RequestThrottled"
	case "eks":
		status = http.StatusTooManyRequests
	}
	return Refusal(call, status, code, "Rate exceeded")
}

// ServerError returns the response with which the call's service reports a fault of its own.
func ServerError(call Call) *http.Response {
	code := "InternalFailure"
	switch call.Service {
	case "ec2":
		code = "InternalError"
	case "dynamodb", "ssm":
		code = "InternalServerError"
	case "events":
		code = "InternalException"
	case "iam":
		code = "ServiceFailure"
	case "eks":
		code = "ServerException"
	case "pricing":
		code = "InternalErrorException"
	}
	return Refusal(call, http.StatusInternalServerError, code, "An internal error has occurred")
}

// Denial returns the response with which the call's service refuses a caller that lacks a permission.
func Denial(call Call) *http.Response {
	status, code := http.StatusBadRequest, "AccessDeniedException"
	switch call.Service {
	case "ec2":
		status, code = http.StatusForbidden, "UnauthorizedOperation"
	case "iam", "sqs":
		status, code = http.StatusForbidden, "AccessDenied"
	case "eks":
		status = http.StatusForbidden
	}
	return Refusal(call, status, code, "You are not authorized to perform this operation.")
}

// Refusal returns any error response, in the format of the call's service.
func Refusal(call Call, status int, code, message string) *http.Response {
	w := httptest.NewRecorder()
	refuse(w, call.Service, &wire.Error{Status: status, Code: code, Message: message})
	return w.Result()
}

func refuse(w http.ResponseWriter, service string, e *wire.Error) {
	xml := func(envelope string) {
		w.Header().Set("Content-Type", "text/xml")
		w.WriteHeader(e.Status)
		fmt.Fprintf(w, envelope, "<Error><Code>"+html.EscapeString(e.Code)+"</Code><Message>"+html.EscapeString(e.Message)+"</Message></Error>")
	}
	switch service {
	case "ec2":
		xml("<Response><Errors>%s</Errors></Response>")
	case "iam", "sts":
		xml("<ErrorResponse>%s</ErrorResponse>")
	case "dynamodb":
		dynamosim.Protocol.Refuse(w, e)
	case "sqs":
		sqssim.Protocol.Refuse(w, e)
	default:
		w.Header().Set("X-Amzn-Errortype", e.Code)
		wire.Protocol{Version: "1.1"}.Refuse(w, e)
	}
}
