package auditview

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/audit"
)

//go:embed page.html
var pageSource string

// WriteHTML writes one page, which has no script and loads nothing.
func (v *View) WriteHTML(w io.Writer) error {
	page, err := template.New("page").Funcs(template.FuncMap{
		"monthly": monthly, "number": func(n int) string { return english.Sprint(n) },
		"yearly":  func(aMonth int) string { return dollars(12 * aMonth) },
		"percent": func(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) },
		"length":  func(share float64) string { return fmt.Sprintf("%.5f%%", 100*min(share, 1)) },
	}).Parse(pageSource)
	if err != nil {
		return err
	}
	const mostNamed = 50
	return page.Execute(w, struct {
		*View
		Fleets  []fleet
		Shares  []namespaceBar
		Caveats []string
	}{v, v.fleets(), v.namespaceBars(), v.caveats(mostNamed)})
}

// fleet is a chart of Nodes. Each is a column as wide as its price, so the area that is not filled is money that is not used.
type fleet struct {
	Name, Size string
	Columns    []column
	// CPU and Memory are means, weighted by price.
	CPU, Memory float64
	// Dense is set if there is no room for a gap between columns.
	Dense bool
}

type column struct {
	audit.Node
	Left, Width float64
}

func (v *View) fleets() []fleet {
	before, after := priceOf(v.CurrentNodes), priceOf(v.Nodes)
	size := count(v.NodeCount, "Node")
	if v.Sampled {
		after, size = v.HourlyPrice, fmt.Sprintf("a sample of %d of about %s", len(v.Nodes), size)
	}
	widest := max(before, after)
	return []fleet{
		fleetOf("Today", count(len(v.CurrentNodes), "Node"), v.CurrentNodes, share(before, widest)),
		fleetOf("With Fleetwright", size, v.Nodes, share(after, widest)),
	}
}

func priceOf(nodes []audit.Node) (total api.Price) {
	for _, n := range nodes {
		total += n.HourlyPrice
	}
	return total
}

func fleetOf(name, size string, nodes []audit.Node, width float64) fleet {
	f, total, left := fleet{Name: name, Size: size, Dense: len(nodes) > 150}, priceOf(nodes), 0.0
	for _, n := range slices.SortedStableFunc(slices.Values(nodes), func(x, y audit.Node) int { return cmp.Compare(y.CPU, x.CPU) }) {
		c := column{n, left, width * share(n.HourlyPrice, total)}
		f.Columns, left = append(f.Columns, c), left+c.Width
		f.CPU += n.CPU * share(n.HourlyPrice, total)
		f.Memory += n.Memory * share(n.HourlyPrice, total)
	}
	return f
}

// namespaceBar has lengths that are shares of the longest.
type namespaceBar struct {
	audit.Namespace
	Before, After float64
}

// namespaceBars puts all but the largest in one bar.
func (v *View) namespaceBars() (bars []namespaceBar) {
	const most = 12
	namespaces := v.Namespaces
	if len(namespaces) > most+1 {
		others := audit.Namespace{Name: count(len(namespaces)-most, "other")}
		for _, n := range namespaces[most:] {
			others.CurrentHourlyPrice += n.CurrentHourlyPrice
			others.HourlyPrice += n.HourlyPrice
		}
		namespaces = append(namespaces[:most:most], others)
	}
	var longest api.Price
	for _, n := range namespaces {
		longest = max(longest, n.CurrentHourlyPrice, n.HourlyPrice)
	}
	for _, n := range namespaces {
		bars = append(bars, namespaceBar{n, share(n.CurrentHourlyPrice, longest), share(n.HourlyPrice, longest)})
	}
	return bars
}
