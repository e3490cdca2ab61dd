package sluice

import (
	"errors"

	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
)

// parseGlobalOption reads
//
//	rate_limit {
//		store memory|<url> {
//			cluster [<addr>...]
//			sentinel <master> [<addr>...]
//			sentinel_auth [<user>] <password>
//			password <password>
//			tls_ca <file>
//			tls_client_auth <cert> <key>
//			prefix <text>
//			timeout <duration>
//			on_failure local|deny
//		}
//		max_keys <n>
//		max_waiting <n>
//	}
func parseGlobalOption(d *caddyfile.Dispenser, earlier any) (any, error) {
	d.Next()
	root, app := readLine(d.NextSegment()), new(App)
	var err error
	switch {
	case earlier != nil:
		err = errors.New("the global option is repeated: merge the two blocks")
	case len(root.args) > 0:
		err = errors.New("the global option takes only a block: limits belong in a site")
	default:
		err = root.parseBlock(options{
			"store":       app.parseStore,
			"max_keys":    single(&app.MaxKeys, "<n>", parsePositive),
			"max_waiting": single(&app.MaxWaiting, "<n>", parsePositive),
		})
	}
	if err == nil {
		err = app.check()
	}
	return httpcaddyfile.App{Name: moduleName, Value: caddyconfig.JSON(app, nil)}, root.locate(err)
}

func (a *App) parseStore(l *line) error {
	if len(l.args) == 0 {
		return errors.New(`write "store memory" or "store <url>"; if the URL comes from a variable, that is not set`)
	}
	if len(l.args) > 1 {
		return errors.New("takes one URL: put further addresses and options in its block")
	}
	s := &StoreConfig{URL: l.args[0]}
	a.Store = s
	return l.parseBlock(options{
		"cluster": func(l *line) error {
			s.Cluster = append([]string{}, l.args...)
			return l.expect(0, len(l.args), "[<addr>...]")
		},
		"sentinel": func(l *line) error {
			if len(l.args) > 0 {
				s.Sentinel = &Sentinel{Master: l.args[0], Addresses: l.args[1:]}
			}
			return l.expect(1, len(l.args), "<master> [<addr>...]")
		},
		"sentinel_auth": func(l *line) error {
			switch len(l.args) {
			case 1:
				s.SentinelAuth = &Login{Password: l.args[0]}
			case 2:
				s.SentinelAuth = &Login{User: l.args[0], Password: l.args[1]}
			}
			return l.expect(1, 2, "[<user>] <password>")
		},
		"tls_client_auth": func(l *line) error {
			if len(l.args) == 2 {
				s.TLSClientAuth = &KeyPair{Cert: l.args[0], Key: l.args[1]}
			}
			return l.expect(2, 2, "<cert> <key>")
		},
		"password":   single(&s.Password, "<password>", parseText),
		"tls_ca":     single(&s.TLSCA, "<file>", parseText),
		"prefix":     single(&s.Prefix, "<text>", parseText),
		"timeout":    single(&s.Timeout, "<duration>", parseDuration),
		"on_failure": single(&s.OnFailure, "local|deny", parseText),
	})
}
