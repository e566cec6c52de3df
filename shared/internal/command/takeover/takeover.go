// Package takeover asks a deployment to take Karpenter's place, or to give it back, and follows it. The workers do the
// work: the request is an annotation on Karpenter's Lease, so it takes both the right to configure and rights in the cluster.
package takeover

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/internal/aws/queue"
	"github.com/fleetwright/fleetwright/shared/internal/aws/retry"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/decide/buffer"
	"github.com/fleetwright/fleetwright/shared/internal/decide/mirror"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	poll = time.Second
	// remindEvery makes up for a lost message, and for a chain of requeues that has ended.
	remindEvery = 10 * time.Second
)

// Client reaches a deployment and its cluster.
type Client struct {
	Deployment deployment.Deployment
	Store      *store.Store
	Queues     *queue.Client
	Cluster    *kube.Client
}

// Survey is the cluster and the deployment as they stand.
type Survey struct {
	*karpenter.Cluster
	Config *state.Snapshot
	// Namespace is that of the Lease, which is nil if there is none.
	Namespace string
	Lease     *coordinationv1.Lease
	// Karpenters counts its running pods.
	Karpenters int
	// Buffers counts the CapacityBuffers.
	Buffers int
	// Refusals lists what keeps a takeover from beginning.
	Refusals []string
}

// Survey changes nothing.
func (c *Client) Survey(ctx context.Context) (s *Survey, err error) {
	s = &Survey{}
	if s.Config, err = c.Store.Snapshot(ctx); err != nil {
		return nil, err
	}
	if s.Cluster, err = c.Cluster.ReadKarpenter(ctx, karpenter.Served...); err != nil {
		return nil, err
	}
	if err := c.findLease(ctx, s); err != nil {
		return nil, err
	}
	buffers, err := c.Cluster.Buffers(ctx)
	if err != nil {
		return nil, err
	}
	s.Buffers, s.Refusals = len(buffers.Objects), append(s.Refusals, buffer.Refusals(buffer.Resolve(buffers))...)
	if s.Config.Takeover().RefusesTakeover() {
		s.Refusals = append(s.Refusals, "the cluster is being handed back: finish that with `fleetwright handback`")
	}
	if problem := s.Config.Cluster().Problem; problem.Code == state.ClusterUnreachable {
		s.Refusals = append(s.Refusals, "the pods function cannot read the cluster: "+problem.Message)
	}
	s.Refusals = slices.Concat(s.Refusals, mirror.CheckLease(s.Lease, karpenter.Holder(c.Deployment), time.Now()), mirror.Check(s.Config, s.Cluster))
	return s, s.Config.Err()
}

// findLease looks in every namespace, since a Karpenter that is scaled to zero has no pod to tell of its own.
func (c *Client) findLease(ctx context.Context, s *Survey) error {
	pods, err := c.Cluster.Karpenters(ctx)
	if err != nil {
		return err
	}
	leases, err := c.Cluster.KarpenterLeases(ctx)
	if err != nil {
		return err
	}
	s.Karpenters = len(pods)
	s.Namespace = mirror.LeaseNamespace(pods)
	s.Refusals = mirror.Rivals(pods, s.Namespace)
	if t := s.Config.Takeover(); t.Phase != state.NotTakenOver {
		if s.Namespace != "" && s.Namespace != t.Namespace {
			s.Refusals = append(s.Refusals, fmt.Sprintf("Karpenter runs in namespace %s, and the Lease that was taken is in %s: run `fleetwright handback` first", s.Namespace, t.Namespace))
		}
		s.Namespace = t.Namespace
	}
	slices.SortStableFunc(leases, func(x, y *coordinationv1.Lease) int { return renewed(y).Compare(renewed(x)) })
	for _, l := range leases {
		if s.Namespace = cmp.Or(s.Namespace, l.Namespace); l.Namespace == s.Namespace {
			s.Lease = l
		} else if karpenter.IsLed(l, time.Now()) {
			s.Refusals = append(s.Refusals, fmt.Sprintf("%s leads through a second Lease, in namespace %s: stop it", karpenter.HolderOf(l), l.Namespace))
		}
	}
	s.Namespace = cmp.Or(s.Namespace, metav1.NamespaceSystem)
	return nil
}

func renewed(l *coordinationv1.Lease) time.Time {
	return cmp.Or(l.Spec.RenewTime, &metav1.MicroTime{}).Time
}

// ErrHandedBack means that the workers gave the takeover up. The Takeover's Cause says why.
var ErrHandedBack = errors.New("the cluster stays with Karpenter")

