package state_test

import (
	"errors"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
)

func applyClass(after time.Duration, userData string) func(*scene) {
	return func(s *scene) {
		s.Advance(after)
		m := &api.EC2NodeClass{Metadata: api.ObjectMeta{Name: "default"}, Spec: s.Class("default").Spec}
		m.Spec.UserData = userData
		s.ApplyClass(m, s.Options())
	}
}

func deleteClass(name string, after time.Duration) func(*scene) {
	return func(s *scene) {
		s.Advance(after)
		s.DeleteClass(name, s.Options().Sent)
	}
}

func TestClassTransitions(t *testing.T) {
	class := func(s *scene) *state.Class { return s.Class("default") }
	runTransitions(t, []transition{
		{"the same spec is no event", accepted, applyClass(time.Second, ""), "put Class", func(s *scene) bool { return class(s).Ready() }},
		{
			"an edit stores a revision, and waits to be resolved", accepted, applyClass(time.Second, "new"), "put Class Revision; emit EC2NodeClass Applied",
			func(s *scene) bool { return class(s).Generation == 2 && !class(s).Ready() },
		},
		{"an older edit is ignored", accepted, applyClass(-time.Second, "old"), "nothing", nil},
		{"a Delete starts the deletion", accepted, deleteClass("default", 0), "put Class; emit EC2NodeClass Terminating", nil},
		{"an older Delete is ignored", accepted, deleteClass("default", -time.Second), "nothing", nil},
		{"a Delete wins a tie", deleteClass("default", 0), applyClass(0, ""), "nothing", nil},
		{
			"a later apply cancels the deletion", deleteClass("default", 0), applyClass(time.Second, ""), "put Class; emit EC2NodeClass Applied",
			func(s *scene) bool { return !class(s).Deleting() },
		},
		{"a Delete of an unknown class leaves a tombstone", accepted, deleteClass("other", 0), "put Class", nil},
		{
			"a pool follows its class", deleteClass("default", 0), func(s *scene) { s.UpdatePoolStatus(s.pool) },
			"put Pool; emit NodePool NotReady", nil,
		},
	})
}

func TestAPoolCannotBecomeStatic(t *testing.T) {
	w := fixture.New(t)
	w.AddPool("default", "", "")
	edit := w.Parse(api.KindNodePool, "default", "replicas: 1, template: {spec: {nodeClassRef: {name: default}}}")
	if err := w.ApplyPool(edit.Manifest.(*api.NodePool), w.Options()); !errors.Is(err, state.ErrPoolMode) || w.Commit() != "nothing" {
		t.Errorf("got %v", err)
	}
}

func TestOnlyAnEditOfThePoolsTemplateCallsForADriftCheck(t *testing.T) {
	scale := func(spec *api.NodePoolSpec) { spec.Replicas = new(*spec.Replicas + 1) }
	relabel := func(spec *api.NodePoolSpec) { spec.Template.Metadata.Labels = map[string]string{"team": "ml"} }
	for _, row := range []struct {
		name    string
		edits   []func(*api.NodePoolSpec)
		checked bool
	}{
		{"replicas", []func(*api.NodePoolSpec){scale, scale}, true},
		{"the template", []func(*api.NodePoolSpec){relabel}, false},
		{"replicas, while the template is still to be checked", []func(*api.NodePoolSpec){relabel, scale}, false},
	} {
		t.Run(row.name, func(t *testing.T) {
			w := fixture.New(t)
			p := w.AddPool("static", "replicas: 1", "")
			for _, edit := range row.edits {
				m := &api.NodePool{Metadata: api.ObjectMeta{Name: p.Name}, Spec: p.Spec}
				edit(&m.Spec)
				w.Advance(time.Second)
				if err := w.ApplyPool(m, w.Options()); err != nil {
					t.Fatal(err)
				}
			}
			if checked := p.Checked == w.ConfigVersionOf(p); checked != row.checked {
				t.Errorf("checked is %v, want %v", checked, row.checked)
			}
		})
	}
}
