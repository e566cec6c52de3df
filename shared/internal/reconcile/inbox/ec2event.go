package inbox

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// EC2Event is an EC2 or Health event about instances, which may be anyone's.
type EC2Event struct {
	// Type is one of package deployment's detail-types.
	Type      string
	Instances []string
	// State is set on a state change.
	State compute.State
	// Maintenance holds a Health event's notice for each of the instances.
	Maintenance map[string]state.MaintenanceNotice
}

// healthTime is RFC 1123, in which Health writes days with one digit or two.
const healthTime = "Mon, 2 Jan 2006 15:04:05 MST"

var instanceID = regexp.MustCompile(`^i-[0-9a-z]{1,32}$`)

func readEC2Event(e envelope) (EC2Event, error) {
	var detail struct {
		InstanceID string        `json:"instance-id"`
		State      compute.State `json:"state"`
		Service    string        `json:"service"`
		Category   string        `json:"eventTypeCategory"`
		Code       string        `json:"eventTypeCode"`
		Status     string        `json:"statusCode"`
		Start      string        `json:"startTime"`
		Entities   []struct {
			Value  string `json:"entityValue"`
			Status string `json:"status"`
		} `json:"affectedEntities"`
	}
	if err := json.Unmarshal(e.Detail, &detail); err != nil {
		return EC2Event{}, fmt.Errorf("reading the detail of %.80q: %w", e.DetailType, err)
	}
	n := EC2Event{Type: e.DetailType, State: detail.State}
	switch e.DetailType {
	case deployment.SpotInterruption, deployment.Rebalance, deployment.StateChange, deployment.ReservationInterruption:
		if !instanceID.MatchString(detail.InstanceID) {
			return EC2Event{}, fmt.Errorf("event %q has no valid detail.instance-id", e.DetailType)
		}
		n.Instances = []string{detail.InstanceID}
	case deployment.Health:
		if detail.Service != "EC2" || detail.Category != "scheduledChange" {
			break
		}
		start, err := time.Parse(healthTime, detail.Start)
		if err != nil && detail.Status != "closed" {
			return EC2Event{}, fmt.Errorf("event %q has no valid detail.startTime: %.200w", e.DetailType, err)
		}
		n.Maintenance = map[string]state.MaintenanceNotice{}
		for _, entity := range detail.Entities {
			notice := state.MaintenanceNotice{Code: fmt.Sprintf("%.100s", detail.Code), Sent: e.Time.UTC()}
			if detail.Status != "closed" && entity.Status != "RESOLVED" { // Health also says when it is over, or called off
				notice.Start = start.UTC()
			}
			if id := entity.Value[strings.LastIndexByte(entity.Value, '/')+1:]; instanceID.MatchString(id) { // an id, or an ARN
				n.Instances, n.Maintenance[id] = append(n.Instances, id), notice
			}
		}
	default:
		return EC2Event{}, fmt.Errorf("the instance queue does not take events of detail-type %.80q: narrow the rule that sent it", e.DetailType)
	}
	return n, nil
}
