package userdata

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

// MaxBytes is the most user data that EC2 takes, before base64.
const MaxBytes = 16384

// ErrTooLarge matches the error for user data of more than MaxBytes.
var ErrTooLarge = errors.New("user data is too large")

// Error is a fault in a class's user data or kubelet settings. It never quotes the user data.
type Error struct {
	// Field is spec.userData, or a setting under spec.kubelet.
	Field string
	// Line counts within the user data. It is 0 if no line is at fault.
	Line    int
	Message string
	cause   error
}

func (e *Error) Error() string {
	if e.Line > 0 {
		return fmt.Sprintf("%s, line %d: %s", e.Field, e.Line, e.Message)
	}
	return e.Field + ": " + e.Message
}

func (e *Error) Unwrap() error { return e.cause }

func faultAt(line int, message string) *Error {
	return &Error{Field: "spec.userData", Line: line, Message: message}
}

func checkSize(what, text string) error {
	if len(text) <= MaxBytes {
		return nil
	}
	e := faultAt(0, fmt.Sprintf("%s is %d bytes, and EC2 takes 16 KB (%d): move the bulk into the image, or fetch it at boot", what, len(text), MaxBytes))
	e.cause = ErrTooLarge
	return e
}

// Input is everything that boot data depends on.
type Input struct {
	Spec *api.NodeClassSpec
	// Cluster may be nil for the Custom family alone.
	Cluster *Cluster
	// Labels and Taints are registered by kubelet, but for those that it must not set.
	Labels requirement.Labels
	Taints []api.Taint
	// MaxPods, if it is not 0, overrides the class's. With neither, the image works it out.
	MaxPods int
}

// Render returns a machine's user data, not yet base64-encoded.
func Render(in Input) (string, error) {
	if f := amifamily.Of(in.Spec); f != api.Custom && in.Cluster == nil {
		return "", fmt.Errorf("amiFamily %s joins an EKS cluster, and the deployment names none: set FLEETWRIGHT_CLUSTER, or use amiFamily: Custom", f)
	}
	text, _, err := render(in)
	return text, err
}

func render(in Input) (text string, warnings []string, err error) {
	f := amifamily.Of(in.Spec)
	user := clean(f, in.Spec.UserData)
	if err := checkSize("user data", user); err != nil {
		return "", nil, err
	}
	switch {
	case f == api.Custom:
		return user, nil, nil
	case f == api.Bottlerocket:
		text, warnings, err = newNode(in).bottlerocket(user)
	case amifamily.IsWindows(f):
		text, err = newNode(in).windows(user)
	default:
		text, warnings, err = newNode(in).amazonLinux(f, user)
	}
	if err == nil {
		err = checkSize("user data with the generated boot settings", text)
	}
	if err != nil {
		return "", nil, err
	}
	return text, warnings, nil
}

var windowsLineEnd = regexp.MustCompile(`\r+\n`)

// clean undoes what editors do to a file, and keeps its line numbers.
func clean(f api.AMIFamily, text string) string {
	if f == api.Custom {
		return text
	}
	text = strings.TrimPrefix(text, "\ufeff")
	if isBlank(text) {
		return ""
	}
	return windowsLineEnd.ReplaceAllString(text, "\n")
}

// Canonical returns a class's user data without what never reaches a machine:
// line endings, and Bottlerocket's comments and layout. Drift hashes depend on it.
func Canonical(spec *api.NodeClassSpec) string {
	f := amifamily.Of(spec)
	text := clean(f, spec.UserData)
	if f == api.Bottlerocket {
		if settings, err := parseTOML(text); err == nil {
			if formatted, err := formatTOML(settings); err == nil {
				return formatted
			}
		}
	}
	return text
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

// lineAt returns the line on which text[offset] stands.
func lineAt(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }
