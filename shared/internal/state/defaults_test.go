package state_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
)

func TestTheTermsOfTwoCopiesOfARequest(t *testing.T) {
	for _, tt := range []struct{ older, newer, want string }{
		{"lease: 1h, deadline: 3h", "", "1h 3h"},
		{"lease: 1h, deadline: 3h", "lease: 2h", "2h 3h"},
		{"lease: 1h", "lease: Never, deadline: 3h", "Never 3h"},
	} {
		for _, order := range [][]int{{0, 1}, {1, 0}} {
			w := fixture.New(t)
			for _, i := range order {
				options := w.Options()
				options.Sent.Time = w.Now.Add(time.Duration(i-2) * time.Minute)
				if err := w.ApplyRequest(w.ParseRequest("job", []string{tt.older, tt.newer}[i]), options); err != nil {
					t.Fatal(err)
				}
			}
			r := w.Requests["job"]
			if got := fmt.Sprint(r.Spec.Lease, " ", r.Spec.Deadline); got != tt.want || !r.LastSent.Time.Equal(w.Now.Add(-time.Minute)) {
				t.Errorf("%q then %q, arriving as %v: %s as of %s, want %s", tt.older, tt.newer, order, got, r.LastSent.Time, tt.want)
			}
		}
	}
}

func TestTheSweepListsAProfileThatAnOlderReleaseStored(t *testing.T) {
	w := fixture.New(t)
	w.AddPool("plain", "", "")
	w.AddPool("runners", "", "")
	stored := w.ProfileRecord("linux")
	stored.UID, stored.Spec.NodePool = "uid", "runners"
	w.RepairDirectory()
	if open := w.OpenPools(); !slices.Equal(open, []string{"plain"}) {
		t.Errorf("the open pools are %v", open)
	}
}

func TestAPoolThatAnOlderReleaseLeftOutOfAQuotaVoidsItsAllowances(t *testing.T) {
	w := fixture.New(t)
	w.AddPool("a", "", "").Labels = map[string]string{"team": "ml"}
	late := w.AddPool("b", "", "")
	q := w.AddQuota("ml", "poolSelector: {team: ml}, limits: {nodes: 10}")
	launchIn(w, "a", 1)
	launchIn(w, "b", 8)
	late.Spec.Template.Metadata.Labels = map[string]string{"team": "ml"}
	w.EnforceQuota(q, 2)
	if len(q.Members) != 2 || len(q.Holders) > 0 || !q.IsEnforced() {
		t.Errorf("the members are %v, and %v still hold allowances", q.Members, q.Holders)
	}
}

func TestTheLimitOnAPoolsQuotas(t *testing.T) {
	const most = state.MaxQuotasOverPool
	for name, tt := range map[string]struct {
		stored, added, deleted int
		selector               string
		newPool, refused       bool
	}{
		"up to the limit":            {added: most},
		"past it at once":            {added: 96, refused: true},
		"past it by one more":        {stored: most, added: 1, refused: true},
		"one for another":            {stored: most, added: 1, deleted: 1},
		"quotas of other pools":      {stored: most, added: 96, selector: "team: ml"},
		"a pool that is past it":     {stored: most + 5, added: 1, deleted: 2},
		"a new pool that would pass": {stored: most + 5, newPool: true, refused: true},
	} {
		w := fixture.New(t)
		w.AddPool("a", "", "")
		var docs []manifest.Document
		for i := range tt.stored {
			w.AddQuota(fmt.Sprint("old-", i), "limits: {nodes: 1}")
		}
		for i := range tt.added {
			docs = append(docs, w.Parse(api.KindQuota, fmt.Sprint("new-", i), "limits: {nodes: 1}, poolSelector: {"+tt.selector+"}"))
		}
		for i := range tt.deleted {
			docs = append(docs, manifest.Document{Manifest: &api.Delete{Target: api.Ref{Kind: api.KindQuota, Name: fmt.Sprint("old-", i)}}})
		}
		if tt.newPool {
			docs = append(docs, w.Parse(api.KindNodePool, "b", "template: {spec: {nodeClassRef: {name: default}, requirements: []}}"))
		}
		if err := w.AdmitQuotas(docs); errors.Is(err, state.ErrTooManyQuotas) != tt.refused {
			t.Errorf("%s: %v", name, err)
		}
	}
}
