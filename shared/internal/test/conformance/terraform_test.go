package conformance

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	awslambda "github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/google/go-cmp/cmp"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
)

// notOnMoto overrides the module. moto does not speak the CBOR in which the provider calls CloudWatch, and has no access entries.
// It would also run a queue's function in Docker, so the functions get an empty queue, and the test feeds them.
const notOnMoto = `
resource "aws_lambda_event_source_mapping" "consumer" { event_source_arn = aws_sqs_queue.empty.arn }
resource "aws_eks_access_entry" "function" { for_each = {} }
resource "aws_cloudwatch_metric_alarm" "metric" { for_each = {} }
resource "aws_cloudwatch_metric_alarm" "expression" { for_each = {} }
`

// The module as a user takes it through its life, with the real OpenTofu, provider, CLI and binaries.
func TestMotoTerraformFromApplyToDestroy(t *testing.T) {
	endpoint := shim(t)
	reset, err := http.Post(endpoint+"/moto-api/reset", "", nil) // the CDK's test uses the same names
	must(t, err)
	must(t, reset.Body.Close())
	must(t, errors.Join(buildBinaries(), goBuild(root, "./cmd/fleetwright")))
	a := newAccount(t, endpoint, func(f deployment.Function) (d definition, _ error) {
		d.Properties.FunctionName, d.Properties.Timeout = sandbox.Demo.FunctionName(f.Name), int(f.Timeout.Seconds())
		d.Properties.Environment.Variables = map[string]string{deployment.NameVariable: sandbox.Demo.Name, "AWS_ENDPOINT_URL": ""}
		return d, nil
	})
	m := newModule(t, a.supplement(endpoint))
	m.write("moto.tf", []byte(`resource "aws_sqs_queue" "empty" { name = "empty" }`))
	m.write("moto_override.tf", []byte(notOnMoto))
	m.set(object{"name": sandbox.Demo.Name, "quickstart": true, "github": true, "cluster": "prod", "pods": true})
	m.succeed("apply", "-auto-approve")
	m.succeed("plan", "-detailed-exitcode")
	a.expectPublic("webhook")

	// From here on there is no refresh, which would miss the targets.
	a.removeScheduleTargets()
	a.fleetwright("apply", "-f", "events/quickstart.yaml", "--wait", "--timeout", "60s")
	m.release("v2")
	if out := m.succeed("apply", "-auto-approve", "-refresh=false"); !regexp.MustCompile(`0 added, [1-9]\d* changed, 0 destroyed`).MatchString(out) {
		t.Errorf("an upgrade must only update:\n%s", out)
	}
	a.expect("1 machines, 1 templates, 1 profiles")

	machines, err := a.cloud.Owned(t.Context())
	must(t, err)
	before := m.resources()
	if out, err := m.run("destroy", "-auto-approve", "-refresh=false"); err == nil || !strings.Contains(out, machines[0].ID) {
		t.Fatalf("with %s running, destroy gave %v:\n%s", machines[0].ID, err, out)
	}
	if diff := cmp.Diff(before, m.resources()); diff != "" {
		t.Errorf("a refused destroy changed the resources (-before +after):\n%s", diff)
	}

	a.fleetwright("delete", "request", "quickstart", "--wait", "--timeout", "60s")
	a.expect("0 machines, 1 templates, 1 profiles")
	m.succeed("destroy", "-auto-approve")
	a.expect("0 machines, 0 templates, 0 profiles")
	a.expectDestroyed()
}

// A refused destroy keeps only what the teardown depends on. This covers the resources that moto cannot make.
func TestMotoTerraformsTeardownDependsOnEveryResource(t *testing.T) {
	dependencies := map[string][]string{}
	for _, edge := range regexp.MustCompile(`"\[root\] (\S+).*" -> "\[root\] ([^\s"]+)`).FindAllStringSubmatch(newModule(t, shim(t)).succeed("graph"), -1) {
		dependencies[edge[1]] = append(dependencies[edge[1]], edge[2])
	}
	kept := []string{"aws_lambda_invocation.teardown"}
	for i := 0; i < len(kept); i++ {
		kept = append(kept, dependencies[kept[i]]...)
		delete(dependencies, kept[i])
	}
	if !slices.Contains(kept, "aws_dynamodb_table.this") {
		t.Errorf("the graph was not understood: %v", kept)
	}
	for node := range dependencies {
		if strings.HasPrefix(node, "aws_") {
			t.Errorf("the teardown does not depend on %s", node)
		}
	}
}

// caller uses the module as people do, with values that a first plan does not know.
const caller = `
resource "terraform_data" "made" {
  input = { cluster = "prod", subnets = ["subnet-0a"], group = "sg-0a", role = "node" }
}
module "fleetwright" {
  source                  = "./.."
  pods                    = true
  github                  = true
  cluster                 = terraform_data.made.output.cluster
  subnets                 = terraform_data.made.output.subnets
  security_groups         = [terraform_data.made.output.group]
  node_roles              = [terraform_data.made.output.role]
  keep_while_machines_run = terraform_data.made.output.subnets
}
`

