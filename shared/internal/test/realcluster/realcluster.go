// Package realcluster runs the sandbox against a real control plane, for the tests and the demo of pods.
// The workers reach it as they would EKS: over TLS, with a token, under the shipped ClusterRole.
package realcluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/internal/aws/queue"
	"github.com/fleetwright/fleetwright/shared/internal/aws/retry"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/test/controlplane"
)

// Deployments is the collection of those in the namespace default.
const Deployments kube.Resource = "/apis/apps/v1/namespaces/default/deployments"

// Rig is a sandbox and its cluster.
type Rig struct {
	Plane   *controlplane.Plane
	Sandbox *sandbox.Sandbox
}

// Start starts a sandbox on a control plane, as `sandbox --kubeconfig` does.
func Start(ctx context.Context, plane *controlplane.Plane, o sandbox.Options) (_ *Rig, err error) {
	o.Listen = "127.0.0.1:0"
	if o.Cluster, err = sandbox.LoadKubeconfig(plane.Kubeconfig); err != nil {
		return nil, err
	}
	box, err := sandbox.Start(ctx, o)
	return &Rig{plane, box}, err
}

// Send sends classes and pools to the deployment.
func (r *Rig) Send(ctx context.Context, manifests string) error {
	_, err := queue.New(r.Sandbox.Cloud.Config("user", nil), sandbox.Demo).Send(ctx, deployment.NodeClassQueue, queue.Message{Body: manifests})
	return err
}

// Scale sets the replicas of every Deployment in the namespace default.
func (r *Rig) Scale(ctx context.Context, replicas func(now int32) int32) error {
	deployments, err := controlplane.List[*appsv1.Deployment](ctx, r.Plane.Client, Deployments)
	for _, d := range deployments {
		patch := fmt.Sprintf("{spec: {replicas: %d}}", replicas(*d.Spec.Replicas))
		err = errors.Join(err, controlplane.Patch(ctx, r.Plane.Client, string(Deployments)+"/"+d.Name, patch))
	}
	return err
}

// State is what the API server and EC2 hold. None of it comes from Fleetwright's own records.
type State struct {
	Pods        []*corev1.Pod
	Nodes       []*corev1.Node
	Deployments []*appsv1.Deployment
	DaemonSets  []*appsv1.DaemonSet
	// Launched holds every machine that there has been, and Machines those that have not begun to terminate.
	Launched, Machines []ec2sim.Instance
}

// Read returns the present state.
func (r *Rig) Read(ctx context.Context) (*State, error) {
	s, client := &State{Launched: r.Sandbox.Cloud.EC2.Instances()}, r.Plane.Client
	s.Machines = slices.DeleteFunc(slices.Clone(s.Launched), func(m ec2sim.Instance) bool { return !m.Live() })
	var errs [4]error
	s.Deployments, errs[0] = controlplane.List[*appsv1.Deployment](ctx, client, Deployments)
	s.DaemonSets, errs[1] = controlplane.List[*appsv1.DaemonSet](ctx, client, kube.DaemonSets)
	s.Nodes, errs[2] = controlplane.List[*corev1.Node](ctx, client, kube.Nodes)
	s.Pods, errs[3] = controlplane.List[*corev1.Pod](ctx, client, kube.Pods)
	return s, errors.Join(errs[:]...)
}

// Until reads the state again and again, until a check passes. If ctx ends first, it returns the check's last complaint.
func (r *Rig) Until(ctx context.Context, check func(*State) error) (*State, error) {
	var complaint error
	for {
		began := time.Now()
		s, err := r.Read(ctx)
		if err == nil { // a read can time out on a machine that is overloaded
			if complaint = check(s); complaint == nil {
				return s, nil
			}
		}
		pause := min(max(250*time.Millisecond, 4*time.Since(began)), 30*time.Second) // reading a large cluster must not starve it
		if retry.Sleep(ctx, pause) != nil {
			return nil, errors.Join(ctx.Err(), complaint, err)
		}
	}
}

// UntilAtRest waits until all runs, and no machine or pod has come or gone for a while.
func (r *Rig) UntilAtRest(ctx context.Context, quiet time.Duration) (*State, error) {
	var last string
	var since time.Time
	return r.Until(ctx, func(s *State) error {
		if now := s.Population(); now != last {
			last, since = now, time.Now()
		}
		if time.Since(since) < quiet {
			return errors.Join(s.AllRunning(), errors.New("machines or pods still come and go"))
		}
		return s.AllRunning()
	})
}

// Population is equal for two states that have the same machines and pods.
func (s *State) Population() string {
	var text strings.Builder
	fmt.Fprintln(&text, len(s.Launched), len(s.Machines))
	for _, pod := range s.Pods {
		fmt.Fprintln(&text, pod.UID, pod.DeletionTimestamp)
	}
	return text.String()
}

// HourlyPrice is in dollars.
func (s *State) HourlyPrice() (dollars float64) {
	for _, m := range s.Machines {
		dollars += float64(m.HourlyPrice) / 1e6
	}
	return dollars
}

// AppPods returns the pods that no DaemonSet owns.
func (s *State) AppPods() []*corev1.Pod { return slices.DeleteFunc(slices.Clone(s.Pods), IsDaemon) }

// IsDaemon reports whether a DaemonSet owns a pod.
func IsDaemon(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.Kind == "DaemonSet"
}

// InstanceOf returns the id of a Node's machine.
func InstanceOf(node *corev1.Node) string {
	return node.Spec.ProviderID[strings.LastIndex(node.Spec.ProviderID, "/")+1:]
}
