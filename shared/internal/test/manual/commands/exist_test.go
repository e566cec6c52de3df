package commands

import (
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/command"
)

var (
	fleetwrightCall = regexp.MustCompile(`(?m)(?:^|[|&;(] *)fleetwright ([a-z][^|&;)#<>\n]*)`)
	makeCall        = regexp.MustCompile(`(?m)(?:^|&& )make ([a-z-]+)`)
	exampleFile     = regexp.MustCompile(`\b(events|recipes)/[\w./-]+\.(yaml|json|sh)`)
	needsSandbox    = regexp.MustCompile(`(?m)^.*(fleetwright sandbox|\$AWS_ENDPOINT_URL).*$`)
)

// faultsOf checks commands that cannot be run here. It also returns how many names it checked.
func faultsOf(t *testing.T, block string) (faults []string, checked int) {
	for _, call := range fleetwrightCall.FindAllStringSubmatch(block, -1) {
		checked++
		// With --help, the command line reads its arguments and does nothing.
		var stderr strings.Builder
		args := strings.Fields(call[1])
		flags := slices.IndexFunc(append(args, "-"), func(arg string) bool { return strings.HasPrefix(arg, "-") })
		command.Run(t.Context(), slices.Insert(args, flags, "--help"), nil, io.Discard, &stderr)
		if strings.Contains(stderr.String(), "unknown ") {
			faults = append(faults, stderr.String())
		}
	}
	makefile, err := os.ReadFile(root + "/Makefile")
	check(t, err)
	for _, call := range makeCall.FindAllStringSubmatch(block, -1) {
		if checked++; !strings.Contains(string(makefile), "\n"+call[1]+":") {
			faults = append(faults, "there is no target "+call[1])
		}
	}
	for _, file := range exampleFile.FindAllString(block, -1) {
		if _, err := os.Stat(root + "/" + file); err != nil {
			faults = append(faults, err.Error())
		}
	}
	if line := needsSandbox.FindString(block); line != "" && !strings.Contains(block, "--kubeconfig") {
		faults = append(faults, "this is for the sandbox and needs no cluster, so it belongs in a console block, which is run: "+line)
	}
	return faults, checked
}

func TestCommandsForARealAccountExist(t *testing.T) {
	total := 0
	for _, page := range pages(t) {
		if page.Path == "docs/guides/recipes.md" {
			continue // TestRecipes runs these, with stand-ins for the machines
		}
		for _, block := range page.Blocks("sh") {
			faults, checked := faultsOf(t, block)
			for _, fault := range faults {
				t.Errorf("%s: %s", page.Path, fault)
			}
			total += checked
		}
	}
	const least = 30
	if total < least {
		t.Errorf("only %d commands were found", total)
	}
}

func TestEachKindOfWrongCommandIsFound(t *testing.T) {
	for _, line := range []string{
		"fleetwright launch", "cat a | fleetwright apply --file -", "fleetwright github setup --team a", "make install-all",
		"fleetwright apply -f recipes/none.yaml", "fleetwright sandbox shortage",
	} {
		if faults, _ := faultsOf(t, line); len(faults) != 1 {
			t.Errorf("%s: got %q", line, faults)
		}
	}
}
