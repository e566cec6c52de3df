package sandbox

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/aws/aws-lambda-go/cfn"
)

// ResponsePath is where the sandbox stands in for the ResponseURL of a custom resource.
const ResponsePath = "/cloudformation/response"

// maxResponseBytes is CloudFormation's limit.
const maxResponseBytes = 4096

type responses struct {
	mu  sync.Mutex
	all []cfn.Response
}

// Responses returns what custom resources have answered, oldest first.
func (s *Sandbox) Responses() []cfn.Response {
	s.responses.mu.Lock()
	defer s.responses.mu.Unlock()
	return slices.Clone(s.responses.all)
}

// route keeps clear of http.ServeMux, which would redirect some of AWS's paths.
func (s *Sandbox) route(w http.ResponseWriter, r *http.Request) {
	if strings.HasPrefix(r.URL.Path, controlPrefix) {
		s.controls().ServeHTTP(w, r)
		return
	}
	if strings.HasPrefix(r.URL.Path, GitHubPath+"/") {
		s.serveGitHub(w, r)
		return
	}
	if r.Method != http.MethodPut || r.URL.Path != ResponsePath {
		s.Cloud.ServeHTTP(w, r)
		return
	}
	var response cfn.Response
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxResponseBytes)).Decode(&response); err != nil {
		http.Error(w, "not a custom resource's response: "+err.Error(), http.StatusBadRequest)
		return
	}
	s.log.Warn("custom resource answered", "resource", response.LogicalResourceID, "status", response.Status, "reason", response.Reason)
	s.responses.mu.Lock()
	defer s.responses.mu.Unlock()
	s.responses.all = append(s.responses.all, response)
}
