package eventsim_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/eventsim"
)

const queue = "arn:aws:sqs:us-east-1:1:work"

func routed(t *testing.T, pattern string) (*eventsim.Service, *[]string) {
	t.Helper()
	var delivered []string
	s := eventsim.New("us-east-1", "1", func(_, body string) { delivered = append(delivered, body) })
	if err := s.Route("", "rule", pattern, queue); err != nil {
		t.Fatal(err)
	}
	return s, &delivered
}

func TestPatterns(t *testing.T) {
	for pattern, matches := range map[string]bool{
		`{"source": ["other", "aws.ec2"]}`:                  true,
		`{"source": ["aws"]}`:                               false,
		`{"source": [{"prefix": "aws"}]}`:                   true,
		`{"source": ["aws.ec2"], "detail-type": ["Other"]}`: false,
		`{"resources": ["b"]}`:                              true,
		`{"detail": {"state": ["running"], "count": [2]}}`:  true,
		`{"detail": {"count": ["2"]}}`:                      false,
		`{"detail": {"absent": [null]}}`:                    false,
		`{"detail": {"entities": {"id": ["i-1"]}}}`:         true,
	} {
		s, delivered := routed(t, pattern)
		s.Emit("aws.ec2", "Change", []string{"a", "b"}, []byte(`{"state":"running","count":2,"entities":[{"id":"i-1"}]}`))
		if got := len(*delivered) == 1; got != matches {
			t.Errorf("%s matches: %t, want %t", pattern, got, matches)
		}
	}
}

func TestBadPatternsAreRefused(t *testing.T) {
	s, _ := routed(t, `{"source": ["a"]}`)
	for _, pattern := range []string{``, `{}`, `{"source": "a"}`, `{"source": []}`, `{"source": [{"suffix": "a"}]}`} {
		if s.Route("", "bad", pattern, queue) == nil {
			t.Errorf("%s was accepted", pattern)
		}
	}
}

func TestEnvelope(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, delivered := routed(t, `{"source": ["ci"]}`)
		time.Sleep(1900 * time.Millisecond)
		id, err := s.Put("", "ci", "Job", `{"a": "<b>"}`)
		want := `{"version":"0","id":"` + id + `","detail-type":"Job","source":"ci","account":"1",` +
			`"time":"2000-01-01T00:00:01Z","region":"us-east-1","resources":[],"detail":{"a":"<b>"}}`
		if got := strings.Join(*delivered, ""); err != nil || got != want {
			t.Errorf("got %s, %v\nwant %s", got, err, want)
		}
	})
}

func TestEventsThatDoNotArrive(t *testing.T) {
	for name, c := range map[string]struct{ bus, source, detail, code string }{
		"AWS's source":     {"", "aws.ec2", `{}`, "NotAuthorizedForSourceException"},
		"detail is a list": {"", "ci", `[]`, "MalformedDetail"},
		"no detail":        {"", "ci", ``, "ValidationException"},
		"too large":        {"", "ci", `{"a":"` + strings.Repeat("x", 1<<20) + `"}`, "ValidationException"},
		"failed":           {"", "failing", `{}`, "InternalFailure"},
		"dropped":          {"", "lost", `{}`, ""},
		"missing bus":      {"absent", "ci", `{}`, ""},
	} {
		s, delivered := routed(t, `{"detail-type": ["Job"]}`)
		s.SetFaults(eventsim.Faults{
			Drop: func(e eventsim.Event) bool { return e.Source == "lost" },
			Fail: func(e eventsim.Event) bool { return e.Source == "failing" },
		})
		code := ""
		if _, err := s.Put(c.bus, c.source, "Job", c.detail); err != nil {
			code, _, _ = strings.Cut(err.Error(), ":")
		}
		if arrived := len(*delivered) + len(s.Record()); code != c.code || arrived > 0 {
			t.Errorf("%s: code %q and %d arrivals, want %q and none", name, code, arrived, c.code)
		}
	}
}

func TestRecordKeepsTheLatest(t *testing.T) {
	s, _ := routed(t, `{"source": ["a"]}`)
	detail := []byte(`{"a":"` + strings.Repeat("x", 1<<19) + `"}`)
	for range 200 {
		s.Emit("aws.ec2", "Old", nil, detail)
	}
	s.Emit("aws.ec2", "New", nil, detail)
	if record := s.Record(); len(record) > 128 || record[len(record)-1].DetailType != "New" {
		t.Errorf("kept %d events, the last of them %s", len(record), record[len(record)-1].DetailType)
	}
}
