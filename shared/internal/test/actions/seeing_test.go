package actions

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/operator"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/githubsim"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func TestRefusedAndSlowJobsAreAMetricUntilTheyEnd(t *testing.T) {
	scenario(t, func(w *world) {
		var lines bytes.Buffer
		w.Upgrade(operator.Options{Metrics: &lines})
		expect := func(after time.Duration, want string) {
			w.T.Helper()
			w.Advance(after)
			lines.Reset()
			w.Advance(time.Minute)
			_, got, _ := strings.Cut(lines.String(), `"StuckJobs":`)
			if got, _, _ = strings.Cut(got, ","); got != want {
				w.T.Errorf("StuckJobs is %q, want %q", got, want)
			}
		}
		w.Cloud.EC2.SetCapacity(ec2sim.Pool{}, 0)
		ids := []int64{w.startOn(linux), w.startOn(linux + "/cpu=64"), w.startOn("fleetwright/typo"), w.startOn("fleetwright/")}
		expect(time.Minute, "3")
		expect(10*time.Minute, "4")
		w.GitHub.SetFaults(githubsim.Faults{Omit: 1})
		w.GitHub.Cancel(ids...)
		expect(6*time.Minute, "")
		for _, id := range ids {
			if s := w.job(id); s.Phase != api.JobCompleted {
				w.T.Errorf("job %d is %+v", id, s)
			}
		}
	})
}

func TestTheFunctionRecordsThatAnAllowListShutsItOut(t *testing.T) {
	scenario(t, func(w *world) {
		problem := func() string {
			w.Advance(2 * time.Minute)
			contact := &state.GitHubContact{}
			if err := w.store.Fill(w.T.Context(), contact); err != nil || time.Since(contact.At) > 2*time.Minute {
				w.T.Fatalf("the contact is %+v: %v", contact, err)
			}
			return contact.Problem
		}
		w.GitHub.Intercept = func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
			if !strings.Contains(r.URL.Path, "/repos/") {
				return next.RoundTrip(r)
			}
			body := io.NopCloser(strings.NewReader(`{"message": "the organization has an IP allow list enabled"}`))
			return &http.Response{StatusCode: http.StatusForbidden, Body: body, Request: r}, nil
		}
		if got := problem(); !strings.Contains(got, "IP allow list") {
			w.T.Errorf("the problem is %q", got)
		}
		w.GitHub.Intercept = nil
		if got := problem(); got != "" {
			w.T.Errorf("afterwards, the problem is %q", got)
		}
	})
}
