package command

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/cost"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// costReport is the JSON of `fleetwright cost`.
type costReport struct {
	Since time.Time       `json:"since"`
	By    state.Dimension `json:"by"`
	// Total is in dollars.
	Total float64 `json:"total"`
	Hours float64 `json:"hours"`
	// Extras is what the machines cost besides Total.
	Extras price.Extras[float64] `json:"extras"`
	Items  []cost.Item           `json:"items"`
	Days   []cost.Day            `json:"days"`
}

func (a *app) costCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "cost", Short: "Show what machines have cost", Args: noArgs,
		Long: "Show what machines have cost at their launch prices, those that still run included.\n" +
			"It counts whole UTC days, and shows disks, addresses, licenses and fees apart. It leaves out traffic and commitments.",
		Example: "  fleetwright cost\n  fleetwright cost --since 7d --by tag:team\n  fleetwright cost --since 2026-12-01 --by request -o json",
	}
	sinceText := cmd.Flags().String("since", "30d", "a span such as 7d or 12h, or a date; it counts from the start of that UTC day")
	byText := cmd.Flags().String("by", string(state.ByPool), "pool, request, instance-type, repository, workflow or tag:KEY")
	_ = cmd.RegisterFlagCompletionFunc("by",
		cobra.FixedCompletions([]string{"pool", "request", "instance-type", "repository", "workflow", "tag:"}, cobra.ShellCompDirectiveNoFileComp))
	output := outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		since, err := parseFirstDay(*sinceText, time.Now())
		if err != nil {
			return usageError(cmd, err)
		}
		by, err := parseDimension(*byText)
		if err != nil {
			return usageError(cmd, err)
		}
		return a.connected(func(ctx context.Context, r *remote) error { return a.printCost(ctx, r, by, since, *output) })(cmd, args)
	}
	return cmd
}

func (a *app) printCost(ctx context.Context, r *remote, by state.Dimension, since time.Time, output format) error {
	sum, err := r.store.Cost(ctx, by, since)
	if err != nil {
		return err
	}
	report := costReport{since, by, sum.Total.Dollars, sum.Total.Hours, sum.Total.Extras, append([]cost.Item{}, sum.Items...), sum.Days}
	return a.print(output, report, func(p *page) {
		report.drawItems(p)
		drawExtraCosts(p, sum.Total)
		if isTerminal(a.stdout) {
			drawDays(p, report.Days)
		}
	})
}

// parseFirstDay returns the midnight from which --since counts.
func parseFirstDay(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	var since time.Time
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
		since = now.UTC().AddDate(0, 0, -int(days))
	} else if span, err := time.ParseDuration(text); err == nil {
		since = now.Add(-span)
	} else if date, err := time.Parse(time.DateOnly, text); err == nil {
		since = date
	} else if since, err = time.Parse(time.RFC3339, text); err != nil {
		return since, fmt.Errorf("--since %.40q is not a span such as 30d or 12h, or a date such as 2026-12-01", text)
	}
	day := since.UTC().Truncate(state.Day)
	switch {
	case since.After(now):
		return day, fmt.Errorf("--since %s is in the future: give a span such as 30d, or an earlier date", text)
	case now.Truncate(state.Day).Sub(day) > state.CostRetention:
		return day, fmt.Errorf("--since %s is too long ago: totals are kept for %d days", text, state.CostRetention/state.Day)
	}
	return day, nil
}

func parseDimension(text string) (state.Dimension, error) {
	const longestTagKey = 128
	word, key, _ := strings.Cut(strings.TrimSpace(text), ":")
	switch word = strings.ToLower(word); {
	case word == "tag" && key != "" && utf8.RuneCountInString(key) <= longestTagKey:
		if why := tags.Refused(key); why != "" {
			return "", fmt.Errorf("--by %s: cost is kept for the tags of classes and requests, and %s: use one of those, or --by pool", text, why)
		}
		return state.ByTag(key), nil
	case key != "":
	case slices.Contains(kindTable[api.KindNodePool].spellings, word):
		return state.ByPool, nil
	case slices.Contains(kindTable[api.KindRequest].spellings, word):
		return state.ByRequest, nil
	case slices.Contains(kindTable[kindInstanceType].spellings, word):
		return state.ByInstanceType, nil
	case word == "repository", word == "repositories":
		return state.ByRepository, nil
	case word == "workflow", word == "workflows":
		return state.ByWorkflow, nil
	}
	return "", fmt.Errorf("--by %.40q is not pool, request, instance-type, repository, workflow or tag:KEY", text)
}

func (r costReport) drawItems(p *page) {
	since := r.Since.Format(time.DateOnly)
	if len(r.Items) == 0 {
		p.linef("No machine has run since %s.", since)
		return
	}
	row := func(item cost.Item) []string {
		return []string{item.Name, money(item.Dollars), strconv.FormatFloat(item.Hours, 'f', 2, 64)}
	}
	heading := strings.ToUpper(string(r.By))
	if key, isTag := strings.CutPrefix(string(r.By), "tag:"); isTag {
		heading = "TAG:" + key
	}
	p.table("", slices.Concat([][]string{{heading, "COST", "HOURS"}}, each(r.Items, row)))
	p.linef("\nTotal: %s for %.2f machine hours since %s 00:00 UTC, at launch prices", money(r.Total), r.Hours, since)
}

// drawDays draws a bar for each day from the first on which a machine ran.
func drawDays(p *page, days []cost.Day) {
	const width = 40
	days = days[max(slices.IndexFunc(days, func(d cost.Day) bool { return d.Dollars > 0 }), 0):]
	dearest := slices.Max(each(days, func(d cost.Day) float64 { return d.Dollars }))
	if dearest == 0 {
		return
	}
	p.section("By day", "", each(days, func(d cost.Day) []string {
		return []string{d.Date, money(d.Dollars), strings.Repeat("█", int(math.Ceil(width*d.Dollars/dearest)))}
	}))
}

// money shows cents, and more where that would show nothing.
func money(amount float64) string {
	if amount > 0 && amount < 1 {
		return fmt.Sprintf("$%.4f", amount)
	}
	return fmt.Sprintf("$%.2f", amount)
}

// requestCost is a description's row for what a request costs or, once it has ended, what it cost.
func requestCost(s api.RequestStatus) []string {
	if s.Cost > 0 {
		return []string{"Cost:", money(s.Cost.Dollars())}
	}
	return []string{"Hourly price:", dollars(s.HourlyPrice)}
}
