package commands

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// step is one command of a console block, and the output that the page shows for it.
type step struct {
	Command string
	Shown   []string
}

func (s step) shouldFail() bool {
	first, _, _ := strings.Cut(s.Command, "\n")
	return strings.HasSuffix(first, "# fails")
}

var hereDocument = regexp.MustCompile(`<<'?(\w+)'?`)

// stepsOf reads a console block. A command goes on after a backslash or a pipe, and to the end of a here-document.
func stepsOf(block string) (steps []step, _ error) {
	continued, delimiter := false, ""
	for line := range strings.Lines(block) {
		line = strings.TrimSuffix(line, "\n")
		command, prompted := strings.CutPrefix(line, "$ ")
		switch last := len(steps) - 1; {
		case delimiter != "":
			steps[last].Command += "\n" + line
			if line == delimiter {
				delimiter = ""
			}
			continue
		case continued:
			steps[last].Command += "\n" + line
		case prompted:
			steps = append(steps, step{Command: command})
		case last < 0:
			return nil, errors.New("a console block must start with \"$ \"; show other output in a text block")
		default:
			steps[last].Shown = append(steps[last].Shown, line)
			continue
		}
		continued = strings.HasSuffix(line, `\`) || strings.HasSuffix(line, "|")
		if match := hereDocument.FindStringSubmatch(line); match != nil {
			delimiter = match[1]
		}
	}
	return steps, nil
}

// varying matches what differs from run to run: ids, times, ages and ports.
var varying = regexp.MustCompile(strings.Join([]string{
	`\b(i|vol|eni|lt|fleet|ami|subnet|sg)-[0-9a-f]{17}\b`, `\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b`, `\bdoctor-\w{10}\b`,
	`\b\d{4}-\d\d-\d\d(T[\d:.]+Z)?`, `\b\d\d:\d\d:\d\d\b`, `\b(\d{1,2}[dhms])+\b`, `127\.0\.0\.1:\d+`,
}, "|"))

func masked(line string) string {
	return varying.ReplaceAllString(strings.Join(strings.Fields(line), " "), "_")
}

// firstMissing returns the first shown line that the output lacks after those before it. In a line, "..." stands for any text.
func firstMissing(shown []string, output string) (line string, missing bool) {
	printed := strings.Split(output, "\n")
	for _, line := range shown {
		if text := strings.TrimSpace(line); text == "" || text == "..." {
			continue
		}
		pattern := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(masked(line)), `\.\.\.`, ".*") + "$")
		i := slices.IndexFunc(printed, func(actual string) bool { return pattern.MatchString(masked(actual)) })
		if i < 0 {
			return line, true
		}
		printed = printed[i+1:]
	}
	return "", false
}

func TestABlockIsReadAsCommandsAndTheirOutput(t *testing.T) {
	steps, err := stepsOf("$ a \\\n  b |\n  c\none\n$ d <<'EOF'\n$ e\nEOF\ntwo\n$ f\n")
	want := []step{{"a \\\n  b |\n  c", []string{"one"}}, {"d <<'EOF'\n$ e\nEOF", []string{"two"}}, {"f", nil}}
	if diff := cmp.Diff(want, steps); diff != "" || err != nil {
		t.Error(diff, err)
	}
	if _, err := stepsOf("fleetwright status\n"); err == nil {
		t.Error("a block with no prompt would run nothing")
	}
}

func TestOutputThatDiffersIsFound(t *testing.T) {
	const output = "NAME  TYPE  PRICE  AGE\ni-0d8919406d6e01cc2  m6a.xlarge  0.0490  1m3s\ndone\n"
	for shown, differs := range map[string]bool{
		"NAME TYPE PRICE AGE\ni-0adc4fd6ac5dbbeba m6a.xlarge 0.0490 2s": false,
		"NAME ...\n...\ndone":                      false,
		"i-0adc4fd6ac5dbbeba m6a.xlarge 0.0491 2s": true,
		"i-0adc4fd6ac5dbbeba m6i.xlarge ...":       true,
		"NAME TYPE":                                true,
		"done\nNAME ...":                           true,
		"done\ndone":                               true,
	} {
		if _, missing := firstMissing(strings.Split(shown, "\n"), output); missing != differs {
			t.Errorf("%q: missing is %v", shown, missing)
		}
	}
}
