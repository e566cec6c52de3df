// Package auditview puts an audit into words, for the terminal and for a page.
package auditview

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/audit"
)

// View is a report, and what it is of.
type View struct {
	*audit.Report
	// Source names the dump, or the kubeconfig's context.
	Source, Region string
	Time           time.Time
}

var english = message.NewPrinter(language.English)

func wholeDollarsAMonth(p api.Price) int { return int(math.Round(p.Dollars() * audit.HoursInMonth)) }
func dollars(amount int) string          { return english.Sprintf("$%d", amount) }
func monthly(p api.Price) string         { return dollars(wholeDollarsAMonth(p)) }

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return english.Sprintf("%d %s", n, noun)
}

// share returns a part of a whole, which may be zero.
func share(part, whole api.Price) float64 { return float64(part) / float64(max(whole, 1)) }

// Saved is in dollars a month. It is the difference of the two bills as they are shown.
func (v *View) Saved() int {
	return wholeDollarsAMonth(v.CurrentHourlyPrice) - wholeDollarsAMonth(v.HourlyPrice)
}

// SavedShare is of today's bill.
func (v *View) SavedShare() float64 {
	return share(v.CurrentHourlyPrice-v.HourlyPrice, v.CurrentHourlyPrice)
}

// SavesLittle is true of a saving that is within the audit's own error.
func (v *View) SavesLittle() bool { return v.SavedShare() < 0.05 }

// Scope says what was priced.
func (v *View) Scope() string {
	return fmt.Sprintf("%s and %s in %s", count(len(v.CurrentNodes), "Node"), count(v.Pods, "pod"), v.Region)
}

// Verdict is the audit in one sentence.
func (v *View) Verdict() string {
	saving := fmt.Sprintf("%s a month (%.0f%%)", dollars(v.Saved()), 100*v.SavedShare())
	switch {
	case len(v.CurrentNodes) == 0:
		return "No Node could be priced, so there is nothing to save."
	case v.Saved() < 0:
		return fmt.Sprintf("There is nothing to save: replacing unhealthy or drifted Nodes would add %s a month.", dollars(-v.Saved()))
	case v.Saved() == 0:
		return "There is nothing to save as the cluster is set up today."
	case v.SavesLittle():
		return fmt.Sprintf("There is little to save as the cluster is set up today: %s.", saving)
	case len(v.Unknown) > 0:
		return fmt.Sprintf("Fleetwright might save %s, but not all could be read.", saving)
	}
	return fmt.Sprintf("Fleetwright would save %s, with %s on the way.", saving, count(v.Evictions, "eviction"))
}

// Later says what moves that wait would save, or is empty if that is under a hundredth of the bill.
func (v *View) Later() string {
	more := v.HourlyPrice - v.LaterHourlyPrice
	if share(more, v.CurrentHourlyPrice) < 0.01 {
		return ""
	}
	return fmt.Sprintf("Moves that must wait, as for a Node to age, would save another %s a month within three days.", monthly(more))
}

// Total is one of the three bills.
type Total struct {
	Name  string
	Price api.Price
	// Nodes is empty for the bound. Share is of the largest bill.
	Nodes string
	Share float64
}

// Totals returns today's bill, ours, and the bound.
func (v *View) Totals() []Total {
	most := max(v.CurrentHourlyPrice, v.HourlyPrice)
	return []Total{
		{"Today", v.CurrentHourlyPrice, count(len(v.CurrentNodes), "Node"), share(v.CurrentHourlyPrice, most)},
		{"With Fleetwright", v.HourlyPrice, count(v.NodeCount, "Node"), share(v.HourlyPrice, most)},
		{"Lower bound", v.LowerBound, "", share(v.LowerBound, most)},
	}
}

// Savings returns the blockers and the options together, the largest first.
func (v *View) Savings() []audit.Saving {
	all := slices.Concat(v.Blockers, v.Options)
	slices.SortStableFunc(all, func(x, y audit.Saving) int { return cmp.Compare(y.HourlyPrice, x.HourlyPrice) })
	return all
}

// caveats returns what is unknown, refused or left out. It names up to some of each.
func (v *View) caveats(most int) (lines []string) {
	add := func(heading string, names []string) {
		if more := len(names) - most; more > 0 {
			names = append(names[:most:most], english.Sprintf("and %d more", more))
		}
		if len(names) > 0 {
			lines = append(lines, heading+": "+strings.Join(names, ", "))
		}
	}
	var unpriced []string
	for _, u := range v.Unknown {
		lines = append(lines, fmt.Sprintf("Not read: %s: %s", u.Resource, u.Message))
	}
	for _, u := range v.Unsupported[:min(len(v.Unsupported), most)] {
		lines = append(lines, fmt.Sprintf("takeover would refuse %s: %s", u.Ref, strings.ReplaceAll(u.Message, "\n  ", "; ")))
	}
	if more := len(v.Unsupported) - most; more > 0 {
		lines = append(lines, "takeover would refuse "+count(more, "more object"))
	}
	for _, n := range v.Unpriced {
		unpriced = append(unpriced, fmt.Sprintf("%s (%s)", n.Name, n.Message))
	}
	add("Not counted, "+count(len(unpriced), "Node")+" with no price", unpriced)
	add("Not counted, "+count(len(v.Fargate), "pod")+" on Fargate", v.Fargate)
	add("Not counted, "+count(len(v.Pending), "pending pod"), v.Pending)
	return lines
}
