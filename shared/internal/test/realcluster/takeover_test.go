package realcluster_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/queue"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/command/takeover"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ekssim"
	"github.com/fleetwright/fleetwright/shared/internal/test/controlplane"
	"github.com/fleetwright/fleetwright/shared/internal/test/incumbent"
	"github.com/fleetwright/fleetwright/shared/internal/test/realcluster"
)

func TestKubeTakeoverUnderOurCRDs(t *testing.T) {
	t.Parallel()
	var crds []string
	for _, crd := range karpenter.CRDs() {
		text, err := json.Marshal(crd)
		if err != nil {
			t.Fatal(err)
		}
		crds = append(crds, string(text))
	}
	takeOverAndHandBack(t, crds)
}

func TestDataTakeoverUnderKarpentersCRDs(t *testing.T) {
	t.Parallel()
	var crds []string
	for _, r := range append(slices.Clip(karpenter.Served), karpenter.CapacityBuffers) {
		crds = append(crds, string(readData(t, "crds/"+r.Group+"_"+r.Plural+".yaml")))
	}
	takeOverAndHandBack(t, crds)
}

const staticPool = `
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: static}
spec:
  replicas: 0
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [c5.large]}]
`

// takeoverWorld is a world with the commands, as the cluster's creator runs them.
type takeoverWorld struct {
	*world
	incumbent.Karpenter
	commands *takeover.Client
}

func takeOverAndHandBack(t *testing.T, crds []string) {
	w := takeoverWorld{world: start(t, nil)}
	w.Karpenter = incumbent.Karpenter{EC2: w.Sandbox.Cloud.EC2, Client: w.Plane.Client}
	cfg := w.Sandbox.Cloud.Config(ekssim.Creator, nil)
	cluster, err := kube.Connect(t.Context(), cfg, sandbox.Demo.Cluster, nil)
	w.check(err)
	w.commands = &takeover.Client{Deployment: sandbox.Demo, Store: store.New(cfg, sandbox.Demo), Queues: queue.New(cfg, sandbox.Demo), Cluster: cluster}
	w.install(crds)
	w.create(realcluster.Class + realcluster.Pool(keepMachines) + "---" + staticPool)
	first, _, err := w.Launch(t.Context(), "default")
	w.check(err)
	w.until(func(*state) error { return w.Register(t.Context()) })
	w.create(realcluster.Workload("Deployment", "web", "cpu: 1, memory: 5Gi", "", ""))
	before := w.atRest(1, "while Karpenter leads").Population()
	w.wantLeading(true)

	w.takeOver()
	w.wantLeading(false)
	w.untilReady(karpenter.NodeClasses, "default", api.True)
	w.untilReady(karpenter.NodePools, "default", api.True)
	w.wantPopulation(before, "takeover")

	w.keepsABuffer()

	// The scale subresource is what kubectl scale writes.
	w.patch(karpenter.NodePools.PathOf("static")+"/scale", "spec: {replicas: 1}")
	w.atRest(2, "after a scale")
	w.patch(karpenter.NodePools.PathOf("static"), `metadata: {annotations: {fleetwright/spec: "weight: 5"}}`)
	w.untilReady(karpenter.NodePools, "static", api.False)
	w.patch(karpenter.NodePools.PathOf("static"), "metadata: {annotations: {fleetwright/spec: null}}")
	w.untilReady(karpenter.NodePools, "static", api.True)
	s := w.until((*state).AllRunning)
	w.delete(karpenter.NodeClaims.PathOf(first))
	w.until(without(nodeOf(s, podOf(s, "web"))))
	s = w.atRest(2, "after a claim's deletion")

	// Kubernetes' collector deletes a claim with its pool, and a Node with its claim.
	for _, r := range []karpenter.Resource{karpenter.NodePools, karpenter.NodeClaims} {
		w.delete(karpenter.CRDsPath + "/" + r.CRD())
		w.until(func(*state) error {
			crd, err := w.Client.CRD(t.Context(), r)
			if crd != nil {
				return fmt.Errorf("%s is still there", r.CRD())
			}
			return err
		})
	}
	w.install(slices.DeleteFunc(crds, func(crd string) bool {
		return !strings.Contains(crd, karpenter.NodePools.CRD()) && !strings.Contains(crd, karpenter.NodeClaims.CRD())
	}))
	w.create(realcluster.Pool(keepMachines) + "---" + strings.Replace(staticPool, "replicas: 0", "replicas: 1", 1))
	w.wantPopulation(s.Population(), "the loss of the CRDs")

	w.interrupted(func(ctx context.Context, progress func(string)) error {
		config, err := w.commands.Store.Snapshot(ctx)
		if err != nil {
			return err
		}
		return w.commands.HandBack(ctx, config.Takeover(), progress)
	})
	w.wantLeading(true)
	if s := w.wantPopulation(s.Population(), "handback"); slices.ContainsFunc(s.Nodes, func(n *corev1.Node) bool { return n.Labels[api.LabelDeployment] != "" }) {
		t.Error("a Node still has our label")
	}
}

