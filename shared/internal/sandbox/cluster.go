package sandbox

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubelet"
)

// cleanupTimeout bounds the removal of the Nodes when the sandbox stops.
const cleanupTimeout = 30 * time.Second

// LoadKubeconfig reads a file's current context. It makes no call, and never falls back on other settings.
func LoadKubeconfig(path string) (*rest.Config, error) {
	if path == "" {
		return nil, errors.New("name a file, such as ~/.kube/config")
	}
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: path}).Load()
	if err != nil {
		return nil, err
	}
	if file.CurrentContext == "" {
		return nil, fmt.Errorf("%s has no current-context: choose one with `kubectl config use-context`", path)
	}
	return clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
}

// IsLocal reports whether an API server is on this machine. It looks no name up.
func IsLocal(config *rest.Config) bool {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil || config.Proxy != nil {
		return false
	}
	address, _ := netip.ParseAddr(server.Hostname())
	return strings.EqualFold(server.Hostname(), "localhost") || address.IsLoopback() || address.IsUnspecified() // k3d writes 0.0.0.0
}

// cluster is a real API server, which the simulated EKS fronts and the simulated machines join.
type cluster struct {
	admin    *kube.Client
	endpoint http.Handler
}

// connectCluster makes sure of our ClusterRole, and removes the Nodes of a sandbox that was killed.
func (s *Sandbox) connectCluster(ctx context.Context, config *rest.Config, creatorKey string) (*cluster, error) {
	admin, badClient := kube.New(config)
	transport, badTransport := rest.TransportFor(config)
	server, _, badURL := rest.DefaultServerUrlFor(config)
	if err := errors.Join(badClient, badTransport, badURL); err != nil {
		return nil, err
	}
	create := func(resource string, o runtime.Object) error {
		err := admin.Send(ctx, http.MethodPost, "/apis/"+o.GetObjectKind().GroupVersionKind().GroupVersion().String()+"/"+resource, runtime.ContentTypeJSON, o).Error()
		if apierrors.IsAlreadyExists(err) {
			return nil // it is the user's to edit
		}
		return err
	}
	err := create("clusterroles", kube.ClusterRole(kube.WithBinding))
	if err == nil {
		err = errors.Join(create("validatingadmissionpolicies", kube.PatchPolicy()), create("validatingadmissionpolicybindings", kube.PatchPolicyBinding()),
			create("clusterrolebindings", kube.ClusterRoleBinding()), kubelet.RemoveNodes(ctx, admin))
	}
	if err != nil {
		return nil, fmt.Errorf("preparing the cluster at %s: %w\n  check that it runs, and that the kubeconfig is an administrator's", server, err)
	}
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(server) }, Transport: transport,
		ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelDebug), // each watch that ends is one
	}
	s.Kubelets = kubelet.NewFleet(admin, s.Cloud.EC2, Demo.Cluster, func(string, bool) {})
	s.Kubelets.Configure(func(k *kubelet.Settings) { k.Boot = max(k.Boot, s.bootTime) })
	return &cluster{admin, s.Cloud.EKS.Front(kube.Group, proxy, creatorKey)}, nil
}

// serveCluster gives the simulated EKS an endpoint on loopback, and runs the kubelets, until ctx ends.
func (s *Sandbox) serveCluster(ctx context.Context, c *cluster) {
	server := httptest.NewUnstartedServer(c.endpoint)
	server.EnableHTTP2, server.Config.ErrorLog = true, slog.NewLogLogger(s.log.Handler(), slog.LevelDebug)
	server.StartTLS()
	described, _ := s.Cloud.EKS.Cluster(Demo.Cluster)
	described.Endpoint = server.URL
	described.CertificateAuthority = base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	s.Cloud.EKS.PutCluster(described)

	s.running.Go(func() { s.cordonShiftedZone(ctx, c.admin) })
	s.running.Go(func() {
		s.Kubelets.Run(ctx, func(err error) { s.log.Warn("kubelet call failed", "error", err) })
		server.CloseClientConnections()
		server.Close()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		if err := kubelet.RemoveNodes(ctx, c.admin); err != nil {
			s.log.Error("simulated Nodes are left, until the next start", "error", err)
		}
	})
}

// scheduleWatchers starts an invocation now and each period, since one overlaps the next.
func (s *Sandbox) scheduleWatchers(ctx context.Context, f deployment.Function) {
	start := func() {
		cold := s.newSlot(f)
		s.running.Go(func() { cold.report(ctx, cold.process().Run(ctx)) })
	}
	start()
	every(ctx, f.Every, start)
}
