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