// TakeOver returns once the deployment serves the cluster. It may be called again at any point.
func (c *Client) TakeOver(ctx context.Context, s *Survey, progress func(string)) (*state.Takeover, error) {
	if err := c.Cluster.GrantTakeover(ctx); err != nil {
		return nil, err
	}
	if s.Lease == nil {
		empty := &coordinationv1.Lease{
			TypeMeta:   metav1.TypeMeta{APIVersion: coordinationv1.SchemeGroupVersion.String(), Kind: "Lease"},
			ObjectMeta: metav1.ObjectMeta{Name: karpenter.LeaseName},
		}
		if _, err := kube.Create(ctx, c.Cluster, kube.Leases(s.Namespace), empty); err != nil && !apierrors.IsAlreadyExists(err) {
			return nil, err
		}
	}
	if err := c.setWatching(ctx, true); err != nil {
		return nil, err
	}
	t, err := c.request(ctx, s.Namespace, karpenter.AnnotationTakeover, progress, state.Serving)
	if err == nil && t.Phase == state.NotTakenOver {
		err = errors.Join(ErrHandedBack, c.setWatching(ctx, false))
	} else if err == nil && t.Stranded {
		err = ErrHandedBack
	}
	return t, err
}

// HandBack returns once Karpenter can lead again. It may be called again at any point.
func (c *Client) HandBack(ctx context.Context, t *state.Takeover, progress func(string)) error {
	if t.Phase != state.NotTakenOver {
		if _, err := c.request(ctx, t.Namespace, karpenter.AnnotationHandback, progress, state.NotTakenOver); err != nil {
			return err
		}
	}
	return c.setWatching(ctx, false)
}

func (c *Client) setWatching(ctx context.Context, on bool) error {
	holder := karpenter.Holder(c.Deployment)
	_, err := kube.EditLatest(ctx, c.Cluster, string(kube.Namespaces)+"/"+metav1.NamespaceSystem, func(n *corev1.Namespace) {
		if on {
			metav1.SetMetaDataAnnotation(&n.ObjectMeta, karpenter.AnnotationWatch, holder)
		} else if n.Annotations[karpenter.AnnotationWatch] == holder {
			delete(n.Annotations, karpenter.AnnotationWatch)
		}
	})
	return err
}

// request annotates the Lease, and follows the workers until they have answered and reached a phase, or have handed back.
func (c *Client) request(ctx context.Context, namespace, annotation string, progress func(string), goal state.TakeoverPhase) (*state.Takeover, error) {
	path, holder := kube.LeasePath(namespace), karpenter.Holder(c.Deployment)
	if _, err := kube.EditLatest(ctx, c.Cluster, path, func(l *coordinationv1.Lease) { metav1.SetMetaDataAnnotation(&l.ObjectMeta, annotation, holder) }); err != nil {
		return nil, err
	}
	reminder, _ := json.Marshal(reconcile.Requeue{Subject: reconcile.Takeover, Names: []string{namespace}}) // strings always encode
	var reminded time.Time
	for shown := ""; ; {
		if time.Since(reminded) >= remindEvery {
			if _, err := c.Queues.Send(ctx, deployment.NodeClassQueue, queue.Message{Body: string(reminder)}); err != nil {
				return nil, err
			}
			reminded = time.Now()
		}
		// The Lease is read first, since the workers answer only after they have stored the request.
		lease, err := kube.Get[coordinationv1.Lease](ctx, c.Cluster, path)
		if err != nil {
			return nil, err
		}
		config, err := c.Store.Snapshot(ctx)
		if err != nil {
			return nil, err
		}
		t, answered := config.Takeover(), lease == nil || lease.Annotations[annotation] != holder
		if answered && (t.Phase == goal || t.Phase == state.NotTakenOver || t.Stranded && goal == state.Serving) {
			return t, nil
		}
		if line := Describe(config); line != shown {
			shown = line
			progress(line)
		}
		if err := retry.Sleep(ctx, poll); err != nil {
			return nil, cmp.Or(context.Cause(ctx), err)
		}
	}
}

// Machines counts those of the cluster's pools.
func Machines(config *state.Snapshot) (n int) {
	for _, p := range config.ClusterPools() {
		n += config.UsageOf(p.Name).Machines
	}
	return n
}

// Describe says in a line how a takeover stands.
func Describe(config *state.Snapshot) string {
	t := config.Takeover()
	if t.Phase == state.NotTakenOver {
		return "waiting for the pods function"
	}
	line := fmt.Sprintf("%s, with %s", t.Phase, plural.Count(Machines(config), "machine"))
	if detail := cmp.Or(t.Problem, t.Waiting); detail != "" {
		line += ": " + detail
	}
	return line
}
