package e2e_test

import (
	"strings"
	"testing"
)

const climbing = "a%2F..%2F..%2F..%2F"

func TestLimitAppliesIfAnyReadingMatches(t *testing.T) {
	t.Parallel()
	s := start(t, config("", "rate_limit /api/* api 3 1h\n"+
		"@expression `{path}.startsWith('/cel/')`\nrate_limit @expression cel 1 1h\n"+
		`rate_limit {
			zone match {
				match path /v2/* /users/*/export /login /xmlrpc.php
				match query full=1
				match host a.example
				match {
					method GET
					path /report
				}
				key static
				events 1
				window 1h
			}
		}`))
	s.admits(get("/api/search/"+climbing+"x"), 20, 3)
	s.admits(get("/cel/search/"+climbing+"x"), 2, 1)
	s.sameClient([]call{
		get("/v2/search/" + climbing + "x"), get("/v2%2Fsearch/..%2F..%2Fx"), get("/v2/a/../../x"), get("/x/..;/v2/a"), get("/x/../v2/a/" + climbing + "x"),
		get("/users/a%2Fb/export"), get("/login/"), get("/xmlrpc.php/x"), get("/xmlrpc.php/"), get("/login;a=1"), get(`/v2\a`), get("/?full=1&x=%"), get("/?x=1;full=1"),
		get("/", "Host: a.example."), get("HEAD /report"), get("get /report"),
	}, get("/v2"), get("/loginx"), get("/x/a%2Fb;c"), get("/?full=2&x=%"), get("POST /report"))
}

func TestExemptionNeedsEveryReading(t *testing.T) {
	t.Parallel()
	s := start(t, config("", "rate_limit {\nexempt path /health /static/* *.css\nzone all {\nkey static\nevents 1\nwindow 1h\n}\n}"))
	s.sameClient([]call{get("/"), get("/api/search/" + climbing + "health"), get("/api/../health"), get("/static/..;/api"), get("/api;a.css"), get("/static%2Fa")},
		get("/health"), get("/static/a%2Fb;c"), get("/static/.well-known/a"))
}

func TestHighestCostOfTheReadingsIsPaid(t *testing.T) {
	t.Parallel()
	s := start(t, config("", `rate_limit {
		cost {
			/static/* 0
			POST /exports/* 20
			POST /exports 20
		}
		zone api {
			key static
			events 100
			window 1h
		}
	}`))
	s.send(get("POST /exports/a%2F..%2F..%2Fstatic%2Fx")).has("RateLimit-Remaining: 80")
	s.send(get("POST /exports;a=1")).has("RateLimit-Remaining: 60")
	s.send(get("/static/a;b")).is(200).has("RateLimit-Remaining:")
}

func TestKeyOfThePathCountsEveryReading(t *testing.T) {
	t.Parallel()
	s := start(t, config("", oncePerHour("segment", "{path.1}")+oncePerHour("capture", "{re.id.1}", "match path_regexp id ^/capture/([^/]+)")))
	for _, prefix := range []string{"/segment", "/capture"} {
		s.sameClient([]call{get(prefix + "/real/a"), get(prefix + "/real/a%2F..%2F..%2Ffake"), get(prefix + "/real;1")}, get(prefix+"/other"))
	}
}

func TestPathThatWasAskedForCountsToo(t *testing.T) {
	t.Parallel()
	for _, rewrite := range []string{"try_files {path} /index.php", "rewrite * /index.php", "uri strip_prefix /login"} {
		root := t.TempDir()
		writeFile(t, root+"/index.php", "")
		s := start(t, config("", "root * "+root+"\n"+rewrite+"\nrate_limit /login login 2 1m\nrespond {path}"))
		s.admits(get("/login"), 5, 2)
		s.admits(get("/other"), 3, 3)
	}
}

func TestMatchersInsideHandlePathSeeTheStrippedPath(t *testing.T) {
	t.Parallel()
	s := start(t, config("", `handle_path /app/* {
		rate_limit {
			exempt path /health
			cost 5 {
				/static/* 0
				/cheap 1
			}
			zone app {
				match not path /public/*
				key static
				events 100
				window 1h
			}
		}
		respond ok
	}`))
	for _, free := range []string{"/app/health", "/app/static/a", "/app/public/a"} {
		s.send(get(free)).is(200).has("RateLimit-Remaining:")
	}
	s.send(get("/app/cheap")).has("RateLimit-Remaining: 99")
}

func TestStrippedPathCountsAfterARewrite(t *testing.T) {
	t.Parallel()
	s := start(t, config("", `handle_path /app/* {
		rewrite * /v2{uri}
		rate_limit /login login 1 1h
		rate_limit /app/whole whole 1 1h
		rate_limit {
			exempt path /health /v2/health
			zone app {
				key static
				events 100
				window 1h
			}
		}
		respond ok
	}`))
	s.admits(get("/app/login"), 2, 1)
	s.admits(get("/app/whole"), 2, 1)
	s.send(get("/app/health")).is(200).has("RateLimit-Remaining:")
}

func TestLimitInAnErrorRouteRefuses(t *testing.T) {
	t.Parallel()
	s := start(t, config("", "error 404\nhandle_errors 404 {\nrate_limit scans 2 1m\nrespond missing 404\n}"))
	s.expect(get("/a"), 404, 404, 429)
	s.send(get("/a")).is(429).has("RateLimit-Remaining: 0").number("Retry-After")
	s.AwaitLog(`"msg":"rate limit exceeded","zone":"scans"`)
	if strings.Contains(s.Logs(), `"level":"error"`) {
		t.Error("a refusal was logged as an error")
	}
}
