package doctor

import (
	"context"
	"errors"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/fleetwright/fleetwright/shared/internal/aws/account"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

const redeploy = "deploy again"

// workers pings each queue's function. The sweep's heartbeat shows that a function's role reaches the table.
func (d *Doctor) workers(ctx context.Context) Result {
	if d.absent {
		return outcome(Skip, "not deployed")
	}
	var findings []Result
	var names []string
	for _, f := range deployment.Functions(d.features()...) {
		if f.Queue != "" {
			findings, names = append(findings, d.ping(ctx, f.Name)), append(names, f.Name)
		}
	}
	if d.stored == nil {
		return worst(findings, outcome(OK, "%s answer", strings.Join(names, ", ")))
	}
	sweep := d.sweep()
	return worst(append(findings, sweep), outcome(OK, "%s answer, and %s", strings.Join(names, ", "), sweep.Message))
}

func (d *Doctor) ping(ctx context.Context, function string) Result {
	name := d.deployment.FunctionName(function)
	if _, err := d.account.Function(ctx, name); errors.Is(err, account.ErrNoFunction) {
		return outcome(Fail, "function %s does not exist", name).fix(redeploy)
	} else if err != nil {
		return unchecked("lambda:GetFunctionConfiguration", err)
	}
	if triggered, err := d.account.Triggered(ctx, name); err != nil {
		return unchecked("lambda:ListEventSourceMappings", err)
	} else if !triggered {
		return outcome(Fail, "no queue feeds function %s", name).fix("enable its event source mapping, or " + redeploy)
	}
	switch failure, err := d.account.Ping(ctx, name); {
	case codeOf(err) == "TooManyRequestsException":
		return outcome(Fail, "Lambda throttles function %s", name).fix("remove its reserved concurrency, or raise the account's")
	case err != nil:
		return unchecked("lambda:InvokeFunction", err)
	case failure != "":
		return outcome(Fail, "function %s fails: %s", name, failure).fix("read the log /aws/lambda/%s", name)
	}
	return Result{Status: OK}
}

func (d *Doctor) sweep() Result {
	// A new deployment has had no sweep yet, and its first catalog says how new it is.
	swept, name := d.stored.Heartbeat().Swept, d.deployment.FunctionName("sweep")
	switch {
	case swept.IsZero() && time.Since(d.stored.Catalog().Complete) <= StaleSweep:
		return outcome(OK, "the first sweep is due within a minute")
	case time.Since(swept) <= StaleSweep:
		return outcome(OK, "the sweep ran %s ago", duration.HumanDuration(max(time.Since(swept), 0)))
	}
	return outcome(Fail, "the sweep is not running, so deadlines and leases are not enforced").
		fix("enable the EventBridge rule %s, and read the log /aws/lambda/%s", name, name)
}
