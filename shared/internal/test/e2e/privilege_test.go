package e2e

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/test/iamaudit"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

// Every scenario fails on a call that its function's policy does not allow.
var (
	audit   iamaudit.Audit
	audited = testenv.WithAudit(&audit)
)

var queueFed = []string{"nodeclass", "capacity", "instance", "pods"}

// excuses say why a function has an action that no scenario needs. With no functions, it is any.
var excuses = []struct {
	functions, actions []string
	reason             string
}{
	{nil, []string{"logs:CreateLogStream", "logs:PutLogEvents"}, "Lambda writes the log with it"},
	{queueFed, []string{"sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"}, "Lambda polls the queue with it"},
	{[]string{"pods"}, []string{"sqs:ChangeMessageVisibility"}, "the CDK gives it to each reader of a queue, and a pass that fails is requeued instead"},
}

// TestMain ends a run of the whole suite by reporting what is granted and never used.
func TestMain(m *testing.M) {
	status := m.Run()
	partial := slices.ContainsFunc([]string{"test.run", "test.skip", "test.list"}, func(name string) bool { return flag.Lookup(name).Value.String() != "" })
	if status == 0 && !partial && !reportUnused() {
		status = 1
	}
	os.Exit(status)
}

func reportUnused() (ok bool) {
	ok = true
	policies := must(iamaudit.Policies(sandbox.Demo))
	for _, f := range deployment.Functions(deployment.Pods) {
		for _, action := range audit.Unused(f.Name, policies[f.Name]) {
			reason := excuse(f.Name, action)
			if reason == "" {
				ok, reason = false, "FAIL: remove it from infra/policy.go, use it in a scenario, or add an excuse"
			}
			fmt.Printf("unused by %s: %s: %s\n", f.Name, action, reason)
		}
	}
	return ok
}

func excuse(function, action string) string {
	for _, e := range excuses {
		if (e.functions == nil || slices.Contains(e.functions, function)) && slices.Contains(e.actions, action) {
			return e.reason
		}
	}
	return ""
}
