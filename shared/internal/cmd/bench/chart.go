package main

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// chart draws how far above the bound each plan's price is, as SVG.
func chart(outcomes []outcome) string {
	const width, left, span, top, bar, group = 760.0, 170.0, 530.0, 84.0, 13.0, 54.0
	series := []struct {
		name, colour string
		dollars      func(outcome) float64
	}{
		{"Karpenter", "#c2571a", func(o outcome) float64 { return o.Karpenter }},
		{"Karpenter, best narrower pool", "#e9b68f", func(o outcome) float64 { return o.KarpenterTuned }},
		{"Fleetwright", "#1565c0", func(o outcome) float64 { return o.dollars }},
	}
	most := 10.0
	for _, o := range outcomes {
		for _, s := range series {
			most = max(most, math.Ceil(o.above(s.dollars(o))/10)*10)
		}
	}
	bottom := top + group*float64(len(outcomes))

	var svg strings.Builder
	rect := func(x, y, w, h float64, colour string) {
		fmt.Fprintf(&svg, `<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" fill="%s"/>`+"\n", x, y, w, h, colour)
	}
	label := func(x, y float64, style, text string) {
		fmt.Fprintf(&svg, `<text x="%.1f" y="%.1f" %s>%s</text>`+"\n", x, y, style, html.EscapeString(text))
	}
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%g" height="%g" viewBox="0 0 %[1]g %[2]g" font-family="sans-serif" font-size="12" fill="#222">`+"\n", width, bottom+32)
	rect(0, 0, width, bottom+32, "#fff")
	label(20, 28, `font-size="16" font-weight="bold"`, "Hourly price above the lower bound (shorter is cheaper)")
	legend := left
	for _, s := range series {
		rect(legend, 47, bar, bar, s.colour)
		label(legend+bar+6, 58, "", s.name)
		legend += 50 + 6.5*float64(len(s.name))
	}
	label(left, bottom+16, `text-anchor="middle"`, "bound")
	for percent := 10.0; percent <= most; percent += 10 {
		rect(left+span*percent/most, top-8, 1, bottom-top+8, "#eee")
		label(left+span*percent/most, bottom+16, `text-anchor="middle"`, fmt.Sprintf("+%g%%", percent))
	}
	for i, o := range outcomes {
		y := top + group*float64(i)
		label(left-10, y+1.5*bar+5, `text-anchor="end"`, o.name)
		for j, s := range series {
			percent, y := o.above(s.dollars(o)), y+float64(j)*(bar+1)
			rect(left, y, span*percent/most, bar, s.colour)
			label(left+span*percent/most+5, y+bar-2.5, `font-size="11"`, fmt.Sprintf("%.1f%%", percent))
		}
	}
	rect(left-1, top-8, 1, bottom-top+8, "#222")
	return svg.String() + "</svg>\n"
}
