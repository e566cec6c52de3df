// Package stssim simulates STS's GetCallerIdentity.
package stssim

import (
	"net/http"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

// Service takes any access key for the user of that name.
type Service struct{ Account string }

func (s Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	form, err := wire.ReadForm(w, r)
	action := form.Get("Action")
	if err == nil && action != "GetCallerIdentity" {
		err = wire.Errorf("InvalidAction", "action %q is not simulated", action)
	}
	key, _ := wire.Credential(r)
	wire.IAM.Respond(w, action, struct{ Account, ARN, UserID string }{s.Account, "arn:aws:iam::" + s.Account + ":user/" + key, key}, err)
}
