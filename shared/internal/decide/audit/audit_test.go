package audit_test

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/audit"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/dump"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
)

// catalog is the fixture's, in a generation that the getting-started pool takes: m5.small is $0.10, medium $0.21 and large $0.90.
// m6g.small is arm64 and $0.08. Spot costs 40%.
func catalog() *instancetype.Catalog {
	c := fixture.Catalog()
	for i := range c.Types {
		c.Types[i].Name = strings.Replace(c.Types[i].Name, "1.", "5.", 1)
	}
	arm := c.Types[3]
	arm.Name, arm.Arch, arm.OnDemand, arm.Spot = "m6g.small", "arm64", 80_000, nil
	c.Types = append(c.Types, arm)
	return c
}

const inPool = "karpenter.sh/nodepool: p, "

// node returns a Node of type m5.large. meta is more of its metadata.
func node(name, labels, meta string) string {
	return fmt.Sprintf(`
- {apiVersion: v1, kind: Node, metadata: {name: %[1]s, creationTimestamp: "2026-01-01T00:00:00Z", %[3]s labels: {%[2]s kubernetes.io/hostname: %[1]s,
    node.kubernetes.io/instance-type: m5.large, topology.kubernetes.io/zone: a, kubernetes.io/os: linux, kubernetes.io/arch: amd64}},
   status: {capacity: {cpu: 16}, allocatable: {cpu: 15, memory: 58Gi, pods: 58}, conditions: [{type: Ready, status: "True"}]}}`, name, labels, meta)
}

// pod returns one of a Deployment, which requests a CPU. Its namespace has the Deployment's name.
func pod(app, node, meta, spec string) string {
	return fmt.Sprintf(`
- {apiVersion: v1, kind: Pod, metadata: {name: %[1]s-%[2]s, namespace: %[1]s, labels: {app: %[1]s, pod-template-hash: h}, %[3]s ownerReferences: [{kind: ReplicaSet, name: %[1]s-h, controller: true}]},
   spec: {nodeName: %[2]q, %[4]s containers: [{name: c, resources: {requests: {cpu: 1}}}]}}`, app, node, meta, spec)
}

// pool returns the cluster's pool p, of amd64 and on-demand.
func pool(spec, requirements string) string {
	return fmt.Sprintf(`
- {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: p}, spec: {%s template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: c}, requirements: [%s
    {key: kubernetes.io/arch, operator: In, values: [amd64]}, {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]}}}}`, spec, requirements)
}

func pdb(allowed int) string {
	return fmt.Sprintf(`
- {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: b, namespace: web}, spec: {selector: {}, minAvailable: %[2]d}, status: {disruptionsAllowed: %[1]d, expectedPods: 1, desiredHealthy: %[2]d}}`,
		allowed, 1-allowed)
}

// deployment returns web's, of one replica.
func deployment(strategy, cpu string) string {
	return fmt.Sprintf(`
- {apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: web}, spec: {strategy: {type: %s},
    template: {spec: {containers: [{name: c, resources: {requests: {cpu: %s}}}]}}}}`, strategy, cpu)
}

func run(t *testing.T, items, typed string) *audit.Report { return runWith(t, items, typed, false) }

func runWith(t *testing.T, items, typed string, exhaustive bool) *audit.Report {
	t.Helper()
	in := audit.NewInventory()
	if err := dump.Read("f", strings.NewReader(typed+"\n---\nkind: List\nitems:"+items), in); err != nil {
		t.Fatal(err)
	}
	return audit.Run(audit.Input{Inventory: in, Catalog: catalog(), Region: "region", Exhaustive: exhaustive, Now: time.Date(2026, time.December, 1, 12, 0, 0, 0, time.UTC)})
}

func describe(savings []audit.Saving) string {
	var parts []string
	for _, s := range savings {
		parts = append(parts, strings.Join(strings.Fields(fmt.Sprintf("%s %s %.2f", s.Kind, s.Name, s.HourlyPrice.Dollars())), " "))
	}
	return strings.Join(parts, "; ")
}

