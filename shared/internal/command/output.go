package command

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v4"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/fleetwright/fleetwright/shared/api"
)

// format is the value of -o.
type format string

const (
	asTable format = "table"
	asWide  format = "wide"
	asJSON  format = "json"
	asYAML  format = "yaml"
)

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) structured() bool { return *f == asJSON || *f == asYAML }

func (f *format) Set(value string) error {
	*f = format(strings.ToLower(value))
	if *f != asTable && *f != asWide && !f.structured() {
		return errors.New("use table, wide, json or yaml")
	}
	return nil
}

// outputFlag adds -o to a command.
func outputFlag(cmd *cobra.Command) *format {
	f := asTable
	cmd.Flags().VarP(&f, "output", "o", "table, json or yaml")
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"table", "json", "yaml"}, cobra.ShellCompDirectiveNoFileComp))
	return &f
}

// print writes data as JSON or YAML, or else what draw puts on a page.
func (a *app) print(f format, data any, draw func(*page)) error {
	var out []byte
	var err error
	switch f {
	case asJSON:
		out, err = toJSON(data, "  ")
	case asYAML:
		out, err = toYAML(data)
	default:
		var p page
		draw(&p)
		return a.show(&p)
	}
	if err == nil {
		_, err = a.stdout.Write(out)
	}
	return err
}

// stream writes one of an endless series: data as JSON or YAML, or else a line.
func (a *app) stream(f format, data any, line string) (err error) {
	var text []byte
	switch f {
	case asJSON:
		text, err = toJSON(data, "")
	case asYAML:
		text, err = toYAML(data)
		text = append([]byte("---\n"), text...)
	default:
		return a.show(&page{*bytes.NewBufferString(line + "\n")})
	}
	if err == nil {
		_, err = a.stdout.Write(text)
	}
	return err
}

// list is the JSON of several things.
type list[T any] struct {
	Items []T `json:"items"`
}

func listOf[T any](items []T) list[T] { return list[T]{append([]T{}, items...)} }

// toJSON also escapes the characters that JSON allows and a terminal obeys.
func toJSON(data any, indent string) ([]byte, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(data); err != nil {
		return nil, err
	}
	return []byte(escape(text.String(), "\n")), nil
}

// toYAML goes by way of JSON, which holds the fields' names and types.
func toYAML(data any) ([]byte, error) {
	text, err := toJSON(data, "")
	if err != nil {
		return nil, err
	}
	var plain any
	if err := yaml.Load(text, &plain); err != nil {
		return nil, err
	}
	// ASCII only, or characters that reorder a line would get through.
	return yaml.Dump(plain, yaml.WithIndent(2), yaml.WithLineWidth(-1), yaml.WithUnicode(false))
}

// escape spells out the characters that a terminal would obey, except those in keep.
func escape(text, keep string) string {
	var out strings.Builder
	out.Grow(len(text)) // a plan for a large fleet runs to megabytes
	for _, r := range text {
		if (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) || r == 0xfffe || r == 0xffff) && !strings.ContainsRune(keep, r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// oneLine makes any text safe as a cell.
func oneLine(text string) string { return escape(strings.Join(strings.Fields(text), " "), "") }

// notef writes a line to stderr.
func (a *app) notef(format string, args ...any) {
	_, _ = io.WriteString(a.stderr, escape(fmt.Sprintf(format, args...), "\n")+"\n")
}

// page is output for people. Whatever goes in by its methods is safe for a terminal.
type page struct{ bytes.Buffer }

func (p *page) linef(format string, args ...any) {
	p.WriteString(escape(fmt.Sprintf(format, args...), "\n") + "\n")
}

// table aligns rows, of which the first is usually a heading.
func (p *page) table(indent string, rows [][]string) {
	w := tabwriter.NewWriter(p, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = cmp.Or(oneLine(cell), "-")
		}
		fmt.Fprintln(w, indent+strings.Join(cells, "\t"))
	}
	_ = w.Flush() // to memory
}

// section adds a titled table, unless it has no rows. The heading's columns are separated by spaces.
func (p *page) section(title, heading string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	p.linef("\n%s:", title)
	if heading != "" {
		rows = headed(heading, rows)
	}
	p.table("  ", rows)
}

func headed(heading string, rows [][]string) [][]string {
	return append([][]string{strings.Fields(heading)}, rows...)
}

func each[T, R any](items []T, convert func(T) R) []R {
	out := make([]R, len(items))
	for i, item := range items {
		out[i] = convert(item)
	}
	return out
}

func age(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return duration.HumanDuration(max(time.Since(t), 0))
}

func dollars(p api.Price) string { return "$" + strconv.FormatFloat(p.Dollars(), 'f', 4, 64) }
