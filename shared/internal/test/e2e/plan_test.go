package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/cloudprovider"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/command/dryrun"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/nodeclass/resolve"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

// plan previews manifests, and fails the test at any call that is not a read.
func (w world) plan(manifests ...string) *dryrun.Result {
	cfg := w.Cloud.Config("plan", func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
		if !slices.ContainsFunc([]string{"Describe", "Get", "List", "Query", "BatchGet"}, func(verb string) bool { return strings.HasPrefix(call.Action, verb) }) {
			w.T.Errorf("plan called %s", call.Action)
		}
		return serve(), nil
	})
	d := deployment.Deployment{Name: w.Deployment.Name, Region: w.Deployment.Region}
	docs := must(manifest.Read("plan", []byte(strings.Join(manifests, "---\n"))))
	return must(dryrun.Run(w.T.Context(), store.New(cfg, d), func(d deployment.Deployment) resolve.Cloud { return cloudprovider.New(cfg, d) }, d, docs, nil, w.readCluster))
}

// drawEdit returns manifests for one step. Deletes come alone: how a request and the capacity freed for it interleave is not for a plan to say.
func drawEdit(random *rand.Rand, step int) []string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	if step > 0 && random.IntN(5) == 0 {
		return []string{deletion(api.KindRequest, fmt.Sprint("job-", random.IntN(step)))}
	}
	manifests := []string{
		class(disk(pick("50Gi", "50Gi", "51200Mi", "80Gi")), "tags: "+pick("{team: a}", "{team: a}", "{team: b}", "{squad: a}")),
		pool("."+pick(onDemand, onDemand, strings.Replace(onDemand, "]}]", "]}, {key: kubernetes.io/arch, operator: In, values: [amd64]}]", 1)), "limits: {cpu: "+pick("8", "24", "200")+"}"),
		namedPool("system", "replicas: "+pick("0", "2", "4"), fewTypes, readyTimeout, grace, "limits: {nodes: "+pick("4", "5", "9")+"}",
			"disruption: {onDrift: "+pick("Report", "Replace", "Replace")+", budgets: [{nodes: "+pick("0", "1", "50%")+"}]}"),
	}
	return append(manifests, request(fmt.Sprint("job-", step), drawAsk(pick)...))
}

func drawAsk(pick func(...string) string) []string {
	if pick("machines", "machines", "workloads") == "workloads" {
		return []string{"resources:", workloads(pick("3", "40"), pick("1", "7"))}
	}
	return []string{"count: " + pick("1", "2", "5"), "resources: {cpu: " + pick("1", "4", "8", "999") + "}", "allOrNothing: " + pick("false", "false", "true")}
}

func TestApplyDoesWhatPlanSaid(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			scenario(t, func(t *testing.T, w world) {
				random := rand.New(rand.NewPCG(seed, 0))
				for step := range 6 {
					manifests := drawEdit(random, step)
					said, before, events := w.plan(manifests...), w.launched(), len(w.Events(api.NodeClaimDrifted))
					// As the client does: classes and pools first, in one message.
					if last := len(manifests) - 1; last > 0 {
						w.apply(strings.Join(manifests[:last], "---\n"))
					}
					w.apply(manifests[len(manifests)-1])
					w.cooperate()
					if diff := cmp.Diff(foretold(said), w.happened(before, events, said), cmpopts.EquateEmpty()); diff != "" {
						t.Fatalf("step %d: plan and apply differ (-plan +apply):\n%s\n%s", step, diff, strings.Join(manifests, "---\n"))
					}
					if again := w.plan(manifests...); again.Changes() {
						t.Fatalf("step %d: a second plan has changes: %+v", step, again)
					}
				}
			})
		})
	}
}

// effects are what a plan and an apply are compared by. Each list is sorted.
type effects struct {
	Launched, Gone, Drifted, Retagged, Waiting []string
	Price                                      api.Price
}

func (e effects) sorted() effects {
	for _, list := range [][]string{e.Launched, e.Gone, e.Drifted, e.Retagged, e.Waiting} {
		slices.Sort(list)
	}
	return e
}

func foretold(r *dryrun.Result) effects {
	e := effects{Price: r.HourlyPriceAfter}
	for _, l := range r.Launches {
		e.Launched = append(e.Launched, slices.Repeat([]string{l.NodePool + " " + l.InstanceType}, l.Count)...)
	}
	for _, m := range slices.Concat(r.Replaced, r.Ended) {
		e.Gone = append(e.Gone, m.Name)
	}
	for _, m := range r.Drifted {
		if !slices.Contains(e.Gone, m.Name) {
			e.Drifted = append(e.Drifted, m.Name+" "+m.Message)
		}
	}
	for _, m := range r.Retagged {
		if !slices.Contains(e.Gone, m.Name) {
			e.Retagged = append(e.Retagged, m.Name)
		}
	}
	for _, wait := range r.Waiting {
		e.Waiting = append(e.Waiting, wait.Name+" "+wait.Reason)
	}
	return e.sorted()
}

// happened reads the effects from EC2 and the bus.
func (w world) happened(before []ec2sim.Instance, driftEvents int, said *dryrun.Result) (e effects) {
	for i, machine := range w.launched() {
		switch {
		case i >= len(before):
			e.Launched = append(e.Launched, machine.Tags["fleetwright:nodepool"]+" "+machine.Type)
		case before[i].Live() && !machine.Live():
			e.Gone = append(e.Gone, machine.ID)
		case machine.Live() && !cmp.Equal(before[i].Tags, machine.Tags):
			e.Retagged = append(e.Retagged, machine.ID)
		}
		if machine.Live() {
			e.Price += api.Price(machine.HourlyPrice)
		}
	}
	for _, c := range details[api.NodeClaim](w, api.NodeClaimDrifted)[driftEvents:] {
		if !slices.Contains(e.Gone, c.Metadata.Name) {
			e.Drifted = append(e.Drifted, c.Metadata.Name+" "+c.Status.Conditions.Get(api.Drifted).Message)
		}
	}
	for _, o := range said.Objects {
		if o.Kind == api.KindNodePool {
			if c := w.pool(o.Name).Status.Conditions.Get(api.Progressing); c.Status == api.False {
				e.Waiting = append(e.Waiting, o.Name+" "+c.Reason)
			}
		}
		if o.Kind == api.KindRequest && w.request(o.Name).Phase == api.Pending {
			e.Waiting = append(e.Waiting, o.Name+" "+w.request(o.Name).Reason)
		}
	}
	return e.sorted()
}

func TestPlanSaysWhyAClassWouldNotBeReady(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool())
		got := w.plan(class("subnetSelectorTerms: [{tags: {team: none}}]"), request("job"))
		want(t, "the action", got.Objects[0].Action, dryrun.Update)
		wantText(t, got.Objects[0].Ready.Message, "SubnetsNotFound")
		want(t, "why the request would wait", got.Waiting[0].Reason, "NodePoolNotReady")
	})
}

func TestPlanSaysWhenItCouldNotCheckTheRole(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.Cloud.IAM.Deny("GetRole")
		ready := w.plan(class()).Objects[0].Ready
		want(t, "Ready", ready.Status, api.True)
		wantText(t, ready.Message, "not checked")
	})
}

func (w world) readCluster(ctx context.Context, name string) (*scheduling.Cluster, error) {
	client, err := kube.Connect(ctx, w.Cloud.Config("plan", nil), name, w.Cluster.Transport("plan", nil))
	if err != nil {
		return nil, err
	}
	return cycle.ReadCluster(ctx, client)
}
