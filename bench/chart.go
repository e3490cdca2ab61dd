package main

import (
	"fmt"
	"html"
	"strings"
)

// The chart has no background, and its colours stand out on white and on black.
const (
	inkColour    = "#7a7f87"
	sluiceColour = "#2f81f7"
	peerColour   = "#c98a2b"

	labelWidth   = 290
	barsWidth    = 420
	figureWidth  = 60
	headerHeight = 56
	rowHeight    = 22
	barHeight    = 14
)

// chart draws each case's median share as a bar, and its range as a line.
func chart(results []result) string {
	longest := 1.0
	for _, r := range results {
		longest = max(longest, r.ratio().high)
	}
	x := func(ratio float64) float64 { return labelWidth + ratio/longest*barsWidth }
	width, height := labelWidth+barsWidth+figureWidth, headerHeight+len(results)*rowHeight

	var b strings.Builder
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" `+
		`font-family="sans-serif" font-size="13" fill="%s">`+"\n", width, height, inkColour)
	fmt.Fprintf(&b, `<text x="%d" y="18" text-anchor="middle" font-weight="bold">%s</text>`+"\n",
		width/2, "Throughput as a share of the same server without limits (median and range)")
	for _, tick := range []float64{0, 0.25, 0.5, 0.75, 1} {
		fmt.Fprintf(&b, `<text x="%.1f" y="%d" text-anchor="middle">%g</text>`+"\n", x(tick), headerHeight-10, tick)
		fmt.Fprintf(&b, `<path d="M%.1f %dV%d" stroke="%s" opacity="0.3"/>`+"\n", x(tick), headerHeight-4, height, inkColour)
	}
	for i, r := range results {
		ratio, middle := r.ratio(), headerHeight+i*rowHeight+rowHeight/2
		fmt.Fprintf(&b, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n", labelWidth-8, middle+4, html.EscapeString(r.name))
		fmt.Fprintf(&b, `<rect x="%d" y="%d" width="%.1f" height="%d" fill="%s" opacity="0.6"/>`+"\n",
			labelWidth, middle-barHeight/2, x(ratio.median)-labelWidth, barHeight, colourOf(r))
		fmt.Fprintf(&b, `<path d="M%.1f %dH%.1f" stroke="%s" stroke-width="3"/>`+"\n", x(ratio.low), middle, x(ratio.high), colourOf(r))
		fmt.Fprintf(&b, `<text x="%.1f" y="%d">%.2f</text>`+"\n", x(ratio.high)+6, middle+4, ratio.median)
	}
	b.WriteString("</svg>\n")
	return b.String()
}

func colourOf(r result) string {
	if _, ours := r.product.(sluice); !ours {
		return peerColour
	}
	if r.limits.zones == 0 {
		return inkColour
	}
	return sluiceColour
}
