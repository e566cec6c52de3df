package command_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	rbacvalidation "k8s.io/component-helpers/auth/rbac/validation"
	"sigs.k8s.io/yaml"

	"github.com/fleetwright/fleetwright/shared/internal/command/catalogcache"
	"github.com/fleetwright/fleetwright/shared/internal/command/dryrun"
	"github.com/fleetwright/fleetwright/shared/internal/decide/audit"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/dump"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
	"github.com/fleetwright/fleetwright/shared/internal/test/samplecluster"
)

// startUndeployed points the command at an account that has no deployment of its name, with an empty cache.
func startUndeployed(t *testing.T) *sandbox.Sandbox {
	s, _ := start(t, sandbox.Options{NoWorkers: true})
	t.Setenv("FLEETWRIGHT_NAME", "")
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	t.Setenv(catalogcache.DirVariable, t.TempDir())
	return s
}

func sampleDump(t *testing.T, pods int) string {
	var text strings.Builder
	check(t, samplecluster.Write(&text, samplecluster.JSON, pods, 1))
	return text.String()
}

// documented returns the first block of a language in the audit's page of the manual.
func documented(t *testing.T, language string) []byte {
	page, err := os.ReadFile("../../../docs/getting-started/audit.md")
	check(t, err)
	return regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindSubmatch(page)[1]
}

// allowing runs do as a caller who may take only some actions, and returns those that it tried.
func allowing(t *testing.T, s *sandbox.Sandbox, actions []string, do func()) (tried []string) {
	var mu sync.Mutex
	refusing(t, s, do, func(r *http.Request, body []byte) bool {
		_, service := wire.Credential(r)
		action := strings.TrimPrefix(path.Ext(r.Header.Get("X-Amz-Target")), ".")
		if form, _ := url.ParseQuery(string(body)); action == "" {
			action = form.Get("Action")
		}
		if action = service + ":" + action; action == "sts:GetCallerIdentity" { // which no policy can deny
			return false
		}
		mu.Lock()
		defer mu.Unlock()
		tried = append(tried, action)
		return !slices.Contains(actions, action)
	})
	return slices.Compact(slices.Sorted(slices.Values(tried)))
}

func documentedActions(t *testing.T) []string {
	var policy struct{ Statement []struct{ Action []string } }
	check(t, json.Unmarshal(documented(t, "json"), &policy))
	return slices.Sorted(slices.Values(policy.Statement[0].Action))
}

// apiServer serves the objects of a dump to a caller with a ClusterRole.
type apiServer struct {
	items []json.RawMessage
	rules []rbacv1.PolicyRule
	asked []rbacv1.PolicyRule
	// remaining is how many more items each list claims to have.
	remaining int
}

var kindOfResource = map[string]string{
	"nodes": "Node", "pods": "Pod", "namespaces": "Namespace", "persistentvolumes": "PersistentVolume", "persistentvolumeclaims": "PersistentVolumeClaim",
	"deployments": "Deployment", "statefulsets": "StatefulSet", "daemonsets": "DaemonSet", "poddisruptionbudgets": "PodDisruptionBudget", "storageclasses": "StorageClass", "csinodes": "CSINode",
	"nodepools": "NodePool", "ec2nodeclasses": "EC2NodeClass", // an older Karpenter has no NodeOverlay
}

func (s *apiServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch r.URL.Path { // discovery, which needs no right
	case "/apis/karpenter.sh/v1":
		_, _ = io.WriteString(w, `{"resources": [{"name": "nodepools"}]}`)
		return
	case "/apis/karpenter.sh/v1alpha1", "/apis/autoscaling.x-k8s.io/v1beta1":
		w.WriteHeader(http.StatusNotFound)
		return
	}
	version, resource := path.Split(regexp.MustCompile(`^/apis?/`).ReplaceAllString(r.URL.Path, ""))
	group := strings.TrimPrefix(path.Dir(path.Clean(version)), ".")
	verb := map[string]string{http.MethodGet: "list"}[r.Method]
	wanted := []rbacv1.PolicyRule{{Verbs: []string{verb}, APIGroups: []string{group}, Resources: []string{resource}}}
	s.asked = append(s.asked, wanted...)
	switch allowed, _ := rbacvalidation.Covers(s.rules, wanted); {
	case !allowed:
		w.WriteHeader(http.StatusForbidden)
	case kindOfResource[resource] == "":
		w.WriteHeader(http.StatusNotFound)
	default:
		items := slices.DeleteFunc(slices.Clone(s.items), func(item json.RawMessage) bool {
			return !bytes.Contains(item[:120], fmt.Appendf(nil, `"kind": %q`, kindOfResource[resource]))
		})
		_ = json.NewEncoder(w).Encode(map[string]any{
			"apiVersion": path.Clean(version), "kind": kindOfResource[resource] + "List", "items": items, "metadata": map[string]int{"remainingItemCount": s.remaining},
		})
	}
}

