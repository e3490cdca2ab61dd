// Package explain runs one request through a sandbox, perhaps several times, and says what each zone does to it.
package explain

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/offline/sandbox"
	"github.com/caddysluice/caddy-sluice/internal/terminal"
)

// A Report is also the command's JSON.
type Report struct {
	// Statuses has 0 for a connection that is cut.
	Statuses []int `json:"statuses"`
	// Zones are as the first request that has got to each found them.
	Zones   map[string]*Zone `json:"zones"`
	Answers []Answer         `json:"answers"`
	Notes   []string         `json:"notes,omitempty"`

	title string
}

// An Answer is what some requests in a row have all got.
type Answer struct {
	Times  int `json:"times"`
	Status int `json:"status"`
	// Held is in seconds, as RetryAfter is.
	Held       float64 `json:"held,omitempty"`
	RefusedBy  string  `json:"refused_by,omitempty"`
	RetryAfter int64   `json:"retry_after,omitempty"`
	Message    string  `json:"message,omitempty"`
}

// Run starts the clock at today's midnight in UTC, so that where a fixed window ends is the same on every run.
func Run(box *sandbox.Sandbox, request *Request, options Options) (*Report, error) {
	report := &Report{Zones: map[string]*Zone{}, Notes: box.Notes}
	e := &explanation{Report: report, box: box, request: request, options: options, unread: maps.Clone(request.set)}
	site, err := e.findSite()
	if err != nil {
		return nil, err
	}
	box.Clock.AdvanceTo(time.Now().Truncate(24 * time.Hour))

	answers := make([]Answer, options.Times)
	var first *sandbox.Visit
	for i := range answers {
		t := &trial{explanation: e, answer: &answers[i]}
		visit := sandbox.NewVisit(t)
		request.fill(visit.Request)
		if i == 0 {
			first = visit
		}
		box.Clock.Go(func() {
			visit.Serve(site)
			t.answer.take(visit)
		})
		if !options.AtOnce {
			box.Clock.Drain()
		}
	}
	box.Clock.Drain()

	for _, answer := range answers {
		e.addAnswer(answer)
	}
	e.addUnreached(site, first)
	for _, name := range slices.Sorted(maps.Keys(e.unread)) {
		e.note("--set has no effect on {" + terminal.Plain(name) + "}: nothing on the site reads it from a plugin or an authentication.")
	}
	return report, nil
}

type explanation struct {
	*Report
	box     *sandbox.Sandbox
	request *Request
	options Options
	unread  map[string]string // of the request's placeholders
}

func (e *explanation) note(text string) {
	if !slices.Contains(e.Notes, text) {
		e.Notes = append(e.Notes, text)
	}
}

func (e *explanation) findSite() (site *sandbox.Site, err error) {
	r := e.request
	if r.Host == "" {
		if r.Host, err = e.box.OnlyHost(); err != nil {
			return nil, fmt.Errorf("%w: give a whole URL", err)
		}
	}
	site = e.box.SiteOf(r.Host, r.URL.Scheme != "http")
	switch {
	case site == nil:
		return nil, fmt.Errorf("no site of the config has the host %q", r.Host)
	case r.URL.Scheme == "" && site.IsHTTPS:
		r.URL.Scheme = "https"
	case r.URL.Scheme == "":
		r.URL.Scheme = "http"
	case !site.IsOnPort:
		e.note("The site has another scheme or port than the URL. The request is taken to get there all the same.")
	}
	r.URL.Host = r.Host
	e.title = fmt.Sprintf("%s %s from %s", r.Method, terminal.Plain(r.URL.String()), r.ip)
	return site, nil
}

func (a *Answer) take(v *sandbox.Visit) {
	a.Status, a.Held = v.Status, v.Held.Round(time.Millisecond).Seconds()
	if code := v.Header().Get("Grpc-Status"); code != "" {
		a.Message = strings.TrimSuffix("gRPC status "+code+"; "+a.Message, "; ")
	}
	if v.RefusedBy != nil {
		a.RefusedBy = v.RefusedBy.Name
		a.RetryAfter, _ = strconv.ParseInt(v.Header().Get("Retry-After"), 10, 64) // there is none if no wait would help
	}
}

func (e *explanation) addAnswer(answer Answer) {
	e.Statuses = append(e.Statuses, answer.Status)
	if n := len(e.Answers); n > 0 {
		last := &e.Answers[n-1]
		answer.Times = last.Times // so that only the other fields are compared
		if answer == *last {
			last.Times++
			return
		}
	}
	answer.Times = 1
	e.Answers = append(e.Answers, answer)
}

// addUnreached explains the zones that no request has got to, by the way that the first request took.
func (e *explanation) addUnreached(site *sandbox.Site, first *sandbox.Visit) {
	for _, use := range e.box.Zones {
		z := e.Zones[use.Name]
		switch {
		case (z == nil || z.isElsewhere) && use.IsOn(site, e.request.Host):
			z = newZone(use, whyUnreached(use, first))
		case z == nil:
			z = newZone(use, "it is in another site")
			z.isElsewhere = true
		}
		e.Zones[use.Name] = z
	}
}

func whyUnreached(use *sandbox.Zone, v *sandbox.Visit) string {
	missed := slices.IndexFunc(use.Routes, func(route *sandbox.Route) bool { return !slices.Contains(v.Entered, route) })
	switch {
	case use.InResponseRoute:
		return "not judged: it is in a handle_response, which needs the backend's own answer"
	case use.InErrorRoute:
		return "it is in an error route, which the request does not get to"
	case missed >= 0:
		return "the request does not take its route: " + describe(use.Routes[missed].Matchers)
	case v.RefusedBy != nil:
		return "zone " + v.RefusedBy.Name + " refuses the request first"
	}
	return strings.TrimSpace(fmt.Sprintf("the request is answered before it, with %d %s", v.Status, http.StatusText(v.Status)))
}
