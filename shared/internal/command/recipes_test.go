package command_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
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
	"shutdown":    `echo "shut down" >>"$NOTES"`,
	"find":        `echo 10-aws.conflist`,
	"run-ci-job":  `echo "ran with $RUNNER_TOKEN" >>"$NOTES"; exit "${RUNNER_STATUS:-0}"`,
	"kubectl": `[ "$1" = drain ] && { echo "drained $2" >>"$NOTES"; exit; }
[ "$OTHER_CLUSTER" ] && { echo '{"items": []}'; exit; }
fleetwright get nodeclaims -o json | jq '{items: [.items[] | {metadata, spec: {providerID: .status.providerID}}]}'`,
}

func TestRecipes(t *testing.T) {
	for title, recipe := range map[string]struct {
		// boot is how machines boot. Silent ones run their user data.
		boot   sandbox.BootMode
		verify func(t *testing.T, machines []ec2sim.Instance, notes, output string)
	}{
		"A machine for each CI job": {sandbox.BootSilent, func(t *testing.T, machines []ec2sim.Instance, notes, _ string) {
			ok(t, "wait request job-4812 --for phase=Ended")
			has(t, ok(t, "events --request job-4812"), "Done")
			if len(machines) != 1 || notes != "ran with secret-for-this-job\n" {
				t.Errorf("%d machines were launched, and noted: %s", len(machines), notes)
			}
		}},
		"An EKS system pool": {sandbox.BootSilent, func(t *testing.T, machines []ec2sim.Instance, notes, output string) {
			has(t, output, "3 machines of pool system would be replaced", "40Gi -> 80Gi", "Plan: 0 to create, 1 to update", "RolledOut")
			for i, m := range machines {
				if old := i < 3; m.Live() == old || strings.Contains(notes, "drained "+m.ID) != old || len(machines) != 6 {
					t.Errorf("machine %d of %d is %s after: %s", i+1, len(machines), m.State, notes)
				}
			}
		}},
		"An all-or-nothing GPU job": {sandbox.BootReady, func(t *testing.T, machines []ec2sim.Instance, _, output string) {
			for _, m := range machines {
				has(t, output, m.PrivateIP.String())
				if m.GPUs != 8 || m.Zone != machines[0].Zone || m.Live() || len(machines) != 4 {
					t.Errorf("one of %d machines is %+v", len(machines), m)
				}
			}
			if pools := decode[api.Quota](t, "get quota ml").Status.Pools; !slices.Equal(pools, []string{"gpu"}) {
				t.Errorf("the quota covers %v", pools)
			}
		}},
		"A folder in Git": {sandbox.BootReady, func(t *testing.T, machines []ec2sim.Instance, _, output string) {
			has(t, output, "+ Quota/ml", "0 to delete")
			if len(machines) != 3 {
				t.Errorf("%d machines were launched", len(machines))
			}
			has(t, ok(t, "plan -f "+root+"/recipes/ci.yaml --prune -l source=recipes"), "- NodePool/system", "- Quota/ml")
		}},
		"Rehearsing a shortage": {sandbox.BootReady, func(t *testing.T, machines []ec2sim.Instance, _, output string) {
			has(t, output, "InsufficientCapacity", "DeadlineExceeded")
			if len(machines) != 1 || machines[0].CapacityType != ec2sim.OnDemand {
				t.Errorf("the machines are %+v", machines)
			}
		}},
	} {
		t.Run(title, func(t *testing.T) {
			r := startRig(t, recipe.boot)
			booted := func() {}
			if recipe.boot == sandbox.BootSilent {
				booted = r.bootAll()
			}
			output := r.mustRun("set -euo pipefail\n" + commandsOf(t, title))
			booted()
			recipe.verify(t, r.Cloud.EC2.Instances(), r.notes(), output)
		})
	}
}