const protected = `annotations: {karpenter.sh/do-not-disrupt: "true"},`

func TestWhatKeepsMoneyIsNeverPromisedAndIsNamed(t *testing.T) {
	one := node("n1", inPool, "") + pod("web", "n1", "", "")
	const apart = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {}}]}},"
	for name, tc := range map[string]struct {
		items, typed string
		// want is today's price, ours, and the evictions.
		want, blockers string
	}{
		"nothing":                  {items: one + pool("", ""), want: "0.9 0.1 1"},
		"a budget that allows one": {items: one + pool("", "") + pdb(1), want: "0.9 0.1 1"},
		"a long consolidateAfter":  {items: one + pool("disruption: {consolidateAfter: 48h},", ""), want: "0.9 0.1 1"},
		"a window that opens":      {items: one + pool(`disruption: {budgets: [{nodes: "0", schedule: "0 9 * * *", duration: 8h}]},`, ""), want: "0.9 0.1 1"},
		"a window that never opens": {
			items: one + pool(`disruption: {budgets: [{nodes: "0", schedule: "@daily", duration: 24h}]},`, ""), want: "0.9 0.9 0", blockers: "NodePoolBudget p 0.80",
		},
		"a budget of none": {items: one + pool(`disruption: {budgets: [{nodes: "0"}]},`, ""), want: "0.9 0.9 0", blockers: "NodePoolBudget p 0.80"},
		"WhenEmpty": {
			items: one + node("n2", inPool, "") + pool("disruption: {consolidationPolicy: WhenEmpty},", ""), want: "1.8 0.9 0", blockers: "ConsolidationPolicy p 0.80",
		},
		"Never":          {items: one + pool("disruption: {consolidateAfter: Never},", ""), want: "0.9 0.9 0", blockers: "ConsolidationPolicy p 0.80"},
		"limits":         {items: one + pool("limits: {cpu: 16},", ""), want: "0.9 0.9 0", blockers: "NodePoolLimits p 0.80"},
		"minimumSavings": {items: one + pool(`disruption: {minimumSavings: "95%"},`, ""), want: "0.9 0.9 0", blockers: "MinimumSavings p 0.80"},
		"a field in the annotation fleetwright/spec": {
			items: one + strings.Replace(pool("", ""), "{name: p}", `{name: p, annotations: {fleetwright/spec: "disruption: {minimumSavings: 95%}"}}`, 1),
			want:  "0.9 0.9 0", blockers: "MinimumSavings p 0.80",
		},
		"a class whose status has only arm64 images": {
			items: one + pool("", "") + `
- {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: c}, spec: {role: r, amiFamily: AL2023, amiSelectorTerms: [{id: ami-1}], subnetSelectorTerms: [{id: subnet-1}],
    securityGroupSelectorTerms: [{id: sg-1}]}, status: {amis: [{id: ami-1, requirements: [{key: kubernetes.io/arch, operator: In, values: [arm64]}]}]}}`,
			want: "0.9 0.9 0",
		},
		"a static pool":                   {items: one + pool("replicas: 1,", ""), want: "0.9 0.9 0"},
		"a PodDisruptionBudget":           {items: one + pool("", "") + pdb(0), want: "0.9 0.9 0", blockers: "PodDisruptionBudget web/b 0.80"},
		"a budget that a successor meets": {items: one + pool("", "") + pdb(0) + deployment("RollingUpdate", "1"), want: "0.9 0.1 1"},
		"a budget, and no surge":          {items: one + pool("", "") + pdb(0) + deployment("Recreate", "1"), want: "0.9 0.9 0", blockers: "PodDisruptionBudget web/b 0.80"},
		"a budget that means never": {
			items: one + pool("", "") + strings.Replace(pdb(0), "minAvailable: 1", "maxUnavailable: 0", 1) + deployment("RollingUpdate", "1"),
			want:  "0.9 0.9 0", blockers: "PodDisruptionBudget web/b 0.80",
		},
		"an annotation beside a budget that a successor meets": {
			items: node("n1", inPool, protected) + pod("web", "n1", "", "") + pool("", "") + pdb(0) + deployment("RollingUpdate", "1"),
			want:  "0.9 0.9 0", blockers: "DoNotDisrupt n1 0.80",
		},
		"a pod that was shrunk in place": {items: one + pool("", "") + deployment("RollingUpdate", "3"), want: "0.9 0.21 1"},
		"a pod's annotation":             {items: node("n1", inPool, "") + pod("web", "n1", protected, "") + pool("", ""), want: "0.9 0.9 0", blockers: "DoNotDisrupt web/web 0.80"},
		"a Node's annotation":            {items: node("n1", inPool, protected) + pod("web", "n1", "", "") + pool("", ""), want: "0.9 0.9 0", blockers: "DoNotDisrupt n1 0.80"},
		"two on one Node": {
			items: node("n1", inPool, "") + pod("web", "n1", protected, "") + pdb(0) + pool("", ""),
			want:  "0.9 0.9 0", blockers: "DoNotDisrupt web/web 0.40; PodDisruptionBudget web/b 0.40",
		},
		"an annotation in a pool that does not consolidate": {
			items: node("n1", inPool, "") + pod("web", "n1", protected, "") + pool("disruption: {consolidateAfter: Never},", ""), want: "0.9 0.9 0", blockers: "DoNotDisrupt web/web 0.80",
		},
		"a selector of one type": {
			items: node("n1", inPool, "") + pod("web", "n1", "", "nodeSelector: {node.kubernetes.io/instance-type: m5.large},") + pool("", ""),
			want:  "0.9 0.9 0", blockers: "NodeSelector web/web 0.80",
		},
		"a selector of a node group": {
			items: node("n1", "group: g,", "") + pod("web", "n1", "", "nodeSelector: {group: g},"), want: "0.9 0.9 0", blockers: "NodeSelector web/web 0.80",
		},
		"one pod a Node": {
			items: node("n1", inPool, "") + node("n2", inPool, "") + strings.ReplaceAll(pod("web", "n1", "", apart)+pod("web", "n2", "", apart), "cpu: 1", "cpu: 100m") + pool("", ""),
			want:  "1.8 0.2 2", blockers: "OnePodPerNode web/web 0.10",
		},
		"the user's pool replaces the cluster's": {
			items: one + pool("disruption: {consolidateAfter: Never},", ""), typed: strings.TrimPrefix(pool("", ""), "\n- "), want: "0.9 0.1 1",
		},
		"a fee for each Node": {items: one + pool("", ""), typed: "{apiVersion: fleetwright/v1, kind: Pricing, metadata: {name: default}, spec: {perNode: 0.03}}", want: "0.93 0.13 1"},
		"a commitment that covers it": {
			items: one + pool("", ""), want: "0 0 0",
			typed: "{apiVersion: fleetwright/v1, kind: Pricing, metadata: {name: default}, spec: {commitments: [{name: all, hourlyCommitment: 1, discount: 30%}]}}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := run(t, tc.items, tc.typed)
			if got := fmt.Sprint(r.CurrentHourlyPrice, " ", r.HourlyPrice, " ", r.Evictions); got != tc.want || describe(r.Blockers) != tc.blockers {
				t.Errorf("got %s with %q, want %s with %q; unsupported: %v", got, describe(r.Blockers), tc.want, tc.blockers, r.Unsupported)
			}
			if r.LaterHourlyPrice != r.HourlyPrice {
				t.Errorf("time alone brings it to %s", r.LaterHourlyPrice)
			}
			if r.LowerBound > r.HourlyPrice || r.HourlyPrice > 0 && r.LowerBound == 0 {
				t.Errorf("the bound is %s", r.LowerBound)
			}
		})
	}
}

