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
