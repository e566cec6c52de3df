// Package sandbox runs a whole deployment in one process: the simulated AWS on a
// local port, and the real handlers on its queues and schedules.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/operator"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/githubsim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubelet"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/seed"
)

// DefaultListen is where the sandbox listens unless told otherwise.
const DefaultListen = "127.0.0.1:4566"

// tick is how often the simulated EC2 moves its instances on.
const tick = 50 * time.Millisecond

// priceNote is printed beside prices. A catalog that the user gives has real on-demand prices, and no others.
const priceNote = "prices in the sandbox are simulated"

// Demo is the deployment that the sandbox holds.
var Demo = deployment.Deployment{Name: "demo", Region: awssim.Region, Cluster: "demo"}

// Options configure a sandbox. The zero value is usable.
type Options struct {
	// Listen is a host and port. Port 0 picks a free one.
	Listen string
	// Catalog holds instance types and their prices. Nil is a sample of account.FullCatalog.
	Catalog []byte
	// Boot says what machines do once they are launched.
	Boot BootMode
	// BootTime is how long a running machine takes to signal ready, register its Node or start its runner.
	BootTime time.Duration
	// From holds manifests whose roles, subnets, images and so on are to exist.
	From []api.Manifest
	// Cluster, if set, turns pods on. It is an administrator's access to the API server that the machines join.
	Cluster *rest.Config
	// CreatorKey is the access key of whoever starts the sandbox. Like the exported one, it is an administrator's in the cluster.
	CreatorKey string
	// NoWorkers leaves the queues and schedules to workers that run elsewhere.
	NoWorkers bool
	// Log receives the workers' logs. Nil discards them.
	Log *slog.Logger
}

// Sandbox is a running sandbox.
type Sandbox struct {
	// Endpoint is the URL of every service.
	Endpoint string
	Cloud    *awssim.Cloud
	GitHub   *githubsim.GitHub
	// Kubelets is nil unless pods are on.
	Kubelets *kubelet.Fleet

	deployment deployment.Deployment
	features   []deployment.Feature
	log        *slog.Logger
	release    atomic.Pointer[operator.Options]
	stop       context.CancelFunc
	running    sync.WaitGroup
	failure    error // why the server stopped, if not by request

	webhook   http.Handler
	stopped   <-chan struct{}
	responses responses
	boot      atomic.Pointer[BootMode]
	bootTime  time.Duration
}

// Start returns once the sandbox is ready, with its catalog loaded. It runs until ctx ends or Close is called.
func Start(ctx context.Context, o Options) (*Sandbox, error) {
	cloud, err := awssim.New(awssim.Options{Catalog: o.Catalog})
	if err != nil {
		return nil, err
	}
	s := &Sandbox{Cloud: cloud, deployment: Demo, bootTime: o.BootTime, features: []deployment.Feature{deployment.GitHub}, log: cmp.Or(o.Log, slog.New(slog.DiscardHandler))}
	var joined *cluster
	s.deployment.PriceNote = priceNote
	if o.Cluster != nil {
		s.deployment.Pods, s.features = true, append(s.features, deployment.Pods)
		if joined, err = s.connectCluster(ctx, o.Cluster, o.CreatorKey); err != nil {
			return nil, err
		}
	}
	if err := cloud.Provision(s.deployment, s.features...); err != nil {
		return nil, err
	}
	s.Upgrade(operator.Options{})
	seed.Account(cloud.World, o.From)
	if err := errors.Join(s.subscribeMachines(), s.SetBoot(cmp.Or(o.Boot, BootSilent))); err != nil {
		return nil, err
	}
	if err := s.newSlot(Function("catalog")).process().Run(ctx); err != nil {
		return nil, fmt.Errorf("loading the catalog: %w", err)
	}
	listener, err := net.Listen("tcp", cmp.Or(o.Listen, DefaultListen))
	if err != nil {
		return nil, fmt.Errorf("%w\n  give --listen a free host:port, such as 127.0.0.1:4567", err)
	}
	s.Endpoint = endpoint(listener.Addr().(*net.TCPAddr).AddrPort())

	ctx, s.stop = context.WithCancel(ctx)
	s.startGitHub(ctx)
	if joined != nil {
		s.serveCluster(ctx, joined)
	}
	s.running.Go(func() { s.serve(ctx, listener) })
	s.running.Go(func() { every(ctx, tick, func() { cloud.Tick() }) })
	s.running.Go(func() { s.playMachines(ctx) })
	if !o.NoWorkers {
		s.startWorkers(ctx)
	}
	return s, nil
}

func endpoint(listening netip.AddrPort) string {
	host := listening.Addr().Unmap()
	if host.IsUnspecified() {
		host = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return "http://" + netip.AddrPortFrom(host, listening.Port()).String()
}

func (s *Sandbox) serve(ctx context.Context, listener net.Listener) {
	server := &http.Server{Handler: http.HandlerFunc(s.route), ReadHeaderTimeout: 10 * time.Second}
	s.running.Go(func() {
		<-ctx.Done()
		server.Close()
	})
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		s.failure = err
		s.log.Error("sandbox stopped serving", "error", err)
		s.stop()
	}
}

// Environment returns the NAME=value settings that point SDKs, the AWS CLI and fleetwright at the sandbox.
func (s *Sandbox) Environment() []string {
	return []string{
		"AWS_ENDPOINT_URL=" + s.Endpoint,
		"AWS_REGION=" + Demo.Region,
		"AWS_DEFAULT_REGION=" + Demo.Region, // the only one that version 1 of the AWS CLI reads
		"AWS_ACCESS_KEY_ID=sandbox",
		"AWS_SECRET_ACCESS_KEY=sandbox",
		"AWS_EC2_METADATA_DISABLED=true",
		deployment.NameVariable + "=" + Demo.Name,
		deployment.ClusterVariable + "=" + Demo.Cluster,
		deployment.PodsVariable + "=" + strconv.FormatBool(s.deployment.Pods),
	}
}

// Exports returns Environment as lines for a shell.
func (s *Sandbox) Exports() []string {
	lines := s.Environment()
	for i := range lines {
		lines[i] = "export " + lines[i]
	}
	return lines
}

// Upgrade replaces the workers, as deploying a new version does: invocations in progress
// finish, and later ones start cold with these options. A nil Log is the sandbox's.
func (s *Sandbox) Upgrade(o operator.Options) {
	o.Log = cmp.Or(o.Log, s.log)
	s.release.Store(&o)
}

// Close stops the server and the workers, and waits for them.
func (s *Sandbox) Close() error {
	s.stop()
	s.running.Wait()
	return s.failure
}
