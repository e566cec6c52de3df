package workload_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/workload"
)

const template = "template: {spec: {containers: [{name: app, resources: {requests: {cpu: 1}}}]}}"

func object(version, kind, metadata, spec string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {%s}, spec: {%s}}\n---\n", version, kind, metadata, spec)
}

func deployment(spec string) string { return object("apps/v1", "Deployment", "name: web", spec) }

func pod(container string) string {
	return object("v1", "Pod", "name: one", "containers: [{name: app, "+container+"}]")
}

func withStatus(object, status string) string {
	return strings.Replace(object, ", spec: ", ", status: {"+status+"}, spec: ", 1)
}

func daemonPod(name string) string {
	return object("v1", "Pod", "name: "+name+", ownerReferences: [{kind: DaemonSet, name: agent, controller: true}]", "containers: [{name: c, resources: {limits: {cpu: 1}}}]")
}

// describe returns what is read, as in "Deployment default/web x3", with any warnings or else the error.
func describe(text string) string {
	var set workload.Set
	docs, warnings, err := manifest.ReadMixed("f", []byte(text), set.Add)
	if err != nil {
		return "error: " + err.Error()
	}
	parts := set.Skipped
	for _, d := range docs {
		parts = append(parts, d.Manifest.Ref().String())
	}
	for _, w := range set.Workloads() {
		parts = append(parts, fmt.Sprintf("%s %s/%s x%d", w.Kind, w.Namespace, w.Name, w.Replicas))
	}
	for _, w := range warnings {
		parts = append(parts, "warning: "+w.Message)
	}
	return strings.Join(parts, "; ")
}

func TestWhatIsRead(t *testing.T) {
	const ownedByWeb = "name: web-1, ownerReferences: [{kind: Deployment, name: web, controller: true}]"
	for name, row := range map[string][2]string{
		"one replica unless it says": {deployment(template), "Deployment default/web x1"},
		"none":                       {deployment("replicas: 0, " + template), "Deployment default/web x0"},
		"a quoted count":             {deployment(`replicas: "3", ` + template), "Deployment default/web x3"},
		"a StatefulSet":              {object("apps/v1", "StatefulSet", "name: db, namespace: data", "replicas: 2, "+template), "StatefulSet data/db x2"},
		"a Job's parallelism":        {object("batch/v1", "Job", "generateName: run-", "parallelism: 4, "+template), "Job default/run- x4"},
		"held to its completions":    {object("batch/v1", "Job", "name: run", "parallelism: 4, completions: 2, "+template), "Job default/run x2"},
		"one at a time":              {object("batch/v1", "Job", "name: run", "completions: 9, "+template), "Job default/run x1"},
		"a suspended Job":            {object("batch/v1", "Job", "name: run", "suspend: true, "+template), "Job default/run x0"},
		"a Job that is done":         {withStatus(object("batch/v1", "Job", "name: run", template), "conditions: [{type: Complete, status: 'True'}]"), "Job default/run x0"},
		"a pod that is done":         {withStatus(pod(""), "phase: Succeeded"), ""},
		"a mirror pod":               {object("v1", "Pod", "name: etcd, annotations: {kubernetes.io/config.mirror: x}", "containers: [{name: c}]"), ""},
		"a DaemonSet's pods":         {daemonPod("a") + daemonPod("b"), "DaemonSet default/agent x0"},
		"requests by default":        {object("v1", "LimitRange", "name: r", "limits: [{type: Container, default: {cpu: 1}}]") + pod(""), "Pod default/one x1"},
		"a dump with no ReplicaSet": {
			object("v1", "Pod", "name: web-h-1, labels: {pod-template-hash: h}, ownerReferences: [{kind: ReplicaSet, name: web-h, controller: true}]",
				"containers: [{name: c, resources: {limits: {cpu: 1}}}]") + deployment(template), "Deployment default/web x1",
		},
		"what is owned counts once": {object("apps/v1", "ReplicaSet", ownedByWeb, template) + deployment(template), "Deployment default/web x1"},
		"beside ours and others'":   {object("v1", "Service", "name: web", "") + object("fleetwright/v1", "CapacityRequest", "name: r", "count: 1"), `"Service"; CapacityRequest/r`},
		"another group's Job":       {object("batch.volcano.sh/v1alpha1", "Job", "name: run", "tasks: []"), `"Job"`},
		"a shell variable":          {pod(`resources: {limits: {cpu: 1}}, args: ["${HOME}"], stdin: yes, livenessProbe: {tcpSocket: {port: http}}`), "Pod default/one x1"},
		"a newer field":             {deployment("futureKnob: 1, " + template), "Deployment default/web x1; warning: is not a known field here, so the plan ignores it"},
		"no requests":               {pod(""), `Pod default/one x1; warning: Pod "one" requests no resources, so its pods take only a slot each`},
		"a patch":                   {deployment("replicas: 3"), `warning: Deployment "web" has no containers, so it is not priced`},
		"the last of two": {
			deployment(template) + deployment("replicas: 2, "+template),
			`Deployment default/web x2; warning: Deployment "web" is given twice, and only the last is priced`,
		},
	} {
		if got := describe(row[0]); got != row[1] {
			t.Errorf("%s: got %q, want %q", name, got, row[1])
		}
	}
}

func TestWhatIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		pod("resoures: {}"):                               "f:1: spec.containers[0].resoures: is not a field here\n  did you mean resources?",
		pod("resources: {requests: {memory: 2GB}}"):       `"2GB" is not an amount`,
		pod("resources: {requests: {cpu: -1}}"):           "is not an amount",
		pod("resources: {requests: {cpu: 1e-999999999}}"): "is not an amount",
		pod("ports: {hostPort: 80}"):                      "is a map, but must be a list",
		deployment(`replicas: "${N}", ` + template):       "is not a whole number",
		deployment("replicas: -1, " + template):           "write 0 or more",
		deployment("replicas: 100001, " + template):       "over the limit of 100000 pods",
		deployment("replicas: 1, replicas: 2"):            "is repeated",
		object("apps/v1", "Deployment", "", template):     "metadata.name: is required",
		object("apps/v1", "Deploymnet", "name: a", ""):    "did you mean Deployment?",
		object("v1", "Deployment", "name: a", ""):         "write apps/v1",
		strings.Repeat(" ", manifest.MaxMixedBytes+1):     "over the limit of 2048 KiB",
	} {
		if got := describe(text); !strings.HasPrefix(got, "error: ") || !strings.Contains(got, want) {
			t.Errorf("%.80s: got %q, want an error with %q", text, got, want)
		}
	}
}
