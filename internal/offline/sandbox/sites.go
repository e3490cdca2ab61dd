package sandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// mostCachedSites caps a cache whose keys are the clients' text.
const mostCachedSites = 4096

// addresses are where a server can be reached.
type addresses struct {
	ports []caddy.NetworkAddress
	hosts caddyhttp.MatchHost
	// takesAnyHost is set if some route has no host matcher.
	takesAnyHost, isHTTPS bool
	// limited has a host for each site with a limit, and "" for one that takes any.
	limited []string
}

// A Site is the server that takes some request.
type Site struct {
	server *server
	routes caddyhttp.Handler
	// IsHTTPS is set if Caddy would answer plain HTTP for its host with a redirect.
	IsHTTPS bool
	// IsOnPort is false if it listens on another port than the request names.
	IsOnPort bool
}

// Trusts reports whether a peer is one of the site's proxies.
func (s *Site) Trusts(peer netip.Addr) bool { return s.server.proxies.Include(nil, peer) }

// IsOn reports whether a place is in the site that has a host.
func (p *Place) IsOn(site *Site, host string) bool {
	if p.server != site.server || len(p.Routes) == 0 {
		return p.server == site.server
	}
	hosts := hostsIn(p.Routes[0].Matchers)
	return len(hosts) == 0 || slices.ContainsFunc(hosts, func(name string) bool { return caddyhttp.MatchHost{name}.Match(probeFor(host)) })
}

// probeFor returns a request that has only its host.
func probeFor(host string) *http.Request {
	return (&http.Request{Host: host}).WithContext(context.WithValue(context.Background(), caddy.ReplacerCtxKey, caddy.NewReplacer()))
}

func hostsIn(sets caddyhttp.RawMatcherSets) (hosts []string) {
	for _, set := range sets {
		var some []string
		_ = json.Unmarshal(set["host"], &some) // it may have none
		hosts = append(hosts, some...)
	}
	return hosts
}

func (s *addresses) read(ctx caddy.Context, written *caddyhttp.Server, app *caddyhttp.App, zones []*Zone) error {
	for _, listen := range written.Listen {
		// An address that needs the environment only goes unnamed.
		if port, err := caddy.ParseNetworkAddress(caddy.NewReplacer().ReplaceAll(listen, "")); err == nil {
			s.ports = append(s.ports, port)
		}
	}
	s.isHTTPS = len(written.TLSConnPolicies) > 0 || s.listensOn(cmp.Or(app.HTTPSPort, caddyhttp.DefaultHTTPSPort))

	named := map[string]bool{}
	for _, route := range written.Routes {
		hosts := hostsIn(route.MatcherSetsRaw)
		s.takesAnyHost = s.takesAnyHost || len(hosts) == 0
		for _, host := range hosts {
			named[strings.ToLower(host)] = true
		}
	}
	for _, zone := range zones {
		hosts := []string{""}
		if len(zone.Routes) > 0 {
			hosts = append(hostsIn(zone.Routes[0].Matchers), "")
		}
		s.limited = append(s.limited, caddy.NewReplacer().ReplaceAll(hosts[0], ""))
	}
	s.hosts = slices.Collect(maps.Keys(named))
	return s.hosts.Provision(ctx)
}

func (s *addresses) listensOn(port int) bool {
	return slices.ContainsFunc(s.ports, func(a caddy.NetworkAddress) bool { return a.StartPort <= uint(port) && uint(port) <= a.EndPort })
}

type siteKey struct {
	host   string
	hasTLS bool
}

type siteCache map[siteKey]*Site

// SiteOf returns nil if no site has the host. Since a port may be mapped, or a proxy may stand in
// front, a server that has the host also takes it on another port.
func (s *Sandbox) SiteOf(host string, hasTLS bool) *Site {
	site, known := s.sites[siteKey{host, hasTLS}]
	if !known {
		if s.sites == nil || len(s.sites) == mostCachedSites {
			s.sites = siteCache{}
		}
		site = s.findSite(host, hasTLS)
		s.sites[siteKey{strings.Clone(host), hasTLS}] = site
	}
	return site
}

func (s *Sandbox) findSite(host string, hasTLS bool) (best *Site) {
	_, portText, _ := net.SplitHostPort(host)
	port, err := strconv.Atoi(portText)
	if err != nil {
		port = map[bool]int{false: caddyhttp.DefaultHTTPPort, true: caddyhttp.DefaultHTTPSPort}[hasTLS]
	}
	probe := probeFor(host)

	var highest int
	for _, each := range s.servers {
		isNamed, _ := each.hosts.MatchWithError(probe)
		rank := 1
		for _, counts := range []bool{each.listensOn(port), isNamed, len(each.limited) > 0, each.isHTTPS == hasTLS} {
			if rank *= 2; counts {
				rank++
			}
		}
		if (isNamed || each.takesAnyHost) && rank > highest {
			best, highest = &Site{server: each, IsHTTPS: each.isHTTPS && isNamed, IsOnPort: each.listensOn(port)}, rank
		}
	}
	if best != nil {
		best.routes = best.server.routesFor(probe)
	}
	return best
}

// OnlyHost returns one of the only site that has limits, for a request that names none.
func (s *Sandbox) OnlyHost() (string, error) {
	var hosts []string
	for _, each := range s.servers {
		for _, name := range each.limited {
			host := cmp.Or(strings.ReplaceAll(name, "*", "any"), "localhost")
			if len(each.ports) > 0 && !each.listensOn(caddyhttp.DefaultHTTPPort) && !each.listensOn(caddyhttp.DefaultHTTPSPort) {
				host = net.JoinHostPort(host, fmt.Sprint(each.ports[0].StartPort))
			}
			hosts = append(hosts, host)
		}
	}
	slices.Sort(hosts)
	if hosts = slices.Compact(hosts); len(hosts) > 1 {
		return "", fmt.Errorf("the config has limits on %d sites, such as %s", len(hosts), hosts[0])
	}
	return hosts[0], nil
}
