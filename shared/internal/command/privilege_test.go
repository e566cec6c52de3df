package command_test

import (
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
	"github.com/fleetwright/fleetwright/shared/internal/test/iamaudit"
)

// holding runs do as a caller with only some of the construct's grants. The others' calls are denied.
func holding(t *testing.T, s *sandbox.Sandbox, grants string, do func()) {
	policies, err := iamaudit.Policies(sandbox.Demo)
	check(t, err)
	var policy iamaudit.Policy
	for grant := range strings.FieldsSeq(grants) {
		policy = append(policy, policies[grant]...)
	}
	refusing(t, s, do, func(r *http.Request, body []byte) bool {
		call := awssim.Call{Action: strings.TrimPrefix(path.Ext(r.Header.Get("X-Amz-Target")), "."), Body: body}
		_, call.Service = wire.Credential(r)
		needs, err := iamaudit.Needs(s.Cloud, call)
		if err != nil {
			t.Error(err)
		}
		return slices.ContainsFunc(needs, func(n iamaudit.Need) bool { return !policy.Allows(n) })
	})
}

func TestEachGrantIsEnoughForItsCommandsAndNoOthers(t *testing.T) {
	s, _ := start(t, sandbox.Options{})
	const send = "apply -f -"
	holding(t, s, "GrantConfigure", func() {
		ok(t, send, class, pool("default", ""))
		has(t, fails(t, send, request("name: denied", "")), "not authorized")
	})
	holding(t, s, "GrantConfigure GrantRead", func() { ok(t, apply, class, pool("default", "")) })
	holding(t, s, "GrantRequest GrantRead", func() { ok(t, apply, request("name: job", "count: 2")) })
	machine := items[api.NodeClaim](t, "get nodeclaims")[0].Metadata.Name
	done := "{apiVersion: fleetwright/v1, kind: Signal, spec: {state: done, instanceID: " + machine + "}}"
	holding(t, s, "GrantRead", func() {
		for _, line := range []string{"status", "get nodeclasses", "get nodepools", "get nodeclaims", "get instance-types", "describe request job"} {
			ok(t, line)
		}
		has(t, fails(t, send, done), "not authorized")
	})
	holding(t, s, "GrantSignal", func() {
		ok(t, send, done)
		has(t, fails(t, send, request("name: denied", "")), "not authorized")
	})
	holding(t, s, "GrantRequest", func() {
		ok(t, send, request("name: next", ""), done)
		ok(t, "delete request job")
		has(t, fails(t, send, class), "not authorized")
		has(t, fails(t, "get requests"), "GrantRead")
	})
}
