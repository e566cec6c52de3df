package command_test

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func TestReading(t *testing.T) {
	_, cfg := start(t, sandbox.Options{})
	followed, interrupt := background(t, "events --follow --request build -o json")
	ok(t, apply, class, pool("default", ""), request(`name: build, annotations: {note: "\e[2J\u009b\u202e"}`, `tags: {job: "4812", flag: "yes"}`))
	claim := items[api.NodeClaim](t, "get nodeclaims")[0]

	t.Run("kinds take kubectl's spellings", func(t *testing.T) {
		for _, words := range []string{"EC2NodeClass default", "nodeclass/default", "NODEPOOLS default", "nodepools.karpenter.sh/default"} {
			has(t, ok(t, "get "+words), "default", "True")
		}
	})
	t.Run("YAML keeps strings and applies again", func(t *testing.T) {
		text := ok(t, "get CapacityRequest/build -o yaml")
		if strings.Contains(text, "job: 4812") || strings.Contains(text, "flag: yes") {
			t.Errorf("strings lost their quotes:\n%s", text)
		}
		ok(t, apply, text)
		ok(t, apply, ok(t, "get nodeclasses -o yaml"))
	})
	t.Run("no escape and no user data reaches the terminal", func(t *testing.T) {
		for _, line := range []string{
			"describe request build", "get requests -o json", "get requests -o yaml", "events", "events -o json",
			"describe nodeclass default", "describe pool default", "describe nodeclaim " + claim.Metadata.Name, "get nodeclasses",
		} {
			if out := ok(t, line); strings.ContainsAny(out, "\x1b\u009b\u202e") || strings.Contains(out, "hunter2") {
				t.Errorf("%s printed %q", line, out)
			}
		}
	})
	t.Run("describe explains", func(t *testing.T) {
		has(t, ok(t, "describe request build"), "1 of 1 machines ready", claim.Metadata.Name, "CapacityRequest Fulfilled")
	})
	t.Run("a claim's user data is what EC2 was given, after an edit too", func(t *testing.T) {
		templates, err := ec2.NewFromConfig(cfg).DescribeLaunchTemplates(t.Context(), nil)
		check(t, err)
		var given []string
		for _, template := range templates.LaunchTemplates {
			out, err := ec2.NewFromConfig(cfg).DescribeLaunchTemplateVersions(t.Context(), &ec2.DescribeLaunchTemplateVersionsInput{LaunchTemplateId: template.LaunchTemplateId})
			check(t, err)
			if encoded := out.LaunchTemplateVersions[0].LaunchTemplateData.UserData; encoded != nil {
				text, err := base64.StdEncoding.DecodeString(*encoded)
				check(t, err)
				given = append(given, string(text))
			}
		}
		ok(t, apply, strings.Replace(class, "hunter2", "edited", 1))
		if shown := ok(t, "describe --user-data nodeclaim "+claim.Metadata.Name); !slices.Contains(given, shown) {
			t.Errorf("no template holds:\n%s", shown)
		}
		has(t, ok(t, "describe nodeclass default --user-data --nodepool default"), "echo edited", "team=ml")
	})
	t.Run("instance types are filtered", func(t *testing.T) {
		types := items[api.NodeClaim](t, "get instance-types --nodeclass default --cpu 8 --memory 32Gi -l kubernetes.io/arch=arm64,karpenter.k8s.aws/instance-cpu<9")
		for _, it := range types {
			if it.Status.Capacity["cpu"] != "8" || it.Status.Allocatable["memory"] == "" || it.Metadata.Labels["kubernetes.io/arch"] != "arm64" {
				t.Errorf("got %+v", it)
			}
		}
		if len(types) == 0 {
			t.Error("none found")
		}
		has(t, ok(t, "get instance-type m5.large"), "m5.large", "8Gi")
		has(t, fails(t, "get instance-types --memory 16"), "16Gi")
	})
	t.Run("status totals the cost", func(t *testing.T) {
		type status struct {
			Healthy     bool
			HourlyPrice api.Price
		}
		if got := decode[status](t, "status"); got != (status{true, claim.Status.HourlyPrice}) {
			t.Errorf("got %+v", got)
		}
		has(t, ok(t, "status"), "healthy", "1 machine")
	})
	t.Run("completion offers names", func(t *testing.T) {
		has(t, ok(t, "__complete delete request b"), "build\n")
		has(t, ok(t, "__complete get nodeclaims --nodepool d"), "default\n")
	})
	t.Run("following shows each event once", func(t *testing.T) {
		ok(t, "delete request build --wait")
		eventually(t, "the last event", func() bool { return strings.Contains(followed.String(), string(api.RequestDeleted)) })
		interrupt()
		if got, want := strings.Count(followed.String(), "\n"), len(items[api.Event](t, "events --request build")); got != want {
			t.Errorf("followed %d events of %d", got, want)
		}
		if got := items[api.Event](t, "events nodeclaims --type launched"); len(got) != 1 {
			t.Errorf("got %v", got)
		}
	})
}

