package config

import (
	"errors"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
)

// ParseApp reads the global rate_limit option into a, and validates it.
func ParseApp(d *caddyfile.Dispenser, a *AppOptions) error {
	d.Next()
	source := Source{readLine(d.NextSegment())}
	if len(source.root.args) > 0 {
		return source.Locate(errors.New("the global option takes only a block: limits belong in a site"))
	}
	if err := source.root.parseBlock(appOptions(a)); err != nil {
		return source.Locate(err)
	}
	return source.Locate(a.Validate())
}

func appOptions(a *AppOptions) options {
	return options{
		"store":       a.parseStore,
		"max_keys":    single(&a.MaxKeys, "<n>", parsePositive),
		"max_waiting": single(&a.MaxWaiting, "<n>", parsePositive),
	}
}

func (a *AppOptions) parseStore(l *line) error {
	if len(l.args) == 0 {
		return errors.New(`write "store memory" or "store <url>"; if the URL comes from a variable, that is not set`)
	}
	if len(l.args) > 1 {
		return errors.New("takes one URL: put further addresses and options in its block")
	}
	a.Store = &Store{URL: l.args[0]}
	return l.parseBlock(storeOptions(a.Store))
}

func storeOptions(s *Store) options {
	return options{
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
		"timeout":    single(&s.Timeout, "<duration>", ParseDuration),
		"on_failure": single(&s.OnFailure, "local|split|deny", parseText),
		"leases":     single(&s.Leases, "on|off", parseText),
	}
}
