package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/arcsim"
)

// ZonalShift takes the cluster away from a zone.
type ZonalShift struct {
	// Zone is a name or an id.
	Zone string        `json:"zone"`
	For  time.Duration `json:"for"`
	// Clear cancels the shift.
	Clear bool `json:"clear"`
}

// SetZonalShift enables zonal shift on the cluster, and starts or cancels one.
func (s *Sandbox) SetZonalShift(o ZonalShift) error {
	i := max(slices.Index(s.Cloud.Zones, o.Zone), slices.Index(s.Cloud.ZoneIDs, o.Zone))
	switch {
	case s.Kubelets == nil:
		return errors.New("a zonal shift is a cluster's, and pods are off: start the sandbox with --kubeconfig")
	case o.Clear:
		s.Cloud.ARC.Cancel(Demo.Cluster)
	case i < 0:
		return fmt.Errorf("there is no zone %.60q: use %s", o.Zone, strings.Join(s.Cloud.Zones, ", "))
	case o.For < time.Minute || o.For > 72*time.Hour:
		return fmt.Errorf("a zonal shift lasts from a minute to 72 hours, and not %s", o.For)
	default:
		s.Cloud.EKS.EnableZonalShift(Demo.Cluster)
		s.Cloud.ARC.Start(arcsim.Shift{Cluster: Demo.Cluster, AwayFrom: s.Cloud.ZoneIDs[i], End: time.Now().Add(o.For)})
	}
	return nil
}

// cordonShiftedZone does EKS's part of a shift until ctx ends: it cordons the zone's Nodes, and uncordons them afterwards.
func (s *Sandbox) cordonShiftedZone(ctx context.Context, admin *kube.Client) {
	cordoned := map[string]bool{}
	every(ctx, time.Second, func() {
		away := s.Cloud.ARC.AwayFrom(Demo.Cluster)
		if away == "" && len(cordoned) == 0 {
			return
		}
		still := map[string]bool{}
		_, err := admin.List(ctx, kube.Nodes, "", func(o runtime.Object) {
			n := o.(*corev1.Node)
			shifted := away != "" && n.Labels[requirement.ZoneID] == away
			ours := cordoned[n.Name]
			if shifted && !n.Spec.Unschedulable || !shifted && ours {
				if _, err := admin.UpdateNode(ctx, n, func(n *corev1.Node) { n.Spec.Unschedulable = shifted }); err == nil {
					ours = shifted
				}
			}
			if ours {
				still[n.Name] = true
			}
		})
		if err == nil { // else the next second tries again
			cordoned = still
		}
	})
}
