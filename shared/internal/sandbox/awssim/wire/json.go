package wire

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"strconv"
	"strings"
)

// Error is a refusal, as the service words it.
type Error struct {
	Status  int // zero is 400
	Code    string
	Message string
	// QueryCode is the code from before SQS moved to JSON. Clients still report it.
	QueryCode string
	// Body replaces the usual body, for errors that have more fields.
	Body any
}

func (e *Error) Error() string { return e.Code + ": " + e.Message }

// Errorf returns a refusal with status 400.
func Errorf(code, format string, args ...any) *Error {
	return &Error{Status: http.StatusBadRequest, Code: code, Message: fmt.Sprintf(format, args...)}
}

// WithStatus sets the HTTP status and returns e.
func (e *Error) WithStatus(status int) *Error {
	e.Status = status
	return e
}

// Protocol is what sets one service's wire format apart.
type Protocol struct {
	Target   string // what precedes the action in X-Amz-Target
	Version  string // "1.0" or "1.1"
	Invalid  string // the code for a request that cannot be decoded
	Checksum bool   // responses carry X-Amz-Crc32
}

// Action answers one kind of request.
type Action func(*http.Request) (any, error)

// Handle makes an Action of f. A parameter that In lacks is refused, so that
// nothing a client asks for is silently ignored.
func Handle[In, Out any](f func(*http.Request, *In) (Out, error)) Action {
	return func(r *http.Request) (any, error) {
		var in In
		decoder := json.NewDecoder(r.Body)
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&in); err != nil {
			return nil, fmt.Errorf("the request is malformed, or uses what is not simulated: %w", err)
		}
		return f(r, &in)
	}
}

// Serve runs the action that the request names.
func (p Protocol) Serve(w http.ResponseWriter, r *http.Request, actions map[string]Action) {
	target := r.Header.Get("X-Amz-Target")
	service, name, _ := strings.Cut(target, ".")
	action, known := actions[name]
	if !known || service != p.Target {
		p.Refuse(w, Errorf("UnknownOperationException", "action %q is not simulated", target))
		return
	}
	out, err := action(r)
	p.Answer(w, out, err)
}

// Answer writes out, or err if there is one.
func (p Protocol) Answer(w http.ResponseWriter, out any, err error) {
	if err != nil {
		p.Refuse(w, err)
		return
	}
	p.write(w, http.StatusOK, out)
}

// Refuse writes err as an error response.
func (p Protocol) Refuse(w http.ResponseWriter, err error) {
	e, ok := errors.AsType[*Error](err)
	if !ok {
		e = &Error{Code: p.Invalid, Message: err.Error()}
	}
	w.Header().Set("X-Amzn-Errortype", e.Code)
	if e.QueryCode != "" {
		w.Header().Set("X-Amzn-Query-Error", e.QueryCode+";Sender")
	}
	body := e.Body
	if body == nil {
		body = map[string]string{"__type": e.Code, "message": e.Message}
	}
	p.write(w, cmp.Or(e.Status, http.StatusBadRequest), body)
}

func (p Protocol) write(w http.ResponseWriter, status int, out any) {
	body, err := json.Marshal(out)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/x-amz-json-"+p.Version)
	if p.Checksum {
		w.Header().Set("X-Amz-Crc32", strconv.FormatUint(uint64(crc32.ChecksumIEEE(body)), 10))
	}
	w.WriteHeader(status)
	_, _ = w.Write(body) // a client that has gone has lost the reply, as on AWS
}

// Credential returns the access key and the service of a request's SigV4 scope,
// or empty strings. The signature itself is not checked.
func Credential(r *http.Request) (accessKey, service string) {
	_, scope, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
	scope, _, _ = strings.Cut(scope, ",")
	parts := strings.Split(scope, "/") // key, date, region, service, "aws4_request"
	if len(parts) != 5 {
		return "", ""
	}
	return parts[0], parts[3]
}

// ServeJSON serves an action of a JSON service, unless it is denied. Prefix is that of the service's IAM actions.
func (s *Switches) ServeJSON(w http.ResponseWriter, r *http.Request, target, prefix string, actions map[string]Action) {
	p := Protocol{Target: target, Version: "1.1", Invalid: "ValidationException"}
	if name := strings.TrimPrefix(r.Header.Get("X-Amz-Target"), target+"."); s.Denied(name) {
		p.Refuse(w, Errorf("AccessDeniedException", "%s", NotAuthorized(prefix+":"+name)))
		return
	}
	p.Serve(w, r, actions)
}
