package main

import (
	"fmt"
	"html"
	"slices"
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

var labels = map[string]string{
	"sluice/redis/token_bucket":                  "Sluice, returning clients",
	"sluice/redis/token_bucket/5-zones":          "Sluice, returning clients, 5 limits",
	"sluice/redis/token_bucket/1ms-away":         "Sluice, Redis 1 ms away",
	"sluice/redis/token_bucket/hot-key/2-nodes":  "Sluice, one key on two nodes",
	"sluice/redis/token_bucket/new-keys":         "Sluice, every client new",
	"sluice/redis/token_bucket/5-zones/new-keys": "Sluice, every client new, 5 limits",
	"traefik/redis":                              "Traefik",
	"traefik/redis/5-zones":                      "Traefik, 5 limits",
	"nginx/redis":                                "nginx with Lua",
	"nginx/redis/5-zones":                        "nginx with Lua, 5 limits",
}

// chart draws the median share of each case that has a label as a bar, and its range as a line.
func chart(results []result) string {
	results = slices.DeleteFunc(slices.Clone(results), func(r result) bool { return labels[r.name] == "" })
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
		width/2, "Throughput with limits in Redis, as a share of the same server without (median and range)")
	for _, tick := range []float64{0, 0.25, 0.5, 0.75, 1} {
		fmt.Fprintf(&b, `<text x="%.1f" y="%d" text-anchor="middle">%g</text>`+"\n", x(tick), headerHeight-10, tick)
		fmt.Fprintf(&b, `<path d="M%.1f %dV%d" stroke="%s" opacity="0.3"/>`+"\n", x(tick), headerHeight-4, height, inkColour)
	}
	for i, r := range results {
		ratio, middle := r.ratio(), headerHeight+i*rowHeight+rowHeight/2
		fmt.Fprintf(&b, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n", labelWidth-8, middle+4, html.EscapeString(labels[r.name]))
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
	return sluiceColour
}
