// The cluster demo starts a real Kubernetes control plane with no Nodes, and the sandbox beside it.
// It reads all that it prints back from the API server and the simulated EC2.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/test/controlplane"
	"github.com/fleetwright/fleetwright/shared/internal/test/realcluster"
)

const (
	// timeout is for a machine that is overloaded.
	timeout = 20 * time.Minute
	// quiet is longer than the gap between two looks for savings, and a move's preparation.
	quiet = 25 * time.Second
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "demo-cluster:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	fmt.Println("Fleetwright's workers, on a real Kubernetes control plane. AWS, its prices and the kubelets are simulated.")
	plane, err := controlplane.Start(ctx, controlplane.Whole)
	if err != nil {
		return err
	}
	defer plane.Stop()
	rig, err := realcluster.Start(ctx, plane, sandbox.Options{})
	if err != nil {
		return err
	}
	d := demo{rig}
	for _, scene := range []func(context.Context) error{d.pending, d.launch, d.refusal, d.halve, d.empty} {
		if err = scene(ctx); err != nil {
			break
		}
	}
	return errors.Join(err, rig.Sandbox.Close())
}

type demo struct{ *realcluster.Rig }

func (d demo) pending(ctx context.Context) error {
	fmt.Println("\n1. Deploy services to a cluster that has no Nodes")
	if err := controlplane.Create(ctx, d.Plane.Client, realcluster.Services(1, 40)); err != nil {
		return err
	}
	s, err := d.Until(ctx, (*realcluster.State).AllCreated)
	if err == nil {
		fmt.Printf("   %d pods of %d Deployments are pending, on %d Nodes\n", len(s.Pods), len(s.Deployments), len(s.Nodes))
	}
	return err
}

func (d demo) launch(ctx context.Context) error {
	fmt.Println("\n2. Send a Karpenter class and pool")
	if err := d.Send(ctx, realcluster.Class+realcluster.Pool("consolidateAfter: 5s, budgets: [{nodes: 100%}]")); err != nil {
		return err
	}
	s, err := d.Until(ctx, (*realcluster.State).AllRunning)
	if err != nil {
		return err
	}
	show(s)
	return s.RulesHold()
}

func (d demo) refusal(ctx context.Context) error {
	fmt.Println("\n3. Add a pod that wants a GPU, which the pool does not allow")
	const pod = "{apiVersion: v1, kind: Pod, metadata: {name: training}, spec: {containers: [{name: app, image: none, resources: {limits: {nvidia.com/gpu: 1}}}]}}"
	if err := controlplane.Create(ctx, d.Plane.Client, pod); err != nil {
		return err
	}
	s, err := d.Until(ctx, func(*realcluster.State) error {
		events, err := controlplane.List[*corev1.Event](ctx, d.Plane.Client, "/api/v1/events")
		for _, e := range events {
			if e.Source.Component == "fleetwright" && e.InvolvedObject.Name == "training" {
				fmt.Printf("   its event: %s\n", e.Message)
				return nil
			}
		}
		return errors.Join(errors.New("the pod has no event"), err)
	})
	if err != nil {
		return err
	}
	return d.Plane.DeletePod(ctx, s.Pods[slices.IndexFunc(s.Pods, func(p *corev1.Pod) bool { return p.Name == "training" })], 0)
}

func (d demo) halve(ctx context.Context) error {
	fmt.Println("\n4. Halve every Deployment, and wait until the cluster is at rest")
	if err := d.Scale(ctx, func(now int32) int32 { return (now + 1) / 2 }); err != nil {
		return err
	}
	// The first move can be a minute off, since it is the sweep that notices running pods go.
	if _, err := d.Until(ctx, anyEnded); err != nil {
		return err
	}
	s, err := d.UntilAtRest(ctx, quiet)
	if err == nil {
		show(s)
	}
	return err
}

func anyEnded(s *realcluster.State) error {
	if len(s.Machines) == len(s.Launched) {
		return errors.New("no machine has been ended")
	}
	return nil
}

func (d demo) empty(ctx context.Context) error {
	fmt.Println("\n5. Scale them all to zero")
	if err := d.Scale(ctx, func(int32) int32 { return 0 }); err != nil {
		return err
	}
	s, err := d.Until(ctx, (*realcluster.State).NothingLeft)
	if err == nil {
		fmt.Printf("   %d machines and %d Nodes are left\n", len(s.Machines), len(s.Nodes))
	}
	return err
}

func show(s *realcluster.State) {
	for _, m := range s.Machines {
		node := s.Nodes[slices.IndexFunc(s.Nodes, func(n *corev1.Node) bool { return realcluster.InstanceOf(n) == m.ID })]
		pods := slices.DeleteFunc(s.AppPods(), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != node.Name })
		name, _, _ := strings.Cut(node.Name, ".")
		fmt.Printf("   %-16s %-12s %s  $%.4f/h  %2d pods\n", name, m.Type, m.Zone, float64(m.HourlyPrice)/1e6, len(pods))
	}
	fmt.Printf("   %d pods run on %d machines, beside their DaemonSets, for $%.3f an hour\n", len(s.AppPods()), len(s.Machines), s.HourlyPrice())
}
