package command_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/command/dryrun"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
)

func workloadOf(kind, metadata, spec, podSpec, cpu string) string {
	version := map[bool]string{false: "apps/v1", true: "batch/v1"}[kind == "Job"]
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {%s}, spec: {template: {metadata: {labels: {kind: %[2]s}}, "+
		"spec: {containers: [{name: app, resources: {limits: {cpu: %[6]s}}}], %[5]s}}, %[4]s}}\n---\n", version, kind, metadata, spec, podSpec, cpu)
}

func TestPlanPricesWorkloads(t *testing.T) {
	s, _ := start(t, sandbox.Options{})
	const spread = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {kind: StatefulSet}}}]"
	configuration := class + pool("default", "limits: {cpu: 1000}")
	workloads := workloadOf("Deployment", "name: web", "replicas: 5", "", "500m") +
		workloadOf("StatefulSet", "name: db", "replicas: 3, volumeClaimTemplates: [{metadata: {name: data}}]", spread, "1") +
		workloadOf("Job", "name: run", "parallelism: 2", "volumes: [{name: v, persistentVolumeClaim: {claimName: elsewhere}}]", "1") +
		workloadOf("Job", "name: run, namespace: other", "", "", "1") +
		"{apiVersion: v1, kind: Service, metadata: {name: web}}\n---\n"

	planned := decode[dryrun.Result](t, "plan -f -", configuration, workloads)
	replicas, zones := map[string]int{}, map[string]bool{}
	for _, l := range planned.Launches {
		for name, count := range l.Workloads {
			replicas[name] += l.Count * count
		}
		if l.Workloads["db"] > 0 {
			zones[l.Zone] = true
		}
	}
	if want := (map[string]int{"web": 5, "db": 3, "default/Job/run": 2, "other/Job/run": 1}); !maps.Equal(replicas, want) || len(zones) != 3 {
		t.Errorf("the plan has %v, with db in %v", replicas, zones)
	}
	if planned.Pods != 11 || planned.PodsHourlyPrice != planned.HourlyPrice || len(s.Cloud.EC2.Instances()) > 0 {
		t.Errorf("the plan is %+v, and EC2 has %d machines", planned, len(s.Cloud.EC2.Instances()))
	}
	agent := workloadOf("DaemonSet", "name: agent", "", "", "4")
	if with := decode[dryrun.Result](t, "plan -f -", configuration, workloads, agent); with.HourlyPrice <= planned.HourlyPrice {
		t.Errorf("a DaemonSet takes the price from %s to %s", planned.HourlyPrice, with.HourlyPrice)
	}

	has(t, ok(t, "plan -f -", workloads), "Deployment/web would wait: NodePoolNotFound", "5 pods would stay pending")
	ok(t, "apply -f - --wait", configuration)
	has(t, ok(t, "plan -f - --detailed-exitcode --strict", strings.Repeat(workloads, 30)), "Workloads: 11 pods would take $")
	has(t, fails(t, "plan -f - --strict", workloadOf("Deployment", "name: whale", "", "", "9999")), "Deployment/whale")
	has(t, fails(t, "plan -f -", "{apiVersion: v1, kind: Service, metadata: {name: web}}"), "hold no manifest")
	has(t, fails(t, "apply -f -", workloads), "not a kind that Fleetwright takes")
}

func TestPlanPricesThePodsThatKubernetesWouldMake(t *testing.T) {
	start(t, sandbox.Options{})
	plan := func(objects ...string) dryrun.Result {
		t.Helper()
		planned := decode[dryrun.Result](t, "plan -f -", class+pool("default", "limits: {cpu: 2000}"), strings.Join(objects, "\n---\n"))
		if len(planned.Waiting) > 0 {
			t.Fatalf("pods would wait: %+v", planned.Waiting)
		}
		return planned
	}
	const bare = "{apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: {containers: [{name: c}], %s}}"
	want := plan(workloadOf("Deployment", "name: web", "", "", "7")).HourlyPrice
	for name, objects := range map[string][]string{
		"a LimitRange":             {fmt.Sprintf(bare, ""), "{apiVersion: v1, kind: LimitRange, metadata: {name: r}, spec: {limits: [{type: Container, default: {cpu: 7}}]}}"},
		"a limit of the whole pod": {fmt.Sprintf(bare, "resources: {limits: {cpu: 7}}")},
		"a RuntimeClass": {
			fmt.Sprintf(bare, "runtimeClassName: heavy"), "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: heavy}, handler: h, overhead: {podFixed: {cpu: 7}}}",
		},
		"a suspended Job": {workloadOf("Deployment", "name: web", "", "", "7"), workloadOf("Job", "name: later", "suspend: true", "", "64")},
		"a DaemonSet's pod": {fmt.Sprintf(bare, ""), `{apiVersion: v1, kind: Pod, metadata: {name: agent-1, ownerReferences: [{kind: DaemonSet, name: agent, controller: true}]},
  spec: {nodeName: old, containers: [{name: c, resources: {requests: {cpu: 7}}}],
  affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [old]}]}]}}}}}`},
	} {
		if got := plan(objects...).HourlyPrice; got != want {
			t.Errorf("with %s the price is %s, and that of 7 CPUs is %s", name, got, want)
		}
	}

	bound := func(claim, zone string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s}, spec: {volumeName: %[1]s}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s}, spec: {nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [%s]}]}]}}}}`, claim, zone)
	}
	zones := map[string]string{}
	for _, l := range plan(
		workloadOf("StatefulSet", "name: db", "ordinals: {start: 1}, volumeClaimTemplates: [{metadata: {name: data}}]", "", "1"), bound("data-db-1", "us-east-1b"),
		fmt.Sprintf(bare, "volumes: [{name: v, persistentVolumeClaim: {claimName: own}}]"), bound("own", "us-east-1c"),
	).Launches {
		for name := range l.Workloads {
			zones[name] = l.Zone
		}
	}
	if want := (map[string]string{"db": "us-east-1b", "bare": "us-east-1c"}); !maps.Equal(zones, want) {
		t.Errorf("pods with bound volumes are in %v", zones)
	}

	const apart = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {kind: Deployment}}}]}}"
	if got := plan(workloadOf("Deployment", "name: many", "replicas: 900", apart, "1")).Pods; got != 900 {
		t.Errorf("%d of 900 pods fit, though their machines take 1,800 of 2,000 CPUs", got)
	}
}
