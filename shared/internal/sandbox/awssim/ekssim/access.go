package ekssim

import (
	"maps"
	"net/http"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

// AccessEntry is a principal's way into a cluster. It is reported, and Front does not enforce it: deny SignIn for that.
type AccessEntry struct {
	Type   string
	Groups []string
}

// PutAccessEntry adds a principal's entry to a cluster, or replaces it.
func (s *Service) PutAccessEntry(cluster, principal string, entry AccessEntry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.entries[cluster] == nil {
		s.entries[cluster] = map[string]AccessEntry{}
	}
	s.entries[cluster][principal] = entry
}

// RemoveAccessEntry deletes a principal's entry.
func (s *Service) RemoveAccessEntry(cluster, principal string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.entries[cluster], principal)
}

func (s *Service) accessEntries(c Cluster) (map[string]AccessEntry, error) {
	if c.AuthenticationMode == "CONFIG_MAP" {
		return nil, wire.Errorf("InvalidRequestException", "The cluster's authentication mode must be set to one of [API, API_AND_CONFIG_MAP] to perform this operation.")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.entries[c.Name]), nil
}

func (s *Service) listAccessEntries(c Cluster, _ *http.Request) (object, error) {
	entries, err := s.accessEntries(c)
	return object{"accessEntries": slices.Sorted(maps.Keys(entries))}, err
}

func (s *Service) describeAccessEntry(c Cluster, r *http.Request) (object, error) {
	entries, err := s.accessEntries(c)
	principal := r.PathValue("principal")
	entry, found := entries[principal]
	if err == nil && !found {
		err = wire.Errorf("ResourceNotFoundException", "The specified principalArn could not be found.").WithStatus(http.StatusNotFound)
	}
	return object{"accessEntry": object{"clusterName": c.Name, "principalArn": principal, "type": entry.Type, "kubernetesGroups": entry.Groups}}, err
}
