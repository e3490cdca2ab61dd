package main

import (
	"fmt"
	"os/exec"
	"strings"

	"github.com/caddysluice/caddy-sluice/internal/testkit/freeport"
)

// traefik limits with its rateLimit middleware, a token bucket, on Redis.
type traefik struct{ binary string }

const (
	traefikConfig = `global.checkNewVersion = false
global.sendAnonymousUsage = false
entryPoints.site.address = %q
ping.entryPoint = "site"
ping.manualRouting = true
providers.file.filename = %q
`
	traefikRouter = `[http.routers.site]
rule = "PathPrefix(` + "`/`" + `)"
service = "ping@internal"
middlewares = [%s]
`
	traefikLimit = `[http.middlewares.zone%d.rateLimit]
average = %[2]d
burst = %[2]d
period = "%v"
sourceCriterion.requestHeaderName = %q
redis.endpoints = [%q]
`
)

func (p traefik) command(s site) (*exec.Cmd, error) {
	var names, middlewares strings.Builder
	for i := range s.zones {
		fmt.Fprintf(&names, `"zone%d",`, i)
		fmt.Fprintf(&middlewares, traefikLimit, i, s.events, s.window, keyHeader, s.redisAddr)
	}
	routes, err := s.writeFile("routes.toml", fmt.Sprintf(traefikRouter, &names)+middlewares.String())
	if err != nil {
		return nil, err
	}
	// A file and not flags, which Traefik ignores if it finds a config of the machine's.
	config, err := s.writeFile("traefik.toml", fmt.Sprintf(traefikConfig, freeport.Loopback(s.port), routes))
	return exec.Command(p.binary, "--configfile", config), err
}

// nginx limits with limit_req, a leaky bucket in shared memory, or with Lua and Redis.
type nginx struct{ binary string }

// The answer is empty_gif because "return" would run before limit_req.
const nginxConfig = `%s
daemon off;
worker_processes auto;
pid nginx.pid;
error_log stderr crit;
events {}
http {
	access_log off;
	keepalive_requests 1000000000;
	client_body_temp_path temp;
	fastcgi_temp_path temp;
	proxy_temp_path temp;
	scgi_temp_path temp;
	uwsgi_temp_path temp;
	limit_req_status 429;
%s
	server {
		listen %s;
		location / { empty_gif; }
	}
}
`

// These are where Debian's libnginx-mod-http-lua puts them.
const (
	nginxLuaModule  = "/usr/lib/nginx/modules/ngx_http_lua_module.so"
	nginxLuaModules = "load_module /usr/lib/nginx/modules/ndk_http_module.so;\nload_module " + nginxLuaModule + ";"
)

// nginxCounter is the least that a shared limit can be: one script call that counts a fixed
// window in every zone, on a connection that is kept. It has no headers and no fallback.
const nginxCounter = `	access_by_lua_block {
		local source = [[
			local most = 0
			for _, key in ipairs(KEYS) do
				local count = redis.call('INCR', key)
				if count == 1 then redis.call('EXPIRE', key, %d) end
				most = math.max(most, count)
			end
			return most]]
		local redis, keys = require("nginx.redis"):new(), {}
		assert(redis:connect("127.0.0.1", %s))
		package.loaded.counter = package.loaded.counter or assert(redis:script("load", source))
		for zone = 1, %d do keys[zone] = zone .. ngx.var.%s end
		local count = assert(redis:evalsha(package.loaded.counter, #keys, unpack(keys)))
		redis:set_keepalive(60000, 128)
		if count > %d then ngx.exit(429) end
	}
`

func (p nginx) command(s site) (*exec.Cmd, error) {
	variable := "http_" + strings.ToLower(strings.ReplaceAll(keyHeader, "-", "_"))
	var modules string
	var zones strings.Builder
	if _, port, shared := strings.Cut(s.redisAddr, ":"); shared {
		modules = nginxLuaModules
		fmt.Fprintf(&zones, nginxCounter, int(s.window.Seconds()), port, s.zones, variable, s.events)
	}
	for i := 0; i < s.zones && s.redisAddr == ""; i++ {
		// One a minute is the slowest refill that nginx has.
		fmt.Fprintf(&zones, "\tlimit_req_zone $%s zone=zone%d:10m rate=1r/m;\n", variable, i)
		fmt.Fprintf(&zones, "\tlimit_req zone=zone%d burst=%d nodelay;\n", i, s.events)
	}
	path, err := s.writeFile("nginx.conf", fmt.Sprintf(nginxConfig, modules, &zones, freeport.Loopback(s.port)))
	return exec.Command(p.binary, "-p", s.dir, "-c", path, "-e", "stderr"), err
}