func TestAMoveThatWaitsForDaysIsPromisedOnlyForLater(t *testing.T) {
	waiting := strings.Replace(pod("web", "n1", `annotations: {karpenter.sh/do-not-disrupt: 40h},`, ""), "   spec:", `   status: {startTime: "2026-12-01T11:00:00Z"}, spec:`, 1)
	if r := run(t, node("n1", inPool, "")+waiting+pool("", ""), ""); fmt.Sprint(r.HourlyPrice, " ", r.LaterHourlyPrice) != "0.9 0.1" {
		t.Errorf("$%s, and later $%s", r.HourlyPrice, r.LaterHourlyPrice)
	}
}

func TestOptionsArePricedOnTopOfOurSaving(t *testing.T) {
	narrow := pool("", "{key: node.kubernetes.io/instance-type, operator: In, values: [m5.large]},")
	for name, tc := range map[string]struct{ items, want string }{
		"arm64 and spot": {node("n1", inPool, "") + pod("web", "n1", "", "") + pool("", ""), "spot 0.06; arm64 0.02"},
		"a wider pool":   {node("n1", inPool, "") + pod("web", "n1", "", "") + narrow, "wider-pool 0.80; spot 0.54"},
		"node groups":    {node("n1", "", "") + pod("web", "n1", "", "") + pool("", ""), "node-groups 0.80"},
		"not past holds": {node("n1", inPool, protected) + pod("web", "n1", "", "") + narrow, ""},
	} {
		if got := describe(run(t, tc.items, "").Options); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestAClusterWithoutKarpenterGetsTheGettingStartedPool(t *testing.T) {
	autoPool := strings.Replace(pool("", ""), "karpenter.k8s.aws, kind: EC2NodeClass", "eks.amazonaws.com, kind: NodeClass", 1)
	for name, tc := range map[string]struct{ labels, more, want, note string }{
		"a node group":    {labels: "eks.amazonaws.com/capacityType: ON_DEMAND,", want: "0.9 0.1", note: "amd64, on-demand"},
		"a group of spot": {labels: "eks.amazonaws.com/capacityType: SPOT,", want: "0.36 0.36", note: "amd64, spot"}, // the catalog has too few types to replace spot with
		"Auto Mode":       {labels: inPool + "eks.amazonaws.com/compute-type: auto,", more: autoPool, want: "0.9 0.1", note: "Auto Mode's fee"},
	} {
		r := run(t, node("n1", tc.labels, "")+pod("web", "n1", "", "")+tc.more, "")
		notes := strings.Join(r.Notes, " ")
		if got := fmt.Sprint(r.CurrentHourlyPrice, " ", r.HourlyPrice); got != tc.want || !strings.Contains(notes, "getting-started") || !strings.Contains(notes, tc.note) || len(r.Unsupported) > 0 {
			t.Errorf("%s: %s, %s, %v", name, got, notes, r.Unsupported)
		}
	}
}

func TestWhatCannotBePricedIsCountedApartAndNamed(t *testing.T) {
	r := run(t, node("n1", inPool, "")+pod("web", "n1", "", "")+pod("web", "", "", "")+pool("", "")+
		node("f1", "eks.amazonaws.com/compute-type: fargate,", "")+pod("dns", "f1", "", "")+
		strings.Replace(node("n2", "", ""), "m5.large", "z9.huge", 1)+pod("odd", "n2", "", ""), "")
	const want = "0.9 1 [dns/dns-f1] [web/web-] [{n2 1 EC2 lists no type z9.huge in region}]"
	if got := fmt.Sprint(r.CurrentHourlyPrice, " ", r.Pods, r.Fargate, r.Pending, r.Unpriced); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAPoolThatWeCannotServeIsNamedAndSavesNothing(t *testing.T) {
	r := run(t, node("n1", inPool, "")+pod("web", "n1", "", "")+pool("fromTheFuture: 1,", ""), "")
	if len(r.Unsupported) != 1 || r.Unsupported[0].Name != "p" || !strings.Contains(r.Unsupported[0].Message, "fromTheFuture") || r.HourlyPrice != r.CurrentHourlyPrice {
		t.Errorf("%s, with %v", r.HourlyPrice, r.Unsupported)
	}
}

func TestKarpentersNodesWithoutTheirPoolsAreNoPromise(t *testing.T) {
	for _, label := range []string{inPool, "karpenter.sh/provisioner-name: p,"} {
		if r := run(t, node("n1", label, "")+pod("web", "n1", "", ""), ""); len(r.Unknown) != 1 || r.Unknown[0].Resource != "nodepools" {
			t.Errorf("%s: unknown: %v", label, r.Unknown)
		}
	}
}

func TestAnOlderKarpentersPoolIsNamedAndSavesNothing(t *testing.T) {
	older := strings.NewReplacer("karpenter.sh/v1", "karpenter.sh/v1beta1", "{name: p}", "{name: p, uid: u}").Replace(pool("", ""))
	r := run(t, node("n1", inPool, "")+pod("web", "n1", "", "")+older, "")
	if len(r.Unsupported) != 1 || !strings.Contains(r.Unsupported[0].Message, "v1beta1") || r.HourlyPrice != r.CurrentHourlyPrice {
		t.Errorf("%s, with %v", r.HourlyPrice, r.Unsupported)
	}
}

func TestOneGroupOfSpotPutsNoOtherPodOnSpot(t *testing.T) {
	r := run(t, node("n1", "", "")+pod("web", "n1", "", "")+node("n2", "eks.amazonaws.com/capacityType: SPOT,", "")+pod("batch", "n2", "", ""), "")
	if got, want := fmt.Sprint(r.HourlyPrice, " ", describe(r.Options)), "0.46 spot 0.38; arm64 0.02"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestASavingIsNoPromiseBesideACapacityBuffer(t *testing.T) {
	const buffer = "\n- {apiVersion: autoscaling.x-k8s.io/v1beta1, kind: CapacityBuffer, metadata: {name: b}, spec: {replicas: 9}, status: {replicas: 9}}"
	if r := run(t, node("n1", inPool, "")+pool("", "")+buffer, ""); len(r.Unknown) != 1 || r.Unknown[0].Resource != "capacitybuffers" {
		t.Errorf("unknown: %v", r.Unknown)
	}
}

func TestAMigrationEvictsEveryPodOnce(t *testing.T) {
	full := strings.Replace(pod("big", "n2", "", ""), "cpu: 1", "cpu: 15", 1)
	if r := run(t, node("n1", "", "")+pod("web", "n1", "", "")+node("n2", "", "")+full, ""); r.Evictions != 2 {
		t.Errorf("%d evictions", r.Evictions)
	}
}

func TestWhatASavingDependsOnIsSaid(t *testing.T) {
	one := node("n1", inPool, "") + pod("web", "n1", "", "")
	for want, items := range map[string]string{
		"the right to patch pods":    one + pool("", "") + pdb(0) + deployment("RollingUpdate", "1"),
		"waits for consolidateAfter": one + pool("disruption: {consolidateAfter: 48h},", ""),
		"a budget's schedule":        one + pool(`disruption: {budgets: [{nodes: "0", schedule: "0 9 * * *", duration: 8h}]},`, ""),
		"1 Node being drained":       one + node("n2", inPool, `deletionTimestamp: "2026-12-01T00:00:00Z",`) + pool("", ""),
		"leave out 1 pod on Nodes":   one + pod("web", "n2", "", "") + pool("", ""),
		"Capacity reservations":      node("n1", inPool+"karpenter.sh/capacity-type: reserved,", "") + pool("", ""),
		"as each pod has today":      node("n1", "", "") + node("n2", "eks.amazonaws.com/capacityType: SPOT,", ""),
	} {
		if notes := strings.Join(run(t, items, "").Notes, " "); !strings.Contains(notes, want) {
			t.Errorf("%q lacks %q", notes, want)
		}
	}
	if notes := run(t, one+pool("", ""), "").Notes; len(notes) != 1 { // of its missing class
		t.Errorf("%q", notes)
	}
}

func TestNewNodesCarryTheDaemonSetsEvenIfOnlyTheirPodsWereRead(t *testing.T) {
	agent := strings.Replace(pod("agent", "n1", "", ""), "ReplicaSet", "DaemonSet", 1)
	r := run(t, node("n1", inPool, "")+pod("web", "n1", "", "")+agent+pool("", ""), "")
	if len(r.Nodes) != 1 || r.Nodes[0].InstanceType != "m5.medium" || r.Nodes[0].Pods != 2 || r.Evictions != 1 {
		t.Errorf("%+v after %d evictions", r.Nodes, r.Evictions)
	}
}

func TestNamespacesShareTheWholeBill(t *testing.T) {
	big := strings.Replace(pod("big", "n1", protected, ""), "cpu: 1", "cpu: 2", 1)
	r := run(t, node("n1", inPool, "")+node("n2", inPool, "")+big+pod("web", "n1", "", "")+pool("", ""), "")
	if got, want := fmt.Sprint(r.Namespaces), "[{(empty Nodes) 0.9 0} {big 0.6 0.6} {web 0.3 0.3}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// fleet returns some Nodes that each have a pod of 3 CPUs and one of 1. Every fourth Node is protected.
func fleet(nodes int) string {
	var items strings.Builder
	for i := range nodes {
		name, meta := fmt.Sprint("n", i), ""
		if i%4 == 0 {
			meta = protected
		}
		items.WriteString(node(name, inPool, meta) + strings.Replace(pod("web", name, "", ""), "cpu: 1", "cpu: 3", 1) + pod("small", name, "", ""))
	}
	return items.String()
}

func TestAClusterInPartsKeepsEveryPodAndEveryProtectedNode(t *testing.T) {
	const nodes = 120
	r := run(t, fleet(nodes)+pool("", ""), "")
	pods, kept := 0, 0
	for _, n := range r.Nodes {
		pods += n.Pods
		if i, err := strconv.Atoi(n.Name[1:]); err == nil && i%4 == 0 {
			kept++
		}
	}
	if pods != 2*nodes || kept != nodes/4 || r.CurrentHourlyPrice != nodes*api.Dollar*9/10 || r.HourlyPrice > r.CurrentHourlyPrice/2 || r.Sampled {
		t.Errorf("%d pods and %d protected Nodes remain, for $%s of $%s", pods, kept, r.HourlyPrice, r.CurrentHourlyPrice)
	}
}

func TestASampleSaysWhatTheWholeWould(t *testing.T) {
	// The one Node of pool gpu is empty. Scaled up, or missed, it would skew the result.
	gpu := strings.Replace(node("dear", "karpenter.sh/nodepool: gpu,", ""), "m5.large", "g5.medium", 1) + strings.Replace(pool("", ""), "{name: p}", "{name: gpu}", 1)
	items := fleet(320) + gpu
	sample, whole := run(t, items+pool("", ""), ""), runWith(t, items+pool("", ""), "", true)
	if off := float64(sample.HourlyPrice)/float64(whole.HourlyPrice) - 1; !sample.Sampled || whole.Sampled || math.Abs(off) > 0.02 {
		t.Errorf("the sample says $%s, and the whole $%s", sample.HourlyPrice, whole.HourlyPrice)
	}
	if closed := run(t, items+pool(`disruption: {budgets: [{nodes: "0"}]},`, ""), ""); closed.CurrentHourlyPrice-closed.HourlyPrice != api.Dollar/2 {
		t.Errorf("with a closed budget, $%s becomes $%s", closed.CurrentHourlyPrice, closed.HourlyPrice)
	}
}

func TestOnePodPastTheLimitIsRefused(t *testing.T) {
	in := audit.NewInventory()
	for i := range audit.MaxPods + 1 {
		err := in.Add(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i), OwnerReferences: []metav1.OwnerReference{{Name: "a"}}}})
		if errors.Is(err, audit.ErrTooManyPods) != (i == audit.MaxPods) {
			t.Fatalf("pod %d: %v", i+1, err)
		}
	}
}
