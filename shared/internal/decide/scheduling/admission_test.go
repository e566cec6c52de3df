package scheduling_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

// parse reads an object from the inside of a YAML flow map.
func parse[T any](fields string) *T {
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte("{"+fields+"}"), object); err != nil {
		panic(err)
	}
	return object
}

func limitRange(namespace, item string) runtime.Object {
	return parse[corev1.LimitRange]("metadata: {name: r, namespace: " + namespace + "}, spec: {limits: [{" + item + "}]}")
}

func newWorld(t *testing.T) *podsim.World {
	w := podsim.New(t, fixture.Catalog())
	w.AddPool("default", "", "")
	return w
}

func wantPlan(t *testing.T, plan scheduling.Plan, want string) {
	t.Helper()
	if got := describe(plan); got != want {
		t.Fatalf("got %q, want %q; unplaced: %+v", got, want, plan.Unplaced)
	}
}

// A pod of one CPU fits on a small machine, unless the DaemonSet takes another.
func TestADaemonSetCountsAsItsPodsWillRun(t *testing.T) {
	const counted, ignored, oneCPU = "m1.medium", "m1.small", "containers: [{name: c, resources: {requests: {cpu: 1}}}], "
	const bare = "containers: [{name: c}], "
	heavy := parse[nodev1.RuntimeClass]("metadata: {name: heavy}, overhead: {podFixed: {cpu: 1}}")
	elsewhere := parse[nodev1.RuntimeClass]("metadata: {name: elsewhere}, scheduling: {nodeSelector: {runtime: kata}}")
	for name, row := range map[string]struct {
		spec  string
		given runtime.Object
		want  string
	}{
		"no requests":                     {bare, nil, ignored},
		"a default request":               {bare, limitRange("default", "type: Container, defaultRequest: {cpu: 1}"), counted},
		"a default limit":                 {bare, limitRange("default", "type: Container, default: {cpu: 1}"), counted},
		"a maximum":                       {bare, limitRange("default", "type: Container, max: {cpu: 1}, min: {cpu: 1m}"), counted},
		"a minimum":                       {bare, limitRange("default", "type: Container, min: {cpu: 1}"), counted},
		"a default request below a limit": {bare, limitRange("default", "type: Container, defaultRequest: {cpu: 1m}, default: {cpu: 1}"), ignored},
		"a range for whole pods":          {bare, limitRange("default", "type: Pod, max: {cpu: 1}"), ignored},
		"another namespace's range":       {bare, limitRange("other", "type: Container, default: {cpu: 1}"), ignored},
		"its own limit before a default":  {"containers: [{name: c, resources: {limits: {cpu: 1m}}}]", limitRange("default", "type: Container, default: {cpu: 1}"), ignored},
		"an init container's default": {
			"containers: [{name: c, resources: {requests: {cpu: 1m}}}], initContainers: [{name: i}]", limitRange("default", "type: Container, default: {cpu: 1}"), counted,
		},
		"a limit of the whole pod":           {bare + "resources: {limits: {cpu: 1}}", nil, counted},
		"which yields to a container's":      {"containers: [{name: c, resources: {requests: {cpu: 1m}}}], resources: {limits: {cpu: 1}}", nil, ignored},
		"a RuntimeClass's overhead":          {bare + "runtimeClassName: heavy", heavy, counted},
		"a RuntimeClass's selector":          {oneCPU + "runtimeClassName: elsewhere", elsewhere, ignored},
		"the label of an initialized Node":   {oneCPU + "nodeSelector: {karpenter.sh/initialized: 'true'}", nil, counted},
		"the label of a registered Node":     {oneCPU + "nodeSelector: {karpenter.sh/registered: 'true'}", nil, counted},
		"the label of the Node's deployment": {oneCPU + "nodeSelector: {fleetwright/deployment: " + fixture.Deployment.Name + "}", nil, counted},
		"that of another deployment":         {oneCPU + "nodeSelector: {fleetwright/deployment: other}", nil, ignored},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.Deploy("web", 1, podsim.Spec("cpu: 1", ""))
			w.Cluster.Set(parse[appsv1.DaemonSet]("metadata: {name: agent, namespace: default}, spec: {template: {spec: {" + row.spec + "}}}"))
			w.Cluster.Set(row.given)
			plan := w.Schedule()
			wantPlan(t, plan, row.want)
			w.Launch(plan.Demands[0], "")
			wantPlan(t, w.Schedule(), "")
		})
	}
}

