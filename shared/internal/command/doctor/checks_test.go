package doctor_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/command/doctor"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/release"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/account"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/lambdasim"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

// patient is a deployment with a class and the pool "default", and the doctor's findings about it.
type patient struct {
	*testenv.World
	name      string
	intercept awssim.Interceptor
	// cluster and transport are the doctor's settings for pods.
	cluster   string
	transport http.RoundTripper
	// replayAfter is the trial's setting.
	replayAfter time.Duration
	results     []doctor.Result
}

func examine(t *testing.T, test func(*patient), options ...testenv.Option) {
	testenv.Run(t, func(w *testenv.World) {
		p := &patient{World: w, name: w.Deployment.Name}
		for _, f := range deployment.Functions(deployment.Pods) {
			p.putFunction(f.Name, func(*lambdasim.Function) {})
		}
		p.applyClass("")
		p.applyPool("default", "", "")
		test(p)
	}, options...)
}

func roleARN(name string) string { return "arn:aws:iam::" + awssim.Account + ":role/" + name }

func (p *patient) putFunction(name string, change func(*lambdasim.Function)) {
	f := lambdasim.Function{Name: p.Deployment.FunctionName(name), Role: roleARN(name), Queue: name}
	f.Handler = func(context.Context, []byte) (any, error) { return struct{}{}, nil }
	change(&f)
	p.Cloud.Lambda.Put(f)
}

func (p *patient) applyClass(more string) {
	p.Send(deployment.NodeClassQueue, `{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {
		role: demo-node, amiSelectorTerms: [{alias: al2023@latest}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: demo}}],
		securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: demo}}], `+more+"}}")
	p.Settle()
}

func (p *patient) applyPool(name, template, spec string) {
	p.Send(deployment.NodeClassQueue, "{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: "+name+"}, "+
		"spec: {template: {spec: {nodeClassRef: {name: default}, "+template+"}}, "+spec+"}}")
	p.Settle()
	if letters := p.DeadLetters(); len(letters) > 0 {
		p.T.Fatal(letters[0].Reason)
	}
}

func (p *patient) doctor() *doctor.Doctor {
	d := deployment.Deployment{Name: p.name, Region: awssim.Region}
	made := doctor.New(p.Cloud.Config("admin", p.intercept), d, func(r doctor.Result) { p.results = append(p.results, r) })
	made.Cluster, made.ClusterTransport = p.cluster, p.transport
	return made
}

// refuse answers the doctor's calls of one action with an error.
func (p *patient) refuse(action string, status int, code, message string) {
	p.intercept = func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
		if call.Action == action {
			return awssim.Refusal(call, status, code, message), nil
		}
		return serve(), nil
	}
}

// refetchPrices has the catalog function read an edited Price List.
func (p *patient) refetchPrices(old, edited string) {
	p.Intercept = rewriting("GetProducts", old, edited)
	time.Sleep(13 * time.Hour)
	if err := errors.Join(p.Invoke("catalog"), p.Invoke("sweep")); err != nil {
		p.T.Fatal(err)
	}
}

// expect holds one check to a status and some text, and all others to passing.
func (p *patient) expect(name string, status doctor.Status, text string) {
	p.T.Helper()
	p.expectAll([]string{name}, status, text)
}

func (p *patient) expectAll(names []string, status doctor.Status, text string) {
	p.T.Helper()
	for _, name := range names {
		if !slices.ContainsFunc(p.results, func(r doctor.Result) bool { return r.Name == name }) {
			p.T.Errorf("no check %s in %+v", name, p.results)
		}
	}
	for _, r := range p.results {
		bad := r.Status == doctor.Fail || r.Status == doctor.Warn
		switch named := slices.Contains(names, r.Name); {
		case named && (r.Status != status || !strings.Contains(r.Message+" "+r.Fix, text)):
			p.T.Errorf("got %+v, want %s with %q", r, status, text)
		case !named && bad:
			p.T.Errorf("another check is affected: %+v", r)
		case bad == (r.Fix == ""):
			p.T.Errorf("a fix belongs with each warning and failure, and no other: %+v", r)
		}
	}
}

const onlyOnDemand = "requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]"