// serveCluster puts a dump behind the kubeconfig, for a caller with the documented ClusterRole.
func serveCluster(t *testing.T, text string) *apiServer {
	var list struct{ Items []json.RawMessage }
	var role rbacv1.ClusterRole
	check(t, json.Unmarshal([]byte(text), &list))
	check(t, yaml.UnmarshalStrict(documented(t, "yaml"), &role))
	s := &apiServer{items: list.Items, rules: role.Rules}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	check(t, os.WriteFile(os.Getenv("KUBECONFIG"), fmt.Appendf(nil,
		"{current-context: prod, contexts: [{name: prod, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", server.URL), 0o600))
	return s
}

func TestAuditNeedsTheDocumentedRightsAndNoOthers(t *testing.T) {
	s, text := startUndeployed(t), sampleDump(t, 100)
	cluster := serveCluster(t, text)
	var live audit.Report
	if tried := allowing(t, s, documentedActions(t), func() { live = decode[audit.Report](t, "audit") }); !slices.Equal(tried, documentedActions(t)) {
		t.Errorf("it called %v", tried)
	}
	if _, unused := rbacvalidation.Covers(cluster.asked, cluster.rules); len(unused) > 0 || len(live.Unknown) > 0 {
		t.Errorf("unused: %v; unknown: %v", unused, live.Unknown)
	}
	if dumped := decode[audit.Report](t, "audit -f -", text); fmt.Sprint(dumped) != fmt.Sprint(live) || live.HourlyPrice >= live.CurrentHourlyPrice {
		t.Errorf("the cluster gives\n%v\nand its dump\n%v", live, dumped)
	}
	has(t, ok(t, "audit --help"), dump.Command)
}

func TestAuditNamesAMissingRightAndWhatItLeavesUnknown(t *testing.T) {
	s := startUndeployed(t)
	cluster := serveCluster(t, sampleDump(t, 100))
	without := func(action string, do func()) {
		allowing(t, s, slices.DeleteFunc(documentedActions(t), func(a string) bool { return a == action }), do)
	}
	without("pricing:GetProducts", func() { has(t, fails(t, "audit"), "without pricing:GetProducts, no on-demand price is known") })
	without("ec2:DescribeInstanceTypes", func() { has(t, fails(t, "audit"), "without ec2:DescribeInstanceTypes") })
	without("ec2:DescribeSpotPriceHistory", func() { has(t, ok(t, "audit"), "ec2:DescribeSpotPriceHistory: spot prices are unknown") })

	cluster.rules = slices.DeleteFunc(cluster.rules, func(r rbacv1.PolicyRule) bool {
		return slices.Contains([]string{"policy", "karpenter.sh", "autoscaling.x-k8s.io"}, r.APIGroups[0])
	})
	if unknown := decode[audit.Report](t, "audit").Unknown; len(unknown) != 2 {
		t.Errorf("the cluster has no overlays or buffers to be unknown: %v", unknown)
	}
	has(t, ok(t, "audit"), "might save", "poddisruptionbudgets: there is no right to list them, so some of the saving may be forbidden", "nodepools: there is no right")
	cluster.rules = nil
	has(t, fails(t, "audit"), "the right to list nodes")
}

