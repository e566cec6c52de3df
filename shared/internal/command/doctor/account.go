package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
)

// StaleCatalog and StaleSweep are each a few missed runs of their function.
const (
	StaleCatalog = 3 * time.Hour
	StaleSweep   = 5 * time.Minute
)

const (
	spotRoleName    = "AWSServiceRoleForEC2Spot"
	concurrencyCode = "L-B99A9384"
)

func (d *Doctor) raise(service, code string, value int) string {
	return fmt.Sprintf("aws service-quotas request-service-quota-increase --region %s --service-code %s --quota-code %s --desired-value %d",
		d.deployment.Region, service, code, value)
}

// lambdaQuota matters in new accounts, which start with 10. A throttled batch counts as a receive, on its way to the dead-letter queue.
func (d *Doctor) lambdaQuota(ctx context.Context) Result {
	available, err := d.account.Concurrency(ctx)
	if err != nil {
		return unchecked("lambda:GetAccountSettings", err)
	}
	needed := 0
	for _, f := range deployment.Functions(d.features()...) {
		needed += max(f.Concurrency, 1)
	}
	if available < needed {
		return outcome(Fail, "Lambda allows %d unreserved invocations at once, and the workers use up to %d", available, needed).
			fix("release what other functions reserve, or run: %s", d.raise("lambda", concurrencyCode, 1000))
	}
	return outcome(OK, "%d invocations at once, of which the workers use up to %d", available, needed)
}

// createFleet prefers the workers' own dry runs, which are made with their role. The caller's shows what the organization allows.
func (d *Doctor) createFleet(ctx context.Context) Result {
	validated, refusals := d.workersDryRuns()
	if len(refusals) > 0 {
		return worst(refusals, Result{})
	}
	// The template does not exist, since making one would be a change. EC2 is expected to check the permission first.
	err := d.cloud.DryRunFleet(ctx, compute.Call{
		Count: 1, Market: compute.MarketOnDemand, Tags: tags.Set{tags.Deployment: d.deployment.Name},
		Configs: []compute.Config{{Template: d.deployment.Prefix() + "-doctor", Version: 1}},
	})
	switch {
	case denied(err) && strings.Contains(err.Error(), "service control policy"):
		return outcome(Fail, "a service control policy denies ec2:CreateFleet").
			fix("have your organization allow ec2:CreateFleet, ec2:RunInstances and ec2:CreateTags in this account and region")
	case denied(err) && validated > 0:
		return outcome(Warn, "the workers' last dry runs passed, but these credentials may not call ec2:CreateFleet").
			fix("allow them ec2:CreateFleet, if they are to run `doctor --launch`")
	case denied(err):
		return outcome(Fail, "EC2 denies these credentials a dry run of ec2:CreateFleet").
			fix("allow them ec2:CreateFleet and ec2:CreateTags; if they have both, look for a service control policy")
	case err != nil && causeOf(err) != compute.TemplateMissing:
		return unchecked("ec2:CreateFleet", err)
	case validated > 0:
		return outcome(OK, "the workers' dry runs passed for %d of %d classes", validated, len(d.stored.AllClasses()))
	}
	return outcome(OK, "EC2 does not deny these credentials a dry run; the workers make their own once a class is applied")
}

func (d *Doctor) workersDryRuns() (passed int, refusals []Result) {
	if d.stored == nil {
		return 0, nil
	}
	for _, class := range d.stored.AllClasses() {
		c := class.Status.Conditions.Get(api.ValidationSucceeded)
		if c.Status == api.True {
			passed++
		} else if strings.HasSuffix(c.Reason, "AuthCheckFailed") {
			refusals = append(refusals, outcome(Fail, "class %q: %s", class.Name, c.Message).
				fix("list the class's role in the deployment's node roles, and check service control policies"))
		}
	}
	return passed, refusals
}

func (d *Doctor) spotRole(ctx context.Context) Result {
	const create = "run: aws iam create-service-linked-role --aws-service-name spot.amazonaws.com"
	err := d.cloud.FindRole(ctx, spotRoleName)
	switch {
	case err == nil:
		return outcome(OK, "%s exists", spotRoleName)
	case !errors.Is(err, compute.ErrNotFound):
		return unchecked("iam:GetRole", err)
	case len(d.pools()) > 0 && !slices.ContainsFunc(d.pools(), usesSpot):
		return outcome(Warn, "%s does not exist, though no pool uses Spot yet", spotRoleName).fix(create)
	}
	return outcome(Fail, "%s does not exist, so no Spot machine can launch", spotRoleName).fix(create)
}

// prices judges what the catalog function fetched, or before there is one, fetches as it would.
func (d *Doctor) prices(ctx context.Context) Result {
	if d.stored == nil {
		return d.fetchPrices(ctx)
	}
	c, function := d.stored.Catalog(), d.deployment.FunctionName("catalog")
	again := "read the log /aws/lambda/" + function + ", then run: aws lambda invoke --function-name " + function + " /dev/null"
	switch age := time.Since(c.Updated); {
	case c.Problem != "":
		return outcome(Fail, "%s", c.Problem).fix("%s", again)
	case c.ID == "":
		return outcome(Fail, "there is no catalog, so nothing can launch").fix("%s", again)
	case age > StaleCatalog:
		return outcome(Fail, "prices are %s old", duration.HumanDuration(age)).fix("%s", again)
	default:
		return outcome(OK, "%s, updated %s ago", plural.Count(c.Types, "instance type"), duration.HumanDuration(max(age, 0)))
	}
}

func (d *Doctor) fetchPrices(ctx context.Context) Result {
	onDemand, err := d.cloud.OnDemandPrices(ctx)
	if errors.Is(err, errors.ErrUnsupported) || err == nil && len(onDemand) == 0 {
		return outcome(Fail, "the Pricing API has no on-demand prices for %s", d.deployment.Region).fix("use only Spot, or another region")
	}
	if err != nil {
		return unchecked("pricing:GetProducts", err)
	}
	spot, err := d.cloud.SpotPrices(ctx, time.Now())
	if err != nil {
		return unchecked("ec2:DescribeSpotPriceHistory", err)
	}
	return outcome(OK, "on-demand prices for %d instance types, and Spot prices for %d", len(onDemand), len(spot))
}
