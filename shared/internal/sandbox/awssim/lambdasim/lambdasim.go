// Package lambdasim simulates how Lambda describes and invokes functions. It does not poll their queues.
package lambdasim

import (
	"context"
	"io"
	"net/http"
	"sync"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

// defaultConcurrency is the quota of an established account.
const defaultConcurrency = 1000

var protocol = wire.Protocol{Version: "1.1"}

// Function is one function.
type Function struct {
	Name, Role  string
	Environment map[string]string
	// Queue is the ARN of the queue that is mapped to it, if any. Disabled turns that mapping off.
	Queue    string
	Disabled bool
	// Handler serves a synchronous invocation.
	Handler func(ctx context.Context, payload []byte) (any, error)
}

// Service is Lambda in one region.
type Service struct {
	wire.Switches
	routes *http.ServeMux

	mu          sync.Mutex
	functions   map[string]Function
	concurrency int
}

type object = map[string]any

// New returns a service with no functions.
func New() *Service {
	s := &Service{routes: http.NewServeMux(), functions: map[string]Function{}, concurrency: defaultConcurrency}
	s.route("GET /2016-08-19/account-settings", "GetAccountSettings", s.settings)
	s.route("GET /2015-03-31/functions/{name}/configuration", "GetFunctionConfiguration", s.configuration)
	s.route("GET /2015-03-31/event-source-mappings", "ListEventSourceMappings", s.mappings)
	s.route("POST /2015-03-31/functions/{name}/invocations", "InvokeFunction", s.invoke)
	s.route("/", "", func(_ http.Header, r *http.Request) (any, error) {
		return nil, wire.Errorf("UnknownOperationException", "%s %s is not simulated.", r.Method, r.URL.Path).WithStatus(http.StatusNotFound)
	})
	return s
}

func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.routes.ServeHTTP(w, r) }

func (s *Service) route(pattern, action string, serve func(http.Header, *http.Request) (any, error)) {
	s.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if s.Denied(action) {
			protocol.Refuse(w, wire.Errorf("AccessDeniedException", "%s", wire.NotAuthorized("lambda:"+action)).WithStatus(http.StatusForbidden))
			return
		}
		out, err := serve(w.Header(), r)
		protocol.Answer(w, out, err)
	})
}

// Put adds a function, or replaces the one of that name.
func (s *Service) Put(f Function) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.functions[f.Name] = f
}

// Function returns the function of that name, or Lambda's refusal.
func (s *Service) Function(name string) (Function, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f, ok := s.functions[name]
	if !ok {
		return f, wire.Errorf("ResourceNotFoundException", "Function not found: %s", name).WithStatus(http.StatusNotFound)
	}
	return f, nil
}

// SetConcurrency sets the account's quota of concurrent invocations. It is reported, and not enforced.
func (s *Service) SetConcurrency(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.concurrency = n
}

func (s *Service) settings(http.Header, *http.Request) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return object{"AccountLimit": object{"ConcurrentExecutions": s.concurrency, "UnreservedConcurrentExecutions": s.concurrency}}, nil
}

func (s *Service) configuration(_ http.Header, r *http.Request) (any, error) {
	f, err := s.Function(r.PathValue("name"))
	return object{"FunctionName": f.Name, "Role": f.Role, "State": "Active", "Environment": object{"Variables": f.Environment}}, err
}

func (s *Service) mappings(_ http.Header, r *http.Request) (any, error) {
	f, err := s.Function(r.URL.Query().Get("FunctionName"))
	mappings, state := []object{}, "Enabled"
	if f.Disabled {
		state = "Disabled"
	}
	if f.Queue != "" {
		mappings = append(mappings, object{"EventSourceArn": f.Queue, "State": state})
	}
	return object{"EventSourceMappings": mappings}, err
}

// invoke answers HTTP 200 when the handler fails, as Lambda does.
func (s *Service) invoke(response http.Header, r *http.Request) (any, error) {
	f, err := s.Function(r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	payload, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	out, failure := f.Handler(r.Context(), payload)
	if failure != nil {
		response.Set("X-Amz-Function-Error", "Unhandled")
		out = object{"errorMessage": failure.Error()}
	}
	return out, nil
}
