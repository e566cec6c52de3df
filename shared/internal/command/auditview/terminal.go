package auditview

import (
	"fmt"
	"math"
	"strings"
)

const (
	mostSavings = 5
	mostNamed   = 2
	barWidth    = 30
)

// Lines returns the report for one screen. They may hold any character that a name does.
func (v *View) Lines() (lines []string) {
	add := func(format string, args ...any) {
		lines = append(lines, strings.TrimRight(fmt.Sprintf(format, args...), " "))
	}
	width := len(monthly(max(v.CurrentHourlyPrice, v.HourlyPrice)))
	add("%s, a month:", v.Scope())
	for _, t := range v.Totals() {
		add("  %-16s  %*s  %-*s  %s", t.Name, width, monthly(t.Price), barWidth, strings.Repeat("█", int(math.Round(t.Share*barWidth))), t.Nodes)
	}
	add("")
	add("%s", v.Verdict())
	if later := v.Later(); later != "" {
		add("%s", later)
	}

	if savings := v.Savings(); len(savings) > 0 {
		add("")
		if len(savings) > mostSavings {
			add("Each of these edits would save more, a month (-o json and --html have all %d):", len(savings))
		} else {
			add("Each of these edits would save more, a month:")
		}
		for _, s := range savings[:min(len(savings), mostSavings)] {
			add("  %*s  %s", width, monthly(s.HourlyPrice), s.Message)
			add("  %*s    → %s", width, "", s.Edit)
		}
	}
	caveats := v.caveats(mostNamed)
	if len(caveats)+len(v.Notes) > 0 {
		add("")
	}
	for _, line := range caveats {
		add("! %s", line)
	}
	return append(lines, v.Notes...)
}
