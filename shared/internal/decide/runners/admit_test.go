package runners_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/runners"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func TestTwoProfilesThatMatchResolveTheSameWayInAnyOrder(t *testing.T) {
	profile := func(name, repository, labels string, public bool) *state.Profile {
		p := &state.Profile{Spec: api.RunnerProfileSpec{Repositories: []string{repository}, Labels: strings.Fields(labels), AllowPublic: public}}
		p.Name = name
		return p
	}
	profiles := []*state.Profile{
		profile("all", "demo/*", "self-hosted linux big gpu", true), profile("b", "demo/*", "self-hosted linux big", false),
		profile("c", "demo/*", "self-hosted linux big", false), profile("team", "demo/team", "big", false),
	}
	for _, test := range []struct {
		repository, labels string
		public             bool
		want               string
	}{
		{"demo/app", "big", false, "b"},
		{"demo/team", "big", false, "team"},
		{"demo/app", "big gpu", false, "all"},
		{"demo/app", "big", true, "all"},
		{"demo/app", "self-hosted linux", false, ""},
		{"demo/app", "big other", false, ""},
		{"other/app", "big", false, ""},
	} {
		for range 2 {
			slices.Reverse(profiles)
			job := state.JobReport{Repository: test.repository, Labels: strings.Fields(test.labels), Public: test.public}
			if got := runners.Choose(profiles, job); got != test.want {
				t.Errorf("%+v: got %q", test, got)
			}
		}
	}
}
