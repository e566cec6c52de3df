// Package ekssim simulates how EKS describes a cluster and its access entries, and the cluster's endpoint.
package ekssim

import (
	"cmp"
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
	// AuthenticationMode is API by default.
	AuthenticationMode string
	AutoMode           bool
	// ZonalShift makes it a resource of Application Recovery Controller.
	ZonalShift bool
}

// Service is EKS in one region.
type Service struct {
	wire.Switches
	region, account string
	routes          *http.ServeMux

	mu       sync.Mutex
	clusters map[string]Cluster
	entries  map[string]map[string]AccessEntry // by cluster, then by principal
}

// New returns a service with no clusters.
func New(region, account string) *Service {
	s := &Service{region: region, account: account, routes: http.NewServeMux(), clusters: map[string]Cluster{}, entries: map[string]map[string]AccessEntry{}}
	s.route("GET /clusters/{name}", "DescribeCluster", s.describeCluster)
	s.route("GET /clusters/{name}/access-entries", "ListAccessEntries", s.listAccessEntries)
	s.route("GET /clusters/{name}/access-entries/{principal}", "DescribeAccessEntry", s.describeAccessEntry)
	s.routes.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		protocol.Refuse(w, wire.Errorf("UnknownOperationException", "%s %s is not simulated.", r.Method, r.URL.Path).WithStatus(http.StatusNotFound))
	})
	return s
}

// PutCluster adds a cluster, or replaces the one of that name.
func (s *Service) PutCluster(c Cluster) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clusters[c.Name] = c
}

// ARN returns a cluster's.
func (s *Service) ARN(name string) string {
	return "arn:aws:eks:" + s.region + ":" + s.account + ":cluster/" + name
}

// EnableZonalShift sets that on a cluster.
func (s *Service) EnableZonalShift(name string) {
	c, _ := s.Cluster(name)
	c.ZonalShift = true
	s.PutCluster(c)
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

func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.routes.ServeHTTP(w, r) }

type object = map[string]any

var protocol = wire.Protocol{Version: "1.1"}

// route serves an action on the cluster that the path names.
func (s *Service) route(pattern, action string, serve func(Cluster, *http.Request) (object, error)) {
	s.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		name := r.PathValue("name")
		switch c, found := s.Cluster(name); {
		case s.Denied(action):
			protocol.Refuse(w, wire.Errorf("AccessDeniedException", "%s", wire.NotAuthorized("eks:"+action)).WithStatus(http.StatusForbidden))
		case !found:
			protocol.Refuse(w, wire.Errorf("ResourceNotFoundException", "No cluster found for name: %s.", name).WithStatus(http.StatusNotFound))
		default:
			out, err := serve(c, r)
			protocol.Answer(w, out, err)
		}
	})
}

func (s *Service) describeCluster(c Cluster, _ *http.Request) (object, error) {
	network := object{"ipFamily": "ipv4", "serviceIpv4Cidr": c.ServiceCIDR}
	if strings.Contains(c.ServiceCIDR, ":") {
		network = object{"ipFamily": "ipv6", "serviceIpv6Cidr": c.ServiceCIDR}
	}
	return object{"cluster": object{
		"name":                    c.Name,
		"arn":                     s.ARN(c.Name),
		"status":                  "ACTIVE",
		"version":                 c.Version,
		"endpoint":                c.Endpoint,
		"certificateAuthority":    object{"data": c.CertificateAuthority},
		"kubernetesNetworkConfig": network,
		"accessConfig":            object{"authenticationMode": cmp.Or(c.AuthenticationMode, "API")},
		"computeConfig":           object{"enabled": c.AutoMode},
		"zonalShiftConfig":        object{"enabled": c.ZonalShift},
	}}, nil
}