func TestTheCIRecipeReportsItsFailures(t *testing.T) {
	r := startRig(t, sandbox.BootSilent)
	ok(t, "apply --wait -f "+root+"/recipes/ci.yaml")
	if output, err := r.run("echo secret | DEADLINE=1s recipes/ci-job.sh late"); err == nil || !strings.Contains(output, "DeadlineExceeded") {
		t.Errorf("a job with no ready machine gave %v:\n%s", err, output)
	}

	earlier := len(r.Cloud.EC2.Instances())
	var job sync.WaitGroup
	job.Go(func() { r.mustRun("echo secret | recipes/ci-job.sh broken") })
	eventually(t, "its machine", func() bool { return len(r.Cloud.EC2.Instances()) > earlier })
	machine := r.Cloud.EC2.Instances()[earlier]
	_, err := r.run(bootScript(machine), "RUNNER_STATUS=1")
	job.Wait()
	if err == nil || r.notes() != "ran with secret\nshut down\n" {
		t.Errorf("a runner that failed gave %v, after: %s", err, r.notes())
	}
	has(t, ok(t, "get request job-broken"), "Fulfilled") // no done Signal has ended it
	for _, name := range []string{"null", r.Cloud.EC2.Instances()[0].ID, machine.ID} {
		if _, exists := r.Cloud.SSM.Get("/ci/" + name); exists {
			t.Errorf("a secret is left in /ci/%s", name)
		}
	}
}

func TestDrainSendsNoSignalForANodeThatItCannotFind(t *testing.T) {
	r := startRig(t, sandbox.BootReady)
	ok(t, "apply --wait -f "+root+"/recipes/eks-system.yaml")
	ok(t, "sandbox boot silent")
	id := r.Cloud.EC2.Instances()[0].ID
	ok(t, "delete nodeclaim "+id)
	ok(t, "wait nodeclaim "+id+" --for condition=Draining")
	output, err := r.run("recipes/drain.sh system", "OTHER_CLUSTER=true")
	if err == nil || !strings.Contains(output, id+" has no node") || strings.Contains(output, "Signal") {
		t.Errorf("got %v:\n%s", err, output)
	}
}

func commandsOf(t *testing.T, title string) string {
	doc, err := os.ReadFile(root + "/docs/guides/recipes.md")
	check(t, err)
	block := regexp.MustCompile("(?s)## " + title + "\n.*?```sh\n(.*?)```").FindSubmatch(doc)
	if block == nil {
		t.Fatal("the recipe has no commands")
	}
	return string(block[1])
}

// rig is a sandbox, and a shell that finds fleetwright and the stand-ins first on its path.
type rig struct {
	*sandbox.Sandbox
	t *testing.T
}

func startRig(t *testing.T, boot sandbox.BootMode) rig {
	for _, tool := range []string{"bash", "aws", "jq"} {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skipf("the recipes need %s", tool)
		}
	}
	s, _ := start(t, sandbox.Options{Boot: boot})
	dir := t.TempDir()
	self, err := os.Executable()
	check(t, err)
	check(t, os.Symlink(self, filepath.Join(dir, "fleetwright")))
	for name, script := range standIns {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script+"\n"), 0o755))
	}
	t.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	t.Setenv("BASH_ENV", "") // it could change the path
	t.Setenv("TMPDIR", dir)
	t.Setenv("NOTES", filepath.Join(dir, "notes"))
	// A boot script must never reach the real one, as it would if this folder's files could not be executed.
	if found, err := exec.LookPath("shutdown"); err != nil || filepath.Dir(found) != dir {
		t.Fatalf("shutdown is %q, and not its stand-in: %v", found, err)
	}
	return rig{s, t}
}

func (r rig) notes() string {
	noted, _ := os.ReadFile(os.Getenv("NOTES")) // a recipe may note nothing
	return string(noted)
}

// bootScript runs a machine's user data as that machine.
func bootScript(m ec2sim.Instance) string {
	return `script=$(fleetwright get nodeclass ` + m.Tags[tags.NodeClass] + ` -o json | jq -r .spec.userData)
export AWS_ACCESS_KEY_ID=` + m.ID + `
eval "$script"`
}

// bootAll boots each machine that turns up, until the returned wait is called.
func (r rig) bootAll() (wait func()) {
	var scripts sync.WaitGroup
	stop := make(chan struct{})
	scripts.Go(func() {
		for seen := 0; ; {
			for _, m := range r.Cloud.EC2.Instances()[seen:] {
				scripts.Go(func() { r.mustRun(bootScript(m)) })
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

func (r rig) run(script string, env ...string) (string, error) {
	ctx, cancel := context.WithTimeout(r.t.Context(), 3*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "bash", "-c", script)
	cmd.Dir, cmd.Env, cmd.WaitDelay = root, append(os.Environ(), env...), time.Second
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func (r rig) mustRun(script string) string {
	output, err := r.run(script)
	if err != nil {
		r.t.Errorf("%v:\n%s", err, output)
	}
	return output
}
