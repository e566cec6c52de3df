package ec2sim

import "time"

// Check is one of EC2's status checks.
type Check string

// The checks, by the names of their filters.
const (
	SystemCheck   Check = "system-status"
	InstanceCheck Check = "instance-status"
)

// SetImpaired makes a live instance fail a status check, or pass it again. It reports whether there is such an instance.
func (s *Service) SetImpaired(id string, check Check, impaired bool) bool {
	return s.befall(id, func(i *instance) bool {
		if i.impaired == nil {
			i.impaired = map[Check]time.Time{}
		}
		if !impaired {
			delete(i.impaired, check)
		} else if i.impaired[check].IsZero() {
			i.impaired[check] = s.now.Truncate(time.Second)
		}
		return true
	})
}

// scheduledEvent is maintenance, as DescribeInstanceStatus lists it.
type scheduledEvent struct {
	InstanceEventID, Code, Description string
	NotBefore                          time.Time
}

// events returns the instance's scheduled events. EC2 goes on listing those that are over, with a mark.
func (i *instance) events(now time.Time) []scheduledEvent {
	return mapped(i.scheduled, func(e scheduledEvent) scheduledEvent {
		if !now.Before(e.NotBefore) {
			e.Description = "[Completed] " + e.Description
		}
		return e
	})
}

type checkDetail struct {
	Name, Status  string
	ImpairedSince *time.Time
}

type checkView struct {
	Status  string
	Details []checkDetail
}

func (i *instance) check(c Check) checkView {
	switch since, impaired := i.impaired[c]; {
	case i.State != Running:
		return checkView{Status: "not-applicable"}
	case impaired:
		return checkView{"impaired", []checkDetail{{"reachability", "failed", &since}}}
	}
	return checkView{"ok", []checkDetail{{Name: "reachability", Status: "passed"}}}
}

// statusFields are the filters of DescribeInstanceStatus. Unlike DescribeInstances, it has none for tags.
func statusFields() map[string]field[*instance] {
	fields := map[string]field[*instance]{
		"availability-zone":   one(func(i *instance) string { return i.Zone }),
		"instance-state-name": one(func(i *instance) string { return string(i.State) }),
		"event.code": anyOf(func(i *instance) []string {
			return mapped(i.scheduled, func(e scheduledEvent) string { return e.Code })
		}),
	}
	for _, c := range []Check{SystemCheck, InstanceCheck} {
		fields[string(c)+".status"] = one(func(i *instance) string { return i.check(c).Status })
		fields[string(c)+".reachability"] = anyOf(func(i *instance) []string {
			return mapped(i.check(c).Details, func(d checkDetail) string { return d.Status })
		})
	}
	return fields
}

type describeStatusInput struct {
	listInput
	IDs                 []string `query:"InstanceId"`
	IncludeAllInstances bool
}

func (s *Service) describeInstanceStatus(in *describeStatusInput) (any, error) {
	const maxIDs = 100
	if len(in.IDs) > maxIDs {
		return nil, invalidValue("%d InstanceIds exceed the maximum of %d.", len(in.IDs), maxIDs)
	}
	statusKind := instanceKind
	statusKind.fields, statusKind.tags, statusKind.idFilter = statusFields(), nil, ""
	shown := where(func(i *instance) bool { return i.State == Running || in.IncludeAllInstances })
	page, next, err := statusKind.list(s, &s.instances, in.IDs, in.listInput, shown)
	type view struct {
		InstanceID, AvailabilityZone string
		InstanceState                stateView
		SystemStatus, InstanceStatus checkView
		EventsSet                    []scheduledEvent
	}
	views := mapped(page, func(i *instance) view {
		return view{i.ID, i.Zone, i.State.view(), i.check(SystemCheck), i.check(InstanceCheck), i.events(s.now)}
	})
	return struct {
		InstanceStatusSet []view
		NextToken         string
	}{views, next}, err
}
