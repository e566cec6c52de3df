package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/route"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/state/view"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

// world adds to the harness the verbs and readers that these tests speak in.
type world struct {
	*testenv.World
	*testenv.Stack
	store *store.Store
}

// scenario runs a test in a world of its own.
func scenario(t *testing.T, test func(*testing.T, world), options ...testenv.Option) {
	t.Helper()
	t.Parallel()
	testenv.Run(t, func(w *testenv.World) { test(w.T, worldOf(w)) }, append(options, audited)...)
}

func worldOf(w *testenv.World) world {
	return world{w, w.Stack, store.New(w.Cloud.Config("test", nil), w.Deployment)}
}

// class returns class "default". Each extra line of its spec replaces a line with the same key.
func class(spec ...string) string { return namedClass("default", spec...) }

func namedClass(name string, spec ...string) string {
	return document(api.KindNodeClass, name, overlay(spec,
		"role: demo-node", "amiSelectorTerms: [{alias: al2023@latest}]",
		"subnetSelectorTerms: [{tags: {karpenter.sh/discovery: demo}}]",
		"securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: demo}}]"))
}

// pool returns pool "default". Lines that start with a dot go in template.spec.
func pool(spec ...string) string { return namedPool("default", spec...) }

func namedPool(name string, spec ...string) string {
	var outer, inner []string
	for _, line := range overlay(spec, ".nodeClassRef: {name: default}", "."+onDemand) {
		if rest, ok := strings.CutPrefix(line, "."); ok {
			inner = append(inner, "    "+rest)
		} else {
			outer = append(outer, line)
		}
	}
	return document(api.KindNodePool, name, slices.Concat([]string{"template:", "  spec:"}, inner, outer))
}

const (
	onDemand    = "requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]"
	spotOnly    = "requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}]"
	anyCapacity = "requirements: []"
)

func request(name string, spec ...string) string {
	return document(api.KindRequest, name, overlay(spec, "resources: {cpu: 2, memory: 4Gi}"))
}

func deletion(kind api.Kind, name string) string {
	return fmt.Sprintf("apiVersion: fleetwright/v1\nkind: Delete\ntarget: {kind: %s, name: %s}\n", kind, name)
}

func signal(id string, s api.SignalState) string {
	return fmt.Sprintf("apiVersion: fleetwright/v1\nkind: Signal\nspec: {instanceID: %s, state: %s}\n", id, s)
}

// overlay adds the defaults whose key is not among lines. A line that is only a key removes it.
func overlay(lines []string, defaults ...string) []string {
	for _, d := range defaults {
		key, _, _ := strings.Cut(d, ":")
		if !slices.ContainsFunc(lines, func(line string) bool { return strings.HasPrefix(line, key+":") }) {
			lines = append(slices.Clip(lines), d)
		}
	}
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return strings.HasSuffix(line, ":") })
}

func document(kind api.Kind, name string, spec []string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s}\nspec:\n  %s\n", kind.APIVersion(), kind, name, strings.Join(spec, "\n  "))
}

// send puts each manifest on its queue, as a message of its own.
func (w world) send(manifests ...string) {
	w.T.Helper()
	for _, text := range manifests {
		docs, err := manifest.Read("test", []byte(text))
		if err != nil {
			w.T.Fatalf("%v\n%s", err, text)
		}
		w.Send(route.PrivilegedQueueFor(docs[0].Manifest), text)
	}
}

// apply sends manifests and lets them take effect, without the sweep.
func (w world) apply(manifests ...string) {
	w.T.Helper()
	time.Sleep(time.Millisecond) // so that these are later than what came before
	w.send(manifests...)
	w.Settle()
}

