package e2e_test

import (
	"fmt"
	"strings"
	"testing"
)

// sameClient checks that the first call spends a limit of 1 for all the others,
// and for none of the strangers.
func (s *site) sameClient(calls []call, strangers ...call) {
	s.t.Helper()
	for i, c := range calls {
		if status := s.send(c).status; (status == 429) != (i > 0) {
			s.t.Errorf("%+v: status %d", c, status)
		}
	}
	for _, c := range strangers {
		if status := s.send(c).status; status != 200 {
			s.t.Errorf("stranger %+v: status %d", c, status)
		}
	}
}

func oncePerHour(name, key string, options ...string) string {
	return strings.Replace(limited(name, append(options, "key "+key, "events 1", "window 1h")...), "/"+name, "/"+name+"*", 1)
}

func TestNoSpellingEarnsAFreshBucket(t *testing.T) {
	t.Parallel()
	s := start(t, config("", oncePerHour("host", `"{host} {client_ip}"`)+
		oncePerHour("label", "{labels.2}")+
		oncePerHour("path", `"{method} {path}"`)+
		oncePerHour("segment", "{path.1}")+
		oncePerHour("uri", "{uri}")+
		oncePerHour("cookie", "{cookie.session}")+
		oncePerHour("token", "{header.authorization}")+
		oncePerHour("port", "{hostport}")+
		oncePerHour("peer", "{remote}")+
		oncePerHour("address", "{header.X-Real-IP}", "ipv4_prefix 24", "ipv6_prefix 48")))

	s.sameClient([]call{
		get("/host", "Host: a.example", from("2001:db8::1")),
		get("/host", "Host: a.example", from("2001:db8::2")),
		get("/host", "Host: A.Example.:80", from("[2001:DB8:0::3]:443")),
	}, get("/host", "Host: b.example", from("2001:db8::1")), get("/host", "Host: a.example", from("2001:db8:0:1::1")))
	s.sameClient([]call{get("/label", "Host: a.example.com"), get("/label", "Host: A.example.com.")}, get("/label", "Host: b.example.com"))
	s.sameClient([]call{get("/path/a"), get("/PATH//a/"), get("/path/b/../%61"), get("get /path/a")}, get("/path/b"), get("POST /path/a"))
	s.sameClient([]call{get("/segment/a"), get("//segment/./A/more")}, get("/segment/b"))
	s.sameClient([]call{get("/uri?a=1&b=2"), get("/URI/?b=%32&a=1"), get("/uri?a=1&b=2&%")}, get("/uri?a=2&b=2"))
	s.sameClient([]call{
		get("/cookie", "Cookie: session=abc"), get("/cookie", `Cookie: x=1; session="abc"`), get("/cookie", "Cookie: session=decoy; session=%61bc"),
	}, get("/cookie", "Cookie: session=ABC"))
	s.sameClient([]call{get("/token", "Authorization: Bearer abc"), get("/token", "Authorization: bearer   abc")}, get("/token", "Authorization: Bearer ABC"))
	s.sameClient([]call{get("/token", "Authorization: Basic YW5uOnB3ZA=="), get("/token", "Authorization: BASIC YW5uOnB3ZB")})
	s.sameClient([]call{get("/port", "Host: a.test"), get("/port", "Host: A.test:080"), get("/port", "Host: a.test:")}, get("/port", "Host: a.test:81"))
	s.sameClient([]call{get("/peer", "Connection: close"), get("/peer")})
	s.sameClient([]call{get("/address", "X-Real-IP: 192.0.2.1"), get("/address", "X-Real-IP: ::ffff:192.0.2.200")}, get("/address", "X-Real-IP: 192.0.3.1"))
	s.sameClient([]call{get("/address", "X-Real-IP: 2001:db8:1:2::"), get("/address", "X-Real-IP: 2001:db8:1:3::%eth0")})
}

func TestMissingValueFallsBackToTheNextTemplate(t *testing.T) {
	t.Parallel()
	s := start(t, config("", oncePerHour("query", "{query.id}")+oncePerHour("chain", "{header.X-User} {header.X-Key}")+
		oncePerHour("split", "{query.a}{query.b}")))
	s.expect(get("/query", from("192.0.2.1")), 200, 429)
	s.sameClient([]call{get("/query?id=", from("192.0.2.2")), get("/query?id=+", from("192.0.2.2"))}, get("/query?id=192.0.2.2"))
	s.sameClient([]call{get("/chain", "X-User: 7", "X-Key: 1"), get("/chain", "X-User: 7", "X-Key: 2")}, get("/chain", "X-Key: 7"), get("/chain"))
	s.sameClient([]call{get("/split?a=xy&b=z")}, get("/split?a=x&b=yz"))
}

