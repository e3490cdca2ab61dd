package replay

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/caddysluice/caddy-sluice/internal/offline/accesslog"
	"github.com/caddysluice/caddy-sluice/internal/offline/sandbox"
	"github.com/caddysluice/caddy-sluice/internal/request/address"
	"github.com/caddysluice/caddy-sluice/internal/request/hangup"
)

// The intake is this many batches ahead of the sandbox, which evens out the reader's pauses.
const batchesAhead, batchSize = 32, 256

var errTarget = errors.New("a server would not take its path")

// An intake makes requests of lines. It has a goroutine of its own, and so a core. Its
// fields are for others only once that has closed the channel.
type intake struct {
	replay *replay
	log    *accesslog.Reader
	// onlyHost is for the lines that name none. It is found for the first of them.
	onlyHost   string
	precedents precedents
	err        error

	requests    int64
	first, last int64 // in microseconds
	// These are for the notes.
	withoutSite, throughUntrusted counted
	onceRefused, redirected       int64
	hasFractions                  bool
}

type counted struct {
	count   int64
	example string
}

func (c *counted) add(example string) {
	c.count++
	c.example = cmp.Or(c.example, example)
}

// run uses a batch again once it is certain that the receiver has taken a later one.
func (in *intake) run(out chan<- []logged) {
	defer close(out)
	batches := make([][]logged, cap(out)+2)
	current := 0
	for lines := in.log.Next(); len(lines) > 0; lines = in.log.Next() {
		for part := range slices.Chunk(lines, batchSize) {
			batch, taken := slices.Grow(batches[current][:0], batchSize)[:batchSize], 0
			for i := range part {
				if in.take(&batch[taken], &part[i]) {
					taken++
				} else if in.err != nil {
					return
				}
			}
			out <- batch[:taken]
			batches[current] = batch
			current = (current + 1) % len(batches)
		}
	}
}

// take reports false for a line whose request gets to no route.
func (in *intake) take(l *logged, line *accesslog.Line) (goesOn bool) {
	l.replay, l.line = in.replay, *line
	line.Unpack(&l.Texts)
	target, err := url.ParseRequestURI(l.Target)
	if err != nil {
		in.log.Skip(line.Place, errTarget, []byte(l.Method+" "+l.Target))
		return false
	}
	l.url = *target
	in.requests++
	in.first, in.last = cmp.Or(in.first, line.Start), line.Start
	in.hasFractions = in.hasFractions || l.has(accesslog.Fraction)

	l.Host = cmp.Or(l.options.Host, l.Host)
	if l.Host == "" && !l.has(accesslog.Host) {
		l.Host = in.onlySite()
		if in.err != nil {
			return false
		}
	}
	l.site = l.box.SiteOf(l.Host, l.hasTLS())
	switch {
	case l.site == nil:
		in.withoutSite.add(l.Host)
	case l.site.IsHTTPS && !l.hasTLS() && line.Status == http.StatusPermanentRedirect:
		in.redirected++
	default:
		in.findRemote(l)
		in.findStatus(l)
		if l.spendsTime {
			in.precedents.apply(l)
		}
		return true
	}
	return false
}

func (in *intake) onlySite() string {
	if in.onlyHost == "" {
		if in.onlyHost, in.err = in.replay.box.OnlyHost(); in.err != nil {
			in.err = fmt.Errorf("the log names no host, and %w: give one with --host", in.err)
		}
	}
	return in.onlyHost
}

// findRemote leaves it to the config to find the client behind its proxies. Where it cannot,
// the server that wrote the log is believed.
func (in *intake) findRemote(l *logged) {
	remote := cmp.Or(l.Peer, l.Client)
	ip := address.Parse(remote)
	if l.Client != "" && l.Client != remote {
		isUntrusted := ip.IsValid() && !l.site.Trusts(ip)
		if isUntrusted {
			in.throughUntrusted.add(l.Peer)
		}
		namesClient := func(h accesslog.Pair) bool { return strings.Contains(h.Value, l.Client) }
		if isUntrusted || !slices.ContainsFunc(l.Headers, namesClient) {
			remote, ip = l.Client, address.Parse(l.Client)
		}
	}

	l.isByName = false
	switch {
	case ip.Is4() && !strings.Contains(remote, ":"):
		l.remote = remote + ":1"
	case remote == "@" || remote == "-" || remote == "unix:":
		l.remote = "@"
	case ip.IsValid():
		l.remote = netip.AddrPortFrom(ip, 1).String()
	default:
		l.remote, l.isByName = netip.AddrPortFrom(addressFor(remote), 1).String(), true
	}
}

// addressFor gives each name a private /64 of its own.
func addressFor(name string) netip.Addr {
	hash := sha256.Sum256([]byte(name))
	ip := [16]byte{0xfd}
	copy(ip[1:8], hash[:])
	return netip.AddrFrom16(ip)
}

// findStatus takes a request that a limit refused for one more of those that the limit counts.
func (in *intake) findStatus(l *logged) {
	l.status, l.refusedBy = int(l.line.Status), nil
	switch l.status {
	case 0, hangup.Status:
		l.status = http.StatusOK
	case http.StatusTooManyRequests:
		in.onceRefused++
		l.refusedBy = l.zones[l.RefusedBy]
		if l.refusedBy != nil {
			l.status = l.refusedBy.CountedStatus()
		} else if l.RefusedBy != "" || !slices.ContainsFunc(l.box.Zones, countsRefusals) {
			l.status = http.StatusOK
		}
	}
}

func countsRefusals(z *sandbox.Zone) bool {
	return z.CountsByStatus() && z.Counts(http.StatusTooManyRequests)
}