func TestMotoTerraformPlansWithUnknownValuesAndRefusesBadOnes(t *testing.T) {
	m := newModule(t, shim(t))
	refuses := func(variables object, refusals ...string) {
		m.set(variables)
		out, _ := m.run("plan")
		for _, refusal := range refusals {
			if !strings.Contains(out, refusal) {
				t.Errorf("no refusal says %q:\n%s", refusal, out)
			}
		}
	}
	refuses(object{"name": "My_CI", "pods": true, "node_roles": []string{"*"}, "kms_keys": []string{"alias/ebs"}, "memory": 128},
		"1 to 32 lowercase", "pods needs cluster", "a role's name", "a key's ARN", "whole number")
	refuses(object{"subnets": []string{"subnet-0a"}}, "turn pods on")
	refuses(object{"cluster": "prod", "pods": true, "subnets": []string{"private-a"}}, "at most 16 ids")

	m.write("caller/main.tf", []byte(caller))
	m.dir = filepath.Join(m.dir, "caller")
	m.init()
	m.succeed("plan")
}

// supplement returns an endpoint that adds to moto what the provider needs: Lambda's recursion setting, and invocations.
func (a *account) supplement(endpoint string) string {
	moto, err := url.Parse(endpoint)
	must(a.t, err)
	mux := http.NewServeMux()
	proxy := httputil.NewSingleHostReverseProxy(moto)
	proxy.ModifyResponse = compactAttributes
	mux.Handle("/", proxy)

	var recursion sync.Map
	mux.HandleFunc("/2024-08-31/functions/{name}/recursion-config", func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut {
			recursion.Store(r.PathValue("name"), a.body(r))
		}
		setting, _ := recursion.LoadOrStore(r.PathValue("name"), []byte(`{"RecursiveLoop": "Terminate"}`))
		_, _ = w.Write(setting.([]byte))
	})
	mux.HandleFunc("POST /2015-03-31/functions/{name}/invocations", func(w http.ResponseWriter, r *http.Request) {
		answer, err := a.functions[strings.TrimPrefix(r.PathValue("name"), a.deployment.FunctionName(""))].invoke(a.body(r))
		if err != nil {
			a.t.Error(err)
		}
		// The emulator leaves out this header of Lambda's.
		var failure struct{ ErrorType string }
		if json.Unmarshal(answer, &failure) == nil && failure.ErrorType != "" {
			w.Header().Set("X-Amz-Function-Error", "Unhandled")
		}
		_, _ = w.Write(answer)
	})
	server := httptest.NewServer(mux)
	a.t.Cleanup(server.Close)
	return server.URL
}

// compactAttributes takes moto's spaces out of the JSON in a queue's attributes. SQS writes none, and the provider compares a redrive policy as text.
func compactAttributes(r *http.Response) error {
	if r.Request.Header.Get("X-Amz-Target") != "AmazonSQS.GetQueueAttributes" {
		return nil
	}
	spaced, err := io.ReadAll(r.Body)
	err = errors.Join(err, r.Body.Close())
	compact := strings.NewReplacer(`\": `, `\":`, `, \"`, `,\"`).Replace(string(spaced))
	r.Body, r.ContentLength = io.NopCloser(strings.NewReader(compact)), -1
	r.Header.Del("Content-Length")
	r.Header.Del("X-Amz-Crc32")
	return err
}

func (a *account) body(r *http.Request) []byte {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		a.t.Error(err)
	}
	return body
}

// expectPublic checks for the two permissions of a function URL, which the provider adds without being asked.
func (a *account) expectPublic(function string) {
	out, err := awslambda.NewFromConfig(a.config).GetPolicy(a.t.Context(), &awslambda.GetPolicyInput{FunctionName: new(a.deployment.FunctionName(function))})
	must(a.t, err)
	for _, action := range []string{`"lambda:InvokeFunctionUrl"`, `"lambda:InvokeFunction"`} {
		if !strings.Contains(*out.Policy, action) {
			a.t.Errorf("the policy of function %s lacks %s: %s", function, action, *out.Policy)
		}
	}
}

// removeScheduleTargets works around moto, which matches a schedule with every event, and crashes on its function.
func (a *account) removeScheduleTargets() {
	ctx, bus := a.t.Context(), eventbridge.NewFromConfig(a.config)
	rules, err := bus.ListRules(ctx, &eventbridge.ListRulesInput{NamePrefix: new(a.deployment.Prefix())})
	must(a.t, err)
	for _, rule := range rules.Rules {
		if rule.ScheduleExpression != nil {
			_, err := bus.RemoveTargets(ctx, &eventbridge.RemoveTargetsInput{Rule: rule.Name, Ids: []string{"Target0"}})
			must(a.t, err)
		}
	}
}
