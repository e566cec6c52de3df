package kubesim

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/account"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubelet"
)

// Service is the Service of a Kubernetes call that an awssim.Interceptor sees.
// Its Action is a verb and a resource, such as "list pods" or "create pods/eviction".
const Service = "kubernetes"

// EKS is a Cluster as an account's EKS cluster: the account's machines join it, and callers sign in with EKS's tokens.
type EKS struct {
	*Cluster
	Kubelets *kubelet.Fleet

	front http.Handler
	down  atomic.Bool
}

// Attach gives a cloud's cluster a control plane that has our ClusterRole. The cloud's Tick then moves it on.
func Attach(cloud *awssim.Cloud) *EKS {
	c := New()
	utilruntime.Must(c.Put(kube.ClusterRole(kube.WithBinding), kube.ClusterRoleBinding()))
	e := &EKS{Cluster: c, front: cloud.EKS.Front(kube.Group, c)}
	e.Kubelets = kubelet.NewFleet(c.Client(), cloud.EC2, account.Cluster, c.SetHeartbeat)
	c.onWrite = func(before, after Object) {
		if pod, ok := cmp.Or(after, before).(*corev1.Pod); ok {
			e.Kubelets.Observe(pod, after == nil)
		}
	}
	cloud.Attach(e)
	return e
}

// Client returns an administrator's client.
func (c *Cluster) Client() *kube.Client {
	client, err := kube.New(&rest.Config{Host: "https://kubesim.invalid", Transport: Transport(c)})
	utilruntime.Must(err)
	return client
}

// Tick runs the controllers and the kubelets until they have nothing left to do now.
func (e *EKS) Tick() {
	for version := uint64(0); version != e.Version(); {
		e.Step()
		version = e.Version()
		utilruntime.Must(e.Kubelets.Step(context.Background())) // nothing comes between them and the server
	}
}

// NextDue returns when Tick next has work.
func (e *EKS) NextDue() (time.Time, bool) {
	return awssim.Earliest(e.Cluster.NextDue, e.Kubelets.NextDue)
}

// SetDown makes the endpoint refuse new connections. The cluster itself goes on.
func (e *EKS) SetDown(down bool) { e.down.Store(down) }

var errDown = errors.New("connect: connection refused")

// Transport returns how a caller reaches the cluster's endpoint, with no socket. A nil intercept just serves.
func (e *EKS) Transport(caller string, intercept awssim.Interceptor) http.RoundTripper {
	direct := Transport(e.front)
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		if e.down.Load() {
			return nil, errDown
		}
		if intercept == nil {
			return direct.RoundTrip(r)
		}
		q, badPath := parse(r)
		body, badBody := io.ReadAll(cmp.Or[io.ReadCloser](r.Body, http.NoBody))
		if err := cmp.Or(r.Context().Err(), badPath, badBody); err != nil {
			return nil, err
		}
		made := awssim.Call{Caller: caller, Service: Service, Action: q.action(), Path: r.URL.Path, Body: body}
		response, err := intercept(r.Context(), made, func() *http.Response {
			arrived := r.Clone(r.Context())
			arrived.Body = io.NopCloser(bytes.NewReader(body))
			return call(e.front, arrived)
		})
		if err == nil && r.Context().Err() != nil {
			response.Body.Close()
			return nil, r.Context().Err() // the caller stopped waiting, whatever the call did
		}
		return response, err
	})
}
