// Package arcsim simulates how Application Recovery Controller reports the zonal shifts of an EKS cluster.
package arcsim

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ekssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

// Shift takes a cluster away from a zone, by its id. One with no end is an autoshift.
type Shift struct {
	Cluster, AwayFrom string
	Start, End        time.Time
}

func (s Shift) isAuto() bool { return s.End.IsZero() }

// Service is ARC's zonal shift in one region.
type Service struct {
	wire.Switches
	EKS *ekssim.Service

	mu     sync.Mutex
	shifts []Shift
}

// Start begins a shift. A cluster has one zonal shift and one autoshift at most, so it replaces one of its kind.
func (s *Service) Start(shift Shift) {
	s.mu.Lock()
	defer s.mu.Unlock()
	shift.Start = time.Now()
	s.shifts = append(slices.DeleteFunc(s.shifts, func(old Shift) bool { return old.Cluster == shift.Cluster && old.isAuto() == shift.isAuto() }), shift)
}

// Cancel ends a cluster's shifts.
func (s *Service) Cancel(cluster string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shifts = slices.DeleteFunc(s.shifts, func(old Shift) bool { return old.Cluster == cluster })
}

// active returns a cluster's shifts that have not expired. Only the first is applied: a zonal shift takes precedence over an autoshift.
func (s *Service) active(cluster string) (shifts []Shift) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, shift := range s.shifts {
		if shift.Cluster == cluster && (shift.isAuto() || time.Now().Before(shift.End)) {
			shifts = append(shifts, shift)
		}
	}
	slices.SortFunc(shifts, func(x, y Shift) int { return y.End.Compare(x.End) })
	return shifts
}

// AwayFrom returns the id of the zone that a cluster is shifted away from, or "".
func (s *Service) AwayFrom(cluster string) string {
	if shifts := s.active(cluster); len(shifts) > 0 {
		return shifts[0].AwayFrom
	}
	return ""
}

type managedResource struct {
	ARN            string             `json:"arn"`
	Name           string             `json:"name"`
	AppliedWeights map[string]float64 `json:"appliedWeights"`
	ZonalShifts    []shiftInResource  `json:"zonalShifts"`
	Autoshifts     []shiftInResource  `json:"autoshifts"`
}

type shiftInResource struct {
	AppliedStatus      string `json:"appliedStatus"`
	AwayFrom           string `json:"awayFrom"`
	StartTime          int64  `json:"startTime"`
	ExpiryTime         int64  `json:"expiryTime,omitempty"`
	ZonalShiftID       string `json:"zonalShiftId,omitempty"`
	ResourceIdentifier string `json:"resourceIdentifier,omitempty"`
	Comment            string `json:"comment,omitempty"`
}

var protocol = wire.Protocol{Version: "1.1"}

// ServeHTTP serves GetManagedResource. A cluster is a managed resource once it has zonal shift enabled.
func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	arn, known := strings.CutPrefix(r.URL.Path, "/managedresources/")
	_, name, _ := strings.Cut(arn, ":cluster/")
	switch cluster, _ := s.EKS.Cluster(name); {
	case !known || r.Method != http.MethodGet:
		protocol.Refuse(w, wire.Errorf("UnknownOperationException", "%s %s is not simulated.", r.Method, r.URL.Path).WithStatus(http.StatusNotFound))
	case s.Denied("GetManagedResource"):
		protocol.Refuse(w, wire.Errorf("AccessDeniedException", "%s", wire.NotAuthorized("arc-zonal-shift:GetManagedResource")).WithStatus(http.StatusForbidden))
	case !cluster.ZonalShift || arn != s.EKS.ARN(name):
		protocol.Refuse(w, wire.Errorf("ResourceNotFoundException", "Resource %s was not found.", arn).WithStatus(http.StatusNotFound))
	default:
		protocol.Answer(w, s.describe(arn, name), nil)
	}
}

func (s *Service) describe(arn, cluster string) managedResource {
	out := managedResource{ARN: arn, Name: cluster, AppliedWeights: map[string]float64{}, ZonalShifts: []shiftInResource{}, Autoshifts: []shiftInResource{}}
	for i, shift := range s.active(cluster) {
		shown := shiftInResource{AppliedStatus: "NOT_APPLIED", AwayFrom: shift.AwayFrom, StartTime: shift.Start.Unix()}
		if i == 0 {
			shown.AppliedStatus, out.AppliedWeights[shift.AwayFrom] = "APPLIED", 0
		}
		if shift.isAuto() {
			out.Autoshifts = append(out.Autoshifts, shown)
			continue
		}
		shown.ExpiryTime, shown.ResourceIdentifier, shown.Comment = shift.End.Unix(), arn, "simulated"
		shown.ZonalShiftID = fmt.Sprintf("00000000-0000-4000-8000-%012x", shift.Start.Unix())
		out.ZonalShifts = append(out.ZonalShifts, shown)
	}
	return out
}
