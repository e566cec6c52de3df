package command_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/cli"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

const root = "../../.."

// TestMain lets the recipes run this test binary as fleetwright.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "fleetwright" {
		os.Exit(cli.Main())
	}
	m.Run()
}

// standIns play what a real machine and cluster have. They note what they were asked in $NOTES.
var standIns = map[string]string{
	"cloud-init":  `[ "$2" = region ] && echo us-east-1 || echo "$AWS_ACCESS_KEY_ID"`,
	"systemd-run": `shift; exec "$@"`,
	"find":        `echo 10-aws.conflist`,
	"run-ci-job":  `echo "ran with $RUNNER_TOKEN" >>"$NOTES"`,
	"kubectl": `[ "$1" = drain ] && { echo "drained $2" >>"$NOTES"; exit; }
fleetwright get nodeclaims -o json | jq '{items: [.items[] | {metadata, spec: {providerID: .status.providerID}}]}'`,
}

func TestRecipes(t *testing.T) {
	for _, tool := range []string{"bash", "aws", "jq"} {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skipf("the recipes need %s", tool)
		}
	}
	for title, verify := range map[string]func(t *testing.T, machines []ec2sim.Instance, notes, output string){
		"A machine for each CI job": func(t *testing.T, machines []ec2sim.Instance, notes, _ string) {
			has(t, notes, "ran with secret-for-this-job")
			eventually(t, "the request end", func() bool { return decode[api.CapacityRequest](t, "get request job-4812").Status.Phase == api.Ended })
			if len(machines) != 1 {
				t.Errorf("%d machines were launched", len(machines))
			}
		},
		"An EKS system pool": func(t *testing.T, machines []ec2sim.Instance, notes, output string) {
			has(t, output, "3 machines of pool system would be replaced", "40Gi -> 80Gi", "Plan: 0 to create, 1 to update")
			for i, m := range machines {
				if old := i < 3; m.Live() == old || strings.Contains(notes, "drained "+m.ID) != old || len(machines) != 6 {
					t.Errorf("machine %d of %d is %s after: %s", i+1, len(machines), m.State, notes)
				}
			}
		},
		"An all-or-nothing GPU job": func(t *testing.T, machines []ec2sim.Instance, _, output string) {
			for _, m := range machines {
				has(t, output, m.PrivateIP.String())
				if m.GPUs != 8 || m.Zone != machines[0].Zone || m.Live() || len(machines) != 4 {
					t.Errorf("one of %d machines is %+v", len(machines), m)
				}
			}
		},
	} {
		t.Run(title, func(t *testing.T) {
			s, _ := start(t, sandbox.Options{})
			notes := furnish(t)
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
			defer cancel()
			booted := boot(ctx, t, s)
			output := shell(ctx, t, "set -euo pipefail\n"+commandsOf(t, title))
			booted()
			noted, _ := os.ReadFile(notes) // a recipe may note nothing
			verify(t, s.Cloud.EC2.Instances(), string(noted), output)
		})
	}
}

func commandsOf(t *testing.T, title string) string {
	doc, err := os.ReadFile(root + "/docs/recipes.md")
	check(t, err)
	block := regexp.MustCompile("(?s)## " + title + "\n.*?```sh\n(.*?)```").FindSubmatch(doc)
	if block == nil {
		t.Fatal("the recipe has no commands")
	}
	return string(block[1])
}

// furnish puts fleetwright and the stand-ins on the path, and returns the file of their notes.
func furnish(t *testing.T) string {
	dir := t.TempDir()
	self, err := os.Executable()
	check(t, err)
	check(t, os.Symlink(self, filepath.Join(dir, "fleetwright")))
	for name, script := range standIns {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script+"\n"), 0o755))
	}
	t.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	t.Setenv("TMPDIR", dir)
	t.Setenv("NOTES", filepath.Join(dir, "notes"))
	return os.Getenv("NOTES")
}

// boot runs the user data of each machine that turns up, as that machine, until the returned wait is called.
func boot(ctx context.Context, t *testing.T, s *sandbox.Sandbox) (wait func()) {
	var scripts sync.WaitGroup
	stop := make(chan struct{})
	scripts.Go(func() {
		for seen := 0; ; {
			for _, m := range s.Cloud.EC2.Instances()[seen:] {
				script := `eval "$(fleetwright get nodeclass ` + m.Tags[tags.NodeClass] + ` -o json | jq -r '.spec.userData // ""')"`
				scripts.Go(func() { shell(ctx, t, script, "AWS_ACCESS_KEY_ID="+m.ID) })
				seen++
			}
			select {
			case <-stop:
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	})
	return func() { close(stop); scripts.Wait() }
}

func shell(ctx context.Context, t *testing.T, script string, env ...string) string {
	cmd := exec.CommandContext(ctx, "bash", "-c", script)
	cmd.Dir, cmd.Env, cmd.WaitDelay = root, append(os.Environ(), env...), time.Second
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Errorf("%v:\n%s", err, output)
	}
	return string(output)
}
