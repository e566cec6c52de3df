// Package controlplane runs a real Kubernetes control plane on loopback: etcd, kube-apiserver, kube-scheduler and
// kube-controller-manager. Nothing has another address to dial: Nodes and pods get none, and webhooks are off.
package controlplane

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
)

// BinariesVariable names the folder that holds the programs. tools/kubernetes.sh installs them and sets it.
const BinariesVariable = "FLEETWRIGHT_KUBERNETES"

// gatesVariable holds feature gates for the API server and kube-scheduler, in the form of their flag.
const gatesVariable = "FLEETWRIGHT_KUBERNETES_GATES"

const loopback = "127.0.0.1"

// controllers leaves out those that need a network or a cloud.
const controllers = "deployment,replicaset,daemonset,statefulset,job,disruption,nodelifecycle,taint-eviction-controller," +
	"podgc,garbagecollector,namespace,serviceaccount,clusterrole-aggregation,persistentvolume-binder,pvc-protection,pv-protection"

// Parts says which programs run.
type Parts int

const (
	// Whole is all four.
	Whole Parts = iota
	// ServerOnly is the API server and etcd, without the admission plugins that count on a controller. See StartScheduler.
	ServerOnly
)

// Plane is a running control plane.
type Plane struct {
	// Client, Config and the file Kubeconfig are an administrator's.
	*kube.Client
	Config     *rest.Config
	Kubeconfig string

	binaries, dir string
	processes     []*process
}

// Test starts a control plane for a test, or skips it if the programs are not installed.
func Test(t testing.TB, parts Parts) *Plane {
	t.Helper()
	if os.Getenv(BinariesVariable) == "" {
		t.Skip("this needs a real control plane: run `make conformance`")
	}
	p, err := Start(t.Context(), parts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Stop)
	return p
}

// Start returns once the control plane is ready for pods. It runs until Stop.
func Start(ctx context.Context, parts Parts) (*Plane, error) {
	if os.Getenv(BinariesVariable) == "" {
		return nil, fmt.Errorf("%s is not set: run this through tools/kubernetes.sh", BinariesVariable)
	}
	dir, err := os.MkdirTemp("", "fleetwright-controlplane")
	if err != nil {
		return nil, err
	}
	p := &Plane{binaries: os.Getenv(BinariesVariable), dir: dir, Kubeconfig: filepath.Join(dir, "kubeconfig")}
	err = p.startServer(ctx, parts)
	if err == nil && parts == Whole {
		err = p.startControllers(ctx)
	}
	if err != nil {
		p.Stop()
		return nil, err
	}
	return p, nil
}

// Stop kills the programs and deletes their data.
func (p *Plane) Stop() {
	for _, process := range slices.Backward(p.processes) {
		process.kill()
	}
	os.RemoveAll(p.dir)
}

func (p *Plane) startServer(ctx context.Context, parts Parts) error {
	addresses, err := freeAddresses(3)
	if err != nil {
		return err
	}
	etcd, peer, server := "http://"+addresses[0], "http://"+addresses[1], addresses[2]
	if err := p.writeCredentials("https://" + server); err != nil {
		return err
	}
	if _, err := p.run("etcd", "--data-dir=etcd", "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer); err != nil {
		return err
	}
	disabled := "MutatingAdmissionWebhook,ValidatingAdmissionWebhook"
	if parts == ServerOnly {
		disabled += ",ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection"
	}
	// A loopback address can be advertised only while the endpoint reconciler is off.
	if _, err := p.run("kube-apiserver", "--etcd-servers="+etcd, "--bind-address="+loopback, "--secure-port="+strings.TrimPrefix(server, loopback+":"),
		"--advertise-address="+loopback, "--endpoint-reconciler-type=none", "--service-cluster-ip-range=127.77.0.0/24",
		"--cert-dir=.", "--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key", "--token-auth-file=tokens.csv",
		"--authorization-mode=RBAC", "--anonymous-auth=false", "--disable-admission-plugins="+disabled,
		"--enable-admission-plugins=ExtendedResourceToleration", "--feature-gates="+os.Getenv(gatesVariable), // EKS runs that plugin
		"--service-account-issuer=https://"+server, "--service-account-key-file=tls.key", "--service-account-signing-key-file=tls.key"); err != nil {
		return err
	}
	return p.await(ctx, "/readyz", "/api/v1/namespaces/default")
}

func (p *Plane) writeCredentials(server string) error {
	certificate, key, err := cert.GenerateSelfSignedCertKey(loopback, nil, nil)
	if err != nil {
		return err
	}
	token := rand.Text()
	p.Config = &rest.Config{Host: server, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: certificate}}
	p.Client, err = kube.New(p.Config)
	write := func(name string, data []byte) error { return os.WriteFile(filepath.Join(p.dir, name), data, 0o600) }
	return errors.Join(err, write("tls.crt", certificate), write("tls.key", key), write("tokens.csv", []byte(token+",admin,admin,system:masters\n")),
		clientcmd.WriteToFile(clientcmdapi.Config{
			Clusters:       map[string]*clientcmdapi.Cluster{"local": {Server: server, CertificateAuthorityData: certificate}},
			AuthInfos:      map[string]*clientcmdapi.AuthInfo{"admin": {Token: token}},
			Contexts:       map[string]*clientcmdapi.Context{"local": {Cluster: "local", AuthInfo: "admin"}},
			CurrentContext: "local",
		}, p.Kubeconfig))
}

// clientFlags are for the two programs that only call the API server. They listen on nothing.
func (p *Plane) clientFlags(more ...string) []string {
	return append(more, "--kubeconfig="+p.Kubeconfig, "--secure-port=0", "--bind-address="+loopback, "--leader-elect=false", "--kube-api-qps=200", "--kube-api-burst=400")
}

// StartScheduler starts kube-scheduler. It judges no pod before it has read all that the cluster holds by then.
func (p *Plane) StartScheduler() (stop func(), _ error) {
	scheduler, err := p.run("kube-scheduler", p.clientFlags("--feature-gates="+os.Getenv(gatesVariable))...)
	if err != nil {
		return nil, err
	}
	return func() {
		scheduler.kill()
		p.processes = slices.DeleteFunc(p.processes, func(other *process) bool { return other == scheduler })
	}, nil
}

func (p *Plane) startControllers(ctx context.Context) error {
	if _, err := p.StartScheduler(); err != nil {
		return err
	}
	if _, err := p.run("kube-controller-manager", p.clientFlags("--controllers="+controllers, "--flex-volume-plugin-dir=flex")...); err != nil {
		return err
	}
	return p.await(ctx, "/api/v1/namespaces/default/serviceaccounts/default")
}

func (p *Plane) exists(ctx context.Context, path string) error {
	return p.Send(ctx, http.MethodGet, path, runtime.ContentTypeJSON, nil).Error()
}

// freeAddresses holds each port until it has them all, so that they differ.
func freeAddresses(n int) (addresses []string, _ error) {
	for range n {
		listener, err := net.Listen("tcp", loopback+":0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses, nil
}
