package drift_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/drift"
	"github.com/fleetwright/fleetwright/shared/internal/model/specdiff"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
)

// afterEdit launches one machine from a class with the tag team=a, makes an edit, and prepares to check that machine.
func afterEdit(t *testing.T, request string, edit func(*fixture.World)) (*state.NodeClaim, *drift.Detector, *drift.Retagger) {
	w := fixture.New(t)
	w.AddClass("default", "tags: {team: a}")
	pool := w.AddPool("default", "", "")
	claim := w.Fill(w.Plan(w.AddRequest("job", request)))[0]
	edit(w)
	detector, retagger := drift.NewDetector(w.Snapshot, pool, specdiff.Current()), drift.NewRetagger(fixture.Deployment, w.Snapshot, pool)
	err := drift.LoadRevisions(claim, func(ids []state.RevisionID) (revisions []*state.Revision, _ error) {
		for _, id := range ids {
			revisions = append(revisions, w.Revisions[id])
		}
		return revisions, nil
	}, detector, retagger)
	if err != nil {
		t.Fatal(err)
	}
	return claim, detector, retagger
}

func editClass(specs ...string) func(*fixture.World) {
	return func(w *fixture.World) {
		for _, spec := range specs {
			w.AddClass("default", spec)
		}
	}
}

func editPool(spec, template string) func(*fixture.World) {
	return func(w *fixture.World) { w.AddPool("default", spec, template) }
}

func editStatus(edit func(*api.NodeClassStatus)) func(*fixture.World) {
	return func(w *fixture.World) { edit(&w.Class("default").Status) }
}

func TestWhatDriftsAMachine(t *testing.T) {
	for _, row := range []struct {
		name string
		edit func(*fixture.World)
		want string
	}{
		{"a limit", editPool("limits: {cpu: 1}", ""), ""},
		{"a tag", editClass("tags: {team: b}"), ""},
		{"wider requirements", editPool("", "requirements: []"), ""},
		{"an edit that is undone", editClass("userData: x", ""), ""},
		{"an empty list of images", editStatus(func(s *api.NodeClassStatus) { s.AMIs = nil }), ""},
		{"user data", editClass("userData: x"), "NodeClassDrift spec.userData"},
		{"a taint", editPool("", "taints: [{key: k, effect: NoSchedule}]"), "NodePoolDrifted spec.template.spec.taints"},
		{
			"requirements that it does not meet", editPool("", "requirements: [{key: kubernetes.io/arch, operator: In, values: [arm64]}]"),
			"RequirementsDrifted spec.template.spec.requirements[kubernetes.io/arch]",
		},
		{"a new image", editStatus(func(s *api.NodeClassStatus) { s.AMIs = []api.AMI{{ID: "ami-2"}} }), "AMIDrift status.amis"},
		{"the loss of its subnet", editStatus(func(s *api.NodeClassStatus) { s.Subnets = s.Subnets[1:] }), "SubnetDrift status.subnets"},
		{
			"another security group", editStatus(func(s *api.NodeClassStatus) { s.SecurityGroups = []api.SecurityGroup{{ID: "sg-2"}} }),
			"SecurityGroupDrift status.securityGroups",
		},
	} {
		t.Run(row.name, func(t *testing.T) {
			claim, detector, _ := afterEdit(t, "", row.edit)
			d := detector.Drift(claim)
			got := strings.TrimSpace(d.Reason + " " + strings.Join(d.Fields, " "))
			if drifted := row.want != ""; !strings.HasPrefix(got, row.want) || (got != "") != drifted || detector.NeedsUpdate(claim) != drifted {
				t.Errorf("got %q, want %q", got, row.want)
			}
		})
	}
}

func TestWhichTagsAMachineIsGiven(t *testing.T) {
	for _, row := range []struct {
		name, request string
		edit          func(*fixture.World)
		want          string
	}{
		{"an edit of something else", "", editClass("tags: {team: a}, userData: x"), ""},
		{"a new value", "", editClass("tags: {team: b}"), "set map[team:b], remove []"},
		{"a renamed key", "", editClass("tags: {group: a}"), "set map[group:a], remove [team]"},
		{"the request's own tag wins", "tags: {team: mine}", editClass("tags: {team: b}"), ""},
		{"a tag that a dead worker may have set is removed", "", editClass("tags: {team: a, old: x}", "tags: {team: a}"), "set map[], remove [old]"},
	} {
		t.Run(row.name, func(t *testing.T) {
			claim, _, retagger := afterEdit(t, row.request, row.edit)
			got := ""
			if retag := retagger.For(claim); retag != nil {
				got = fmt.Sprintf("set %v, remove %v", retag.Set, retag.Remove)
			}
			if got != row.want {
				t.Errorf("got %q, want %q", got, row.want)
			}
		})
	}
}
