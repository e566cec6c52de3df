package github

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	gh "github.com/google/go-github/v93/github"

	"github.com/fleetwright/fleetwright/shared/api"
)

func TestTheSignatureInGitHubsDocumentation(t *testing.T) {
	const secret, header = "It's a Secret to Everybody", "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
	if !Signed([]byte("Hello, World!"), header, secret) || Signed([]byte("Hello, World?"), header, secret) {
		t.Error("it must match its own body, and no other")
	}
}

func TestAPIURL(t *testing.T) {
	for web, want := range map[string]string{
		"https://github.com":                 "https://api.github.com/",
		"https://GitHub.com/acme/":           "https://api.github.com/",
		"https://acme.ghe.com":               "https://api.acme.ghe.com/",
		"https://github.example.com/":        "https://github.example.com/api/v3/",
		"https://github.example.com/api/v3/": "https://github.example.com/api/v3/",
		"http://127.0.0.1:4566/github":       "http://127.0.0.1:4566/github/api/v3/",
		"http://github.example.com":          "",
		"github.example.com":                 "",
	} {
		if got, err := APIURL(web); got != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %q, %v", web, got, err)
		}
	}
}

func TestReadJobEvent(t *testing.T) {
	for _, test := range []struct {
		action, status, more string
		phase                api.JobPhase
		unverified           bool
		runner               string
	}{
		{"queued", "queued", "", api.JobQueued, false, ""},
		{"queued", "queued", `, "deployment": {}`, api.JobQueued, true, ""},
		{"queued", "waiting", "", api.JobWaiting, true, ""},
		{"queued", "unheard-of", "", api.JobWaiting, true, ""},
		{"in_progress", "queued", "", api.JobQueued, true, ""},
		{"in_progress", "in_progress", `, "deployment": {}`, api.JobRunning, false, "i-1"},
		{"completed", "completed", "", api.JobCompleted, false, "i-1"},
	} {
		got, err := ReadJobEvent(fmt.Appendf(nil, `{"action": %q, "installation": {"id": 1}, "repository": {"full_name": "demo/app"},
			"workflow_job": {"id": 2, "status": %q, "name": %q, "runner_name": "i-1", "labels": ["fleetwright/linux"]}%s}`,
			test.action, test.status, strings.Repeat("é", 5000), test.more))
		if err != nil || got.Phase != test.phase || got.Unverified != test.unverified || got.RunnerName != test.runner {
			t.Errorf("%+v: got %s, %t, %q, %v", test, got.Phase, got.Unverified, got.RunnerName, err)
		}
		if !got.Public || got.Name != strings.Repeat("é", maxText) {
			t.Errorf("a repository that does not say that it is private must be public, and a name must be cut: %+v", got)
		}
	}
}

func TestErrorsAreSortedByWhatToDoNext(t *testing.T) {
	for _, test := range []struct {
		method string
		status int
		header http.Header
		want   error
		pause  time.Duration
	}{
		{"POST", 409, nil, ErrConflict, 0},
		{"DELETE", 422, nil, ErrConflict, 0},
		{"POST", 422, nil, ErrRefused, 0},
		{"POST", 403, nil, ErrRefused, 0},
		{"DELETE", 404, nil, ErrNotFound, 0},
		{"POST", 401, nil, nil, 0},
		{"POST", 502, nil, nil, 0},
		{"POST", 429, nil, nil, time.Minute},
		{"POST", 403, http.Header{"Retry-After": {"300"}}, nil, 5 * time.Minute},
		{"GET", 403, http.Header{"X-Ratelimit-Remaining": {"0"}, "X-Ratelimit-Reset": {"99999999999"}}, nil, time.Hour},
	} {
		err := translate(gh.CheckResponse(&http.Response{
			StatusCode: test.status, Header: test.header, Body: io.NopCloser(strings.NewReader("{}")), Request: &http.Request{Method: test.method},
		}))
		var pause time.Duration
		if limit, ok := errors.AsType[*RateLimitError](err); ok {
			pause = time.Until(limit.Until).Round(time.Minute)
		}
		for _, kind := range []error{ErrConflict, ErrRefused, ErrNotFound} {
			if errors.Is(err, kind) != errors.Is(test.want, kind) || pause != test.pause {
				t.Errorf("%+v: got %v", test, err)
			}
		}
	}
}

func TestOpenNeverQuotesTheKey(t *testing.T) {
	for _, document := range []string{`hunter2`, `{"appID": 1, "privateKey": "hunter2"}`, `{"appID": "hunter2"}`} {
		if _, err := Open(document, nil); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", document, err)
		}
	}
}