func TestEachCheckFindsItsFault(t *testing.T) {
	for name, c := range map[string]struct {
		fault  func(*patient)
		check  string
		status doctor.Status
		text   string
	}{
		"none":         {func(p *patient) { p.Advance(time.Minute) }, "workers", doctor.OK, "the sweep ran"},
		"not deployed": {func(p *patient) { p.name = "other" }, "deployment", doctor.Skip, `no deployment "other"`},
		"expired credentials": {
			func(p *patient) { p.refuse("GetCallerIdentity", 403, "ExpiredToken", "expired") }, "credentials", doctor.Fail, "aws sso login",
		},
		"another version": {func(p *patient) {
			release.Stamp = "v9.9.9"
			p.T.Cleanup(func() { release.Stamp = "" })
		}, "deployment", doctor.Warn, "this command line is v9.9.9"},
		"a new account's concurrency": {func(p *patient) { p.Cloud.Lambda.SetConcurrency(10) }, "lambda-quota", doctor.Fail, "L-B99A9384"},
		"no right to check": {
			func(p *patient) { p.Cloud.Lambda.Deny("GetAccountSettings") }, "lambda-quota", doctor.Warn, "allow them lambda:GetAccountSettings",
		},
		"fleets denied before deploying": {func(p *patient) {
			p.name = "other"
			p.Cloud.EC2.Deny("CreateFleet")
		}, "create-fleet", doctor.Fail, "denies these credentials"},
		"fleets denied by the organization": {func(p *patient) {
			p.refuse("CreateFleet", 403, "UnauthorizedOperation", "with an explicit deny in a service control policy")
		}, "create-fleet", doctor.Fail, "have your organization allow"},
		"fleets denied to the caller alone": {
			func(p *patient) { p.refuse("CreateFleet", 403, "UnauthorizedOperation", "no") }, "create-fleet", doctor.Warn, "dry runs passed",
		},
		"instances denied to the workers": {func(p *patient) {
			p.Cloud.EC2.Deny("RunInstances")
			p.applyClass("tags: {edited: yes}")
		}, "create-fleet", doctor.Fail, `class "default"`},
		"no vCPUs before deploying": {func(p *patient) {
			p.name = "other"
			p.Cloud.EC2.SetQuota(ec2sim.Spot, 0)
		}, "vcpu-quotas", doctor.Fail, "L-34B43A08"},
		"limits that together pass a quota": {func(p *patient) {
			p.Cloud.EC2.SetQuota(ec2sim.OnDemand, 100)
			p.applyPool("a", "", "limits: {cpu: 60}")
			p.applyPool("b", "", "limits: {cpu: 60}")
		}, "vcpu-quotas", doctor.Fail, "L-1216C47A --desired-value 120"},
		"limits in different families": {func(p *patient) {
			p.Cloud.EC2.SetQuota(ec2sim.OnDemand, 100)
			p.applyPool("a", "", "limits: {cpu: 60}")
			p.applyPool("b", "requirements: [{key: karpenter.k8s.aws/instance-category, operator: In, values: [g]}]", "limits: {cpu: 60}")
		}, "vcpu-quotas", doctor.OK, "100 on-demand G and VT"},
		"no Spot quota, and no use for one": {func(p *patient) {
			p.Cloud.EC2.SetQuota(ec2sim.Spot, 0)
			p.applyPool("default", onlyOnDemand, "")
		}, "vcpu-quotas", doctor.OK, "on-demand Standard vCPUs"},
		"no Spot role": {func(p *patient) { p.Cloud.IAM.RemoveRole(account.SpotRole) }, "spot-role", doctor.Fail, "create-service-linked-role"},
		"no Spot role, and no use for one": {func(p *patient) {
			p.Cloud.IAM.RemoveRole(account.SpotRole)
			p.applyPool("default", onlyOnDemand, "")
		}, "spot-role", doctor.Warn, "no pool uses Spot"},
		"no prices before deploying": {func(p *patient) {
			p.name = "other"
			p.refuse("GetProducts", 500, "InternalErrorException", "down")
		}, "prices", doctor.Fail, "pricing:GetProducts failed"},
		"prices denied to the workers": {func(p *patient) {
			p.Cloud.EC2.Deny("DescribeSpotPriceHistory")
			_ = p.Invoke("catalog")
		}, "prices", doctor.Fail, "DescribeSpotPriceHistory"},
		"old prices": {func(p *patient) {
			time.Sleep(4 * time.Hour)
			_ = p.Invoke("sweep")
		}, "prices", doctor.Fail, "prices are 4h old"},
		"a Price List as documented": {func(*patient) {}, "price-list", doctor.OK, "gp3 MiB/s 0.0400"},
		"a Price List with other names": {
			func(p *patient) { p.refetchPrices("InUseAddress", "UsedAddress") }, "price-list", doctor.Warn, "no price was found for public address",
		},
		"a Price List in other units": {
			func(p *patient) { p.refetchPrices("40.96", "0.04") }, "price-list", doctor.Warn, "gp3 MiB/s 0.0000 is far from the usual 0.0400",
		},
		"a worker that crashes": {func(p *patient) {
			p.putFunction("capacity", func(f *lambdasim.Function) {
				f.Handler = func(context.Context, []byte) (any, error) { return nil, errors.New("exec format error") }
			})
		}, "workers", doctor.Fail, "exec format error"},
		"a disabled trigger": {func(p *patient) {
			p.putFunction("instance", func(f *lambdasim.Function) { f.Disabled = true })
		}, "workers", doctor.Fail, "no queue feeds function fleetwright-demo-instance"},
		"throttled workers": {func(p *patient) { p.refuse("Invoke", 429, "TooManyRequestsException", "") }, "workers", doctor.Fail, "throttles"},
		"no sweep":          {func(*patient) { time.Sleep(10 * time.Minute) }, "workers", doctor.Fail, "the sweep is not running"},
	} {
		t.Run(name, func(t *testing.T) {
			examine(t, func(p *patient) {
				c.fault(p)
				p.doctor().Check(p.T.Context())
				p.expect(c.check, c.status, c.text)
			})
		})
	}
}

func TestCheckingOnlyReads(t *testing.T) {
	for _, name := range []string{"demo", "other"} {
		examine(t, func(p *patient) {
			p.name = name
			p.intercept = func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
				reads := slices.ContainsFunc([]string{"Get", "List", "Describe", "Query", "BatchGet"}, func(verb string) bool {
					return strings.HasPrefix(call.Action, verb)
				})
				if body := string(call.Body); !reads && !strings.Contains(body, "DryRun=true") && body != `{"Records":[]}` {
					p.T.Errorf("%s could change something: %s", call.Action, body)
				}
				return serve(), nil
			}
			p.doctor().Check(p.T.Context())
			p.expect("prices", doctor.OK, "instance types")
		})
	}
}