func TestAPodThatSelectsALabelOfJoiningGetsOneMachine(t *testing.T) {
	w := newWorld(t)
	w.Deploy("web", 1, podsim.Spec("cpu: 1", "nodeSelector: {karpenter.sh/initialized: 'true'}"))
	plan := w.Schedule()
	wantPlan(t, plan, "m1.small")
	w.Launch(plan.Demands[0], "")
	if plan = w.Schedule(); len(plan.Placed) != 1 || plan.Placed[0].Machine == "" || plan.Placed[0].Misfit {
		t.Errorf("its place is %+v", plan.Placed)
	}
}

func TestAMoveIsPlannedForThePodsSuccessor(t *testing.T) {
	const template = "metadata: {name: web, namespace: default}, spec: {template: {spec: {containers: [{name: app, resources: {limits: {cpu: 3}}}]}}}"
	for name, row := range map[string]struct {
		owner      string
		controller runtime.Object
		containers string
		millicores int64
		want       string
	}{
		"shrunk in place":        {"ReplicaSet", parse[appsv1.ReplicaSet](template), "{name: app, resources: {requests: {cpu: 500m}}}", 3000, "m1.medium"},
		"a StatefulSet's":        {"StatefulSet", parse[appsv1.StatefulSet](template), "{name: app, resources: {requests: {cpu: 500m}}}", 3000, "m1.medium"},
		"grown in place":         {"ReplicaSet", parse[appsv1.ReplicaSet](template), "{name: app, resources: {requests: {cpu: 5}}}", 5000, "m1.large"},
		"with a proxy added":     {"ReplicaSet", parse[appsv1.ReplicaSet](template), "{name: app}, {name: proxy, resources: {requests: {cpu: 1}}}", 4000, "m1.large"},
		"another kind's of that": {"Job", parse[appsv1.ReplicaSet](template), "{name: app, resources: {requests: {cpu: 500m}}}", 500, "m1.small"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			node := w.Cluster.NodeOf(w.AddNode("default", "m1.large", "a").ID)
			pod := parse[corev1.Pod]("metadata: {name: web-1, namespace: default}, spec: {nodeName: " + node.Name + ", containers: [" + row.containers + "]}")
			pod.OwnerReferences = []metav1.OwnerReference{{Kind: row.owner, Name: "web"}}
			w.Cluster.Set(pod)
			own := node.Requests()
			w.Cluster.Set(row.controller)

			if got := node.ReschedulablePods()[0].Requests()[resources.CPU]; got != row.millicores || node.Requests() != own {
				t.Errorf("the successor requests %dm, and the Node has %v taken", got, node.Requests())
			}
			s := scheduling.NewScheduler(w.Planner, w.Txn, w.SchedulingInput())
			wantPlan(t, s.Without([]*scheduling.Node{node}, scheduling.Options{}), row.want)
			w.Cluster.Delete(row.controller)
			if got := node.ReschedulablePods()[0].Requests(); got != own {
				t.Errorf("without its controller, the successor requests %v", got)
			}
		})
	}
}

func TestTheSuccessorHasTheShapeThatItsMachineWasBoughtFor(t *testing.T) {
	w := newWorld(t)
	node := w.Cluster.NodeOf(w.AddNode("default", "m1.large", "a").ID)
	owners := []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "web"}}
	w.Cluster.Set(&appsv1.ReplicaSet{ObjectMeta: named("web"), Spec: appsv1.ReplicaSetSpec{Template: corev1.PodTemplateSpec{Spec: podsim.Spec("cpu: 1", "")}}})
	w.Cluster.Set(unschedulable("shrunk", func(p *corev1.Pod) {
		p.OwnerReferences, p.Spec = owners, podsim.Spec("cpu: 100m", "nodeName: "+node.Name)
	}))
	planned := node.ReschedulablePods()[0].Shape
	w.Cluster.Set(unschedulable("next", func(p *corev1.Pod) { p.OwnerReferences = owners }))
	if got := w.Cluster.Pod("default", "next").Shape; got != planned {
		t.Errorf("the successor is a %s, and was planned as a %s", got, planned)
	}
}
