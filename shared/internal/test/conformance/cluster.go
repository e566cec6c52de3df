package conformance

import (
	"net"
	"net/http"
	"net/url"
	"time"

	"k8s.io/client-go/rest"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
)

// pendingPod is too large for any of the stage's machines.
const pendingPod = `{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: default},
  spec: {containers: [{name: web, image: web, resources: {requests: {cpu: "7", memory: 8Gi}}}]}}`

// newCluster returns a control plane in memory whose scheduler has refused one pod, and an administrator's way to it.
func newCluster() (*kubesim.Cluster, *rest.Config, error) {
	cluster := kubesim.New()
	err := cluster.Apply(pendingPod)
	cluster.Step()
	return cluster, &rest.Config{Host: "https://kubesim.invalid", Transport: kubesim.Transport(cluster)}, err
}

// exposeCluster moves the cluster's endpoint to where a container reaches the sandbox. The sandbox's own is on loopback,
// with a certificate for that alone.
func (s *stage) exposeCluster(endpoint string) (stop func(), _ error) {
	listening, err := url.Parse(s.Endpoint)
	if err != nil {
		return nil, err
	}
	reached, err := url.Parse(endpoint)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(listening.Hostname(), "0"))
	if err != nil {
		return nil, err
	}
	server := &http.Server{Handler: s.Cloud.EKS.Front(kube.Group, s.cluster), ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // if it fails, so does the function's call

	_, port, _ := net.SplitHostPort(listener.Addr().String()) // a listener's address has one
	described, _ := s.Cloud.EKS.Cluster(sandbox.Demo.Cluster)
	described.Endpoint = "http://" + net.JoinHostPort(reached.Hostname(), port)
	s.Cloud.EKS.PutCluster(described)
	return func() { server.Close() }, nil
}
