package terminal

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	// quietTime spares a short run a bar that would only flicker.
	quietTime, drawInterval = time.Second, 100 * time.Millisecond
	barWidth                = 30
	eraseLine               = "\r\x1b[K"
)

// A Progress is a bar on a terminal, for a run that reads some bytes.
type Progress struct {
	out   io.Writer
	total int64
	// next is when it may be drawn again.
	next    time.Time
	isDrawn bool
}

// NewProgress takes a total of 0 if that is not known.
func NewProgress(out io.Writer, total int64, now time.Time) *Progress {
	return &Progress{out: out, total: total, next: now.Add(quietTime)}
}

// Update says how far the run has got.
func (p *Progress) Update(now time.Time, bytes, requests int64) {
	if now.Before(p.next) {
		return
	}
	p.next, p.isDrawn = now.Add(drawInterval), true
	done := humanize.Bytes(uint64(bytes))
	if p.total > 0 {
		percent := int(min(100, 100*bytes/p.total))
		filled := percent * barWidth / 100
		done = fmt.Sprintf("[%s%s] %3d%%", strings.Repeat("#", filled), strings.Repeat(" ", barWidth-filled), percent)
	}
	fmt.Fprintf(p.out, "%s%s  %s requests", eraseLine, done, humanize.Comma(requests))
}

// End takes the bar away.
func (p *Progress) End() {
	if p.isDrawn {
		fmt.Fprint(p.out, eraseLine)
	}
}
