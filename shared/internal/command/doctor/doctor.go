// Package doctor finds out whether Fleetwright can work in an account, and why not.
// Check changes nothing. Launch takes one machine through its life.
package doctor

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/fleetwright/fleetwright/shared/client"
	"github.com/fleetwright/fleetwright/shared/internal/aws/account"
	"github.com/fleetwright/fleetwright/shared/internal/aws/cloudprovider"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/release"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// checkTimeout keeps a service that cannot be reached from holding up the other checks.
const checkTimeout = 2 * time.Minute

// Doctor examines one deployment, which need not exist yet.
type Doctor struct {
	// Cluster, if set, is checked for pods though the deployment does not have them on yet.
	Cluster string
	// ClusterTransport reaches the cluster's endpoint. Nil is the network.
	ClusterTransport http.RoundTripper

	deployment deployment.Deployment
	config     aws.Config
	account    *account.Client
	cloud      *cloudprovider.Client
	store      *store.Store
	client     *client.Client
	report     func(Result)

	// stored is nil unless the deployment's table could be read. absent is set if there is none.
	stored  *state.Snapshot
	catalog *instancetype.Catalog
	absent  bool
	// failed holds the names of the checks that have failed.
	failed []string
}

// New returns a doctor that reports each result as soon as it has it. It makes no call.
func New(cfg aws.Config, d deployment.Deployment, report func(Result)) *Doctor {
	return &Doctor{
		deployment: d, config: cfg, report: report,
		account: account.New(cfg), cloud: cloudprovider.New(cfg, d), store: store.New(cfg, d), client: client.New(cfg, d.Name),
	}
}

type check struct {
	name string
	run  func(context.Context) Result
}

// Check runs the checks that change nothing. It stops early if AWS does not accept the credentials, or ctx ends.
func (d *Doctor) Check(ctx context.Context) {
	if d.run(ctx, check{"credentials", d.credentials}) == Fail {
		return
	}
	for _, c := range []check{
		{"deployment", d.read}, {"lambda-quota", d.lambdaQuota}, {"create-fleet", d.createFleet}, {"vcpu-quotas", d.vcpuQuotas},
		{"spot-role", d.spotRole}, {"prices", d.prices}, {"price-list", d.priceList}, {"commitments", d.commitments},
		{"workers", d.workers}, {"github", d.github},
	} {
		d.run(ctx, c)
	}
	d.checkPods(ctx)
}

// CanLaunch reports whether Check found the workers able to end a machine, as far as it could tell.
func (d *Doctor) CanLaunch() bool {
	return !slices.Contains(d.failed, "credentials") && !slices.Contains(d.failed, "workers")
}

func (d *Doctor) run(ctx context.Context, c check) Status {
	limited, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	result := c.run(limited)
	if ctx.Err() != nil {
		return Fail // an interrupted check has found out nothing
	}
	return d.record(c.name, result)
}

func (d *Doctor) record(name string, r Result) Status {
	r.Name = name
	if r.Status == Fail {
		d.failed = append(d.failed, name)
	}
	d.report(r)
	return r.Status
}

func (d *Doctor) credentials(ctx context.Context) Result {
	caller, err := d.account.Caller(ctx)
	switch region := d.deployment.Region; {
	case err == nil:
		return outcome(OK, "%s in %s", caller, region)
	case codeOf(err) != "":
		return outcome(Fail, "AWS refuses the credentials in %s: %s", region, brief(err)).
			fix("renew them, with `aws sso login` for example, and check that the account has enabled the region")
	case d.config.BaseEndpoint != nil:
		return outcome(Fail, "cannot reach %s", *d.config.BaseEndpoint).fix("start `fleetwright sandbox`, or unset AWS_ENDPOINT_URL to use AWS")
	default:
		return outcome(Fail, "cannot reach AWS: %v", err).fix("check the network, and that %q is a region", region)
	}
}

// read loads what the later checks need of the table.
func (d *Doctor) read(ctx context.Context) Result {
	name := d.deployment.Name
	stored, err := d.store.Snapshot(ctx)
	if codeOf(err) == "ResourceNotFoundException" {
		d.absent = true
		return outcome(Skip, "no deployment %q in %s yet, so only the account is checked", name, d.deployment.Region)
	}
	if err == nil {
		d.catalog, err = d.store.Catalog(ctx, stored.Catalog())
	}
	if err != nil {
		return unchecked("dynamodb:Query", err)
	}
	d.stored, d.deployment.Cluster = stored, stored.Catalog().Cluster
	if deployed := stored.Catalog().Release; deployed != release.Version() {
		return outcome(Warn, "%q runs %s, and this command line is %s", name, cmp.Or(deployed, "an unknown version"), release.Version()).
			fix("use the command line of the deployed version, or deploy this one")
	}
	return outcome(OK, "%q runs %s", name, release.Version())
}