func TestAuditKeepsPricesForADay(t *testing.T) {
	s, text := startUndeployed(t), sampleDump(t, 20)
	calls := 0
	refusing(t, s, func() {
		callsOf := func(line string) int {
			calls = 0
			ok(t, line, text)
			return calls
		}
		if first, second, refreshed := callsOf("audit -f -"), callsOf("audit -f -"), callsOf("audit -f - --refresh"); second != 1 || refreshed != first || first < 5 {
			t.Errorf("%d calls, then %d, and %d to refresh", first, second, refreshed)
		}
		files, _ := filepath.Glob(filepath.Join(os.Getenv(catalogcache.DirVariable), "*"))
		kept, err := os.ReadFile(files[0])
		check(t, err)
		for _, stale := range [][]byte{regexp.MustCompile(`"Updated":"\d{4}`).ReplaceAll(kept, []byte(`"Updated":"2020`)), kept[:len(kept)/2]} {
			if check(t, os.WriteFile(files[0], stale, 0o600)); callsOf("audit -f -") == 1 {
				t.Error("a stale or broken cache was used")
			}
		}
	}, func(*http.Request, []byte) bool { calls++; return false })
}

func TestAuditFitsOneScreenAndKeepsNamesAsTextAndSecretsOut(t *testing.T) {
	startUndeployed(t)
	text := strings.ReplaceAll(sampleDump(t, 300), `"payments"`, `"<script>\u001b[2J"`)
	file := filepath.Join(t.TempDir(), "audit.html")
	screen, progress := run(t, 0, "audit -f - --html "+file, text)
	page, err := os.ReadFile(file)
	check(t, err)
	has(t, screen, "Today", "With Fleetwright", "Lower bound", "would save $", "→ ", "simulated")
	has(t, progress, "reading the prices of us-east-1", "simulating")
	has(t, string(page), "&lt;script&gt;", "Cost by namespace", "ip-10-0-0-")
	if lines := strings.Count(screen, "\n"); lines > 24 {
		t.Errorf("%d lines", lines)
	}
	if found := regexp.MustCompile(`<script|<link|<img|src=|href=|url\(|ZgotmplZ`).Find(page); found != nil {
		t.Errorf("the page has %s", found)
	}
	terminal := screen + progress + ok(t, "audit -f - -o json", text)
	if strings.Contains(terminal+string(page), samplecluster.Secret) || strings.Contains(terminal, "\x1b") {
		t.Error("the output has a secret, or an escape")
	}
}

func TestAuditSaysWhenThereIsLittleToSave(t *testing.T) {
	startUndeployed(t)
	text := strings.Replace(sampleDump(t, 100), `"WhenEmptyOrUnderutilized"`, `"WhenEmpty"`, 1)
	has(t, ok(t, "audit -f -", text), "There is nothing to save", "NodePool general has consolidationPolicy: WhenEmpty")
}

func TestAuditTriesAnExportedPoolInPlaceOfTheClusters(t *testing.T) {
	startUndeployed(t)
	cluster := serveCluster(t, sampleDump(t, 100))
	exported := string(cluster.items[len(cluster.items)-2])
	has(t, ok(t, "audit -f -", strings.Replace(exported, `"WhenEmptyOrUnderutilized"`, `"WhenEmpty"`, 1)), "There is nothing to save")
}

func TestAuditOfAClusterWithNoPricedNodeSaysSo(t *testing.T) {
	startUndeployed(t)
	has(t, ok(t, "audit -f - --html "+filepath.Join(t.TempDir(), "a.html"), "{apiVersion: v1, kind: Node, metadata: {name: kind}}"), "No Node could be priced", "kind (it has no label")
}

func TestAuditRefusesWhatItCannotUse(t *testing.T) {
	startUndeployed(t)
	has(t, fails(t, "audit"), "kubeconfig", dump.Command)
	has(t, fails(t, "audit -f -", "{apiVersion: v1, kind: Pod, metadata: {name: a}}"), "pods but no Node")
	has(t, fails(t, "audit -f - --region eu-west-1", sampleDump(t, 20)), `the Nodes are in "us-east-1"`)
	has(t, fails(t, "audit -f -", "# prices\n---\napiVersion: fleetwright/v1\nkind: Pricing\nmetadata: {name: default}\nspec:\n  perNod: 1\n"), "<stdin>:7", "perNode")
}