func TestEachRepeatedValueIsCharged(t *testing.T) {
	t.Parallel()
	s := start(t, config("", oncePerHour("header", "{header.X-User}")+oncePerHour("query", "{query.id}")+
		oncePerHour("many", "{query.a}{query.b}{query.c}")))
	s.sameClient([]call{get("/header", "X-User: a", "X-User: b", "X-User: a"), get("/header", "X-User: a"), get("/header", "X-User: c", "X-User: b")},
		get("/header", "X-User: c"))
	s.sameClient([]call{get("/query?id=1&id=2&id=3&id=4"), get("/query?id=4"), get("/query?id=a&x=1;id=4"), get("/query?id=b&ID[]=%34&%")})
	s.send(get("/query?id=5&id=6&id=7&id=8&id=9")).is(400).says("too many different values")
	s.send(get("/query?id=5")).is(200)
	s.send(get("/many?a=1&a=2&a=3&b=1&b=2&b=3&c=1&c=2")).is(400)
}

func trusting(proxies, routes string) string {
	return fmt.Sprintf("{\nservers {\n%s\n}\n}\n{$SITE} {\n%s\n}\n", proxies, routes)
}

func TestClientCannotChooseItsAddress(t *testing.T) {
	t.Parallel()
	s := start(t, trusting("trusted_proxies static 127.0.0.1 10.0.0.0/8", `rate_limit {
		exempt client_ip 198.51.100.1
		exempt vars {client_ip} 198.51.100.2
		zone ip {
			key {client_ip}
			events 2
			window 1m
		}
	}
	respond {client_ip}`))
	passed := 0
	for i := range 8 {
		if r := s.send(get("/", from(fmt.Sprintf("198.51.100.%d, 203.0.113.9", i)))); r.status == 200 {
			passed++
			r.says(fmt.Sprint("198.51.100.", i)) // other handlers still see Caddy's own
		}
	}
	if passed != 2 {
		t.Errorf("%d of 8 passed, want 2", passed)
	}
	s.send(get("/", from("1.1.1.1"), from("::ffff:203.0.113.9, 10.0.0.1:4000,"), "CF-Connecting-IP: 2.2.2.2")).is(429)
	s.admits(get("/", from("1.1.1.1, 198.51.100.1, 10.0.0.1")), 3, 3)
	s.admits(get("/", from("1.1.1.1, 198.51.100.2")), 3, 3)
	s.admits(get("/", from("10.0.0.7, 10.0.0.1")), 3, 2)
	s.send(get("/", from("3.3.3.3, unknown, 10.0.0.7"))).is(429)
}

func TestClientCannotChooseARoleByAddress(t *testing.T) {
	t.Parallel()
	s := start(t, trusting("trusted_proxies static 127.0.0.1", oncePerHour("api", "{client_ip}", "role {client_ip} {\n198.51.100.1 unlimited\n}")))
	s.admits(get("/api", from("198.51.100.1, 203.0.113.9")), 2, 1)
	s.admits(get("/api", from("198.51.100.1")), 2, 2)
}

func TestUntrustedPeersHeadersMeanNothing(t *testing.T) {
	t.Parallel()
	s := start(t, trusting("trusted_proxies cloudflare_static\ntrusted_proxies_strict", "rate_limit ip 1 1m"))
	for i := range 30 {
		s.send(get("/", from(fmt.Sprint("192.0.2.", i)), fmt.Sprint("CF-Connecting-IP: 192.0.2.", i))).is(map[bool]int{true: 200, false: 429}[i == 0])
	}
	s.AwaitLog("trusted_proxies static 127.0.0.1")
	if warnings := strings.Count(s.Logs(), "share one limit"); warnings != 1 {
		t.Errorf("%d warnings, want 1", warnings)
	}
}

