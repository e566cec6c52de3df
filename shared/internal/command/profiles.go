package command

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
)

func profileObject(p *api.RunnerProfile) object {
	s := p.Status
	return object{p, p.Metadata, []string{
		p.Metadata.Name, string(s.Conditions.Get(api.Ready).Status), trouble(p.Metadata, s.Conditions).Reason, p.Spec.NodePool,
		strconv.Itoa(s.QueuedJobs), strconv.Itoa(s.Runners), strconv.Itoa(s.BusyRunners), age(p.Metadata.CreationTimestamp),
	}}
}

func describeProfile(p *page, profile *api.RunnerProfile) {
	s, runsOn := profile.Status, "fleetwright/"+profile.Metadata.Name
	if labels := profile.Spec.Labels; len(labels) > 0 {
		runsOn += ", or [" + strings.Join(labels, ", ") + "]"
	}
	summarizeReadiness(p, profile.Kind, profile.Metadata, s.Conditions,
		[]string{"Runs on:", runsOn},
		[]string{"Queued jobs:", strconv.Itoa(s.QueuedJobs)},
		[]string{"Runners:", fmt.Sprintf("%d, of which %d busy", s.Runners, s.BusyRunners)})
}
