package simwire

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"strings"
)

// JSONAction serves one action of a JSON service.
type JSONAction func(body io.Reader) (any, error)

// JSON adapts a typed handler. A member that In lacks is a ValidationException.
func JSON[In, Out any](handle func(*In) (Out, error)) JSONAction {
	return func(body io.Reader) (any, error) {
		var in In
		decoder := json.NewDecoder(body)
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&in); err != nil {
			return nil, Errorf("ValidationException", "%v", err)
		}
		return handle(&in)
	}
}

// JSONService is a service that speaks AWS JSON 1.1.
type JSONService struct {
	// Target prefixes the X-Amz-Target header, and Prefix the service's IAM actions.
	Target, Prefix string
	Switches       *Switches
	Actions        map[string]JSONAction
}

func (s JSONService) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	out, err := s.serve(w, r)
	w.Header().Set("Content-Type", "application/x-amz-json-1.1")
	WriteJSON(w, out, err)
}

func (s JSONService) serve(w http.ResponseWriter, r *http.Request) (any, error) {
	target := r.Header.Get("X-Amz-Target")
	name, ok := strings.CutPrefix(target, s.Target+".")
	action := s.Actions[name]
	if !ok || action == nil {
		return nil, Errorf("UnknownOperationException", "The operation %q is not simulated.", target)
	}
	if s.Switches.Denied(name) {
		return nil, Errorf("AccessDeniedException", "%s", NotAuthorized(s.Prefix+":"+name))
	}
	return action(limitedBody(w, r))
}

func limitedBody(w http.ResponseWriter, r *http.Request) io.Reader {
	return http.MaxBytesReader(w, cmp.Or[io.ReadCloser](r.Body, http.NoBody), maxBody)
}

// WriteJSON answers with out, or with err if there is one.
func WriteJSON(w http.ResponseWriter, out any, err error) {
	w.Header().Set("X-Amzn-Requestid", RequestID)
	if err != nil {
		e := asError(err)
		w.Header().Set("X-Amzn-Errortype", e.Code)
		w.WriteHeader(e.Status)
		out = map[string]string{"__type": e.Code, "message": e.Message}
	}
	_ = json.NewEncoder(w).Encode(out) // fails only when the caller has gone
}
