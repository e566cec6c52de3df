package commands

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fleetwright/fleetwright/shared/cli"
	"github.com/fleetwright/fleetwright/shared/internal/test/manual"
)

const root = "../../../../.."

// TestMain lets the pages run this test binary as fleetwright.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "fleetwright" {
		os.Exit(cli.Main())
	}
	m.Run()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func pages(t *testing.T) []manual.Page {
	pages, err := manual.Pages(os.DirFS(root))
	check(t, err)
	return pages
}

var (
	sandboxFlags  = regexp.MustCompile(`(?m)^<!-- sandbox: (.*) -->`)
	startsSandbox = regexp.MustCompile(`^fleetwright sandbox( +-[^#]*)? *(#.*)?$`)
	usesAWSCLI    = regexp.MustCompile(`\baws [a-z]`)
)

func TestEachPagePrintsWhatItShows(t *testing.T) {
	var group errgroup.Group // they mostly wait, so t.Parallel's one for each core is too few
	group.SetLimit(6)
	found := 0
	for _, page := range pages(t) {
		steps, err := stepsOf(strings.Join(page.Blocks("console"), ""))
		if err != nil {
			t.Errorf("%s: %v", page.Path, err)
		}
		if found += len(steps); len(steps) > 0 {
			group.Go(func() error {
				t.Run(filepath.Base(page.Path), func(t *testing.T) { runPage(t, page, steps) })
				return nil
			})
		}
	}
	check(t, group.Wait())
	const least = 50
	if found < least {
		t.Errorf("only %d commands were found", found)
	}
}

// runPage starts a sandbox wherever the page does, and before its first command in any case.
func runPage(t *testing.T, page manual.Page, steps []step) {
	if !startsSandbox.MatchString(steps[0].Command) {
		start := step{Command: "fleetwright sandbox"}
		if flags := sandboxFlags.FindSubmatch(page.Source); flags != nil {
			start.Command += " " + string(flags[1])
		}
		steps = slices.Insert(steps, 0, start)
	}
	for _, s := range steps {
		requireTools(t, s.Command)
	}
	r := newReader(t)
	for _, s := range steps {
		var output string
		var err error
		if start := startsSandbox.FindStringSubmatch(s.Command); start != nil {
			output, err = r.startSandbox(strings.Fields(start[1]))
		} else {
			output, err = r.run(s.Command)
		}
		t.Logf("$ %s\n%s", s.Command, output)
		if (err != nil) != s.shouldFail() {
			t.Fatalf("%s: `%s` ended with error %v", page.Path, s.Command, err)
		}
		if line, missing := firstMissing(s.Shown, output); missing {
			t.Errorf("%s: `%s` did not print:\n%s", page.Path, s.Command, line)
		}
	}
}

func requireTools(t *testing.T, command string) {
	// Version 1 of the AWS CLI ignores AWS_ENDPOINT_URL for SQS, and would call the real service.
	if len(usesAWSCLI.FindAllString(command, -1)) > strings.Count(command, `--endpoint-url "$AWS_ENDPOINT_URL"`) {
		t.Fatalf("`%s` needs --endpoint-url \"$AWS_ENDPOINT_URL\"", command)
	}
	for _, tool := range []string{"aws", "jq"} {
		if _, err := exec.LookPath(tool); err != nil && strings.Contains(command, tool+" ") {
			t.Skipf("the page needs %s", tool)
		}
	}
}

// reader is someone who follows a page, in a folder with the repository's examples and with no AWS account or cluster.
type reader struct {
	t *testing.T
	// bin holds fleetwright, and the shell's variables from one command to the next.
	bin, dir string
	env      []string
}

func newReader(t *testing.T) *reader {
	r := &reader{t: t, bin: t.TempDir(), dir: t.TempDir()}
	self, err := os.Executable()
	check(t, err)
	check(t, os.Symlink(self, filepath.Join(r.bin, "fleetwright")))
	for _, folder := range []string{"events", "recipes"} {
		check(t, os.CopyFS(filepath.Join(r.dir, folder), os.DirFS(filepath.Join(root, folder))))
	}
	none := filepath.Join(r.bin, "none")
	r.env = []string{
		"PATH=" + r.bin + string(os.PathListSeparator) + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"), "TMPDIR=" + r.bin, "TZ=UTC",
		"AWS_CONFIG_FILE=" + none, "AWS_SHARED_CREDENTIALS_FILE=" + none, "KUBECONFIG=" + none, "AWS_EC2_METADATA_DISABLED=true",
	}
	return r
}

func (r *reader) variables() string { return filepath.Join(r.bin, "variables") }

// startSandbox leaves it running until the test ends, and pastes its export lines.
func (r *reader) startSandbox(flags []string) (string, error) {
	cmd := exec.CommandContext(r.t.Context(), filepath.Join(r.bin, "fleetwright"), slices.Concat([]string{"sandbox"}, flags, []string{"--listen", "127.0.0.1:0"})...)
	cmd.Dir, cmd.Env = r.dir, r.env
	stdout, err := cmd.StdoutPipe()
	check(r.t, err)
	check(r.t, cmd.Start())
	r.t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it
	var exports strings.Builder
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if lines.Text() == "sandbox ready" {
			return exports.String() + lines.Text(), os.WriteFile(r.variables(), []byte(exports.String()), 0o600)
		}
		exports.WriteString(lines.Text() + "\n")
	}
	return exports.String(), fmt.Errorf("the sandbox did not start with %v", flags)
}

func (r *reader) run(command string) (string, error) {
	ctx, cancel := context.WithTimeout(r.t.Context(), 2*time.Minute)
	defer cancel()
	script := fmt.Sprintf("set -aeuo pipefail\n. %q\n%s\nexport -p >%[1]q", r.variables(), command)
	cmd := exec.CommandContext(ctx, "bash", "--norc", "-c", script)
	cmd.Dir, cmd.Env, cmd.WaitDelay = r.dir, r.env, time.Second
	output, err := cmd.CombinedOutput()
	return string(output), err
}
