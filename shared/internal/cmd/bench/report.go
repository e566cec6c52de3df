package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// report holds what has been measured.
type report struct {
	targets, plans, feePlans, commandTimes, prices, counts table
	outcomes                                               []outcome
	missed                                                 int
}

// table is rows of cells.
type table [][]string

func (t *table) add(cells ...string) { *t = append(*t, cells) }

// markdown aligns the columns, so that it reads well in a terminal too.
func (t table) markdown(header ...string) string {
	if len(t) == 0 {
		return ""
	}
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 1, ' ', 0)
	for _, row := range slices.Concat(table{header, slices.Repeat([]string{"---"}, len(header))}, t) {
		fmt.Fprintf(w, "| %s\t|\n", strings.Join(row, "\t| "))
	}
	w.Flush()
	return text.String()
}

func (r *report) target(what, target string, holds bool, format string, measured ...any) {
	verdict := "yes"
	if !holds {
		verdict, r.missed = "**no**", r.missed+1
	}
	r.targets.add(what, target, fmt.Sprintf(format, measured...), verdict)
}

type block struct{ name, text string }

func (r *report) blocks() []block {
	return []block{
		{"targets", r.targets.markdown("What", "Target", "Measured", "Holds") + "\n" + hardware() + "\n"},
		{"plans", r.plans.markdown("Problem", "Bound $/h", "Ours $/h", "Karpenter $/h", "Our machines", "Karpenter's", "Our CPU", "Whole `plan`")},
		{"fees", r.feePlans.markdown("Problem", "Bound $/h", "Ours $/h", "Ours, ignoring the fee", "Karpenter $/h", "Our machines", "Whole `plan`", "Without the fee")},
		{"counts", r.counts.markdown("Activity", "Times", "Assumed duration", "Invocations", "Read units", "Write units", "SQS requests", "Events", "Log bytes")},
		{"prices", r.prices.markdown("Item", "Price", "Idle month", "1,000 launches")},
	}
}

func (r *report) print(w io.Writer) {
	fmt.Fprint(w, r.commandTimes.markdown("Command", "10 machines", "5,000 machines"))
	for _, b := range slices.Backward(r.blocks()) {
		if b.text != "" {
			fmt.Fprint(w, "\n", b.text)
		}
	}
}

// write draws the chart, and replaces what stands between the page's markers.
func (r *report) write(docs string) error {
	path := filepath.Join(docs, "performance.md")
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	page := string(content)
	for _, b := range r.blocks() {
		begin, end := "<!-- bench:"+b.name+" -->\n", "<!-- /bench -->"
		before, rest, _ := strings.Cut(page, begin)
		_, after, found := strings.Cut(rest, end)
		if !found {
			return fmt.Errorf("%s has no %q followed by %q: put them back", path, begin, end)
		}
		page = before + begin + "\n" + b.text + "\n" + end + after
	}
	if err := os.WriteFile(path, []byte(page), 0o644); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(docs, "cost.svg"), []byte(chart(r.outcomes)), 0o644)
}

func hardware() string {
	model := runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo") // the architecture will do
	if match := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); match != nil {
		model = string(match[1])
	}
	return fmt.Sprintf("Measured on %d cores of %s, with %s.", runtime.NumCPU(), model, runtime.Version())
}

func median[T cmp.Ordered](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

func duration(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("%.0f ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}

// megabytes are of a million bytes.
type megabytes float64

func (m megabytes) String() string { return fmt.Sprintf("%.0f MB", float64(m)) }
