package inbox

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

// EC2Event is an EC2 or Health event about instances, which may be anyone's.
type EC2Event struct {
	// Type is one of package deployment's detail-types.
	Type      string
	Instances []string
	// State is set on a state change, and Code on a Health event.
	State compute.State
	Code  string
}

var instanceID = regexp.MustCompile(`^i-[0-9a-z]{1,32}$`)

func readEC2Event(e envelope) (EC2Event, error) {
	var detail struct {
		InstanceID string        `json:"instance-id"`
		State      compute.State `json:"state"`
		Service    string        `json:"service"`
		Category   string        `json:"eventTypeCategory"`
		Code       string        `json:"eventTypeCode"`
		Status     string        `json:"statusCode"`
		Entities   []struct {
			Value  string `json:"entityValue"`
			Status string `json:"status"`
		} `json:"affectedEntities"`
	}
	if err := json.Unmarshal(e.Detail, &detail); err != nil {
		return EC2Event{}, fmt.Errorf("reading the detail of %.80q: %w", e.DetailType, err)
	}
	n := EC2Event{Type: e.DetailType, State: detail.State, Code: fmt.Sprintf("%.100s", detail.Code)}
	switch e.DetailType {
	case deployment.SpotInterruption, deployment.Rebalance, deployment.StateChange, deployment.ReservationInterruption:
		if !instanceID.MatchString(detail.InstanceID) {
			return EC2Event{}, fmt.Errorf("event %q has no valid detail.instance-id", e.DetailType)
		}
		n.Instances = []string{detail.InstanceID}
	case deployment.Health:
		// Health also sends an event when the maintenance is over, or called off.
		if detail.Service != "EC2" || detail.Category != "scheduledChange" || detail.Status == "closed" {
			break
		}
		for _, entity := range detail.Entities {
			id := entity.Value[strings.LastIndexByte(entity.Value, '/')+1:] // an id, or an ARN
			if instanceID.MatchString(id) && entity.Status != "RESOLVED" {
				n.Instances = append(n.Instances, id)
			}
		}
	default:
		return EC2Event{}, fmt.Errorf("the instance queue does not take events of detail-type %.80q: narrow the rule that sent it", e.DetailType)
	}
	return n, nil
}