func TestFollowingShowsAJournalThatCommitsLate(t *testing.T) {
	_, cfg := start(t, sandbox.Options{NoWorkers: true})
	followed, interrupt := background(t, "events --follow")
	now := time.Now().UTC()
	for _, e := range []api.Event{{Name: "newer", Time: now}, {Name: "older", Time: now.Add(-5 * time.Second)}} {
		e.ID, e.Type, e.Detail = e.Time.Format(store.SortableTime)+"-000", api.InstanceUnknown, []byte("{}")
		change := state.Change{Puts: []state.Record{&state.EventBatch{ID: e.ID, Events: []api.Event{e}}}}
		check(t, store.New(cfg, sandbox.Demo).Commit(t.Context(), change, now))
		eventually(t, e.Name, func() bool { return strings.Contains(followed.String(), e.Name) })
	}
	if interrupt(); strings.Count(followed.String(), "\n") != 2 {
		t.Errorf("got:\n%s", followed)
	}
}

func TestErrorsNameTheNextStep(t *testing.T) {
	start(t, sandbox.Options{NoWorkers: true})
	for name, c := range map[string]struct {
		line, stdin, want string
		unset             []string
	}{
		"no region":         {line: "get pools", unset: []string{"AWS_REGION", "AWS_DEFAULT_REGION"}, want: "--region"},
		"no credentials":    {line: "get pools", unset: []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"}, want: "aws sso login"},
		"no such profile":   {line: "get pools --profile other", want: "--profile"},
		"no table":          {line: "get pools --name other", want: `no deployment "other"`},
		"no queue":          {line: "delete pool a --name other", want: `no deployment "other"`},
		"an unknown kind":   {line: "get secrets", want: "nodeclaims"},
		"a misplaced flag":  {line: "get pools --request a", want: "only for nodeclaims"},
		"an empty filter":   {line: "get nodeclaims --request=", want: "is empty"},
		"no name":           {line: "delete requests", want: "get requests"},
		"no file":           {line: "validate", want: "-f FILE"},
		"a shell's glob":    {line: "apply -f a.yaml b.yaml", want: "-f before each"},
		"a misspelt field":  {line: "validate -f -", stdin: "\n" + request("name: a", "cuont: 1"), want: "<stdin>:2: spec.cuont"},
		"an oversized file": {line: "validate -f -", stdin: strings.Repeat("#", 1<<20), want: "256 KiB"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, variable := range c.unset {
				t.Setenv(variable, "")
			}
			has(t, fails(t, c.line, c.stdin), c.want)
		})
	}
}

func TestValidateNeedsNoAWSAndWarnsOnStderr(t *testing.T) {
	isolate(t)
	stdout, stderr := run(t, 0, "validate -f -", pool("a", "disruption: {consolidateAfter: 1m}"))
	if has(t, stderr, "warning: ", "consolidateAfter"); stdout != "" {
		t.Errorf("stdout is %q", stdout)
	}
}

func TestSandboxPrintsWhatReachesItAndStops(t *testing.T) {
	isolate(t)
	stdout, interrupt := background(t, "sandbox --listen 127.0.0.1:0")
	eventually(t, "sandbox ready", func() bool { return strings.HasSuffix(stdout.String(), "\nsandbox ready\n") })
	for line := range strings.Lines(strings.TrimSuffix(stdout.String(), "sandbox ready\n")) {
		name, value, _ := strings.Cut(strings.TrimSpace(strings.TrimPrefix(line, "export ")), "=")
		t.Setenv(name, value)
	}
	has(t, ok(t, "status"), "healthy")
	interrupt()
	has(t, fails(t, "status"), "start `fleetwright sandbox`")
}
