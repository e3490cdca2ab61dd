// Package jwttest stands in for github.com/ggicci/caddy-jwt, which must stay out of
// go.mod. Importing it gives Caddy a jwtauth directive that sets the same placeholders
// through the same handler. Its tokens are bare claims, with no signature.
package jwttest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/caddyauth"
)

func init() {
	caddy.RegisterModule(provider{})
	// Like the plugin, it has no order until a Caddyfile gives it one.
	httpcaddyfile.RegisterHandlerDirective("jwtauth", parse)
}

// Bearer returns the header line of a token with those claims, which are JSON.
func Bearer(claims string) string { return "Authorization: Bearer " + claims }

type provider struct {
	MetaClaims []string `json:"meta_claims"`
}

func (provider) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.authentication.providers.jwt_stand_in", New: func() caddy.Module { return new(provider) }}
}

func parse(h httpcaddyfile.Helper) (caddyhttp.MiddlewareHandler, error) {
	var p provider
	h.Next()
	for h.NextBlock(0) {
		switch option, args := h.Val(), h.RemainingArgs(); option {
		case "meta_claims":
			p.MetaClaims = args
		case "sign_key":
		default:
			return nil, h.Errf("the stand-in for jwtauth has no option %s", option)
		}
	}
	return caddyauth.Authentication{ProvidersRaw: caddy.ModuleMap{"jwt_stand_in": caddyconfig.JSON(p, nil)}}, nil
}

// Authenticate takes any token with a subject, unless it has the claim "expired".
func (p provider) Authenticate(_ http.ResponseWriter, r *http.Request) (caddyauth.User, bool, error) {
	var claims map[string]any
	err := json.Unmarshal([]byte(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")), &claims)
	subject, _ := claims["sub"].(string)
	if subject == "" || claims["expired"] != nil {
		return caddyauth.User{}, false, err
	}
	user := caddyauth.User{ID: subject, Metadata: map[string]string{}}
	for _, name := range p.MetaClaims {
		user.Metadata[name] = text(claims[name])
	}
	return user, true, nil
}

// text joins an array with commas and leaves an absent claim empty, as the plugin does.
func text(claim any) string {
	switch claim := claim.(type) {
	case nil:
		return ""
	case []any:
		var items []string
		for _, item := range claim {
			items = append(items, text(item))
		}
		return strings.Join(items, ",")
	default:
		return fmt.Sprint(claim)
	}
}
