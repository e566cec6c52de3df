package podbench

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// chart draws the bill and the bound over the day, as SVG.
func (d *day) chart() string {
	const (
		width, height, left, right, top, bottom = 760.0, 340.0, 56.0, 736.0, 76.0, 304.0
		billColour, boundColour                 = "#1565c0", "#888"
	)
	most := 5 * math.Ceil(slices.Max(d.prices)/5)
	x := func(hour float64) float64 { return left + (right-left)*hour/24 }
	y := func(dollars float64) float64 { return bottom - (bottom-top)*dollars/most }

	var svg strings.Builder
	add := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	add(`<svg xmlns="http://www.w3.org/2000/svg" width="%g" height="%g" viewBox="0 0 %[1]g %[2]g" font-family="sans-serif" font-size="12" fill="#222">`, width, height)
	add(`<rect width="%g" height="%g" fill="#fff"/>`, width, height)
	add(`<text x="20" y="28" font-size="16" font-weight="bold">Dollars an hour over a simulated day</text>`)
	for dollars := 0.0; dollars <= most; dollars += 5 {
		add(`<path d="M%g %.1fH%g" stroke="#eee"/><text x="%g" y="%.1f" text-anchor="end">$%g</text>`, left, y(dollars), right, left-8, y(dollars)+4, dollars)
	}
	for hour := 0.0; hour <= 24; hour += 3 {
		add(`<text x="%.1f" y="%g" text-anchor="middle">%02g:00</text>`, x(hour), bottom+20, hour)
	}
	series := func(legend float64, colour, name string, values []float64) {
		path := fmt.Sprintf("M%g %.1f", left, y(values[0]))
		for i, v := range values {
			path += fmt.Sprintf("V%.1fH%.1f", y(v), x(24*float64(i+1)/float64(len(values))))
		}
		add(`<path d="%sM%g 52h18" fill="none" stroke="%s" stroke-width="2"/><text x="%g" y="56">%s</text>`, path, legend, colour, legend+24, name)
	}
	series(left+300, boundColour, fmt.Sprintf("Each hour's lower bound: $%.2f", sum(d.bounds)), d.bounds)
	series(left, billColour, fmt.Sprintf("The bill: $%.2f, %.1f%% above the bound", d.dollars, percent(d.dollars, sum(d.bounds))), d.prices)
	return svg.String() + "</svg>\n"
}
