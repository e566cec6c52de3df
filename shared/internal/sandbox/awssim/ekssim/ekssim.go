// Package ekssim simulates EKS's DescribeCluster, and a cluster's endpoint.
package ekssim

import (
	"net/http"
	"strings"
	"sync"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

// Cluster is what a node needs to know to join.
type Cluster struct {
	Name, Version, Endpoint string
	// CertificateAuthority is in base64.
	CertificateAuthority string
	// ServiceCIDR also decides the cluster's IP family.
	ServiceCIDR string
}

// Service is EKS in one region.
type Service struct {
	wire.Switches
	region, account string

	mu       sync.Mutex
	clusters map[string]Cluster
}

// New returns a service with no clusters.
func New(region, account string) *Service {
	return &Service{region: region, account: account, clusters: map[string]Cluster{}}
}

// PutCluster adds a cluster, or replaces the one of that name.
func (s *Service) PutCluster(c Cluster) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clusters[c.Name] = c
}

// RemoveCluster deletes a cluster.
func (s *Service) RemoveCluster(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.clusters, name)
}

// Cluster returns the cluster of that name.
func (s *Service) Cluster(name string) (Cluster, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c, ok := s.clusters[name]
	return c, ok
}

func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	out, err := s.describeCluster(r)
	wire.Protocol{Version: "1.1"}.Answer(w, out, err)
}

type object = map[string]any

func (s *Service) describeCluster(r *http.Request) (object, error) {
	name, ok := strings.CutPrefix(r.URL.Path, "/clusters/")
	if !ok || r.Method != http.MethodGet || name == "" || strings.Contains(name, "/") {
		return nil, wire.Errorf("UnknownOperationException", "%s %s is not simulated.", r.Method, r.URL.Path).WithStatus(http.StatusNotFound)
	}
	if s.Denied("DescribeCluster") {
		return nil, wire.Errorf("AccessDeniedException", "%s", wire.NotAuthorized("eks:DescribeCluster")).WithStatus(http.StatusForbidden)
	}
	c, ok := s.Cluster(name)
	if !ok {
		return nil, wire.Errorf("ResourceNotFoundException", "No cluster found for name: %s.", name).WithStatus(http.StatusNotFound)
	}
	network := object{"ipFamily": "ipv4", "serviceIpv4Cidr": c.ServiceCIDR}
	if strings.Contains(c.ServiceCIDR, ":") {
		network = object{"ipFamily": "ipv6", "serviceIpv6Cidr": c.ServiceCIDR}
	}
	return object{"cluster": object{
		"name":                    c.Name,
		"arn":                     "arn:aws:eks:" + s.region + ":" + s.account + ":cluster/" + c.Name,
		"status":                  "ACTIVE",
		"version":                 c.Version,
		"endpoint":                c.Endpoint,
		"certificateAuthority":    object{"data": c.CertificateAuthority},
		"kubernetesNetworkConfig": network,
	}}, nil
}
