package realcluster_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/test/controlplane"
	"github.com/fleetwright/fleetwright/shared/internal/test/realcluster"
)

const (
	// patience bounds each wait. It is for a machine that is overloaded.
	patience = 8 * time.Minute

	keepMachines = "consolidateAfter: Never"
)

type state = realcluster.State

type world struct {
	testing.TB
	*realcluster.Rig
	patience time.Duration
}

// start runs a sandbox on a new control plane. It prints the end of the workers' log if the test fails.
func start(t testing.TB, catalog []byte) *world {
	w, plane := &world{TB: t, patience: patience}, controlplane.Test(t, controlplane.Whole)
	log, err := os.Create(filepath.Join(t.ArtifactDir(), "workers.log"))
	w.check(err)
	w.Rig, err = realcluster.Start(t.Context(), plane, sandbox.Options{Catalog: catalog, Log: slog.New(slog.NewTextHandler(log, nil))})
	w.check(err)
	t.Cleanup(func() {
		if refusals := w.Sandbox.Kubelets.Refusals(); len(refusals) > 0 {
			t.Errorf("kubelet refused %v", refusals)
		}
		w.check(w.Sandbox.Close())
		w.check(log.Close())
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("the workers' log ends:\n%s", text[max(len(text)-8000, 0):])
		}
	})
	return w
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) create(manifests string) {
	w.Helper()
	w.check(controlplane.Create(w.Context(), w.Plane.Client, manifests))
}

func (w *world) send(manifests string) {
	w.Helper()
	w.check(w.Send(w.Context(), manifests))
}

func (w *world) until(check func(*state) error) *state {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.Context(), w.patience)
	defer cancel()
	s, err := w.Until(ctx, check)
	w.check(err)
	return s
}

// launch has all of a cluster's pods wait before there is a pool, so that they make one batch, as in Karpenter's baseline.
func (w *world) launch(workloads string) *state {
	w.Helper()
	w.create(workloads)
	w.until(func(s *state) error {
		if i := slices.IndexFunc(s.Pods, func(pod *corev1.Pod) bool { return len(pod.Status.Conditions) == 0 }); i >= 0 {
			return fmt.Errorf("kube-scheduler has not tried %s", s.Pods[i].Name)
		}
		return s.AllCreated()
	})
	w.send(realcluster.Class + realcluster.Pool(keepMachines))
	return w.expectLaunched()
}

func (w *world) expectLaunched() *state {
	w.Helper()
	s := w.until((*state).AllRunning)
	for _, err := range []error{s.RulesHold(), s.NoneInVain()} {
		if err != nil {
			w.Error(err)
		}
	}
	return s
}

func podOf(s *state, prefix string) *corev1.Pod {
	if i := slices.IndexFunc(s.Pods, func(pod *corev1.Pod) bool { return strings.HasPrefix(pod.Name, prefix) }); i >= 0 {
		return s.Pods[i]
	}
	return nil
}

func nodeOf(s *state, pod *corev1.Pod) *corev1.Node {
	return s.Nodes[slices.IndexFunc(s.Nodes, func(n *corev1.Node) bool { return n.Name == pod.Spec.NodeName })]
}

// without is a check that all runs, and that a Node has gone.
func without(node *corev1.Node) func(*state) error {
	return func(s *state) error {
		if slices.ContainsFunc(s.Nodes, func(n *corev1.Node) bool { return n.UID == node.UID }) {
			return fmt.Errorf("%s is still there", node.Name)
		}
		return s.AllRunning()
	}
}
