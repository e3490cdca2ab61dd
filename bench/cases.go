package main

import (
	"os"
	"slices"
	"time"
)

const (
	manyConnections = 64
	manyKeys        = 10_000
	// keyHeader carries the key. keys.lua is told its name.
	keyHeader = "X-Key"
)

// benchCase is one line of the report.
type benchCase struct {
	name    string
	product product
	limits  limits

	nodes, connections, keys int
	pattern                  pattern
	// sticky gives each node keys of its own.
	sticky bool
	// proxies puts a backend behind the site.
	proxies bool
	// refused says that nearly every request should get a 429, and not a 200.
	refused    bool
	redis      bool
	redisDelay time.Duration
}

// A pattern is the order of the keys, as keys.lua knows it.
type pattern string

const (
	inTurn pattern = "in turn"
	skewed pattern = "skewed"
	allNew pattern = "new"
)

// limits describes zones that are alike but for their names. The zero value is
// a bare server.
type limits struct {
	zones     int
	algorithm string // for Sluice; each peer has only one
	events    int
	window    time.Duration

	// entries is how many bans and overrides there are, and overridden how the keys of those start.
	entries    int
	overridden string
	// plan makes the window a month, whose first day and limit come from headers, and adds notices.
	plan bool

	keyInBody               bool
	storeOption, zoneOption string
}

func allCases(p programs) []benchCase {
	// The bare server against itself shows how noisy the machine is.
	control := newCase("caddy/no-limit", sluice{p.caddy}, "")
	control.limits = limits{}

	cases := slices.Concat([]benchCase{control}, sluiceCases(p.caddy, "memory"), sluiceCases(p.caddy, "redis"))
	if p.traefik != "" {
		c := newCase("traefik/redis", traefik{p.traefik}, "")
		c.redis = true
		cases = append(cases, c, c.fiveZones(), c.flood())
	}
	if p.nginx != "" {
		c := newCase("nginx/memory", nginx{p.nginx}, "")
		cases = append(cases, c, c.fiveZones(), c.flood())
	}
	if _, err := os.Stat(nginxLuaModule); err == nil && p.nginx != "" {
		c := newCase("nginx/redis", nginx{p.nginx}, "")
		c.redis = true
		cases = append(cases, c, c.fiveZones(), c.flood(), c.distantRedis(), c.newKeys())
	}
	if p.other != "" {
		c := newCase("caddy-ratelimit/memory", otherCaddy{p.other}, "")
		cases = append(cases, c, c.fiveZones(), c.flood())
	}
	return cases
}

func sluiceCases(binary, store string) []benchCase {
	with := func(algorithm string) benchCase {
		c := newCase("sluice/"+store+"/"+algorithm, sluice{binary}, algorithm)
		c.redis = store == "redis"
		return c
	}
	bucket, slidingLog := with("token_bucket"), with("sliding_log")
	leaky, concurrency := with("leaky_bucket"), with("concurrency")
	leaky.limits.window = time.Second // 1 ms apart; a key comes round far less often
	concurrency.limits.window = 0

	cases := []benchCase{bucket, slidingLog, bucket.fiveZones(), slidingLog.fiveZones(), bucket.newKeys(), slidingLog.newKeys(), bucket.flood()}
	cases = append(cases, bucket.withEntries(), bucket.fiveZones().withEntries(), bucket.newKeys().withEntries(), with("fixed_window").asPlan().withEntries())
	if !bucket.redis {
		return cases
	}
	for _, c := range []benchCase{bucket, slidingLog} {
		cases = append(cases, c.distantRedis(), c.hotKey().twoNodes(), c.fiveZones().newKeys())
	}
	return append(cases,
		slidingLog.flood(), with("sliding_counter"), with("fixed_window"), leaky, concurrency, bucket.oneConnection(),
		bucket.skewedKeys().twoNodes().stickyClients(), bucket.skewedKeys().twoNodes(), bucket.smallLimit().twoNodes(),
		bucket.behindProxy(), bucket.behindProxy().newKeys(), bucket.countingStatus(), bucket.bodyKey(), bucket.withoutLeases(),
	)
}

// newCase has a limit that no key reaches, and a window so long that no key
// expires: each decision reads state that is there, as with real clients.
func newCase(name string, p product, algorithm string) benchCase {
	return benchCase{
		name:        name,
		product:     p,
		limits:      limits{zones: 1, algorithm: algorithm, events: 1000, window: 24 * time.Hour},
		nodes:       1,
		pattern:     inTurn,
		connections: manyConnections,
		keys:        manyKeys,
	}
}

func (c benchCase) fiveZones() benchCase {
	c.name += "/5-zones"
	c.limits.zones = 5
	return c
}

func (c benchCase) hotKey() benchCase {
	c.name += "/hot-key"
	c.keys, c.limits.events = 1, 100_000_000
	return c
}

func (c benchCase) flood() benchCase {
	c.name += "/flood"
	c.keys, c.limits.events, c.refused = 1, 10, true
	return c
}

func (c benchCase) oneConnection() benchCase {
	c.name += "/1-connection"
	c.connections = 1
	return c
}

func (c benchCase) distantRedis() benchCase {
	c.name += "/1ms-away"
	c.redisDelay = time.Millisecond
	return c
}

func (c benchCase) newKeys() benchCase {
	c.name += "/new-keys"
	c.pattern = allNew
	return c
}

func (c benchCase) twoNodes() benchCase {
	c.name += "/2-nodes"
	c.nodes = 2
	return c
}

func (c benchCase) skewedKeys() benchCase {
	c.name += "/skewed"
	c.pattern, c.limits.events = skewed, 1_000_000
	return c
}

func (c benchCase) stickyClients() benchCase {
	c.name += "/sticky"
	c.sticky = true
	return c
}

// smallLimit is one on which only one node can hold a lease.
func (c benchCase) smallLimit() benchCase {
	c.name += "/limit-500"
	c.limits.events = 500
	return c
}

func (c benchCase) behindProxy() benchCase {
	c.name += "/reverse_proxy"
	c.proxies = true
	return c
}

func (c benchCase) countingStatus() benchCase {
	c.name += "/count_status"
	c.limits.zoneOption = "count_status 401"
	return c
}

func (c benchCase) bodyKey() benchCase {
	c.name += "/body-key"
	c.limits.keyInBody = true
	return c
}

func (c benchCase) withoutLeases() benchCase {
	c.name += "/leases-off"
	c.limits.storeOption = "leases off"
	return c
}

func (c benchCase) withEntries() benchCase {
	c.name += "/entries"
	c.limits.entries, c.limits.overridden = 100_000, "key-"
	if c.pattern == allNew {
		c.limits.overridden = "customer-" // nobody has a contract for a flood's keys
	}
	return c
}

func (c benchCase) asPlan() benchCase {
	c.name += "/plan"
	c.limits.plan = true
	return c
}