// other returns the world as a second deployment in the same account sees it.
func (w world) other() world {
	second := w.Deploy(deployment.Deployment{Name: "other", Cluster: "demo"})
	return world{w.World, second, store.New(w.Cloud.Config("test", nil), second.Deployment)}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (w world) config() *state.Snapshot { return must(w.store.Snapshot(w.T.Context())) }

func (w world) class(name string) *api.EC2NodeClass {
	w.T.Helper()
	c := w.config().Class(name)
	if c == nil {
		w.T.Fatalf("class %s does not exist", name)
	}
	return view.Class(c)
}

func (w world) pool(name string) *api.NodePool {
	w.T.Helper()
	snapshot := w.config()
	if snapshot.Pool(name) == nil {
		w.T.Fatalf("pool %s does not exist", name)
	}
	return view.Pool(snapshot, snapshot.Pool(name))
}

func (w world) request(name string) api.RequestStatus {
	w.T.Helper()
	r := must(w.store.Requests(w.T.Context(), name))[name]
	if r == nil {
		w.T.Fatalf("request %s does not exist", name)
	}
	return view.Request(r, must(w.store.CurrentInstanceIDs(w.T.Context(), r))).Status
}

// claims returns the claims of all pools.
func (w world) claims() (claims []*api.NodeClaim) {
	for _, p := range w.config().AllPools() {
		for _, c := range must(store.Collect(w.store.Claims(w.T.Context(), p.Name))) {
			claims = append(claims, view.NodeClaim(c))
		}
	}
	return claims
}

func (w world) claim(id string) *api.NodeClaim {
	w.T.Helper()
	c := must(w.store.LookUpClaims(w.T.Context(), id))[id].Claim
	if c == nil {
		w.T.Fatalf("claim %s does not exist", id)
	}
	return view.NodeClaim(c)
}

// launched returns every instance that the deployment has ever had, as EC2 knows it.
func (w world) launched() []ec2sim.Instance {
	return slices.DeleteFunc(w.Cloud.EC2.Instances(), func(i ec2sim.Instance) bool { return i.Tags[tags.Deployment] != w.Deployment.Name })
}

func (w world) live() []ec2sim.Instance {
	return slices.DeleteFunc(w.launched(), func(i ec2sim.Instance) bool { return !i.Live() })
}

func (w world) templates() []ec2sim.Template {
	return slices.DeleteFunc(w.Cloud.EC2.Templates(), func(t ec2sim.Template) bool { return t.Tags[tags.Deployment] != w.Deployment.Name })
}

func (w world) profiles() (names []string) {
	for _, p := range w.Cloud.IAM.Profiles() {
		if p.Tags[tags.Deployment] == w.Deployment.Name {
			names = append(names, p.Name)
		}
	}
	return names
}

// on has handle stand in for every call of an action.
func (w world) on(action string, handle func(call awssim.Call, serve func() *http.Response) (*http.Response, error)) {
	w.Intercept = func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
		if call.Action != action {
			return serve(), nil
		}
		return handle(call, serve)
	}
}

// crashAfter kills the worker once, when a call of an action has taken effect.
func (w world) crashAfter(action string) {
	w.on(action, func(_ awssim.Call, serve func() *http.Response) (*http.Response, error) {
		w.Intercept = nil
		serve().Body.Close()
		return nil, testenv.ErrCrash
	})
}

func details[T any](w world, eventType api.EventType) (all []T) {
	for _, e := range w.Events(eventType) {
		var detail T
		if err := json.Unmarshal(e.Detail, &detail); err != nil {
			w.T.Fatal(err)
		}
		all = append(all, detail)
	}
	return all
}

func (w world) wantRequest(name string, phase api.Phase, reason string, inMessage ...string) api.RequestStatus {
	w.T.Helper()
	got := w.request(name)
	if got.Phase != phase || got.Reason != reason {
		w.T.Fatalf("request %s is %s, %s (%s), want %s, %s", name, got.Phase, got.Reason, got.Message, phase, reason)
	}
	wantText(w.T, got.Message, inMessage...)
	return got
}

// wantFilled returns the request's machines.
func (w world) wantFilled(name string) []string {
	w.T.Helper()
	return w.wantRequest(name, api.Fulfilled, "Fulfilled").Nodes
}

// wantMachines checks how many instances are live, and how many there have ever been.
func (w world) wantMachines(live, ever int) {
	w.T.Helper()
	if len(w.live()) != live || len(w.launched()) != ever {
		w.T.Fatalf("%d machines are live of %d launched, want %d of %d", len(w.live()), len(w.launched()), live, ever)
	}
}

func wantCondition(t *testing.T, cs api.Conditions, conditionType string, status api.ConditionStatus, reason string, inMessage ...string) {
	t.Helper()
	got := cs.Get(conditionType)
	if got.Status != status || got.Reason != reason {
		t.Fatalf("%s is %s, %s (%s), want %s, %s", conditionType, got.Status, got.Reason, got.Message, status, reason)
	}
	wantText(t, got.Message, inMessage...)
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q does not say %q", text, part)
		}
	}
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}