func TestAuditRefusesTooManyPodsBeforeItReadsThem(t *testing.T) {
	startUndeployed(t)
	file := filepath.Join(t.TempDir(), "cluster.yaml")
	check(t, os.WriteFile(file, []byte("items:\n"+strings.Repeat("- never: [parsed\n  kind: Pod\n", audit.MaxPods+1)), 0o600))
	has(t, fails(t, "audit -f "+file), "limit of 150,000")
	cluster := serveCluster(t, sampleDump(t, 20))
	cluster.remaining = audit.MaxPods
	if has(t, fails(t, "audit"), "limit of 150,000"); len(cluster.asked) != 1 {
		t.Errorf("it asked for %v", cluster.asked)
	}
}

func TestAuditPromisesNothingFromPartOfADump(t *testing.T) {
	startUndeployed(t)
	items := serveCluster(t, sampleDump(t, 100)).items
	only := func(pattern string) (text string) {
		keep := regexp.MustCompile(pattern)
		for _, item := range items {
			if keep.Match(item) {
				text += string(item)
			}
		}
		return text
	}
	const karpenters = `"kind": "(Node|NodePool|EC2NodeClass)"`
	has(t, ok(t, "audit -f -", only(karpenters)), "might save", "pods: the dump has none")
	has(t, ok(t, "audit -f -", only(karpenters+`|"kind": "Namespace"|"namespace": "checkout"`)), "might save", "lacks -A")
	has(t, ok(t, "audit -f -", only(karpenters+`|"kind": "Pod",`)), "might save", "a budget may forbid")
	has(t, fails(t, "audit -f -", only(`"kind": "Deployment"`)), "no Node, NodePool or Pricing")

	none := filepath.Join(t.TempDir(), "pv.json")
	check(t, os.WriteFile(none, []byte(`{"apiVersion": "v1", "items": [], "kind": "List"}`), 0o600))
	has(t, ok(t, "audit -f - -f "+none, only(".")), "would save")
}

func TestAuditOfADumpInYAMLIsThatOfOneInJSON(t *testing.T) {
	startUndeployed(t)
	var text strings.Builder
	check(t, samplecluster.Write(&text, samplecluster.YAML, 100, 1))
	if fromYAML, fromJSON := ok(t, "audit -f - -o json", text.String()), ok(t, "audit -f - -o json", sampleDump(t, 100)); fromYAML != fromJSON {
		t.Errorf("YAML gives\n%s\nand JSON\n%s", fromYAML, fromJSON)
	}
}

func TestAuditQuotesNoUserDataThatItRefuses(t *testing.T) {
	startUndeployed(t)
	text := sampleDump(t, 20)
	for _, userData := range []string{
		`"MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=B\n\n--B\nhunter2\n"`, `"apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: *hunter2\n"`,
		`"[settings]\nhunter2 = hunter2\n"`, `"[settings.kubernetes]\nmax-pods = 'hunter2'\n"`, `["hunter2"]`,
	} {
		for _, family := range []string{"al2023", "bottlerocket"} {
			edited := regexp.MustCompile(`"userData": ".*"`).ReplaceAllLiteralString(strings.Replace(text, "al2023", family, 1), `"userData": `+userData)
			if stdout, stderr := run(t, 0, "audit -f - -o json", edited); strings.Contains(stdout+stderr, samplecluster.Secret) {
				t.Errorf("%s, %s: %s", family, userData, stdout+stderr)
			}
		}
	}
}

func TestPlanNeedsNoDeployment(t *testing.T) {
	s := startUndeployed(t)
	const web = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 6, template: {spec: {containers: [{name: c, resources: {requests: {cpu: 1}}}]}}}}`
	for _, pools := range []string{"", class + pool("mine", "")} {
		if plan := decode[dryrun.Result](t, "plan -f -", pools, web); plan.Pods != 6 || plan.PodsHourlyPrice == 0 || (plan.Launches[0].NodePool == "mine") != (pools != "") {
			t.Errorf("%+v", plan)
		}
	}
	allowing(t, s, documentedActions(t), func() {
		stdout, stderr := run(t, 0, "plan -f -", request("name: job", "count: 2"))
		has(t, stdout+stderr, "2 to launch", `no deployment "default"`, "getting-started", "simulated")
	})
	has(t, fails(t, "plan --strict -f -", web), `no deployment "default"`)
}
