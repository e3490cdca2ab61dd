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
	if p.server != site.server {
		return false
	}
	hosts := p.hosts()
	return len(hosts) == 0 || slices.ContainsFunc(hosts, func(name string) bool { return caddyhttp.MatchHost{name}.Match(probeFor(host)) })
}

// hosts are those of the site that the place is in. There are none if it takes any.
func (p *Place) hosts() []string {
	if len(p.Routes) == 0 {
		return nil
	}
	return hostsIn(p.Routes[0].Matchers)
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
		var host string
		if hosts := zone.hosts(); len(hosts) > 0 {
			host = caddy.NewReplacer().ReplaceAll(hosts[0], "")
		}
		s.limited = append(s.limited, host)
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
	port, probe := portOf(host, hasTLS), probeFor(host)
	highest := -1
	for _, each := range s.servers {
		isNamed, _ := each.hosts.MatchWithError(probe)
		if !isNamed && !each.takesAnyHost {
			continue
		}
		isOnPort := each.listensOn(port)
		if rank := rankBy(isOnPort, isNamed, len(each.limited) > 0, each.isHTTPS == hasTLS); rank > highest {
			highest = rank
			best = &Site{server: each, IsHTTPS: each.isHTTPS && isNamed, IsOnPort: isOnPort}
		}
	}
	if best != nil {
		best.routes = best.server.routesFor(probe)
	}
	return best
}

func portOf(host string, hasTLS bool) int {
	_, text, _ := net.SplitHostPort(host)
	if port, err := strconv.Atoi(text); err == nil {
		return port
	}
	if hasTLS {
		return caddyhttp.DefaultHTTPSPort
	}
	return caddyhttp.DefaultHTTPPort
}

// rankBy lets each criterion outweigh all those after it.
func rankBy(criteria ...bool) (rank int) {
	for _, isMet := range criteria {
		rank *= 2
		if isMet {
			rank++
		}
	}
	return rank
}

// OnlyHost returns a host of the only site that has limits, for a request that names none.
func (s *Sandbox) OnlyHost() (string, error) {
	var hosts []string
	for _, each := range s.servers {
		isOnUsualPort := each.listensOn(caddyhttp.DefaultHTTPPort) || each.listensOn(caddyhttp.DefaultHTTPSPort)
		for _, name := range each.limited {
			host := cmp.Or(strings.ReplaceAll(name, "*", "any"), "localhost")
			if len(each.ports) > 0 && !isOnUsualPort {
				host = net.JoinHostPort(host, fmt.Sprint(each.ports[0].StartPort))
			}
			hosts = append(hosts, host)
		}
	}
	slices.Sort(hosts)
	hosts = slices.Compact(hosts)
	if len(hosts) > 1 {
		return "", fmt.Errorf("the config has limits on %d sites, such as %s", len(hosts), hosts[0])
	}
	return hosts[0], nil
}
