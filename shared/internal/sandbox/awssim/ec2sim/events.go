package ec2sim

import (
	"encoding/json"
	"net/http"
	"slices"
	"time"
)

// InterruptionNotice is the time from a warning to the instance's end.
const InterruptionNotice = 2 * time.Minute

type event struct {
	source, detailType, resource string
	detail                       []byte
}

func (s *Service) emit(source, detailType, resource string, detail any) {
	if s.opts.Emit != nil {
		data, _ := json.Marshal(detail) // only strings, maps and lists
		s.outbox = append(s.outbox, event{source, detailType, resource, data})
	}
}

// befall applies an incident to a live instance. Like every control in this file, it reports whether it applied.
func (s *Service) befall(id string, incident func(*instance) bool) bool {
	defer s.enter()()
	i := s.instances.get(id)
	return i != nil && i.Live() && incident(i)
}

// zonalARN is how spot notices name an instance: with a zone, and no account.
func (i *instance) zonalARN() string { return "arn:aws:ec2:" + i.Zone + ":instance/" + i.ID }

// InterruptSpot warns a spot instance, and terminates it two minutes later.
func (s *Service) InterruptSpot(id string) bool {
	return s.befall(id, func(i *instance) bool {
		if i.CapacityType != Spot {
			return false
		}
		s.emit("aws.ec2", "EC2 Spot Instance Interruption Warning", i.zonalARN(), map[string]string{"instance-id": id, "instance-action": "terminate"})
		s.after(InterruptionNotice, func() { s.terminate(i, BySpot, reasonSpot) })
		return true
	})
}

// RecommendRebalance sends a spot instance's notice, and does nothing more.
func (s *Service) RecommendRebalance(id string) bool {
	return s.befall(id, func(i *instance) bool {
		if i.CapacityType != Spot {
			return false
		}
		s.emit("aws.ec2", "EC2 Instance Rebalance Recommendation", i.zonalARN(), map[string]string{"instance-id": id})
		return true
	})
}

// InterruptReservation warns an instance in a reservation, and terminates it two minutes later.
func (s *Service) InterruptReservation(id string) bool {
	return s.befall(id, func(i *instance) bool {
		if i.Reservation == "" {
			return false
		}
		s.emit("aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning", s.arn("instance/"+id), map[string]string{
			"instance-id": id, "instance-action": "terminate", "azId": s.zoneID(i.Zone),
			"instance-termination-time": s.now.Add(InterruptionNotice).UTC().Format(time.RFC3339),
		})
		s.after(InterruptionNotice, func() { s.terminate(i, ByReservation, reasonReclaimed) })
		return true
	})
}

// ScheduleRetirement sends Health's scheduled change, lists it in the instance's status, and stops the instance when the notice is up.
func (s *Service) ScheduleRetirement(id string, notice time.Duration) bool {
	return s.befall(id, func(i *instance) bool {
		const code = "AWS_EC2_INSTANCE_RETIREMENT_SCHEDULED"
		at := s.now.Add(notice).UTC().Truncate(time.Second)
		start, eventID := at.Format(http.TimeFormat), s.newID(code)
		i.scheduled = append(slices.Clip(i.scheduled), scheduledEvent{
			InstanceEventID: s.newID("instance-event"), Code: "instance-retirement", Description: "The instance is running on degraded hardware", NotBefore: at,
		})
		s.emit("aws.health", "AWS Health Event", id, map[string]any{
			"eventArn": "arn:aws:health:" + s.opts.Region + "::event/EC2/" + code + "/" + eventID, "communicationId": eventID,
			"service": "EC2", "eventTypeCode": code, "eventTypeCategory": "scheduledChange", "eventScopeCode": "ACCOUNT_SPECIFIC",
			"statusCode": "upcoming", "eventRegion": s.opts.Region, "startTime": start, "endTime": start,
			"eventDescription": []map[string]string{{"language": "en_US", "latestDescription": "The instance is scheduled for retirement."}},
			"affectedEntities": []map[string]string{{"entityValue": id}},
			"affectedAccount":  s.opts.Account, "page": "1", "totalPages": "1", "backupEvent": "false",
		})
		s.after(notice, func() {
			s.stop(i, StateReason{"Server.ScheduledStop", "Server.ScheduledStop: Stopped due to scheduled retirement"})
		})
		return true
	})
}

// Stop stops a running instance.
func (s *Service) Stop(id string) bool {
	return s.befall(id, func(i *instance) bool { return s.stop(i, reasonUser) })
}

func (s *Service) stop(i *instance, reason StateReason) bool {
	if i.State != Running {
		return false
	}
	i.Reason = reason
	s.setState(i, Stopping)
	s.after(TransitionTime, func() {
		if i.State == Stopping {
			s.setState(i, Stopped)
		}
	})
	return true
}

// Terminate ends an instance as someone at the console would, protected or not.
func (s *Service) Terminate(id string) bool {
	return s.befall(id, func(i *instance) bool { return s.terminate(i, ByOutsider, reasonUser) })
}

// AttachGroup adds a security group to an instance, as a company's policy tool would.
func (s *Service) AttachGroup(id, group string) bool {
	return s.befall(id, func(i *instance) bool {
		i.Groups = append(slices.Clip(i.Groups), group)
		s.changes++
		return true
	})
}

// Protect turns termination protection on or off.
func (s *Service) Protect(id string, on bool) bool {
	return s.befall(id, func(i *instance) bool {
		i.Protected = on
		s.changes++
		return true
	})
}
