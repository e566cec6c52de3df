package simwire

import (
	"net/http"
	"strings"

	"github.com/fleetwright/fleetwright/shared/internal/awssim/awsjson"
)

// ServeJSON serves an action of a JSON service, unless it is denied. Prefix is that of the service's IAM actions.
func (s *Switches) ServeJSON(w http.ResponseWriter, r *http.Request, target, prefix string, actions map[string]awsjson.Action) {
	p := awsjson.Protocol{Target: target, Version: "1.1", Invalid: "ValidationException"}
	if name := strings.TrimPrefix(r.Header.Get("X-Amz-Target"), target+"."); s.Denied(name) {
		p.Refuse(w, Errorf("AccessDeniedException", "%s", NotAuthorized(prefix+":"+name)))
		return
	}
	p.Serve(w, r, actions)
}