func TestCloudflare(t *testing.T) {
	t.Parallel()
	s := start(t, trusting("trusted_proxies cloudflare_static private_ranges\ntrusted_proxies_strict", "rate_limit ip 1 1m"))
	const edge = ", 172.64.0.9"
	s.sameClient([]call{
		get("/", from("192.0.2.1"+edge), "CF-Connecting-IP: 192.0.2.1"),
		get("/", from("9.9.9.9, 2a06:98c0:3600::103"), "CF-Connecting-IP: 192.0.2.1"),
		get("/", from("192.0.2.1"+edge)),
		get("/", from("192.0.2.1"), "CF-Connecting-IP: 192.0.2.2"), // it went round Cloudflare
	}, get("/", from("192.0.2.1"+edge), "CF-Connecting-IP: 192.0.2.3"))
	s.sameClient([]call{
		get("/", from("240.0.0.1"+edge), "CF-Connecting-IP: 240.0.0.1", "CF-Connecting-IPv6: 2001:db8::1"),
		get("/", from("240.0.0.2"+edge), "CF-Connecting-IP: 240.0.0.2", "CF-Connecting-IPv6: 2001:db8::2"),
		get("/", from("192.0.2.3"+edge), "CF-Connecting-IP: 192.0.2.3", "CF-Connecting-IPv6: 2001:db8:5::1"),
	})
}

func TestPseudoIPv4BehindATunnel(t *testing.T) {
	t.Parallel()
	s := start(t, trusting("trusted_proxies static 127.0.0.1\nclient_ip_headers CF-Connecting-IP", "rate_limit ip 1 1m"))
	s.sameClient([]call{
		get("/", "CF-Connecting-IP: 240.0.0.1", "CF-Connecting-IPv6: 2001:db8::1"), get("/", "CF-Connecting-IP: 240.0.0.2", "CF-Connecting-IPv6: 2001:db8::2"),
	}, get("/", "CF-Connecting-IP: 192.0.2.1", "CF-Connecting-IPv6: 2001:db8::1"))
}

func TestAddressThatCarriesAnIPv4OneCountsAsThat(t *testing.T) {
	t.Parallel()
	s := start(t, config("", "rate_limit ip 1 1m"))
	for i := 1; i <= 5; i++ {
		s.send(get("/", from(fmt.Sprint("64:ff9b::203.0.113.", i)))).is(200)
	}
	for _, address := range []string{
		"203.0.113.1", "64:ff9b:1::203.0.113.1", "64:ff9b:1:cb00:71:100::", "64:ff9b:1:0:cb:71:100:0", "::ffff:0:203.0.113.1",
		"2002:cb00:7101:7::1", "2001:0:4136:e378:8000:63bf:34ff:8efe",
	} {
		if s.send(get("/", from(address))).status != 429 {
			t.Errorf("%s does not count as 203.0.113.1", address)
		}
	}
}

func TestLinesOfAForwardedHeaderAreOneList(t *testing.T) {
	t.Parallel()
	s := start(t, config("", oncePerHour("list", "{header.X-Forwarded-For}")))
	for i := range 5 {
		s.send(get("/list", from(fmt.Sprint("192.0.2.", i)), from("10.0.0.1"))).is(200)
	}
	s.send(get("/list", from("192.0.2.0, 10.0.0.1"))).is(429)
	s.AwaitLog("use {client_ip}")
}

func TestPartOfATemplateCountsBesideTheClientIP(t *testing.T) {
	t.Parallel()
	s := start(t, config("", oncePerHour("part", "{header.Forwarded}+{header.X-Forwarded-For}+{remote_host}")))
	for i := range 5 {
		s.expect(get("/part", fmt.Sprint("Forwarded: for=192.0.2.", i)), 200, 429)
	}
	s.expect(get("/part"), 200, 429)
	s.command([]string{"reset", "part", "127.0.0.1", "for=192.0.2.3", "-"}, 0, "reset 127.0.0.1 for=192.0.2.3 - in zone part")
	s.send(get("/part", "Forwarded: for=192.0.2.3")).is(200)
	if used := s.inspect("part", "127.0.0.1").Used; used != 1 {
		t.Errorf("the address alone has %d used, want 1", used)
	}
}

func TestServersOwnClientIPHeader(t *testing.T) {
	t.Parallel()
	s := start(t, trusting("trusted_proxies static 127.0.0.1\nclient_ip_headers X-Real-IP", "rate_limit ip 1 1m"))
	s.sameClient([]call{get("/", "X-Real-IP: 192.0.2.1", from("1.1.1.1")), get("/", "X-Real-IP: 192.0.2.1", from("2.2.2.2"))},
		get("/", "X-Real-IP: 192.0.2.2"))
}