func (w takeoverWorld) install(crds []string) {
	w.create(strings.Join(crds, "\n---\n"))
	w.until(func(*state) error {
		_, err := w.Client.ReadKarpenter(w.Context(), karpenter.Served...)
		return err
	})
}

func (w takeoverWorld) takeOver() {
	w.interrupted(func(ctx context.Context, progress func(string)) error {
		s, err := w.commands.Survey(ctx)
		if err != nil || len(s.Refusals) > 0 {
			return errors.Join(err, errors.New(strings.Join(s.Refusals, "\n")))
		}
		_, err = w.commands.TakeOver(ctx, s, progress)
		return err
	})
}

// interrupted kills a command at each step that it reports, and runs it again.
func (w takeoverWorld) interrupted(command func(context.Context, func(string)) error) {
	w.Helper()
	seen := map[string]bool{}
	for killed := true; killed; {
		killed = false
		ctx, kill := context.WithTimeout(w.Context(), w.patience)
		err := command(ctx, func(step string) {
			if !seen[step] {
				w.Log(step)
				seen[step], killed = true, true
				kill()
			}
		})
		if kill(); !killed {
			w.check(err)
		}
	}
}

func (w takeoverWorld) patch(path, patch string) {
	w.Helper()
	w.check(controlplane.Patch(w.Context(), w.Client, path, patch))
}

func (w takeoverWorld) delete(path string) {
	w.Helper()
	o, err := kube.Get[metav1.PartialObjectMetadata](w.Context(), w.Client, path)
	w.check(err)
	w.check(w.Client.Delete(w.Context(), path, o.UID))
}

func (w takeoverWorld) wantLeading(want bool) {
	w.Helper()
	if leads, err := w.Lead(w.Context()); leads != want || err != nil {
		w.Fatalf("whether Karpenter leads is %t, with the error %v", leads, err)
	}
}

// untilReady waits for a Ready condition of ours, at the object's generation.
func (w takeoverWorld) untilReady(r karpenter.Resource, name string, status api.ConditionStatus) {
	w.Helper()
	began := time.Now()
	w.until(func(*state) error {
		o, err := kube.Get[karpenter.Object](w.Context(), w.Client, r.PathOf(name))
		if o == nil || o.Status.Conditions.Get(api.Ready).Status != status || o.Status.Conditions.Get(api.Ready).ObservedGeneration != o.Generation {
			return errors.Join(err, fmt.Errorf("%s is %+v", name, o))
		}
		return nil
	})
	w.Logf("%s %s was Ready=%s after %s", r.Kind, name, status, time.Since(began).Round(time.Millisecond))
}

// atRest waits until all pods run, and Karpenter could have every machine back.
func (w takeoverWorld) atRest(machines int, when string) *state {
	w.Helper()
	return w.until(func(s *state) error {
		if len(s.Machines) != machines || len(s.Nodes) != machines {
			return fmt.Errorf("%s there are %d machines and %d Nodes, want %d", when, len(s.Machines), len(s.Nodes), machines)
		}
		return errors.Join(s.AllRunning(), w.WouldKeepAll(w.Context()))
	})
}

func (w takeoverWorld) wantPopulation(before, cause string) *state {
	w.Helper()
	return w.until(func(s *state) error {
		if s.Population() != before {
			w.Fatalf("%s has launched, terminated or evicted something:\n%s\nwas\n%s", cause, s.Population(), before)
		}
		return w.WouldKeepAll(w.Context())
	})
}
